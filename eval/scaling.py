"""Time and peak memory of every interface as its input grows. Models are scripted and instant."""

import json
import os
import subprocess
import sys
import tempfile
import time
import zlib
from itertools import count, cycle
from pathlib import Path
from typing import Any

import numpy as np

from diff_retrievers.evaluation import Dataset, evaluate
from diff_retrievers.evaluation.methods import NEED_CORPUS_VECTORS, VECTOR_ONLY
from eval.hosted import Apps
from eval.loopback import Answer, Server, word_vector
from eval.overhead import COMMAND, milliseconds
from eval.settings import SEVEN, data_folder, save
from eval.speed import DROP_INS, RETRIEVERS

SIZES = {
    "defaults": {},
    "n = 1": {"n_hypotheticals": 1},
    "n = 50": {"n_hypotheticals": 50},
    "k = 100": {"k": 100},
    "k = 1,000": {"k": 1000},
    "3,072 dimensions": {"dimensions": 3072},
    "2,000-word passages": {"joined": 10},
    "20,000-word passages": {"joined": 100},
}


def interfaces(url: str, texts: list[str], queries: list[str]) -> dict[str, dict[str, float]]:
    """Milliseconds a query, the framework's client and a store of 1,000 passages included."""

    def timed(dimensions: int = 384, joined: int = 1, k: int = 10, **options: Any) -> dict:
        passages = [(str(n), " ".join(texts[n : n + joined])) for n in range(1000)]
        apps = Apps(passages, lambda batch: [word_vector(t[:2000], dimensions) for t in batch], k)
        asked = cycle(queries)
        built = {name: apps.build(name, url, **options) for name in (*RETRIEVERS, *DROP_INS)}
        return {n: milliseconds(lambda a=app: a.ask(next(asked)), 9) for n, app in built.items()}

    return {name: timed(**size) for name, size in SIZES.items()}


def measured(*command: Any) -> dict[str, float]:
    # Through a small parent, since a child's peak starts at the size of the process that forked it.
    watcher = (
        "import resource, subprocess, sys; "
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    start = time.perf_counter()
    kilobytes = subprocess.check_output([sys.executable, "-c", watcher, *map(str, command)])
    return {"seconds": time.perf_counter() - start, "peak_mb": int(kilobytes) // 1024}


def commands(url: str, texts: list[str], scratch: Path) -> dict[str, dict[str, float]]:
    def remote(*roles: str) -> list[str]:
        return [f"--{role}{flag}" for role in roles for flag in ("=scripted", f"-url={url}")]

    figures = {}
    for files in (10, 1000, 10_000):
        folder, questions = scratch / f"{files}", scratch / f"{files}.jsonl"
        folder.mkdir()
        for n, text in zip(range(files), cycle(texts)):
            (folder / f"{n}.txt").write_text(f"{n} {text}")
        for run in ("first", "again"):
            search = COMMAND, "search", folder, "a question", *remote("llm", "embedder")
            figures[f"search, {files} files, {run}"] = measured(*search)
        rows = [
            {"question": texts[n][:80], "relevant": f"{n}.txt"} for n in range(files // 50 or 2)
        ]
        questions.write_text("\n".join(map(json.dumps, rows)))
        for name in ("eval", "tune", "faithfulness"):
            figures[f"{name}, {files} files, {len(rows)} questions"] = measured(
                *(COMMAND, name, folder, "--questions", questions, "--overwrite"),
                *("--out", f"{folder}-out", *remote("llm", "embedder")),
                *(remote("judge") if name == "faithfulness" else ()),
            )
    return figures


def evaluate_a_million(out: str) -> None:
    def embed(texts: list[str]) -> np.ndarray:
        seed = zlib.crc32(texts[0].encode())
        return np.random.default_rng(seed).standard_normal((len(texts), 384), np.float32)

    passages = [(str(n), f"passage {n}") for n in range(10**6)]
    queries = {f"q{n}": f"query {n}" for n in range(20)}
    dataset = Dataset(queries, passages, {id_: {id_[1:]: 1} for id_ in queries})
    texts = {id_: [f"{query} sample {n}" for n in range(5)] for id_, query in queries.items()}
    evaluate(dataset, hypotheticals=texts, embeddings=embed, out=out)


def main(data: Path) -> None:
    methods = [*VECTOR_ONLY, *NEED_CORPUS_VECTORS, "anchorqe"]
    bench = SEVEN[3].bench(data)
    texts, number = [text for _, text in bench.dataset.passages if text], count()

    def script(prompt: str) -> Answer:
        if '"statements"' not in prompt:
            return Answer(f"{next(number)} {prompt[-90:-6]} {texts[next(number) % 1000][:500]}")
        judging = '"context"' in prompt
        return Answer(json.dumps({"statements": [{"verdict": 1} if judging else "A claim."]}))

    with tempfile.TemporaryDirectory() as scratch, Server(script).in_process() as server:
        cached = COMMAND, "eval", data / "scifact", "--hypotheticals", SEVEN[0].hypotheticals(data)
        cached += "--out", scratch, "--overwrite", "--stress", "--methods", *methods
        measured(*cached)
        figures = {"eval of SciFact, vector-only methods, cached vectors": measured(*cached)}
        os.environ["DIFF_RETRIEVERS_CACHE"] = f"{scratch}/cache"
        figures |= commands(server.url, texts, Path(scratch))
        million = f"from eval.scaling import *; evaluate_a_million({scratch + '/million'!r})"
        figures["evaluate, 1,000,000 vectors"] = measured(sys.executable, "-c", million)
        queries = interfaces(server.url, texts, bench.queries)
    save("scaling", {"commands": figures, "ms_per_query": queries})


if __name__ == "__main__":
    main(data_folder(__doc__))
