"""Turns judged hypotheticals into the figures of a faithfulness report."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from diff_retrievers.evaluation import metrics, rates
from diff_retrievers.evaluation.bench import Bench
from diff_retrievers.evaluation.methods import HEADLINE, score_method
from diff_retrievers.evaluation.output import Results
from diff_retrievers.evaluation.rates import Rate

if TYPE_CHECKING:
    from diff_retrievers.evaluation.judging import Judgement

FAITHFUL = 0.5  # the judge's probability from which a hypothetical counts as faithful
MIN_LABELLED = 20
KINDS = ("faithful", "unsupported", "contradicted", "off_topic", "failed")
Controls = Mapping[str, Sequence["Judgement"]]


@dataclass(frozen=True)
class Item:
    """One hypothetical, and all that is known of it."""

    text: str
    judgement: "Judgement"
    off_topic: bool
    trust: float
    correct: bool | None

    @property
    def kind(self) -> str:
        if self.judgement.probability is None:
            return "failed"
        if self.off_topic:
            return "off_topic"
        if self.judgement.probability >= FAITHFUL:
            return "faithful"
        return (
            "contradicted"
            if any(v.contradicted for v in self.judgement.verdicts)
            else "unsupported"
        )

    def as_json(self) -> Results:
        facts: Results = asdict(self) | {
            "probability": self.judgement.probability,
            "kind": self.kind,
        }
        return {**facts.pop("judgement"), **facts}


def summary(items: Sequence[Sequence[Item]], controls: Controls) -> Results:
    every = [item for row in items for item in row]
    judged = [item for item in every if item.kind != "failed"]
    judgements = [item.judgement for item in every] + [
        j for group in controls.values() for j in group
    ]
    failures = Counter(j.failure for j in judgements if j.failure)
    if not judged:
        raise ValueError(f"the judge failed on every hypothetical: {dict(failures)}")
    labelled = [item for item in judged if item.correct is not None]
    return {
        "ragas_faithfulness": float(np.array([item.judgement.ragas for item in judged]).mean()),
        "kinds": {kind: sum(item.kind == kind for item in every) for kind in KINDS},
        "failures": dict(failures),
        "controls": {
            name: {"texts": len(flags), "judged_unfaithful": rates.observed(flags)["estimate"]}
            for name, flags in zip(controls, map(_unfaithful, controls.values()), strict=True)
        },
        "auc_against_labels": rates.auc(
            [_probability(i) for i in labelled], [bool(i.correct) for i in labelled]
        ),
        "guard_auc": rates.auc(
            [i.trust for i in judged], [_probability(i) >= FAITHFUL for i in judged]
        ),
    }


def hallucination_rates(items: Sequence[Sequence[Item]], controls: Controls) -> Results:
    """p is the share of queries with no faithful hypothetical."""
    # Where a judge's failure leaves a query's outcome open, counting the rest would bias p.
    complete = [row for row in items if all(item.kind != "failed" for item in row)]
    judged = [[item for item in row if item.kind != "failed"] for row in items]
    return {
        "p": _rate(complete, np.min, controls),
        "p_per_hypothetical": _rate([row for row in judged if row], np.mean, controls),
    }


def _rate(rows: Sequence[Sequence[Item]], pool: Any, controls: Controls) -> Rate:
    def per_query(value: Any) -> Any:
        return np.array([pool([value(item) for item in row]) for row in rows], float)

    flagged = per_query(lambda item: item.kind != "faithful")
    labels = per_query(lambda item: np.nan if item.correct is None else not item.correct)
    facts = {"judged": rates.observed(flagged)["estimate"], "queries": len(rows)}
    if (labelled := int((~np.isnan(labels)).sum())) >= MIN_LABELLED:
        rate = rates.calibrated(per_query(lambda item: 1 - _probability(item)), labels)
        return rate | facts | {"method": "labels", "labelled": labelled}
    rate = rates.corrected(
        flagged, _unfaithful(controls["neighbours"]), _unfaithful(controls["extracts"])
    )
    # No control shows how often a true text goes unsupported because the passages omit it.
    # So the rate may be as low as that of the texts which are off topic.
    floor = rates.observed(per_query(lambda item: item.off_topic))["low"]
    return (
        rate | facts | {"low": min(rate["low"], floor), "method": "controls", "labelled": labelled}
    )


def off_topic_rate(flagged: Sequence[bool], caught: Sequence[bool]) -> Rate:
    """`caught` says which sets that are known to be off topic were flagged."""
    raw = rates.observed(flagged)
    if len(caught) < MIN_LABELLED:  # too few to measure the misses, so leave room for many
        return raw | {
            "high": min(1.0, raw["high"] / 0.5),
            "judged": raw["estimate"],
            "caught": None,
        }
    rate = rates.corrected(flagged, caught, np.zeros(len(flagged)))
    return rate | {"judged": raw["estimate"], "caught": rates.observed(caught)["estimate"]}


def retrieval(bench: Bench, items: Sequence[Sequence[Item]]) -> Results:
    scores = {name: score_method(bench, name) for name in HEADLINE}
    kinds = [{item.kind for item in row} for row in items]
    groups = {
        "all": list(range(len(items))),
        "faithful": [row for row, found in enumerate(kinds) if "faithful" in found],
        "unfaithful": [
            row for row, found in enumerate(kinds) if not found & {"faithful", "failed"}
        ],
    }
    return {
        name: {"queries": len(rows), "methods": metrics.table(scores, rows)}
        for name, rows in groups.items()
        if rows
    }


def _probability(item: Item) -> float:
    assert item.judgement.probability is not None
    return item.judgement.probability


def _unfaithful(judgements: Sequence["Judgement"]) -> list[bool]:
    return [j.probability < FAITHFUL for j in judgements if j.probability is not None]
