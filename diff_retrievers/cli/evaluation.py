"""`diff-retrievers eval`, `tune` and `faithfulness`."""

from argparse import Namespace
from collections.abc import Mapping
from typing import Any

from rich import box
from rich.table import Column, Table

from diff_retrievers.cli import models
from diff_retrievers.cli.arguments import given_options
from diff_retrievers.evaluation import evaluate, faithfulness, tune
from diff_retrievers.evaluation.methods import HEADLINE
from diff_retrievers.evaluation.metrics import MRR, NDCG, RECALL
from diff_retrievers.printable import printable
from diff_retrievers.terminal import console, note

_PASSED_ON = (
    "out",
    "questions",
    "hypotheticals",
    "split",
    "max_queries",
    "overwrite",
    "methods",
    "stress",
)


def run(arguments: Namespace) -> int:
    keywords = {name: value for name, value in vars(arguments).items() if name in _PASSED_ON}
    keywords |= given_options(arguments)
    # What is not named is loaded only if it is needed.
    if arguments.llm or arguments.llm_url:
        keywords["llm"] = models.llm(arguments)
    if any(
        (
            arguments.embedder,
            arguments.embedder_url,
            arguments.query_prefix,
            arguments.document_prefix,
        )
    ):
        keywords["embeddings"] = models.embedder(arguments)
    if arguments.command == "faithfulness":
        keywords["judge"] = (
            models.llm(arguments, "judge") if arguments.judge_url else arguments.judge
        )
    function: Any = {"eval": evaluate, "tune": tune, "faithfulness": faithfulness}[
        arguments.command
    ]
    results = function(arguments.dataset, **keywords)

    if arguments.command == "faithfulness":
        _show_rates(results)
    else:
        _show_methods(results["methods"], {*HEADLINE, "tuned", *(keywords.get("methods") or ())})
    console().print(results["verdict"]["headline"], style="bold")
    console().print(results["verdict"]["detail"])
    for framework, line in results.get("code", {}).items():
        print(printable(f"retriever = {line}  # {framework}"))
    print(printable(f"Report: {arguments.out / 'report.html'}"))
    return _status(arguments, results)


def _table(first: str, *others: str) -> Table:
    return Table(
        Column(first, no_wrap=True),
        *(Column(h, justify="right", no_wrap=True) for h in others),
        box=box.SIMPLE,
        padding=0,
    )


def _show_methods(methods: Mapping[str, Any], shown: set[str]) -> None:
    table = _table("method", NDCG, " gain (95% interval)", " helped", " harmed", RECALL, MRR)
    for name, row in methods.items():
        gain = f" {row['gain']:+z.3f} ({row['low']:+z.3f} {row['high']:+z.3f})"
        change = ["", "", ""] if name == "bare" else [gain, str(row["helped"]), str(row["harmed"])]
        if name in shown:
            table.add_row(
                name, f"{row[NDCG]:.3f}", *change, f" {row[RECALL]:.3f}", f" {row[MRR]:.3f}"
            )
    console().print(table)


def _show_rates(results: Mapping[str, Any]) -> None:
    table = _table("rate", " estimate", " 95% interval")
    for name in ("p_off_topic", "p", "p_per_hypothetical"):
        rate = results[name]
        table.add_row(name, f"{rate['estimate']:.3f}", f" {rate['low']:.3f} to {rate['high']:.3f}")
    console().print(table)
    failures = sum(results["failures"].values())
    print(
        f"Mean ragas Faithfulness: {results['ragas_faithfulness']:.3f}. Judge failures: {failures}."
    )


def _status(arguments: Namespace, results: Mapping[str, Any]) -> int:
    for name, option in (("p", "max_p"), ("p_off_topic", "max_off_topic")):
        limit = getattr(arguments, option, None)
        if limit is not None and results[name]["estimate"] > limit:
            note(f"{name} is {results[name]['estimate']:.3f}, above the limit of {limit:g}.")
            return 1
    return 0
