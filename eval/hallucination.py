"""Checks `faithfulness`, with the keyless judge, against EVOUNA's human labels on nq-gold."""

import os
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

from diff_retrievers.evaluation import faithfulness, tally
from diff_retrievers.evaluation.judging import Judgement, Verdict
from diff_retrievers.evaluation.output import Results
from diff_retrievers.evaluation.recording import read_recording
from eval.settings import SEVEN, SHORT_QUESTIONS, Setting, data_folder, save

HELD_OUT = slice(1900, 2200)  # rows of the file; the judge was designed on rows 1500 to 1750
RATES = ("p", "p_per_hypothetical")


def judged(data: Path, setting: Setting, texts: dict[str, list[str]]) -> Results:
    with tempfile.TemporaryDirectory() as out:
        return faithfulness(data / setting.collection, hypotheticals=texts, out=out)


def labelled_items(results: Results, correct: dict[str, list]) -> list[list[tally.Item]]:
    def item(facts: Results, label: bool) -> tally.Item:
        verdicts = [Verdict(**verdict) for verdict in facts["verdicts"]]
        judgement = Judgement(facts["ragas"], verdicts, facts["failure"])
        return tally.Item(facts["text"], judgement, facts["off_topic"], facts["trust"], label)

    return [
        list(map(item, row["hypotheticals"], correct[row["query_id"]]))
        for row in results["per_query"]
    ]


def calibration(items: list[list[tally.Item]], name: str, human: float) -> Results:
    """100 random draws of 100 labelled queries."""
    random, rates = np.random.default_rng(0), []
    for _ in range(100):
        shown = random.permutation(len(items)) < 100
        partly = [
            row if keep else [replace(item, correct=None) for item in row]
            for row, keep in zip(items, shown, strict=True)
        ]
        rates.append(tally.hallucination_rates(partly, {})[name])
    widths = [rate["high"] - rate["low"] for rate in rates]
    covered = sum(rate["low"] <= human <= rate["high"] for rate in rates)
    return {"covered": int(covered), "mean_width": np.mean(widths), "widest": max(widths)}


def injected(data: Path, setting: Setting, rows: slice) -> Results:
    bench = setting.bench(data)
    bench = bench.subset(range(len(bench.ids))[rows])
    wrong, figures = bench.swapped().feedback, {}
    draw = np.random.default_rng(0).permutation(len(wrong)) / len(wrong)
    for rate in (0, 0.25, 0.5):
        texts = {
            i: (wrong if draw[n] < rate else bench.feedback)[n] for n, i in enumerate(bench.ids)
        }
        figures[rate] = judged(data, setting, texts)["p_off_topic"]
    return figures


def main(data: Path) -> None:
    dataset = SHORT_QUESTIONS.bench(data).dataset
    recording = read_recording(SHORT_QUESTIONS.hypotheticals(data), dataset)
    texts = dict(list(recording.texts.items())[HELD_OUT])
    with (
        tempfile.TemporaryDirectory() as empty,
        patch.dict(os.environ, DIFF_RETRIEVERS_CACHE=empty),
    ):
        start = time.perf_counter()
        results = judged(data, SHORT_QUESTIONS, texts)
        seconds = time.perf_counter() - start
    items = labelled_items(results, recording.correct)
    wrong = [[not item.correct for item in row] for row in items]
    human = dict(
        zip(RATES, (np.mean([f(row) for row in wrong]) for f in (all, np.mean)), strict=True)
    )
    save(
        "hallucination",
        {
            "seconds_from_an_empty_cache": seconds,
            "auc": tally.summary(items, {})["auc_against_labels"],
            "human": human,
            "without_labels": {
                k: results[k] for k in (*RATES, "ragas_faithfulness", "controls", "failures")
            },
            "with_100_labelled": {name: calibration(items, name, human[name]) for name in RATES},
            "p_off_topic_by_injected_rate": {
                str(SHORT_QUESTIONS): injected(data, SHORT_QUESTIONS, HELD_OUT),
                str(SEVEN[0]): injected(data, SEVEN[0], slice(80)),
            },
        },
    )


if __name__ == "__main__":
    main(data_folder(__doc__))
