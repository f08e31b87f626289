"""DIFF: directional posterior feedback fusion (Tu et al., arXiv 2610.29464)."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from diff_retrievers.vectors import Array, directions, divide, dot, length, paired

REGULARIZATION = 1.0
MAX_ANGLE = math.pi / 3
PRF_MAX_ANGLE = math.pi / 12

_MAD_FLOOR = 1e-4  # similarities closer than this differ by rounding, not by quality
_BLOCK_VALUES = 2**21  # a block of a batch stays in the CPU cache


@dataclass(frozen=True, eq=False)
class Fusion:
    """A fused query. For a batch, each field has the batch's leading axes."""

    vector: Array
    """The new query, of unit length."""
    angle: Array
    """How far it turned from the query, in radians."""
    confidence: Array
    """The set confidence g, from 0 to 1."""
    weights: Array
    """Each feedback item's weight τ."""


FusionMethod = Callable[..., Fusion]


@dataclass(frozen=True)
class Diff:
    """DIFF, with a switch for each of the paper's ablations. `fuse` has them all on."""

    directional: bool = True
    item_quality: bool = True
    set_confidence: bool = True
    capped: bool = True

    def __call__(
        self,
        query: ArrayLike,
        feedback: ArrayLike,
        regularization: float = REGULARIZATION,
        max_angle: float = MAX_ANGLE,
    ) -> Fusion:
        check_parameters(regularization, max_angle)
        q, f = paired(query, feedback)
        batch, (count, width) = q.shape[:-1], f.shape[-2:]
        q = q.reshape(-1, width).astype(np.result_type(q, f), copy=False)
        f = f.reshape(len(q), count, width).astype(q.dtype, copy=False)
        vector, weights = np.empty_like(q), np.zeros((len(q), count), q.dtype)
        angle, confidence = np.zeros((2, len(q)), q.dtype)
        step = max(1, _BLOCK_VALUES // (width * (count + 1)))
        for rows in (slice(start, start + step) for start in range(0, len(q), step)):
            vector[rows] = directions(q[rows], "query")
            if count:
                angle[rows], confidence[rows], weights[rows] = self._four_steps(
                    vector[rows], f[rows], regularization, max_angle
                )
        return Fusion(
            vector.reshape(*batch, width),
            angle.reshape(batch)[()],
            confidence.reshape(batch)[()],
            weights.reshape(*batch, count),
        )

    def _four_steps(
        self, q: Array, f: Array, regularization: float, max_angle: float
    ) -> tuple[Array, Array, Array]:
        """Turns the unit queries in place. All but the last lines work on K × K inner products."""
        f, products = _inner_products(f)
        norms = np.sqrt(products.diagonal(axis1=1, axis2=2))
        present = norms > 0  # a zero vector is no item at all

        # 1. What each item adds to the query: a residual r = f - s q = l u.
        similarity = divide(dot(f, q[:, None]), norms)
        gram = divide(products, _outer(norms)) - _outer(similarity)
        squares = gram.diagonal(axis1=1, axis2=2)
        lengths = np.sqrt(squares * (squares > 50 * np.finfo(f.dtype).eps))  # less is rounding
        cosines = divide(gram, _outer(lengths))

        # 2. How far to believe each item, and the set.
        quality = _item_quality(similarity, present) if self.item_quality else present * 1.0
        confidence = _set_confidence(cosines, lengths, quality, present)
        if not self.set_confidence:
            confidence = np.ones_like(confidence)
        weights = confidence[:, None] * quality * (lengths > 0)

        # 3. The correction δ = Σ c_i u_i that meets the weighted constraints u_i·δ = l_i.
        if self.directional:
            system = weights[..., None] * cosines + regularization * np.eye(f.shape[1])
            coefficients = np.linalg.solve(system, (weights * lengths)[..., None])[..., 0]
        else:
            coefficients = weights * lengths / (regularization + weights.sum(1, keepdims=True))
        size = np.sqrt(np.maximum(dot(coefficients, dot(cosines, coefficients[:, None])), 0))

        # 4. Back to the sphere, no further than the confidence allows.
        angle = np.minimum(size, confidence * max_angle) if self.capped else size
        of_items = divide(coefficients, lengths * size[:, None]) * np.sin(angle)[:, None]
        q *= (np.cos(angle) - dot(of_items, similarity)).astype(q.dtype)[:, None]
        q += (divide(of_items, norms).astype(q.dtype)[:, None] @ f)[:, 0]
        q *= 1 / length(q)[:, None]
        return angle, confidence, weights


def fuse(
    query: ArrayLike,
    feedback: ArrayLike,
    regularization: float = REGULARIZATION,
    max_angle: float = MAX_ANGLE,
) -> Fusion:
    """Turn `query` towards what the `feedback` vectors add to it.

    Shapes are (D,) and (K, D), or (B, D) and (B, K, D) for a batch. Lengths do not matter.
    A zero feedback vector counts as absent, so uneven batches can be padded with zeros.
    """
    return Diff()(query, feedback, regularization, max_angle)


def check_parameters(regularization: float, max_angle: float) -> None:
    if not 0 < regularization < math.inf:
        raise ValueError(f"regularization must be positive and finite, not {regularization!r}")
    if not 0 <= max_angle <= math.pi:
        raise ValueError(f"max_angle is in radians, from 0 to π, not {max_angle!r}")


def _inner_products(f: Array) -> tuple[Array, Array]:
    """The items, rescaled only if their squares would overflow or vanish, and their products."""
    with np.errstate(over="ignore", invalid="ignore"):
        products = dot(f[:, :, None], f[:, None])
    squares = products.diagonal(axis1=1, axis2=2)
    if not ((squares > 1e-20) & (squares < 1e20)).all():
        f = directions(f, "feedback")
        products = dot(f[:, :, None], f[:, None])
    return f, products.astype(np.float64)


def _outer(values: Array) -> Array:
    return values[:, :, None] * values[:, None]


def _item_quality(similarity: Array, present: NDArray[np.bool_]) -> Array:
    deviation = similarity - _median(similarity, present)
    spread = np.maximum(_median(np.abs(deviation), present), _MAD_FLOOR)
    sigmoid: Array = (1 + np.tanh(deviation / spread / 2)) / 2
    return sigmoid * present


def _median(values: Array, present: NDArray[np.bool_]) -> Array:
    count = present.sum(axis=1, keepdims=True).astype(int)
    ordered = np.sort(np.where(present, values, 4.0), axis=1)  # absent items sort last
    middle = np.take_along_axis(ordered, np.hstack([(count - 1) // 2, count // 2]), axis=1)
    median: Array = middle.mean(axis=1, keepdims=True, dtype=np.float64)
    return median


def _set_confidence(
    cosines: Array, lengths: Array, quality: Array, present: NDArray[np.bool_]
) -> Array:
    count = np.maximum(present.sum(axis=1), 1)
    strength = np.maximum(dot(lengths, dot(cosines, lengths[:, None])), 0) / count**2
    variance = np.maximum(dot(lengths, lengths) / count - strength, 0)
    agreement = divide(strength, strength + variance / count)
    confidence: Array = agreement * quality.sum(axis=1) / count
    return confidence
