"""Hypotheticals for a dataset: read from a file, or generated and saved as they arrive."""

import json
import random
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from diff_retrievers.evaluation.datasets import Dataset
from diff_retrievers.evaluation.tables import Row, json_rows
from diff_retrievers.failures import GenerationError
from diff_retrievers.generation import Samples, Writer, in_one_call
from diff_retrievers.models import LLM, digest
from diff_retrievers.options import MAX_HYPOTHETICALS, Options
from diff_retrievers.runtime import THREADS, in_thread
from diff_retrievers.storage import FORMAT_VERSION, check_format
from diff_retrievers.terminal import note, progress

_COLUMNS = {
    name: (name.replace("_", ""),)
    for name in ("query_id", "query", "texts", "correct", "generator", "format")
}
_ROW_END = re.compile(rb'"format": *\d+}\s*$')  # within a text, these quotes would be escaped
_QUESTION_PROMPT = (
    "Passage:\n{passage}\n\nSomeone who has not seen this passage searches for what it says. "
    "Write the one question that they would type. Reply with the question alone.\nQuestion:"
)


@dataclass
class Recording:
    texts: dict[str, list[str]] = field(default_factory=dict)
    correct: dict[str, list[bool | None]] = field(default_factory=dict)


def read_recording(file: Path, dataset: Dataset) -> Recording:
    recording = Recording()
    ids_by_text = {_plain(text): id_ for id_, text in dataset.queries.items()}
    for row in _rows(file):
        query, texts = row.text("query"), _texts(row)
        id_ = row.text("query_id", required=False) or ids_by_text.get(_plain(query), query)
        if id_ not in dataset.queries:
            raise row.error(f"unknown query {id_!r}; the ids begin {[*dataset.queries][:3]}")
        if id_ in recording.texts:
            raise row.error(f"duplicate query id {id_!r}")
        if _plain(query) != _plain(dataset.queries[id_]):
            raise row.error(
                f"recorded for another text than query {id_!r} has: {dataset.queries[id_]!r}"
            )
        labels = _labels(row, len(texts))
        kept = [index for index, text in enumerate(texts) if text.strip()]
        recording.texts[id_] = [texts[index].encode(errors="replace").decode() for index in kept]
        if any(labels[index] is not None for index in kept):
            recording.correct[id_] = [labels[index] for index in kept]
    return recording


def record_hypotheticals(
    file: Path, dataset: Dataset, ids: Sequence[str], llm: LLM, options: Options
) -> Recording:
    queries = {id_: dataset.queries[id_] for id_ in ids}
    return Recording(_generate(file, "Writing hypotheticals", queries, llm, options))


def write_questions(file: Path, dataset: Dataset, count: int, llm: LLM, options: Options) -> None:
    """Write questions for a dataset that has none, each from the one passage it should find."""
    dataset.passages = [(f"{id_}#{n}", text) for n, (id_, text) in enumerate(dataset.passages)]
    substantial = [passage for passage in dataset.passages if len(passage[1]) >= 80]
    order = random.Random(0).sample(substantial, len(substantial))
    chosen = {id_: text[:4000] for id_, text in order[:count]}
    asking = replace(options, n_hypotheticals=1, prompt=_QUESTION_PROMPT, max_words=None)
    for id_, texts in _generate(file, "Writing questions", chosen, llm, asking).items():
        if texts:
            dataset.queries[f"q:{id_}"] = texts[0].splitlines()[0].strip('" ')
            dataset.relevant[f"q:{id_}"] = {id_: 1}
    dataset.warn(
        "The questions are model-written, each from the passage that counts as its answer. "
        "They favour word overlap, so they flatter the bare query and rescoring."
    )


