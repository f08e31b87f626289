"""What must hold through every framework's own OpenAI client."""

import asyncio
import gc
import itertools
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from llama_index.core.vector_stores import MetadataFilter, MetadataFilters

from diff_retrievers import Cache, langchain, llama_index
from eval.frameworks import KEY, langchain_chat, llama_chat
from eval.loopback import Answer, Server
from tests.apps import FRAMEWORKS, app, langchain_store, llama_index_of, text_of
from tests.doubles import MODES, QUERY, either, embed, eventually, retriever, write

each_framework = pytest.mark.parametrize("framework", FRAMEWORKS)
each_mode = pytest.mark.parametrize("mode", MODES)
NO_RETRIES = {"max_retries": 0}


@each_framework
@each_mode
@pytest.mark.parametrize("options", [{}, {"guard": False, "rescore": False}, {"max_words": 9}])
async def test_same_hypotheticals_give_the_same_vector_and_results(
    framework, mode, options, server
):
    found = app(framework, server.url, mode, wait_for_all=True, **options)
    record = await either(mode, found, "explain", QUERY)
    expected = retriever(**options).explain(QUERY)
    assert record.vector == pytest.approx(expected.vector, abs=1e-9)
    assert list(map(text_of, record.results)) == list(map(text_of, expected.results))
    assert "calcium and uneven watering:" not in repr(record.results)
    if "max_words" not in options:
        assert record.input_tokens == server.usage["input_tokens"]
        assert record.output_tokens == server.usage["output_tokens"]


@each_framework
@each_mode
@pytest.mark.parametrize(("most_choices", "calls"), [(128, 1), (1, 5), (3, 3)])
async def test_n_takes_one_call_and_tops_up_a_shortfall(
    framework, mode, most_choices, calls, server
):
    number = itertools.count()
    server.script, server.most_choices = lambda _: Answer(write(str(next(number)))), most_choices
    found = app(framework, server.url, mode, use_n=True, wait_for_all=True)
    record = await either(mode, found, "explain", QUERY)
    assert (len(record.hypotheticals), len(server.requests)) == (5, calls)


@each_framework
@each_mode
async def test_a_word_budget_hangs_up_but_lets_reasoning_finish(framework, mode, server):
    reply = f"<think>{'hm ' * 30}</think> Tomatoes rot at the bottom {'and so on ' * 3000}"
    server.script = lambda _: Answer(reply, per_token=0.003)
    found = app(framework, server.url, mode, max_words=5, n_hypotheticals=1)
    record = await either(mode, found, "explain", QUERY)
    await asyncio.sleep(0.3)
    sent = server.usage["output_tokens"]
    await asyncio.sleep(0.3)
    assert record.hypotheticals == ["Tomatoes rot at the bottom"]
    assert server.usage["output_tokens"] == sent < 1000


@each_framework
@each_mode
@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (Answer("slow down", status=429), "HTTP 429"),
        (Answer(f"failed for {KEY}", status=503), "HTTP 503"),
        (Answer("content_filter", status=400), "HTTP 400"),
        (Answer("context_length_exceeded", status=400), "HTTP 400"),
        (Answer(drop=True), "Connection"),
        (Answer(delay=60), "imeout"),
        (Answer("I'm sorry, but I cannot help."), "refusal"),
    ],
)
async def test_passing_failures_fall_back(framework, mode, answer, cause, server, caplog):
    server.script = lambda _: answer
    timeout = 0.3 if answer.delay else 15
    found = app(framework, server.url, mode, NO_RETRIES, timeout=timeout)
    record = await either(mode, found, "explain", QUERY)
    assert (record.vector, len(record.results)) == (embed([QUERY])[0], 4)
    assert cause in record.fallback
    assert cause in caplog.text
    assert KEY not in caplog.text + repr(record)


