"""DIFF: directional posterior feedback fusion (Tu et al., arXiv 2610.29464)."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from diff_retrievers.vectors import Array, directions, divide, dot, length, paired, rotate

REGULARIZATION = 1.0
MAX_ANGLE = math.pi / 3
PRF_MAX_ANGLE = math.pi / 12

_MAD_FLOOR = 1e-4  # similarities closer than this differ by rounding, not by quality
_BLOCK_VALUES = 2**18  # a block of a batch and its temporaries stay in the CPU cache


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
        q = directions(q, "query").reshape(-1, width).astype(np.result_type(q, f), copy=False)
        f = f.reshape(len(q), count, width)
        vector, weights = q, np.zeros((len(q), count), q.dtype)
        angle, confidence = np.zeros((2, len(q)), q.dtype)
        step = max(1, _BLOCK_VALUES // max(1, count * width))
        for start in range(0, len(q) if count else 0, step):
            rows = slice(start, start + step)
            vector[rows], angle[rows], confidence[rows], weights[rows] = self._four_steps(
                q[rows], directions(f[rows], "feedback"), regularization, max_angle
            )
        return Fusion(
            vector.reshape(*batch, width),
            angle.reshape(batch)[()],
            confidence.reshape(batch)[()],
            weights.reshape(*batch, count),
        )

    def _four_steps(
        self, q: Array, f: Array, regularization: float, max_angle: float
    ) -> tuple[Array, Array, Array, Array]:
        # 1. What each item adds to the query: a residual r = l u.
        similarity = dot(f, q[:, None])
        residual = f - similarity[..., None] * q[:, None]
        gram = dot(residual[:, :, None], residual[:, None]).astype(np.float64)
        lengths = np.sqrt(gram.diagonal(axis1=1, axis2=2))
        present = (lengths > 0) | (similarity != 0)  # a zero vector is no item at all
        noise = 1e-5 if f.dtype == np.float32 else 1e-7
        lengths = np.where(lengths > noise, lengths, 0)
        cosines = divide(gram, lengths[:, :, None] * lengths[:, None])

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
        delta = (divide(coefficients, lengths).astype(q.dtype)[:, None] @ residual)[:, 0]

        # 4. Back to the sphere, no further than the confidence allows.
        angle = length(delta)
        if self.capped:
            angle = np.minimum(angle, (confidence * max_angle).astype(q.dtype))
        return rotate(q, delta, angle), angle, confidence, weights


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


def _item_quality(similarity: Array, present: Array) -> Array:
    deviation = similarity - _median(similarity, present)
    spread = np.maximum(_median(np.abs(deviation), present), _MAD_FLOOR)
    sigmoid: Array = (1 + np.tanh(deviation / spread / 2)) / 2
    return sigmoid * present


def _median(values: Array, present: Array) -> Array:
    count = present.sum(axis=1, keepdims=True).astype(int)
    ordered = np.sort(np.where(present, values, 4.0), axis=1)  # absent items sort last
    middle = np.take_along_axis(ordered, np.hstack([(count - 1) // 2, count // 2]), axis=1)
    median: Array = middle.mean(axis=1, keepdims=True, dtype=np.float64)
    return median


def _set_confidence(cosines: Array, lengths: Array, quality: Array, present: Array) -> Array:
    count = np.maximum(present.sum(axis=1), 1)
    strength = np.maximum(dot(lengths, dot(cosines, lengths[:, None])), 0) / count**2
    variance = np.maximum(dot(lengths, lengths) / count - strength, 0)
    agreement = divide(strength, strength + variance / count)
    confidence: Array = agreement * quality.sum(axis=1) / count
    return confidence
