"""Reorders one search's candidates by their dense score plus the evidence of their words.

All word statistics come from the candidates themselves, so there is no index to keep.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from diff_retrievers.postings import Postings
from diff_retrievers.vectors import Array, divide, dot

CANDIDATES = 50
_K1, _B = 1.2, 0.75  # BM25's customary values


@dataclass(frozen=True)
class Weights:
    """Beside a weight of 1 for the dense score. eval/selection.py shows how they were chosen."""

    query: float = 0.15
    hypotheticals: float = 0.7
    neighbours: float = 0.3
    lead: float = 2
    """Extra counts for a term among a candidate's first few, which tend to name its subject."""


WEIGHTS = Weights()


def order(
    query: str,
    hypotheticals: Sequence[str],
    trust: float,
    texts: Sequence[str],
    scores: Sequence[float | None],
    weights: Weights = WEIGHTS,
) -> list[int]:
    """The candidates' positions, best first. Those beyond the first 50 keep their places."""
    count = min(len(texts), CANDIDATES)
    if count < 2:
        return list(range(len(texts)))
    found = Postings.of([*texts[:count], query, *hypotheticals])
    held, asked = found.where(found.text < count), found.where(found.text == count)
    written = found.where(found.text > count)
    frequency = held.by_term()
    rarity = np.log1p((count - frequency + 0.5) / (frequency + 0.5))[held.term]

    sizes = np.bincount(held.text, held.uses, count)
    uses = held.uses + weights.lead * held.uses_in_lead
    bm25 = rarity * uses / (uses + _K1 * (1 - _B + _B * sizes[held.text] / max(sizes.mean(), 1)))

    def match(term_weights: Array) -> Array:
        return _z(np.bincount(held.text, bm25 * term_weights[held.term], count))

    # A term weighs by its uses times the samples that use it: one sample's invention counts little.
    agreed = written.by_term(written.uses) * written.by_term()
    words = weights.query * match(asked.by_term())
    words += weights.hypotheticals * np.sqrt(trust) * match(agreed)
    if not words.any():
        return list(range(len(texts)))

    score = _z(_dense(scores[:count])) + words
    tf_idf = np.log1p(held.uses, dtype=np.float32) * rarity
    score += weights.neighbours * _neighbours(held, tf_idf, frequency, count) @ score
    return [*np.argsort(-score, kind="stable").tolist(), *range(count, len(texts))]


def _dense(scores: Sequence[float | None]) -> Array:
    """The store's scores with the best highest, or a usual fall by rank if they cannot serve."""
    values = np.array(scores, float)
    values *= np.sign(values[0] - values[-1])  # distances rise
    if np.isfinite(values).all() and values[0] > values[-1] and (np.diff(values) <= 1e-6).all():
        return values
    by_rank: Array = -np.log(np.arange(len(scores)) + 4.0)
    return by_rank


def _neighbours(held: Postings, tf_idf: Array, frequency: Array, count: int) -> Array:
    """Each row averages over the candidates most like it: relevant texts resemble each other."""
    tf_idf = tf_idf / np.sqrt(np.bincount(held.text, tf_idf**2))[held.text]
    is_shared = frequency > 1  # the other terms, which are most, add nothing to a likeness
    vectors = np.zeros((count, is_shared.sum() + 1), np.float32)
    vectors[held.text, (is_shared.cumsum() * is_shared)[held.term]] = tf_idf * is_shared[held.term]
    # Not a matrix product, which would wake BLAS threads that then spin on the app's cores.
    likeness = dot(vectors[:, None], vectors) ** 3
    np.fill_diagonal(likeness, 0)
    return divide(likeness, likeness.sum(axis=1, keepdims=True))


def _z(values: NDArray[Any]) -> Array:
    centred = values - values.mean()
    spread = np.sqrt(centred @ centred / len(values))
    if spread <= 1e-6 * np.abs(values).max():  # equal but for rounding
        return np.zeros(len(values))
    standard: Array = centred / spread
    return standard
