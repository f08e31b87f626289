"""`evaluate`: every method against the bare query, on one set of hypotheticals."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from diff_retrievers.baselines import HYDE_RECIPES, rocchio
from diff_retrievers.evaluation import metrics, report
from diff_retrievers.evaluation.bench import Bench, Run
from diff_retrievers.evaluation.datasets import Dataset, PathLike
from diff_retrievers.evaluation.indexes import ExactIndex
from diff_retrievers.evaluation.methods import (
    DEFAULT,
    HEADLINE,
    METHODS,
    NEED_CORPUS_VECTORS,
    score_method,
)
from diff_retrievers.evaluation.metrics import NDCG, Scores
from diff_retrievers.evaluation.output import Results, finish, output_folder
from diff_retrievers.evaluation.setup import prepare
from diff_retrievers.evaluation.verdicts import verdict
from diff_retrievers.terminal import progress

STRESS = (0.25, 0.5, 0.75, 1.0)
_STRESSED = (*HEADLINE, "diff-guard-only")
_EXAMPLES = 5


def evaluate(
    dataset: Dataset | PathLike | None,
    *,
    out: PathLike,
    methods: Sequence[str] | None = None,
    stress: Sequence[float] = STRESS,
    overwrite: bool = False,
    **setup: Any,
) -> Results:
    """Compare the methods, write report.html, results.json and TREC runs, and return the results.

    `setup` takes `questions`, `hypotheticals`, `llm`, `embeddings`, `store` and the retrievers'
    options; see docs/evaluation.md.
    """
    if unknown := set(methods or ()) - METHODS.keys():
        raise ValueError(f"unknown methods {sorted(unknown)}; choose from {', '.join(METHODS)}")
    if not all(0 <= rate <= 1 for rate in stress):
        raise ValueError(f"stress rates must be from 0 to 1, not {list(stress)}")
    with output_folder(out, overwrite) as folder:
        bench, _ = prepare(dataset, folder, needs_labels=True, **setup)
        runs = _run(bench, _names(bench, methods))
        scores = {name: metrics.score(bench, run) for name, run in runs.items()}
        summary = metrics.table(scores)
        results = {
            "kind": "eval",
            **describe(bench),
            "verdict": verdict(summary[DEFAULT], len(bench.ids)),
            "against_hyde": _against_hyde(scores),
            "methods": summary,
            "by_type": _by_type(bench, scores),
            "curves": {"n": _over_n(bench, scores), "alpha": _over_alpha(bench)},
            "stress": _stress(bench, scores, stress),
            "query_ids": bench.ids,
            "per_query": {name: values[NDCG].round(5).tolist() for name, values in scores.items()},
        }
        trec = {name: metrics.trec_run(bench, run, name) for name, run in runs.items()}
        return finish(folder, results, report.evaluation(results, _examples(bench, scores)), trec)


def describe(bench: Bench) -> Results:
    data = bench.dataset
    return {
        "dataset": data.name,
        "queries": len(bench.ids),
        "passages": len(data.passages),
        "feedback": bench.options.feedback,
        "n_hypotheticals": bench.n,
        "notes": data.notes,
    }


def _names(bench: Bench, methods: Sequence[str] | None) -> list[str]:
    names = [name for name in METHODS if methods is None or name in {*methods, "bare", DEFAULT}]
    impossible = (
        []
        if isinstance(bench.index, ExactIndex)
        else [n for n in names if n in NEED_CORPUS_VECTORS]
    )
    if impossible:
        bench.dataset.warn(
            f"Left out {' and '.join(impossible)}: your store does not give its vectors."
        )
    return [name for name in names if name not in impossible]


def _run(bench: Bench, names: Sequence[str]) -> dict[str, Run]:
    _ = bench.query_vectors, bench.feedback_vectors
    runs = {}
    with progress("Searching", len(names)) as advance:
        for name in names:
            runs[name] = METHODS[name](bench)
            advance(1)
    return runs


def _against_hyde(scores: Mapping[str, Scores]) -> Results | None:
    recipes = [name for name in HYDE_RECIPES if name in scores]
    if not recipes:
        return None
    best = max(recipes, key=lambda name: scores[name][NDCG].mean())
    return {"recipe": best} | metrics.paired(scores[DEFAULT][NDCG], scores[best][NDCG])


def _by_type(bench: Bench, scores: Mapping[str, Scores]) -> Results:
    types = [bench.dataset.types.get(id_) for id_ in bench.ids]
    groups = {
        kind: [i for i, t in enumerate(types) if t == kind] for kind in dict.fromkeys(types) if kind
    }
    return {
        kind: {"queries": len(rows), "methods": metrics.table(scores, rows)}
        for kind, rows in groups.items()
    }


def _over_n(bench: Bench, scores: Mapping[str, Scores]) -> Results:
    fewer = {n: bench.first(n) for n in (1, 2, 3, 5, 10, 20) if n < bench.n}
    curves = {
        name: [float(score_method(cut, name)[NDCG].mean()) for cut in fewer.values()]
        + [float(scores[name][NDCG].mean())]
        for name in ("hyde", "diff", DEFAULT)
        if name in scores
    }
    return {"x": [*fewer, bench.n], "methods": curves}


def _over_alpha(bench: Bench) -> Results:
    alphas = [step / 10 for step in range(11)]
    curve = [float(metrics.score(bench, bench.fused(rocchio(a)))[NDCG].mean()) for a in alphas]
    return {"x": alphas, "methods": {"rocchio": curve}}


def _stress(bench: Bench, scores: Mapping[str, Scores], rates: Sequence[float]) -> Results:
    """At each rate, that share of the queries gets a neighbour's hypotheticals."""
    if not rates or bench.options.feedback == "prf":
        return {}
    swapped = bench.swapped()
    wrong = {name: score_method(swapped, name)[NDCG] for name in _STRESSED if name in scores}
    draw = np.random.default_rng(0).permutation(len(bench.ids)) / len(bench.ids)
    return {
        f"{rate:g}": metrics.table(
            {name: {NDCG: np.where(draw < rate, wrong[name], scores[name][NDCG])} for name in wrong}
        )
        for rate in sorted({0.0, *rates})
    }


def _examples(bench: Bench, scores: Mapping[str, Scores]) -> dict[str, list[Results]]:
    before, after = scores["bare"][NDCG], scores[DEFAULT][NDCG]
    order = np.argsort(after - before, kind="stable")

    def shown(rows: list[int]) -> list[Results]:
        records = bench.subset(rows).explained() if rows else []
        return [
            {"bare": before[i], "diff": after[i], "record": r}
            for i, r in zip(rows, records, strict=True)
        ]

    return {
        "Helped most": shown([int(i) for i in order[::-1][:_EXAMPLES] if after[i] > before[i]]),
        "Harmed most": shown([int(i) for i in order[:_EXAMPLES] if after[i] < before[i]]),
    }
