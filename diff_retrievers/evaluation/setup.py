"""Turns the arguments of `evaluate`, `tune` and `faithfulness` into a bench."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from diff_retrievers.encoder import Encoder
from diff_retrievers.evaluation import apps
from diff_retrievers.evaluation.bench import Bench
from diff_retrievers.evaluation.datasets import Dataset, PathLike, load_dataset
from diff_retrievers.evaluation.indexes import ExactIndex, StoreIndex
from diff_retrievers.evaluation.recording import (
    Recording,
    read_recording,
    record_hypotheticals,
    write_questions,
)
from diff_retrievers.options import Options, check_count
from diff_retrievers.terminal import note

_WRITTEN_QUESTIONS = 100


def prepare(
    dataset: Dataset | PathLike | None,
    folder: Path,
    *,
    needs_labels: bool,
    questions: PathLike | None = None,
    split: str = "test",
    hypotheticals: PathLike | Mapping[str, Sequence[str]] | None = None,
    llm: Any = None,
    embeddings: Any = None,
    store: Any = None,
    id_key: str | None = None,
    max_queries: int | None = None,
    **given: Any,
) -> tuple[Bench, Recording]:
    """docs/evaluation.md describes the arguments. Further keywords are the retrievers' options."""
    if "prompt" in given:
        given["prompt"] = apps.app_prompt(given["prompt"])
    options = Options.of({"timeout": 300} | given)
    if max_queries is not None:
        check_count("max_queries", max_queries)
    if hypotheticals is not None and options.feedback == "prf":
        raise ValueError("feedback 'prf' uses retrieved documents, so it takes no hypotheticals")
    if isinstance(dataset, Dataset):
        data = replace(
            dataset,
            queries=dict(dataset.queries),
            relevant=dict(dataset.relevant),
            notes=list(dataset.notes),
        )
    else:
        data = load_dataset(dataset, questions, split=split)
    if store is None and not data.passages:
        raise ValueError("give documents, or the store that holds them")
    recording = _given(hypotheticals, data)
    writer = cache(lambda: apps.app_llm(llm))
    if not data.queries:
        if store is not None:
            raise ValueError("evaluating your own store needs questions")
        write_questions(
            folder / "questions.jsonl", data, max_queries or _WRITTEN_QUESTIONS, writer(), options
        )
    ids = _chosen(data, recording, needs_labels, max_queries)

    search, embedder = apps.app_store(store, id_key) if store is not None else (None, None)
    if search and embedder is None and embeddings is None:
        raise TypeError("a search function needs the embeddings that its store was built with")
    encoder = Encoder(
        embedder if embedder and embeddings is None else apps.app_embedder(embeddings)
    )
    blank: list[list[str]] = [[] for _ in ids]
    if search and needs_labels:  # before any LLM call is paid for
        _check_ids(Bench(data, ids, blank, encoder, StoreIndex(search), options))
    if recording:
        note(f"No hypotheticals to write: {len(ids):,} queries have recorded ones.")
    elif options.feedback != "prf":
        recording = record_hypotheticals(
            folder / "hypotheticals.jsonl", data, ids, writer(), options
        )

    index = StoreIndex(search) if search else ExactIndex(data.passages, encoder)
    bench = Bench(data, ids, blank, encoder, index, options)
    if recording is None:
        first_pass = bench.search(bench.query_vectors, options.n_hypotheticals)
        recording = Recording(
            {i: [hit.text for hit in hits] for i, hits in zip(ids, first_pass, strict=True)}
        )
    bench = replace(
        bench, feedback=[recording.texts[id_][: given.get("n_hypotheticals")] for id_ in ids]
    )
    if not bench.n:
        raise ValueError("no query has any usable feedback text")
    if empty := sum(not texts for texts in bench.feedback):
        data.warn(f"{empty:,} queries have no usable hypothetical, and are searched bare.")
    return bench, recording


def _given(
    hypotheticals: PathLike | Mapping[str, Sequence[str]] | None, data: Dataset
) -> Recording | None:
    if hypotheticals is None:
        return None
    if not data.queries:
        raise ValueError("recorded hypotheticals need the questions that they were written for")
    if not isinstance(hypotheticals, Mapping):
        return read_recording(Path(hypotheticals).expanduser(), data)
    for id_, texts in hypotheticals.items():
        if str(id_) not in data.queries or isinstance(texts, str):
            raise ValueError(
                f"hypotheticals must map known query ids to lists of texts; see {id_!r}"
            )
    return Recording({str(id_): list(texts) for id_, texts in hypotheticals.items()})


def _chosen(
    data: Dataset, recording: Recording | None, needs_labels: bool, most: int | None
) -> list[str]:
    ids = [id_ for id_ in data.queries if recording is None or id_ in recording.texts]
    if not ids:
        raise ValueError("there are no queries to run")
    labelled = [id_ for id_ in ids if data.gold(id_)]
    if needs_labels and not labelled:
        raise ValueError("no question has a relevant document; add a column called 'relevant'")
    if labelled and len(labelled) < len(ids):
        data.warn(
            f"{len(ids) - len(labelled):,} queries have no relevant document and are left out."
        )
    ids = labelled or ids
    # A larger `most` keeps the queries of a smaller one, so their hypotheticals are reused.
    drawn = set(random.Random(0).sample(ids, len(ids))[:most])
    return [id_ for id_ in ids if id_ in drawn]


def _check_ids(bench: Bench) -> None:
    labelled = set().union(*map(bench.dataset.gold, bench.ids))
    found = [hit.id for hits in bench.search(bench.query_vectors) for hit in hits]
    if labelled.isdisjoint(found):
        raise ValueError(
            f"no hit has an id that the labels use: the store gives {found[:2]}, the labels "
            f"{sorted(labelled)[:2]}. Set id_key to a metadata key that holds the latter, "
            "or label with the former"
        )
