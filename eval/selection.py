"""Chooses the rescoring weights without one collection, and scores them on that collection."""

from dataclasses import asdict
from itertools import product
from pathlib import Path

import numpy as np

from diff_retrievers import rescore
from diff_retrievers.evaluation import metrics
from diff_retrievers.evaluation.bench import Bench, K
from diff_retrievers.evaluation.methods import score_method
from diff_retrievers.pipeline import word_evidence
from eval.settings import SEVEN, SHORT_QUESTIONS, data_folder, save

GRID = [
    rescore.Weights(*values)
    for values in product((0.15, 0.4), (0.35, 0.7, 1.4), (0.0, 0.3), (0, 2))
]


def gains(bench: Bench) -> list[float]:
    """Over the bare query, for each point of the grid."""
    records = bench.explained(rescore=False)
    found = bench.search(np.array([record.vector for record in records]), rescore.CANDIDATES)
    bare = score_method(bench, "bare")[metrics.NDCG].mean()

    def gain(weights: rescore.Weights) -> float:
        run = []
        for record, hits in zip(records, found, strict=True):
            candidates = [hit.text for hit in hits], [hit.score for hit in hits]
            order = rescore.order(*word_evidence(record), *candidates, weights)
            run.append([hits[place] for place in order[:K]])
        return metrics.score(bench, run)[metrics.NDCG].mean() - bare

    return list(map(gain, GRID))


def main(data: Path) -> None:
    table = {setting: gains(setting.bench(data)) for setting in (*SEVEN, SHORT_QUESTIONS)}
    collections = {
        name: np.mean([row for s, row in table.items() if s.collection == name], axis=0)
        for name in dict.fromkeys(setting.collection for setting in table)
    }
    chosen = {
        name: int(np.argmax(sum(row for other, row in collections.items() if other != name)))
        for name in collections
    }
    shipped = GRID.index(rescore.WEIGHTS)
    save(
        "selection",
        {
            "held_out_mean_gain": np.mean([table[s][chosen[s.collection]] for s in SEVEN]),
            "shipped_mean_gain": np.mean([table[s][shipped] for s in SEVEN]),
            "left_out": {
                name: {
                    "chosen": asdict(GRID[index]),
                    "gain": collections[name][index],
                    "gain_as_shipped": collections[name][shipped],
                }
                for name, index in chosen.items()
            },
        },
    )


if __name__ == "__main__":
    main(data_folder(__doc__))
