"""Other ways to fuse a query with feedback vectors. Each fits the retrievers' `fusion` option."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from diff_retrievers.fusion import Diff, Fusion, FusionMethod
from diff_retrievers.vectors import Array, angle_between, directions, divide, dot, paired, unit


@dataclass(frozen=True)
class Baseline:
    """A formula over the unit query, the mean feedback vector and the number of items."""

    name: str
    formula: Callable[[Array, Array, Array], Array] = field(repr=False)
    first_only: bool = False

    def __call__(self, query: ArrayLike, feedback: ArrayLike, **_diff_parameters: float) -> Fusion:
        q, f = paired(query, feedback)
        q, f = directions(q, "query"), directions(f, "feedback")
        used = np.array(f.any(axis=-1), f.dtype)
        if self.first_only:
            used[..., 1:] = 0
        count = used.sum(axis=-1, keepdims=True)
        weights = divide(used, count)
        moved = unit(self.formula(q, (weights[..., None, :] @ f)[..., 0, :], count))
        vector = np.where((count > 0) & moved.any(axis=-1, keepdims=True), moved, q)
        return Fusion(vector, angle_between(q, vector), np.minimum(count[..., 0], 1), weights)


hyde_langchain = Baseline("hyde-langchain", lambda q, mean, count: mean, first_only=True)
hyde_llamaindex = Baseline("hyde-llamaindex", lambda q, mean, count: q + mean, first_only=True)
hyde_mean = Baseline("hyde-mean", lambda q, mean, count: mean)
hyde = Baseline("hyde", lambda q, mean, count: q + count * mean)


def rocchio(alpha: float = 0.5) -> Baseline:
    """(1 - α) q + α m."""
    return Baseline("rocchio", lambda q, mean, count: (1 - alpha) * q + alpha * mean)


def orthogonal(beta: float = 1.0) -> Baseline:
    """The query plus β times the part of the mean that is orthogonal to it."""
    return Baseline(
        "orthogonal", lambda q, mean, _: q + beta * (mean - dot(q, mean)[..., None] * q)
    )


def dime(keep: float = 0.6) -> Baseline:
    """The share `keep` of the query's coordinates where it agrees most with the mean."""
    return Baseline("dime", lambda q, mean, count: _strongest(q, q * mean, keep))


def eclipse(
    irrelevant: Array, keep: float = 0.6, alpha: float = 1.0, beta: float = 0.5
) -> Baseline:
    """DIME that also shuns `irrelevant`, the centroid of the bottom of a deep first pass."""
    return Baseline(
        "eclipse", lambda q, mean, _: _strongest(q, q * (alpha * mean - beta * irrelevant), keep)
    )


def _strongest(query: Array, importance: Array, keep: float) -> Array:
    return query * (importance >= np.quantile(importance, 1 - keep, axis=-1, keepdims=True))


HYDE_RECIPES: dict[str, FusionMethod] = {
    recipe.name: recipe for recipe in (hyde_langchain, hyde_llamaindex, hyde_mean, hyde)
}
ABLATIONS: dict[str, FusionMethod] = {
    "diff-pointwise": Diff(directional=False),
    "diff-no-item-quality": Diff(item_quality=False),
    "diff-no-set-confidence": Diff(set_confidence=False),
    "diff-no-cap": Diff(capped=False),
}
