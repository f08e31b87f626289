"""Every method on every setting, the pooled figures, and the chart of nDCG@10 against p."""

import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from diff_retrievers.baselines import HYDE_RECIPES
from diff_retrievers.evaluation import charts, evaluate
from diff_retrievers.evaluation.methods import DEFAULT, METHODS
from diff_retrievers.evaluation.metrics import NDCG, NOTICEABLE
from diff_retrievers.evaluation.output import Results, write
from eval.settings import RESULTS, SEVEN, SHORT_QUESTIONS, Setting, data_folder, embedder, save

CHARTED = ("bare", DEFAULT, "diff-guard-only", "hyde-llamaindex", "hyde-langchain")
REEMBEDDING = ("concat", "anchorqe")  # these embed all feedback again, which is slow with E5


def run(setting: Setting, data: Path) -> Results:
    cheap = setting.encoder == "MiniLM" and setting in SEVEN
    with tempfile.TemporaryDirectory() as out:
        results = evaluate(
            data / setting.collection,
            hypotheticals=setting.hypotheticals(data),
            embeddings=embedder(setting.encoder),
            methods=[name for name in METHODS if cheap or not name.startswith(REEMBEDDING)],
            out=out,
        )
    best = results["against_hyde"]["recipe"]
    results["per_query"]["best-recipe"] = results["per_query"][best]
    return results


def pooled(runs: dict[Setting, Results], method: str, baseline: str = "bare") -> Results:
    """The mean over settings. Those of one collection share queries, so they share a resample."""
    random = np.random.default_rng(0)
    draws = defaultdict(lambda: random.exponential(size=5000))  # a Bayesian bootstrap's weights
    changes, resampled = [], []
    for setting, results in runs.items():
        change = np.subtract(results["per_query"][method], results["per_query"][baseline])
        weights = np.array([draws[setting.collection, id_] for id_ in results["query_ids"]])
        changes.append(change)
        resampled.append(change @ weights / weights.sum(axis=0))
    low, high = np.quantile(np.mean(resampled, axis=0), [0.025, 0.975])
    return {
        "gain": np.mean([change.mean() for change in changes]),
        "low": low,
        "high": high,
        "harmed_badly": np.mean([(change < -NOTICEABLE).mean() for change in changes]),
    }


def brief(results: Results) -> Results:
    def interval(row: Results) -> str:
        return f"{row[NDCG]:.3f}, {row['gain']:+.3f} ({row['low']:+.3f} to {row['high']:+.3f})"

    stress = {
        rate: {name: interval(row) for name, row in results["stress"][rate].items()}
        for rate in ("0.5", "1")
    }
    methods = {name: interval(row) for name, row in results["methods"].items()}
    return {"methods": methods, "against_hyde": results["against_hyde"], "stress": stress}


def main(data: Path) -> None:
    runs = {setting: run(setting, data) for setting in SEVEN}
    rates = list(runs[SEVEN[0]]["stress"])
    curves = {
        name: [np.mean([r["stress"][p][name][NDCG] for r in runs.values()]) for p in rates]
        for name in dict.fromkeys([*CHARTED, *HYDE_RECIPES])
    }
    chart = charts.curves(
        list(map(float, rates)),
        {name: curves[name] for name in CHARTED},
        "p, the share of queries with off-topic hypotheticals",
        width=6.5,
    )
    write(RESULTS / "stress.svg", chart)
    every = runs | {SHORT_QUESTIONS: run(SHORT_QUESTIONS, data)}
    save(
        "retrieval",
        {
            "pooled": {name: pooled(runs, name) for name in runs[SEVEN[-1]]["per_query"]},
            "against_best_recipe": pooled(runs, DEFAULT, "best-recipe"),
            "mean_ndcg_by_p": {
                name: dict(zip(rates, c, strict=True)) for name, c in curves.items()
            },
            "settings": {str(setting): brief(results) for setting, results in every.items()},
        },
    )


if __name__ == "__main__":
    main(data_folder(__doc__))
