"""Reorders one search's candidates by their dense score plus the evidence of their words.

All word statistics come from the candidates themselves, so there is no index to keep.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from diff_retrievers.vectors import Array, divide, unit
from diff_retrievers.words import terms

CANDIDATES = 50
_K1, _B = 1.2, 0.75  # BM25's customary values
_LEAD_TERMS = 10


@dataclass(frozen=True)
class Weights:
    """Beside a weight of 1 for the dense score. eval/selection.py shows how they were chosen."""

    query: float = 0.15
    hypotheticals: float = 0.8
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
    counts, lead = _count_terms([*texts[:count], query, *hypotheticals])
    candidates, asked, written = counts[:count], counts[count] > 0, counts[count + 1 :]
    frequency = np.count_nonzero(candidates, axis=0)
    rarity = np.log1p((count - frequency + 0.5) / (frequency + 0.5), dtype=np.float32)

    wanted = np.flatnonzero(counts[count:].any(axis=0))
    found = candidates[:, wanted] + weights.lead * lead[:count, wanted]
    sizes = candidates.sum(axis=1, keepdims=True)
    bm25 = rarity[wanted] * found / (found + _K1 * (1 - _B + _B * sizes / max(sizes.mean(), 1)))
    # A term weighs by its uses times the samples that use it: one sample's invention counts little.
    agreed = written.sum(axis=0) * np.count_nonzero(written, axis=0)
    words = weights.query * _z(bm25 @ asked[wanted])
    words += weights.hypotheticals * np.sqrt(trust) * _z(bm25 @ agreed[wanted])
    if not words.any():
        return list(range(len(texts)))

    score = _z(_dense(scores[:count])) + words
    score += weights.neighbours * _neighbours(np.log1p(candidates) * rarity) @ score
    return [*np.argsort(-score, kind="stable").tolist(), *range(count, len(texts))]


def _count_terms(texts: Sequence[str]) -> tuple[Array, Array]:
    """Text-by-term counts: in the whole text, and in its lead."""
    each = list(map(terms, texts))
    sizes = np.array([len(found) for found in each])
    vocabulary, columns = np.unique(np.concatenate(each), return_inverse=True)
    cells = np.repeat(np.arange(len(texts)), sizes) * len(vocabulary) + columns
    positions = np.arange(len(cells)) - np.repeat(sizes.cumsum() - sizes, sizes)
    counts = np.zeros((2, len(texts) * len(vocabulary)), np.float32)
    np.add.at(counts[0], cells, np.float32(1))
    np.add.at(counts[1], cells[positions < _LEAD_TERMS], np.float32(1))
    whole, lead = counts.reshape(2, len(texts), len(vocabulary))
    return whole, lead


def _dense(scores: Sequence[float | None]) -> Array:
    """The store's scores with the best highest, or a usual fall by rank if they cannot serve."""
    values = np.array(scores, float)
    values *= np.sign(values[0] - values[-1])  # distances rise
    if np.isfinite(values).all() and values[0] > values[-1] and (np.diff(values) <= 1e-6).all():
        return values
    by_rank: Array = -np.log(np.arange(len(scores)) + 4.0)
    return by_rank


def _neighbours(tf_idf: Array) -> Array:
    """Each row averages over the candidates most like it: relevant texts resemble each other."""
    vectors = unit(tf_idf)
    likeness = (vectors @ vectors.T) ** 3
    np.fill_diagonal(likeness, 0)
    return divide(likeness, likeness.sum(axis=1, keepdims=True))


def _z(values: Array) -> Array:
    values = values.astype(np.float64)
    spread = values.std()
    if spread <= 1e-6 * np.abs(values).max():  # equal but for rounding
        return np.zeros_like(values)
    standard: Array = (values - values.mean()) / spread
    return standard
