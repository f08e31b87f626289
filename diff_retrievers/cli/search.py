"""`diff-retrievers search`."""

import json
import math
from argparse import Namespace
from dataclasses import asdict

from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from diff_retrievers.cli import models
from diff_retrievers.cli.arguments import given_options
from diff_retrievers.explanation import Explanation
from diff_retrievers.local.index import open_index
from diff_retrievers.options import check_count, check_query
from diff_retrievers.pipeline import Pipeline
from diff_retrievers.printable import printable
from diff_retrievers.retriever import DiffRetriever, Hit
from diff_retrievers.terminal import console, note
from diff_retrievers.vectors import embedded

_LOCAL_TIMEOUT = 120  # a slow CPU should still get its hypotheticals


def run(arguments: Namespace) -> int:
    question, k = arguments.question, arguments.k
    options = given_options(arguments)
    if not arguments.llm_url:
        options.setdefault("timeout", _LOCAL_TIMEOUT)
    generates = Pipeline(**options).options.feedback != "prf"
    check_count("k", k)
    check_query(question)
    if not question.strip():
        raise ValueError("the question is empty")
    if not arguments.folder.is_dir():
        raise NotADirectoryError(f"{arguments.folder} is not a folder")

    if not (arguments.llm_url and arguments.embedder_url):
        note("Loading models. A first run downloads them.")
    embedder = models.embedder(arguments)
    llm = models.llm(arguments) if generates else None
    with open_index(arguments.folder, embedder) as index:
        skipped = index.update()
        for name, cause in skipped.items():
            note(f"Skipped {name}: {cause}.")
        if not len(index):
            raise ValueError(f"{arguments.folder} holds no readable text, Markdown or PDF file")
        note(f"The index holds {len(index):,} chunks.")
        retriever = DiffRetriever(llm=llm, embed=embedder, search=index.search, k=k, **options)
        if llm:
            note(f"Writing {retriever.pipeline.options.n_hypotheticals} hypotheticals.")
        record = retriever.explain(question)
        bare = (
            index.search(embedded(embedder.query.blocking(question)).tolist(), k)
            if arguments.compare
            else None
        )

    if arguments.json:
        fields = {name: value for name, value in asdict(record).items() if name != "vector"}
        fields |= {"results": list(map(_as_json, record.results)), "skipped": skipped}
        print(
            json.dumps(
                fields | ({} if bare is None else {"bare": list(map(_as_json, bare))}), indent=1
            )
        )
        return 0
    if arguments.explain:
        _show_hypotheticals(record)
    if bare is None:
        _show(record.results)
    else:
        _show_beside(record.results, bare)
    return 0


def _as_json(hit: Hit) -> dict[str, object]:
    page = hit.metadata["page"] or None
    return {"source": hit.metadata["source"], "page": page, "distance": hit.score, "text": hit.text}


def _heading(rank: int, hit: Hit) -> Text:
    page = f", page {hit.metadata['page']}" if hit.metadata["page"] else ""
    return Text(f"{rank}. {_line(hit.metadata['source'])}{page}", "bold")


def _line(text: str) -> str:
    return printable(" ".join(text.split()))


def _show(hits: list[Hit]) -> None:
    for rank, hit in enumerate(hits, 1):
        console().print(_heading(rank, hit), soft_wrap=True)
        console().print(Padding(Text(_line(hit.text)), (0, 0, 1, 3), expand=False))


def _show_beside(hits: list[Hit], bare: list[Hit]) -> None:
    table = Table("DIFF", "Bare query", show_lines=True)
    for rank, pair in enumerate(zip(hits, bare, strict=False), 1):
        table.add_row(
            *(Text.assemble(_heading(rank, hit), "\n", _line(hit.text)[:300]) for hit in pair)
        )
    console().print(table)


def _show_hypotheticals(record: Explanation[Hit]) -> None:
    caption = (
        "Weight is higher nearer the query. Trust is in the subject, not the facts. "
        f"The query turned by {math.degrees(record.angle):.0f}° in {record.timings['total']:.1f} s."
    )
    kind = (
        "First-pass document" if record.source == "store" else "Hypothetical (invented by the LLM)"
    )
    table = Table("Weight", "Trust", kind, caption=caption, show_lines=True)
    for index, text in enumerate(record.hypotheticals):
        doubt = f"\n{record.distrusted[index]}" if index in record.distrusted else ""
        cell = Text.assemble(_line(text), (printable(doubt), "yellow"))
        table.add_row(f"{record.weights[index]:.2f}", f"{record.trust[index]:.2f}", cell)
    console().print(table, "")
