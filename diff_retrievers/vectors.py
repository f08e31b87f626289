"""Checks and arithmetic that every fusion method shares."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.floating[Any]]


def as_floats(values: ArrayLike, name: str) -> Array:
    """Return `values` as an array. float32 stays float32, since batches can be large."""
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "fiu":
            raise TypeError(f"got {array.dtype}")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be numeric vectors of equal dimensions: {error}") from error
    return array if array.dtype == np.float32 else array.astype(np.float64, copy=False)


def embedded(vectors: Any) -> Array:
    """An embedder's output, checked: some stores accept NaN and return arbitrary hits."""
    array = as_floats(vectors, "the embedder's output").astype(np.float64)
    if not np.isfinite(array).all():
        raise ValueError("the embedder's output contains NaN or infinity")
    return array


def nearly_equal(left: Array, right: Array) -> bool:
    """Whether one embedder could have made both, given the noise of hosted models."""
    return left.shape == right.shape and bool(length(left - right) <= 0.05 * length(right))


def dot(left: Array, right: Array) -> Array:
    products: Array = np.vecdot(left, right)
    return products


def length(vectors: Array) -> Array:
    return np.sqrt(dot(vectors, vectors))


def divide(numerator: Array, denominator: Array) -> Array:
    """Divide by a non-negative array, giving zero where that is zero."""
    return numerator / np.where(denominator > 0, denominator, np.inf)


def unit(vectors: Array) -> Array:
    return divide(vectors, length(vectors)[..., None])


def angle_between(left: Array, right: Array) -> Array:
    """The angle between unit vectors; unlike arccos, accurate near zero."""
    angle: Array = 2 * np.arctan2(length(left - right), length(left + right))
    return angle


def rotate(query: Array, direction: Array, angle: Array) -> Array:
    """Turn a unit query by `angle` towards a direction that is orthogonal to it."""
    return unit(np.cos(angle)[..., None] * query + np.sin(angle)[..., None] * unit(direction))


def paired(query: ArrayLike, feedback: ArrayLike) -> tuple[Array, Array]:
    """Return arrays shaped (..., D) and (..., K, D), or say why they do not fit."""
    q, f = as_floats(query, "query"), as_floats(feedback, "feedback")
    if q.ndim == 0 or q.shape[-1] == 0:
        raise ValueError("query must be a vector, or a batch of vectors")
    if f.size == 0 and f.shape in {(0,), (*q.shape[:-1], 0)}:
        f = f.reshape(*q.shape[:-1], 0, q.shape[-1]).astype(q.dtype)
    if f.ndim != q.ndim + 1 or f.shape[:-2] != q.shape[:-1]:
        raise ValueError(
            f"query has shape {q.shape} and feedback {f.shape}; "
            "expected (D,) with (K, D), or (B, D) with (B, K, D)"
        )
    if f.shape[-1] != q.shape[-1]:
        raise ValueError(f"query has {q.shape[-1]} dimensions but feedback has {f.shape[-1]}")
    if not q.any(axis=-1).all():
        raise ValueError("query is a zero vector, which has no direction")
    return q, f


def directions(vectors: Array, name: str) -> Array:
    """Unit vectors of checked input, whatever its scale. Zero vectors stay zero."""
    with np.errstate(over="ignore", invalid="ignore"):
        lengths = length(vectors)[..., None]
    if ((lengths > 1e-15) & (lengths < 1e15)).all():
        return vectors * (1 / lengths)
    if not np.isfinite(vectors).all():
        raise ValueError(f"{name} contains NaN or infinity")
    # Squaring such values would overflow or vanish.
    return unit(divide(vectors, np.abs(vectors).max(axis=-1, keepdims=True)))
