"""Latency, tokens and throughput beside both frameworks' HyDE. The LLM's timing is simulated."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from diff_retrievers import FAST
from diff_retrievers.evaluation import metrics
from diff_retrievers.evaluation.bench import Bench
from eval import overhead
from eval.hosted import PEERS, App, Apps, hosted_model, usage
from eval.loopback import word_vector
from eval.settings import SEVEN, data_folder, embedder, save

RETRIEVERS = (
    "LangChain DiffRetriever",
    "LlamaIndex DiffRetriever",
    "openai + Chroma DiffRetriever",
)
DROP_INS = ("LangChain DiffEmbeddings", "LlamaIndex DiffQueryTransform")
AT_ONCE = 32


def latency(bench: Bench, apps: Apps, name: str, **options: Any) -> dict[str, float]:
    """Sync calls. A few overlap to save time; they spend nearly all of it waiting."""
    received: dict[str, list[str]] = {}
    if name not in PEERS:
        options["on_explain"] = lambda record: received.update({record.query: record.hypotheticals})
    with hosted_model(bench).in_process() as server:
        app = apps.build(name, server.url, **options)

        def timed(query: str) -> float:
            start = time.perf_counter()
            app.ask(query)
            return time.perf_counter() - start

        with ThreadPoolExecutor(8) as pool:
            seconds = list(pool.map(timed, bench.queries))
        figures = {name: count / len(seconds) for name, count in usage(server).items()}
    if name in RETRIEVERS:
        real = replace(bench, feedback=[received[query] for query in bench.queries])
        figures[metrics.NDCG] = metrics.score(real, real.retrieved())[metrics.NDCG].mean()
    return {"median": np.median(seconds), "p95": np.quantile(seconds, 0.95)} | figures


async def queries_per_second(app: App, queries: list[str], seconds: float = 20) -> float:
    await app.aask(queries[0])
    start, done = time.perf_counter(), 0

    async def work(mine: list[str]) -> None:  # no two ask the same, so no call is shared
        nonlocal done
        while time.perf_counter() - start < seconds:
            await app.aask(mine[done % len(mine)])
            done += 1

    await asyncio.gather(*(work(queries[n::AT_ONCE]) for n in range(AT_ONCE)))
    return done / (time.perf_counter() - start)


async def throughput(bench: Bench, apps: Apps, names: tuple[str, ...]) -> dict[str, float]:
    figures = {}
    for name in names:
        for suffix, options in (("", {}), (", use_n", {"use_n": True}))[: 1 + (name in RETRIEVERS)]:
            with hosted_model(bench, flat=True).in_process() as server:
                app = apps.build(name, server.url, **options)
                figures[name + suffix] = await queries_per_second(app, bench.queries)
    return figures


def main(data: Path) -> None:
    bench = SEVEN[0].bench(data)
    # An embedder that costs next to nothing, as a hosted one costs the app's CPU.
    apps = Apps(bench.dataset.passages, lambda texts: [word_vector(t, 384) for t in texts])
    known = dict(
        zip((text for _, text in bench.dataset.passages), bench.index.vectors, strict=True)
    )
    local = Apps(
        bench.dataset.passages,
        lambda texts: [known[t] for t in texts] if texts[0] in known else embedder("MiniLM")(texts),
    )

    async def both() -> dict[str, dict[str, float]]:
        return {
            "queries_per_second": await throughput(bench, apps, (*PEERS, *RETRIEVERS, *DROP_INS)),
            "queries_per_second_with_local_minilm": await throughput(
                bench, local, (*PEERS, *RETRIEVERS[:2])
            ),
        }

    figures = asyncio.run(both()) | overhead.measure(bench)
    figures["latency"] = {n: latency(bench, apps, n) for n in (*PEERS, *RETRIEVERS, *DROP_INS)}
    figures["latency_fast"] = {name: latency(bench, apps, name, **FAST) for name in RETRIEVERS}
    save("speed", figures)


if __name__ == "__main__":
    main(data_folder(__doc__))