@each_framework
@each_mode
@pytest.mark.parametrize(
    ("status", "code"),
    [
        (401, "invalid_api_key"),
        (429, "insufficient_quota"),
        (404, "model_not_found"),
        (400, "unknown_parameter"),
    ],
)
async def test_lasting_failures_always_raise(framework, mode, status, code, server):
    server.script = lambda _: Answer(code, status=status)
    found = app(framework, server.url, mode, n_hypotheticals=2)
    for _ in range(4):
        with pytest.raises(Exception, match=code):
            await either(mode, found, "explain", QUERY)


@each_framework
def test_the_cache_tells_models_apart_and_holds_no_key(framework, server, tmp_path):
    def source(url=server.url, **settings):
        found = app(framework, url, settings=settings, cache=Cache(tmp_path), n_hypotheticals=1)
        return found.explain(QUERY).source

    assert [source(), source(), source(api_key="sk-rotated")] == ["llm", "cache", "cache"]
    assert [source(model="other"), source(temperature=0.3)] == ["llm", "llm"]
    with Server(server.script).in_thread() as other:
        assert source(other.url) == "llm"
    assert all(KEY.encode() not in path.read_bytes() for path in tmp_path.iterdir())


def flaky(prompt):
    faults = [
        Answer(status=500),
        Answer(status=429),
        Answer(drop=True),
        Answer(delay=600),
        Answer("<think>"),
        Answer(raw="<html>Bad gateway</html>"),
    ]
    draw = random.Random(prompt)
    return draw.choice(faults) if draw.random() < 0.3 else Answer(write(prompt), delay=0.05)


async def test_two_thousand_mixed_queries_against_a_flaky_server():
    options = {"timeout": 3, "n_hypotheticals": 3}
    pool, at_once = ThreadPoolExecutor(64), asyncio.Semaphore(64)
    loop, records = asyncio.get_running_loop(), []

    def keep(record):
        records.append((record.timings["generate"], bool(record.hypotheticals)))

    with Server(flaky).in_process() as server:
        options["on_explain"] = keep
        chat, llm = langchain_chat(server.url, **NO_RETRIES), llama_chat(server.url, **NO_RETRIES)
        shared = langchain.DiffRetriever(vectorstore=langchain_store(), llm=chat, **options)
        index, by_tenant = llama_index_of(), {}
        for tenant in "ab":
            filters = MetadataFilters(filters=[MetadataFilter(key="tenant", value=tenant)])
            inner = index.as_retriever(similarity_top_k=4, filters=filters)
            by_tenant[tenant] = llama_index.DiffRetriever(inner, llm=llm, **options)

        async def ask(n):
            query, tenant = f"{QUERY} {n // 8}", "ab"[n % 2]
            mine = {"filter": lambda document: document.metadata["tenant"] == tenant}
            async with at_once:
                results = await [
                    lambda: shared.ainvoke(query, **mine),
                    lambda: by_tenant[tenant].aretrieve(query),
                    lambda: loop.run_in_executor(pool, lambda: shared.invoke(query, **mine)),
                    lambda: loop.run_in_executor(pool, by_tenant[tenant].retrieve, query),
                ][n // 2 % 4]()
            assert [result.metadata["tenant"] for result in results] == [tenant] * 4

        def ours():
            return sum(t.daemon for t in threading.enumerate())

        threads = ours()
        await asyncio.gather(*map(ask, range(500)))
        gc.collect()
        memory = psutil.Process().memory_info().rss
        await asyncio.gather(*map(ask, range(500, 2000)))
        assert await asyncio.to_thread(eventually, lambda: ours() <= threads, 30)
    gc.collect()
    assert asyncio.all_tasks() == {asyncio.current_task()}
    assert psutil.Process().memory_info().rss - memory < 100 * 2**20
    assert max(records)[0] < 10 * options["timeout"]  # hung calls last 600 s
    # How many depends on the machine: time-outs on a busy one pause generation.
    assert sum(helped for _, helped in records) > 200
