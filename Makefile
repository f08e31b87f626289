PYTHON ?= python3
QUESTION ?= Why are my tomatoes black at the bottom?

.PHONY: demo test lint

demo: .venv-demo/ready
	.venv-demo/bin/diff-retrievers search examples/corpus "$(QUESTION)" -k 2 --explain

test: .venv/ready
	.venv/bin/pytest -n 2

lint: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

.venv-demo/ready: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet --editable ".[local]"
	touch $@

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --no-compile --editable ".[dev]"
	touch $@
