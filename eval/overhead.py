"""The part of the speed benchmark that times our own code, with no LLM server."""

import asyncio
import gc
import itertools
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any
from unittest.mock import patch

import chromadb
import numpy as np
from langchain_chroma import Chroma
from langchain_core.runnables import RunnableLambda

from diff_retrievers import DiffRetriever, Hit, fuse, langchain
from diff_retrievers.evaluation.bench import Bench
from diff_retrievers.hub import model_folder
from diff_retrievers.local import DEFAULT_LLM
from diff_retrievers.prompts import renderer
from eval.frameworks import LangChainEmbeddings
from eval.settings import embedder

QUESTION = "Why are my tomatoes black at the bottom?"
COMMAND = Path(sys.executable).with_name("diff-retrievers")
_TRANSFORMERS = """
import sys, time, torch, transformers
model = transformers.pipeline("text-generation", sys.argv[1], dtype=torch.float32)
start = time.perf_counter()
model([{"role": "user", "content": sys.argv[2]}], num_return_sequences=5, max_new_tokens=48)
print(time.perf_counter() - start)
"""


def milliseconds(function: Callable[[], Any], repeats: int) -> float:
    """The median, after one call to warm up."""
    function()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return float(np.median(times) * 1000)


def output(*command: Any) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def instant(bench: Bench, wait: float | None = None) -> tuple[DiffRetriever, Callable[[], str]]:
    """A retriever whose models and store cost nothing, and a source of real queries for it.

    With `wait`, they are async and the LLM takes that long.
    """
    words = " ".join(text for _, text in bench.dataset.passages).split()
    hits = [Hit(" ".join(words[n * 200 :][:200]), score=-n) for n in range(2500)]
    vectors = np.random.default_rng(0).normal(1, size=(8, 768)).tolist()
    rows, pages = itertools.cycle(range(len(bench.ids))), itertools.cycle(range(0, 2500, 50))
    recorded = itertools.cycle([text for texts in bench.feedback for text in (texts * 5)[:5]])

    def taking(seconds: float | None, function: Callable[..., Any]) -> Callable[..., Any]:
        async def later(*arguments: Any) -> Any:
            return await asyncio.sleep(seconds, function(*arguments))

        return function if wait is None else later

    retriever = DiffRetriever(
        llm=taking(wait, lambda _: next(recorded)),
        embed=taking(0, lambda texts: vectors[len(texts) == 1 :][: len(texts)]),
        search=taking(0, lambda vector, k: hits[next(pages) :][:k]),
    )
    return retriever, lambda: bench.queries[next(rows)]


async def longest_stall(bench: Bench) -> float:
    """The longest single turn of the event loop's thread, with 32 queries at a time."""
    retriever, query = instant(bench, wait=0.3)
    run, turns = asyncio.Handle._run, []

    def timed(handle: asyncio.Handle) -> None:
        start = time.perf_counter()
        run(handle)
        turns.append(time.perf_counter() - start)

    async def work() -> None:
        for _ in range(10):
            await retriever.aretrieve(query())

    gc.freeze()  # or a full collection of this script's corpora would count as our stall
    with patch.object(asyncio.Handle, "_run", timed):
        await asyncio.gather(*(work() for _ in range(32)))
    return max(turns) * 1000


def batch_fusion() -> dict[str, float]:
    vectors = np.random.default_rng(0).standard_normal((10_000, 6, 768), np.float32)
    queries, feedback = vectors[:, 0].copy(), vectors[:, 1:].copy()

    def mean() -> None:
        centroids = feedback.mean(axis=1)
        centroids /= np.linalg.norm(centroids, axis=1, keepdims=True)

    return {
        "fuse": milliseconds(lambda: fuse(queries, feedback), 7),
        "numpy": milliseconds(mean, 7),
    }


def cached_repeat(bench: Bench) -> dict[str, float]:
    client = chromadb.EphemeralClient(chromadb.Settings(anonymized_telemetry=False))
    ids, texts = map(list, zip(*bench.dataset.passages, strict=True))
    client.get_or_create_collection("cached").upsert(ids, bench.index.vectors, documents=texts)
    store = Chroma("cached", LangChainEmbeddings(embedder("MiniLM")), client=client)
    unused: list[str] = []
    llm = RunnableLambda(lambda _: unused.pop())  # raises if a repeat asks it
    ours, bare = (
        langchain.DiffRetriever(vectorstore=store, llm=llm, cache=True),
        store.as_retriever(),
    )
    for query, texts in zip(bench.queries[:50], bench.feedback, strict=False):
        unused[:] = (texts * 5)[:5]
        ours.invoke(query)
    queries = itertools.cycle(bench.queries[:50])
    return {
        name: milliseconds(lambda retriever=retriever: retriever.invoke(next(queries)), 300)
        for name, retriever in (("cached", ours), ("bare", bare))
    }


def commands() -> dict[str, float]:
    corpus = Path(__file__).parents[1] / "examples" / "corpus"
    prompt = renderer("web", "hyde", None)(QUESTION)[0][1]
    peer = (sys.executable, "-c", _TRANSFORMERS, model_folder(DEFAULT_LLM), prompt)
    writing: list[float] = []
    return {
        "import numpy": milliseconds(lambda: output(sys.executable, "-c", "import numpy"), 20),
        "import": milliseconds(lambda: output(sys.executable, "-c", "import diff_retrievers"), 20),
        "--help": milliseconds(lambda: output(COMMAND, "--help"), 20),
        "search": milliseconds(lambda: output(COMMAND, "search", corpus, QUESTION), 3),
        "transformers": milliseconds(lambda: writing.append(float(output(*peer))), 3),
        "transformers, generation alone": float(np.median(writing) * 1000),
    }


def own_time(bench: Bench) -> dict[str, float]:
    (blocking, query), (native, same_query) = instant(bench), instant(bench, wait=0)
    with closing(asyncio.new_event_loop()) as loop:
        return {
            "sync": milliseconds(lambda: blocking.retrieve(query()), 600),
            "async": milliseconds(
                lambda: loop.run_until_complete(native.aretrieve(same_query())), 600
            ),
        }


def measure(bench: Bench) -> dict[str, Any]:
    return {
        "own_ms_per_query": own_time(bench),
        "longest_stall_ms": asyncio.run(longest_stall(bench)),
        "fuse_ms": batch_fusion(),
        "repeat_ms": cached_repeat(bench),
        "command_ms": commands(),
    }
