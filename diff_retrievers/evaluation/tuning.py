"""`tune`: chooses options on half of the queries, and reports on the other half."""

import random
from dataclasses import replace
from itertools import product
from typing import Any

from diff_retrievers.evaluation import metrics, report
from diff_retrievers.evaluation.bench import Bench
from diff_retrievers.evaluation.comparison import describe
from diff_retrievers.evaluation.datasets import Dataset, PathLike
from diff_retrievers.evaluation.methods import DEFAULT, score_method
from diff_retrievers.evaluation.metrics import NDCG, Scores
from diff_retrievers.evaluation.output import Results, finish, output_folder
from diff_retrievers.evaluation.setup import prepare
from diff_retrievers.evaluation.verdicts import FEW_QUERIES, verdict
from diff_retrievers.options import Options
from diff_retrievers.terminal import progress
from diff_retrievers.vectors import Array

Candidate = dict[str, Any] | None
"""Changes to the options; None is the bare query."""


def tune(
    dataset: Dataset | PathLike | None, *, out: PathLike, overwrite: bool = False, **setup: Any
) -> Results:
    """Takes the arguments of `evaluate`. The result's "code" is the line to paste."""
    with output_folder(out, overwrite) as folder:
        bench, _ = prepare(dataset, folder, needs_labels=True, **setup)
        if (count := len(bench.ids)) < 2:
            raise ValueError("tuning needs at least two labelled queries")
        rows = random.Random(0).sample(range(count), count)
        choosing, held_out = bench.subset(rows[: count // 2]), bench.subset(rows[count // 2 :])

        candidates, tried = _candidates(bench), []
        with progress("Trying options", len(candidates)) as advance:
            for candidate in candidates:
                tried.append(_score(choosing, candidate)[NDCG])
                advance(1)
        chosen = _choose(candidates, tried)

        compared: dict[str, Candidate] = {"bare": None, DEFAULT: {}, "tuned": chosen}
        summary = metrics.table({name: _score(held_out, c) for name, c in compared.items()})
        judged = verdict(summary["tuned"], len(held_out.ids), "the chosen setting")
        if chosen is None:
            detail = "No setting clearly beat it on the queries used for choosing."
            judged = {"answer": "bare", "headline": "Keep the bare query.", "detail": detail}
        options = None if judged["answer"] == "bare" else _differences(bench, chosen or {})
        results = {
            "kind": "tune",
            **describe(bench),
            "verdict": judged,
            "options": options,
            "code": _code(options),
            "methods": summary,
            "held_out_ids": held_out.ids,
            "candidates": [
                {"options": c, NDCG: float(s.mean())}
                for c, s in zip(candidates, tried, strict=True)
            ],
        }
        return finish(folder, results, report.tuning(results))


def _candidates(bench: Bench) -> list[Candidate]:
    fewer = [{"n_hypotheticals": n} for n in (1, 2, 3) if n < bench.n]
    grid: list[dict[str, Any]] = [
        {"guard": guard, "rescore": rescore, "regularization": regularization}
        for guard, rescore, regularization in product(
            (True, False), (True, False), (0.25, 1.0, 4.0, 16.0)
        )
    ]
    changed = [c for c in grid if replace(bench.options, **c) != bench.options]
    return [None, {}, *fewer, *changed]


def _choose(candidates: list[Candidate], tried: list[Array]) -> Candidate:
    bare, defaults = tried[candidates.index(None)], tried[candidates.index({})]
    if len(defaults) < FEW_QUERIES:
        return {}
    best = max(range(len(tried)), key=lambda index: tried[index].mean())
    # The best of many is partly luck, so it must clearly beat the defaults to replace them.
    if metrics.paired(tried[best], defaults)["low"] > 0:
        return candidates[best]
    return {} if defaults.mean() > bare.mean() else None


def _score(bench: Bench, candidate: Candidate) -> Scores:
    if candidate is None:
        return score_method(bench, "bare")
    changes = dict(candidate)
    if n := changes.pop("n_hypotheticals", None):
        bench = bench.first(n)
    return metrics.score(bench, bench.retrieved(**changes))


def _differences(bench: Bench, chosen: dict[str, Any]) -> dict[str, Any]:
    """The options of the chosen setting that are not the defaults."""
    names = ("prompt", "feedback", "max_words", "regularization", "max_angle", "guard", "rescore")
    setting = {"n_hypotheticals": bench.n} | {n: getattr(bench.options, n) for n in names} | chosen
    return {n: v for n, v in setting.items() if v != getattr(Options(), n) and not callable(v)}


def _code(options: dict[str, Any] | None) -> dict[str, str]:
    if options is None:
        return {"langchain": "store.as_retriever()", "llama_index": "index.as_retriever()"}
    arguments = "".join(f", {name}={value!r}" for name, value in options.items())
    return {
        "langchain": f"DiffRetriever(vectorstore=store, llm=llm{arguments})",
        "llama_index": f"DiffRetriever(index.as_retriever(), llm=llm{arguments})",
    }
