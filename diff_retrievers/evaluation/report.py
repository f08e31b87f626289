"""Renders results as one self-contained page."""

import base64
from collections.abc import Mapping
from typing import Any

import jinja2
import numpy as np

from diff_retrievers.evaluation import charts
from diff_retrievers.evaluation.methods import DEFAULT
from diff_retrievers.evaluation.metrics import NDCG

_PAGES = jinja2.Environment(
    loader=jinja2.PackageLoader("diff_retrievers.evaluation"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_PAGES.filters |= {
    "score": "{:.3f}".format,
    "signed": "{:+z.3f}".format,
    "percent": "{:.1%}".format,
    "image": lambda svg: "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode(),
}
_LEAST_FAITHFUL = 10


def evaluation(results: Mapping[str, Any], examples: Mapping[str, Any]) -> str:
    def against_bare(curve: Mapping[str, Any], label: str) -> str:
        level = [results["methods"]["bare"][NDCG]] * len(curve["x"])
        return charts.curves(curve["x"], {"bare": level, **curve["methods"]}, label)

    per_query, curves = results["per_query"], results["curves"]
    figures = {
        "Change per query, against the bare query": charts.changes(
            np.subtract(per_query[DEFAULT], per_query["bare"]).tolist()
        ),
        "Number of hypotheticals": against_bare(curves["n"], "n"),
        "Plain mixing, from the query (0) to the hypotheticals' mean (1)": against_bare(
            curves["alpha"], "α"
        ),
    }
    if stress := results["stress"]:
        series = {name: [table[name][NDCG] for table in stress.values()] for name in stress["0"]}
        figures["When a share p of the queries gets off-topic hypotheticals"] = charts.curves(
            list(map(float, stress)), series, "p"
        )
    return _PAGES.get_template("eval.html").render(results, figures=figures, examples=examples)


def tuning(results: Mapping[str, Any]) -> str:
    return _PAGES.get_template("tune.html").render(results)


def faithfulness(results: Mapping[str, Any]) -> str:
    judged = [
        item | {"query": row["query"]}
        for row in results["per_query"]
        for item in row["hypotheticals"]
        if item["kind"] != "failed"
    ]
    worst = sorted(judged, key=lambda item: item["probability"])[:_LEAST_FAITHFUL]
    return _PAGES.get_template("faithfulness.html").render(results, worst=worst)
