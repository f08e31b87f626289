"""Every method that `evaluate` compares, by name."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from diff_retrievers import baselines
from diff_retrievers.evaluation.bench import Bench, Run
from diff_retrievers.evaluation.indexes import ExactIndex
from diff_retrievers.evaluation.metrics import Scores, score
from diff_retrievers.fusion import FusionMethod, fuse
from diff_retrievers.vectors import Array, dot, unit

DEFAULT = "diff-retriever"
_JOINED_CHARACTERS = 16_000  # under hosted embedders' input limits

VECTOR_ONLY: dict[str, FusionMethod] = {
    **baselines.HYDE_RECIPES,
    "rocchio": baselines.rocchio(),
    "orthogonal": baselines.orthogonal(),
    "dime": baselines.dime(),
    "diff": fuse,
    **baselines.ABLATIONS,
}


def _concat_pooled(bench: Bench) -> Run:
    pairs = zip(bench.queries, bench.feedback, strict=True)
    joined = [[f"{query} {text}" for text in texts] or [query] for query, texts in pairs]
    return bench.search(unit(bench.padded(bench.encoder.queries, joined)).sum(axis=1))


def _concat_joined(bench: Bench) -> Run:
    pairs = zip(bench.queries, bench.feedback, strict=True)
    joined = [" ".join([query, *texts])[:_JOINED_CHARACTERS] for query, texts in pairs]
    return bench.search(bench.encoder.queries(joined, "Embedding joined texts"))


def _eclipse(bench: Bench) -> Run:
    assert isinstance(bench.index, ExactIndex)
    rows, _ = bench.index.nearest(bench.query_vectors, 1000)
    return bench.fused(baselines.eclipse(bench.index.vectors[rows[:, -5:]].mean(axis=1)))


def _anchor(bench: Bench, calibrated: bool) -> Run:
    feedback = bench.padded(bench.encoder.queries, bench.feedback)
    alpha = _calibrated_alpha(bench, unit(unit(feedback).sum(axis=1))[:8]) if calibrated else 0.15
    return bench.search(baselines.rocchio(alpha)(bench.query_vectors, feedback).vector)


def _calibrated_alpha(bench: Bench, means: Array) -> float:
    assert isinstance(bench.index, ExactIndex)
    rows, scores = bench.index.nearest(bench.query_vectors[: len(means)], 10)
    best_query, top_query = scores[:, 0].mean(), scores.mean()
    best_mean = bench.index.nearest(means, 1)[1].mean()
    top_mean = dot(bench.index.vectors[rows], means[:, None]).mean()
    alpha = best_mean / (best_query + best_mean) * top_mean / (top_query + top_mean)
    return float(np.clip(alpha, 0, 1))


def _query_words(bench: Bench) -> Run:
    return replace(bench, feedback=[[] for _ in bench.ids]).retrieved(rescore=True)


METHODS: dict[str, Callable[[Bench], Run]] = {
    "bare": lambda bench: bench.search(bench.query_vectors),
    DEFAULT: Bench.retrieved,
    "diff-guard-only": partial(Bench.retrieved, guard=True, rescore=False),
    "diff-rescore-only": partial(Bench.retrieved, guard=False, rescore=True),
    "query-words": _query_words,
    **{name: partial(Bench.fused, method=method) for name, method in VECTOR_ONLY.items()},
    "eclipse": _eclipse,
    "anchorqe": partial(_anchor, calibrated=False),
    "anchorqe-calibrated": partial(_anchor, calibrated=True),
    "concat-pooled": _concat_pooled,
    "concat-joined": _concat_joined,
}
NEED_CORPUS_VECTORS = ("eclipse", "anchorqe-calibrated")
HEADLINE = ("bare", *baselines.HYDE_RECIPES, "diff", DEFAULT)


def score_method(bench: Bench, name: str) -> Scores:
    return score(bench, METHODS[name](bench))
