"""The command line's arguments."""

from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any

_OPTIONS = (
    "n_hypotheticals",
    "prompt",
    "feedback",
    "max_words",
    "timeout",
    "max_concurrency",
    "guard",
    "rescore",
)


def parser() -> ArgumentParser:
    root = ArgumentParser(
        prog="diff-retrievers",
        description="Retrieval with hypothetical documents, fused with the query by DIFF.",
    )
    commands = root.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str) -> ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    search = command("search", "Search a folder of text, Markdown and PDF files.")
    search.add_argument("folder", type=Path)
    search.add_argument("question")
    search.add_argument("-k", type=int, default=4, help="number of results (default 4)")
    search.add_argument(
        "--explain", action="store_true", help="show the hypotheticals and their weights"
    )
    search.add_argument("--compare", action="store_true", help="show the bare query's results too")
    search.add_argument("--json", action="store_true", help="print JSON")

    evaluate = command(
        "eval", "Measure whether DIFF helps on a dataset, beside HyDE and other methods."
    )
    tune = command("tune", "Choose options on half of the queries and report on the rest.")
    faithfulness = command(
        "faithfulness", "Measure how often the LLM's hypotheticals are hallucinated."
    )
    for each in (evaluate, tune, faithfulness):
        _add_data(each)
    evaluate.add_argument("--methods", nargs="+", metavar="NAME", help="only these (default: all)")
    evaluate.add_argument(
        "--stress",
        nargs="*",
        type=_share,
        default=SUPPRESS,
        metavar="P",
        help="rates of off-topic hypotheticals to test (default 0.25 0.5 0.75 1)",
    )
    faithfulness.add_argument(
        "--max-p", type=_share, metavar="P", help="exit with 1 if p is higher"
    )
    faithfulness.add_argument(
        "--max-off-topic", type=_share, metavar="P", help="exit with 1 if p_off_topic is higher"
    )
    for each in (search, evaluate, tune, faithfulness):
        _add_options(each)
        _add_model(each, "llm", "SmolLM2-360M-Instruct")
        embedder = _add_model(each, "embedder", "all-MiniLM-L6-v2")
        embedder.add_argument("--query-prefix", metavar="TEXT", help="such as 'query: ' for E5")
        embedder.add_argument(
            "--document-prefix", metavar="TEXT", help="such as 'passage: ' for E5"
        )
    _add_model(faithfulness, "judge", "nli-deberta-v3-xsmall")
    return root


def given_options(arguments: Namespace) -> dict[str, Any]:
    return {name: value for name, value in vars(arguments).items() if name in _OPTIONS}


def _add_data(command: ArgumentParser) -> None:
    add = command.add_argument
    add(
        "dataset",
        help="a BEIR folder, zip or name; a folder of documents; or a CSV or JSONL of them",
    )
    add("--out", type=Path, required=True, metavar="DIR", help="for report.html and results.json")
    add(
        "--questions", type=Path, metavar="FILE", help="CSV or JSONL with 'question' and 'relevant'"
    )
    add("--hypotheticals", type=Path, metavar="FILE", help="use recorded ones and generate none")
    add("--split", default="test", help="of a BEIR dataset (default test)")
    add("--max-queries", type=int, metavar="N", help="use a random sample of the queries")
    add("--overwrite", action="store_true", help="replace earlier results in DIR")


def _add_options(command: ArgumentParser) -> None:
    add = command.add_argument_group("retrieval", argument_default=SUPPRESS).add_argument
    add("-n", "--n-hypotheticals", type=int, metavar="N", help="samples a query (default 5)")
    add(
        "--prompt",
        help="web, science, finance, argument, news, entity, multilingual, "
        "or a template with {query}",
    )
    add("--feedback", choices=["hyde", "query2doc", "cot", "prf"], help="default hyde")
    add("--max-words", type=int, metavar="N", help="cut each sample short")
    add("--timeout", type=float, metavar="SECONDS", help="for one query's samples")
    add("--max-concurrency", type=int, metavar="N", help="LLM calls at a time")
    add("--no-guard", dest="guard", action="store_false", help="trust every sample")
    add("--no-rescore", dest="rescore", action="store_false", help="keep the dense order")


def _add_model(command: ArgumentParser, role: str, default: str) -> Any:
    group = command.add_argument_group(role)
    group.add_argument(
        f"--{role}", metavar="MODEL", help=f"a Hugging Face name or a folder (default {default})"
    )
    group.add_argument(
        f"--{role}-url", metavar="URL", help="use MODEL at this OpenAI-compatible base URL"
    )
    group.add_argument(
        f"--{role}-key-env", metavar="NAME", help="the environment variable that holds its key"
    )
    return group


def _share(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise ArgumentTypeError(f"{text} is not from 0 to 1")
    return float(text)
