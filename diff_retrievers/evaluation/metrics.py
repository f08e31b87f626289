"""Scores runs with ir-measures, and compares methods query by query."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import ir_measures
import numpy as np
from scipy import stats

from diff_retrievers.evaluation.bench import Bench, K, Run
from diff_retrievers.vectors import Array

NDCG, RECALL, MRR = f"nDCG@{K}", f"R@{K}", f"RR@{K}"
NOTICEABLE = 0.1
Scores = dict[str, Array]
"""For each measure, one value for each of a bench's queries."""


def score(bench: Bench, run: Run) -> Scores:
    qrels = {id_: bench.dataset.relevant[id_] for id_ in bench.ids}
    measures = [ir_measures.parse_measure(name) for name in (NDCG, RECALL, MRR)]
    values = {
        (str(found.measure), found.query_id): found.value
        for found in ir_measures.iter_calc(measures, qrels, _ranked(bench, run))
    }
    return {
        name: np.array([values[name, id_] for id_ in bench.ids]) for name in (NDCG, RECALL, MRR)
    }


def trec_run(bench: Bench, run: Run, name: str) -> str:
    def token(id_: str) -> str:  # the format splits at spaces
        return "".join(c if c.isprintable() and not c.isspace() else quote(c) for c in id_)

    return "".join(
        f"{token(query)} Q0 {token(document)} {rank} {value:g} {name}\n"
        for query, documents in _ranked(bench, run).items()
        for rank, (document, value) in enumerate(documents.items(), 1)
    )


def paired(values: Array, baseline: Array) -> dict[str, Any]:
    """The mean difference, with Student's 95% interval and two-sided test."""
    change = values - baseline
    gain, count = float(change.mean()), len(change)
    low, high, p_value = -1.0, 1.0, 1.0
    if count > 1:
        error = max(float(stats.sem(change)), 1e-12)
        margin = error * float(stats.t.ppf(0.975, count - 1))
        low, high = max(gain - margin, -1), min(gain + margin, 1)
        p_value = float(2 * stats.t.sf(abs(gain) / error, count - 1))
    return {
        "gain": gain,
        "low": low,
        "high": high,
        "p_value": p_value,
        "helped": int((change > 1e-9).sum()),
        "harmed": int((change < -1e-9).sum()),
        "harmed_badly": int((change < -NOTICEABLE).sum()),
    }


def table(scores: Mapping[str, Scores], rows: Any = slice(None)) -> dict[str, dict[str, Any]]:
    """Each method's means and its difference from the bare query, with Holm's correction."""
    bare = scores["bare"][NDCG][rows]
    summary = {
        name: {measure: float(values[rows].mean()) for measure, values in measures.items()}
        | paired(measures[NDCG][rows], bare)
        for name, measures in scores.items()
    }
    tested = sorted(
        (row for name, row in summary.items() if name != "bare"), key=lambda r: r["p_value"]
    )
    corrected = 0.0
    for rank, row in enumerate(tested):
        corrected = row["p_holm"] = min(1.0, max(corrected, row["p_value"] * (len(tested) - rank)))
    return summary


def _ranked(bench: Bench, run: Run) -> dict[str, dict[str, float]]:
    """A document counts once, at its best chunk. Scores follow rank, so that no tie reorders."""
    return {
        id_: {
            d: float(K - rank) for rank, d in enumerate(dict.fromkeys(str(hit.id) for hit in hits))
        }
        for id_, hits in zip(bench.ids, run, strict=True)
    }
