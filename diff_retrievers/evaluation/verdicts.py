"""Puts results into plain words."""

from collections.abc import Mapping
from typing import Any

from diff_retrievers.evaluation.rates import MIN_SEPARATION

FEW_QUERIES = 20
WORTHWHILE = 0.02  # a smaller gain in nDCG@10 does not pay for the LLM calls
TOLERABLE_OFF_TOPIC = 0.1
WIDE = 0.4  # an interval for p that says little


def verdict(change: Mapping[str, Any], count: int, subject: str = "DIFF") -> dict[str, str]:
    """`change` is from `metrics.paired`."""
    measured = (
        f"On {count:,} queries, {subject} changed nDCG@10 by {change['gain']:+z.3f} against the "
        f"bare query (95% interval {change['low']:+z.3f} to {change['high']:+z.3f}). "
        f"It helped {change['helped']:,} and harmed {change['harmed']:,}."
    )
    if count >= FEW_QUERIES and change["high"] < WORTHWHILE:
        answer, headline = "bare", "Keep the bare query."
        measured += f" A gain under {WORTHWHILE} does not pay for the LLM calls."
    elif count >= FEW_QUERIES and change["low"] > 0:
        answer, headline = "diff", "DIFF helps on this data."
    else:
        answer, headline = "unclear", "Too few queries to tell."
        measured += f" It takes at least {FEW_QUERIES}, and often a few hundred."
    return {"answer": answer, "headline": headline, "detail": measured}


def faithfulness_verdict(results: Mapping[str, Any]) -> dict[str, str]:
    """Answers "is my generator faithful enough?". For retrieval, the subject is what counts."""
    p, stray = results["p"], results["p_off_topic"]
    if stray["low"] > TOLERABLE_OFF_TOPIC:
        answer, headline = "no", "Not faithful enough: it often writes about the wrong subject."
    elif stray["estimate"] <= TOLERABLE_OFF_TOPIC and stray["high"] <= 2 * TOLERABLE_OFF_TOPIC:
        answer, headline = "yes", "Faithful enough for retrieval: it stays on the subject."
    else:
        answer, headline = (
            "unclear",
            "Cannot tell yet whether it is faithful enough: try more queries.",
        )
    detail = (
        f"All hypotheticals are off topic for {_percent(stray)} of queries. "
        f"None is faithful for {_percent(p)}."
    )
    controls = {name: control["judged_unfaithful"] for name, control in results["controls"].items()}
    if p["method"] == "labels":
        detail += f" That rate is calibrated on your labels for {p['labelled']:,} queries."
    elif controls["neighbours"] - controls["extracts"] < MIN_SEPARATION:
        detail += (
            " The controls show that the judge cannot tell faithful from unfaithful text here."
        )
    elif p["high"] - p["low"] > WIDE:
        detail += (
            " The judge cannot tell false statements from true ones that the passages omit, "
            "so p is barely known. Label some hypotheticals to narrow it."
        )
    else:
        detail += " Without labels that estimate leans high: true statements may lack support."
    return {"answer": answer, "headline": headline, "detail": detail}


def _percent(rate: Mapping[str, float]) -> str:
    return f"{rate['estimate']:.0%} ({rate['low']:.0%} to {rate['high']:.0%})"