def _generate(
    file: Path, task: str, inputs: Mapping[str, str], llm: LLM, options: Options
) -> dict[str, list[str]]:
    """The texts for each input. Those that the file lacks are written and appended to it."""
    n = options.n_hypotheticals
    writer = Writer(replace(options, wait_for_all=True, on_failure="fallback"))
    generator = digest(llm.identity(), writer.prompt("?"), n, options.max_words)[:16]
    if file.exists():
        _mend_last_row(file)
    done = _saved(file, generator, inputs)
    todo = [id_ for id_ in inputs if id_ not in done]
    calls = len(todo) * (1 if in_one_call(llm, options) else n)
    note(f"{task}: {calls:,} LLM calls for {len(todo):,} items; {len(done):,} are already saved.")
    at_once = 1 if llm.prefers_n else max(1, min(options.max_concurrency // n, 8))

    def write(id_: str) -> Samples:
        return THREADS.run(lambda io: writer.write(io, llm, inputs[id_]))

    failures = []
    with file.open("a", encoding="utf-8") as saved, progress(task, len(todo)) as advance:
        for id_, samples in _as_completed(write, todo, at_once):
            if samples.outage and not samples.texts:
                failures.append(samples.failure)
            else:
                row = {"query_id": id_, "query": inputs[id_], "texts": samples.texts}
                print(
                    json.dumps(row | {"generator": generator, "format": FORMAT_VERSION}),
                    file=saved,
                    flush=True,
                )
            advance(1)
    if failures:
        raise GenerationError(
            f"{len(failures):,} items got no text ({failures[0]}). The others are saved in {file}; "
            "run the same command again to finish"
        )
    return _saved(file, generator, inputs)


def _saved(file: Path, generator: str, inputs: Mapping[str, str]) -> dict[str, list[str]]:
    """Matched by text, since inserting a question renumbers the others."""
    if not file.exists():
        return {}
    by_text: dict[str, dict[str, list[str]]] = {}
    for row in _rows(file):
        if row.values.get("generator") != generator:
            raise row.error(
                "written with another LLM, prompt or n; use another output folder, "
                "or pass this file as the hypotheticals"
            )
        by_text.setdefault(_plain(row.text("query")), {})[row.text("query_id")] = _texts(row)
    return {
        id_: rows.get(id_, next(iter(rows.values())))
        for id_, text in inputs.items()
        if (rows := by_text.get(_plain(text)))
    }


def _mend_last_row(file: Path) -> None:
    """A kill or a full disk may have cut it short."""
    with file.open("r+b") as stream:
        last = stream.read().rpartition(b"\n")[2]
        if _ROW_END.search(last):
            stream.write(b"\n")
        elif last:
            stream.truncate(stream.tell() - len(last))


def _as_completed(
    function: Callable[[str], Samples], items: Sequence[str], at_once: int
) -> Iterator[tuple[str, Samples]]:
    waiting = list(reversed(items))
    running: dict[Future[Samples], str] = {}
    while waiting or running:
        while waiting and len(running) < at_once:
            item = waiting.pop()
            running[in_thread(partial(function, item))] = item
        for future in wait(running, return_when="FIRST_COMPLETED").done:
            yield running.pop(future), future.result()


def _rows(file: Path) -> Iterator[Row]:
    for row in json_rows(file, _COLUMNS):
        check_format(row.values.get("format", FORMAT_VERSION), file)
        yield row


def _texts(row: Row) -> list[str]:
    texts = row.values.get("texts")
    if not (isinstance(texts, list) and all(isinstance(text, str) for text in texts)):
        raise row.error("texts must be a list of strings")
    if len(texts) > MAX_HYPOTHETICALS:
        raise row.error(f"more than {MAX_HYPOTHETICALS} texts")
    return texts


def _labels(row: Row, count: int) -> list[bool | None]:
    labels: Any = row.values.get("correct") or [None] * count
    if not (
        isinstance(labels, list) and len(labels) == count and all(x in (0, 1, None) for x in labels)
    ):
        raise row.error("correct must hold one true, false or null for each text")
    return [None if label is None else bool(label) for label in labels]


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())
