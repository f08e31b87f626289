import asyncio
import itertools
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from diff_retrievers import GenerationError
from diff_retrievers.failures import Breaker
from tests.doubles import MODES, QUERY, Counted, either, embed, raising, retriever, search, write


@pytest.fixture
def hang():
    """An LLM that returns only when the test is over."""
    over = threading.Event()
    yield lambda prompt: str(over.wait())
    over.set()


def first_calls(count, function):
    number = itertools.count()
    return lambda prompt: (function if next(number) < count else write)(prompt)


@pytest.mark.parametrize("mode", MODES)
async def test_a_timeout_leaves_the_bare_query_and_a_warning(mode, hang, caplog):
    record = await either(mode, retriever(hang, timeout=0.1), "explain", QUERY)
    assert record.vector == embed([QUERY])[0]
    assert len(record.results) == 4
    assert record.fallback == "timeout after 0.1 s"
    assert "Searched with the bare query: timeout" in caplog.text


@pytest.mark.parametrize("mode", MODES)
async def test_a_timeout_keeps_the_samples_that_arrived(mode, hang):
    found = retriever(first_calls(3, hang), timeout=1)
    record = await either(mode, found, "explain", QUERY)
    assert (len(record.hypotheticals), record.dropped) == (2, ["slow"] * 3)


@pytest.mark.parametrize("mode", MODES)
async def test_a_straggler_is_not_waited_for(mode, hang):
    record = await either(mode, retriever(first_calls(1, hang), timeout=600), "explain", QUERY)
    assert (len(record.hypotheticals), record.dropped, record.fallback) == (4, ["slow"], None)


def test_a_hung_call_does_not_hold_up_the_exit():
    program = """if True:
        import asyncio, time
        from tests.doubles import retriever
        found = retriever(lambda prompt: time.sleep(3600), timeout=0.05)
        print(len(found.retrieve("a")), len(asyncio.run(found.aretrieve("b"))))
    """
    assert subprocess.check_output([sys.executable, "-c", program], timeout=60) == b"4 4\n"


def test_on_failure_can_raise():
    with pytest.raises(GenerationError, match="ConnectionError"):
        retriever(raising(ConnectionError()), on_failure="raise").retrieve(QUERY)


def test_an_unfamiliar_error_raises_unless_other_calls_work():
    with pytest.raises(KeyError):
        retriever(raising(KeyError("typo"))).retrieve(QUERY)
    record = retriever(first_calls(1, raising(KeyError()))).explain(QUERY)
    assert (len(record.hypotheticals), record.fallback) == (4, "KeyError")


def test_an_unfamiliar_error_beside_a_hung_call_is_an_outage(hang):
    calls = iter([hang, raising(KeyError())])
    found = retriever(lambda prompt: next(calls)(prompt), n_hypotheticals=2, timeout=1)
    assert found.explain(QUERY).fallback == "KeyError, timeout after 1 s"


def test_an_unfamiliar_error_raises_once_the_llm_has_not_worked_for_a_while(monkeypatch):
    monkeypatch.setattr(Breaker, "PAUSE", 0)
    calls = itertools.chain([write], itertools.repeat(raising(KeyError())))
    found = retriever(lambda prompt: next(calls)(prompt), n_hypotheticals=1)
    assert [found.explain(QUERY).fallback for _ in range(5)] == [None, *["KeyError"] * 4]
    monkeypatch.setattr(Breaker, "RECENT", 0)
    for _ in range(2):
        with pytest.raises(KeyError):
            found.explain(QUERY)


def test_generation_pauses_in_an_outage_and_then_resumes(monkeypatch):
    monkeypatch.setattr(Breaker, "PAUSE", 0.5)
    llm = Counted(first_calls(3, raising(ConnectionError())))
    found = retriever(llm, n_hypotheticals=1)
    causes = [found.explain(QUERY).fallback for _ in range(5)]
    assert len(llm.calls) == 3
    assert "paused" in causes[-1]
    threading.Event().wait(0.6)
    assert [found.explain(QUERY).fallback for _ in range(2)] == [None, None]


def test_refusals_of_single_queries_never_pause_generation():
    llm = Counted(raising(ValueError("content_filter")))
    found = retriever(llm, n_hypotheticals=1)
    assert all(found.explain(QUERY).fallback for _ in range(6))
    assert len(llm.calls) == 6


async def test_concurrency_is_bounded_across_sync_and_async_callers():
    running, peaks = set(), []

    def llm(prompt):
        running.add(prompt)
        peaks.append(len(running))
        threading.Event().wait(0.02)
        running.remove(prompt)
        return write(prompt)

    found = retriever(llm, max_concurrency=3, wait_for_all=True)
    await asyncio.gather(
        *(found.aretrieve(f"async {n}") for n in range(4)),
        *(asyncio.to_thread(found.retrieve, f"sync {n}") for n in range(4)),
    )
    assert (max(peaks), len(peaks)) == (3, 40)


async def test_cancelling_leaves_no_task_and_frees_its_slots():
    started = asyncio.Event()

    async def llm(prompt):
        if "stuck" in prompt:
            started.set()
            await asyncio.Event().wait()
        return write(prompt)

    found = retriever(llm, max_concurrency=2)
    task = asyncio.create_task(found.aretrieve("stuck"))
    await started.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert asyncio.all_tasks() == {asyncio.current_task()}
    assert len((await found.aexplain(QUERY)).hypotheticals) == 5


async def test_sync_only_models_and_stores_stay_off_the_event_loop():
    threads = set()

    def watched(function):
        return lambda *arguments: (threads.add(threading.get_ident()), function(*arguments))[1]

    await retriever(watched(write), embed=watched(embed), search=watched(search)).aretrieve(QUERY)
    assert threads
    assert threading.get_ident() not in threads


def test_identical_queries_in_flight_share_calls_but_not_filters():
    all_asked = threading.Event()
    llm = Counted(lambda prompt: (all_asked.wait(), write(prompt))[1])
    asking = threading.Barrier(4, all_asked.set)
    found = retriever(llm, embed_query=lambda text: (asking.wait(), embed([text])[0])[1])
    records = list(ThreadPoolExecutor(4).map(lambda t: found.explain(QUERY, tenant=t), "abab"))
    assert len(llm.calls) == 5
    assert sorted(record.source for record in records) == ["llm", "shared", "shared", "shared"]
    assert [{hit.metadata["tenant"] for hit in r.results} for r in records] == list(
        map(set, "abab")
    )


async def test_cancelling_one_of_two_identical_queries_spares_the_other():
    go = asyncio.Event()

    async def llm(prompt):
        await go.wait()
        return write(prompt)

    found = retriever(llm)
    first, second = (asyncio.create_task(found.aexplain(QUERY)) for _ in range(2))
    await asyncio.sleep(0.05)
    first.cancel()
    await asyncio.sleep(0.05)
    go.set()
    assert len((await second).hypotheticals) == 5
