import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest

import diff_retrievers

PACKAGE = Path(diff_retrievers.__file__).parent
ADAPTERS = {"langchain", "llama_index", "openai", "chroma", "local"}


def module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
        ".__init__"
    )


MODULES = {module_name(path): ast.parse(path.read_text("utf-8")) for path in PACKAGE.rglob("*.py")}


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                full = f"{node.module}.{alias.name}"
                yield full if full in MODULES else node.module


IMPORTS = {name: set(imports(tree)) for name, tree in MODULES.items()}


def layer(module):
    part = f"{module}.".split(".")[1]
    return {"__main__": 3, "cli": 3, "evaluation": 2}.get(part, int(part in ADAPTERS))


def test_imports_point_downward_and_form_no_cycle():
    own = {name: found & MODULES.keys() for name, found in IMPORTS.items()}
    assert [(a, b) for a, found in own.items() for b in found if layer(b) > layer(a)] == []
    assert len(list(graphlib.TopologicalSorter(own).static_order())) == len(MODULES)


def test_only_the_judging_module_imports_ragas():
    users = [name for name, found in IMPORTS.items() if any(m.startswith("ragas") for m in found)]
    assert users == ["diff_retrievers.evaluation.judging"]


def python(program):
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)


def test_the_core_loads_no_framework():
    loaded = python("from diff_retrievers import *; import sys; print(*sys.modules)").stdout.split()
    assert "diff_retrievers.pipeline" in loaded
    assert not {"langchain_core", "llama_index", "openai", "chromadb", "pydantic"} & set(loaded)


@pytest.mark.parametrize(
    ("module", "missing", "extra"),
    [
        ("langchain", "langchain_core", "langchain"),
        ("llama_index", "llama_index", "llama-index"),
        ("openai", "openai", "openai"),
        ("chroma", "chromadb", "chroma"),
        ("local", "ctranslate2", "local"),
        ("evaluation", "ir_measures", "eval"),
    ],
)
def test_a_missing_extra_is_named(module, missing, extra):
    done = python(f"import sys; sys.modules[{missing!r}] = None; import diff_retrievers.{module}")
    assert f"diff-retrievers[{extra}]" in done.stderr.splitlines()[-1]
