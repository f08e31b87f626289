"""Decides how far to trust hypotheticals, and how far they may move the query.

Hypotheticals on the right subject mention the query's words between them, and lie close to its
vector. Neither sign is enough alone, so the two are added.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from diff_retrievers.mentions import Mentions
from diff_retrievers.vectors import Array, angle_between, dot, rotate, unit

CLEAR_COVERAGE = 0.8  # texts that all mention this much of the query need no second opinion
OUTLIER = 0.6  # a text is left out below this share of the best text's evidence
EVIDENCE = (0.78, 1.03)  # from no trust to full trust in the set
CLOSENESS_ALONE = (0.25, 0.45)  # the same, where missing words prove nothing
WITHOUT_NAME = 0.25  # the trust left to a text that omits or replaces a name of the query
STRIDE = 0.75  # a longer step gains no more, and harms more queries

# Unrelated texts have a cosine of 0.0 under one encoder and 0.7 under another. These find it.
REFERENCES = (
    "She folded the towels and left them on the chair beside the window.",
    "The committee will publish the minutes of its meeting in due course.",
    "Loosen the two screws, then slide the cover gently to the left.",
)


@dataclass(frozen=True)
class Trust:
    each: Array
    """From 0 to 1 for each text."""
    reasons: dict[int, str]
    """For the texts with less than half."""

    @property
    def overall(self) -> float:
        return float(self.each.max(initial=0))

    @property
    def kept(self) -> NDArray[np.bool_]:
        return np.greater(self.each, self.overall / 2)


def references(mentions: Mentions) -> Sequence[str]:
    """Texts to embed along with the hypotheticals, if their words leave any doubt."""
    return REFERENCES if (_coverage(mentions) < CLEAR_COVERAGE).any() else ()


def assess(mentions: Mentions, query: Array, feedback: Array, unrelated: Array) -> Trust:
    """All vectors have unit length; `unrelated` are those of `references(mentions)`."""
    trust = np.ones(len(feedback))
    if len(unrelated):
        floor = np.median(unrelated @ query)

        def closeness(vectors: Array) -> Array:
            scaled: Array = (vectors @ query - floor) / max(1 - floor, 1e-6)
            return scaled.clip(0)

        evidence = _coverage(mentions) + closeness(feedback)
        inliers = evidence >= OUTLIER * evidence.max()
        # The root gives a word most of its credit for appearing at all: good samples vary.
        covered = np.sqrt(mentions.found[inliers].mean(axis=0)).sum() / max(len(mentions.words), 1)
        close = closeness(unit(feedback[inliers].sum(axis=0)))
        overall = np.interp(covered + close / 2, EVIDENCE, (0, 1))
        if not mentions.telling:
            overall = max(overall, np.interp(close, CLOSENESS_ALONE, (0, 1)))
        trust = inliers * overall
    nameless = ~mentions.found[:, mentions.is_name].all(axis=1) | bool(mentions.replaced)
    doubted = np.where(nameless, WITHOUT_NAME, 1) * trust
    low = map(int, np.flatnonzero(doubted < 0.5))
    return Trust(doubted, {index: _reason(mentions, index, trust[index] < 0.5) for index in low})


def stride(query: Array, feedback: Array, regularization: float) -> float:
    """How far a fully trusted set turns the query: most of the way to its centroid, if K is large.

    DIFF's own step is shorter, because it must be safe without a guard.
    """
    to_centroid = angle_between(query, unit(feedback.sum(axis=0)))
    return STRIDE * float(to_centroid) * len(feedback) / (len(feedback) + regularization)


def turned(query: Array, towards: Array, angle: float) -> Array:
    """The query, turned by `angle` along the great circle through `towards`."""
    if angle_between(query, towards) < 1e-9:
        return query
    return rotate(query, towards - dot(towards, query) * query, np.array(angle))


def _coverage(mentions: Mentions) -> Array:
    coverage: Array = mentions.found.sum(axis=1) / max(len(mentions.words), 1)
    return coverage


def _reason(mentions: Mentions, index: int, off_topic: bool) -> str:
    if mentions.replaced and not off_topic:
        return f"may be about something else: has another word for {mentions.replaced[index]}"
    missing = ~mentions.found[index] & (off_topic | mentions.is_name)
    lacks = (
        ", ".join(list(compress(mentions.words, missing))[:8]) or "words in common with the query"
    )
    if off_topic:
        return f"off topic: lacks {lacks}, and its vector is not close enough to make up for that"
    return f"may be about something else: never names {lacks}"
