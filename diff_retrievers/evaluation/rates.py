"""Estimates a rate, with a 95% interval, from an imperfect judge."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from diff_retrievers.vectors import Array

Rate = dict[str, Any]
"""Has "estimate", "low" and "high"."""

MIN_SEPARATION = 0.3
_Z = 1.959964


def wilson(share: float, count: float) -> Rate:
    if not count:
        return {"estimate": share, "low": 0.0, "high": 1.0}
    pull = _Z**2 / count
    centre = (share + pull / 2) / (1 + pull)
    margin = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return {"estimate": share, "low": max(centre - margin, 0.0), "high": min(centre + margin, 1.0)}


def observed(values: ArrayLike) -> Rate:
    array = np.asarray(values, float)
    return wilson(float(array.mean()) if array.size else 0.0, array.size)


def corrected(flagged: ArrayLike, on_bad: ArrayLike, on_good: ArrayLike) -> Rate:
    """Rogan and Gladen's correction, from what the judge flags among known bad and good texts."""
    raw, hit, false_alarm = observed(flagged), observed(on_bad), observed(on_good)
    separation = hit["estimate"] - false_alarm["estimate"]
    if separation < MIN_SEPARATION:
        return {"estimate": raw["estimate"], "low": 0.0, "high": 1.0}
    estimate = float(np.clip((raw["estimate"] - false_alarm["estimate"]) / separation, 0, 1))

    def margin(same_side: str, other_side: str) -> float:
        parts = (
            (raw, same_side, 1),
            (hit, other_side, estimate),
            (false_alarm, other_side, 1 - estimate),
        )
        return math.hypot(
            *((rate[side] - rate["estimate"]) * weight for rate, side, weight in parts)
        )

    return {
        "estimate": estimate,
        "low": max(estimate - margin("low", "high") / separation, 0.0),
        "high": min(estimate + margin("high", "low") / separation, 1.0),
    }


def calibrated(predictions: Array, labels: Array) -> Rate:
    """Prediction-powered inference with a fitted weight (Angelopoulos et al. 2023).

    `labels` is NaN where there is none. The labelled rows must be a random sample.
    """
    known = ~np.isnan(labels)
    x, y, count = predictions[known], labels[known], int(known.sum())
    slope = float(np.cov(x, y)[0, 1] / x.var(ddof=1)) if x.var() > 0 else 0.0
    estimate = float(np.clip(y.mean() + slope * (predictions.mean() - x.mean()), 0, 1))
    variance = (y - slope * x).var(ddof=2) / count + slope**2 * predictions.var() / len(labels)
    # Wilson's interval at the equivalent sample size also covers rates near 0.
    equivalent = y.var(ddof=1) / variance if y.var() > 0 else count
    return wilson(estimate, float(min(equivalent, len(labels))))


def auc(scores: ArrayLike, positive: ArrayLike) -> float | None:
    """The chance that a positive scores above a negative; None without both kinds."""
    values, mask = np.asarray(scores, float), np.asarray(positive, bool)
    if mask.all() or not mask.any():
        return None
    return float(
        stats.mannwhitneyu(values[mask], values[~mask]).statistic / mask.sum() / (~mask).sum()
    )
