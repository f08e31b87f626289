import json
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest
from langchain_core.stores import InMemoryByteStore
from llama_index.core.storage.kvstore import SimpleKVStore

from diff_retrievers import Cache
from tests.doubles import MODES, QUERY, Counted, either, embed, raising, retriever


@pytest.fixture(params=["memory", "disk", "langchain", "llama-index"])
def store(request, tmp_path):
    stores = {"disk": tmp_path, "langchain": InMemoryByteStore(), "llama-index": SimpleKVStore()}
    return stores.get(request.param)


@pytest.mark.parametrize("mode", MODES)
async def test_a_repeat_calls_no_llm_and_embeds_only_the_query(mode, store):
    llm, embedder = Counted(), Counted(embed)
    found = retriever(llm, embed=embedder, cache=Cache(store))
    first = await either(mode, found, "explain", QUERY)
    second = await either(mode, found, "explain", QUERY)
    assert (len(llm.calls), embedder.calls[2:], second.source) == (5, [([QUERY],)], "cache")
    assert second.vector == pytest.approx(first.vector, abs=1e-6)
    assert [hit.id for hit in second.results] == [hit.id for hit in first.results]


@pytest.mark.parametrize(
    "change", [{"n_hypotheticals": 4}, {"prompt": "news"}, {"max_words": 9}, {"llm": str.upper}]
)
def test_other_settings_miss(change):
    cache = Cache()
    retriever(cache=cache).retrieve(QUERY)
    assert retriever(cache=cache).explain(QUERY).source == "cache"
    assert retriever(cache=cache, **change).explain(QUERY).source == "llm"


def test_another_embedder_reuses_texts_but_never_vectors():
    cache, mirrored = Cache(), Counted(lambda texts: [vector[::-1] for vector in embed(texts)])
    retriever(embed=Counted(embed), cache=cache).retrieve(QUERY)
    record = retriever(embed=mirrored, cache=cache).explain(QUERY)
    assert record.source == "cache"
    assert record.vector == retriever(embed=mirrored).explain(QUERY).vector


def test_entries_expire(store):
    found = retriever(cache=Cache(store, ttl=0.05))
    found.retrieve(QUERY)
    time.sleep(0.1)
    assert found.explain(QUERY).source == "llm"


def test_size_is_bounded(store):
    records = []
    cache = Cache(store, max_entries=3)
    found = retriever(cache=cache, n_hypotheticals=1, on_explain=records.append)
    for n in [*range(12), *reversed(range(12))]:
        found.retrieve(f"query {n}")
    assert 1 <= sum(record.source == "cache" for record in records) <= 3


@pytest.mark.parametrize("llm", [raising(ConnectionError()), lambda prompt: "I cannot help."])
def test_a_failure_is_never_stored(llm):
    found = retriever(llm, cache=True)
    assert [found.explain(QUERY).source for _ in range(2)] == ["llm", "llm"]


def test_a_broken_store_costs_only_a_warning(caplog):
    store = InMemoryByteStore()
    store.mget = store.mset = raising(ConnectionError("redis://:secret@host"))
    assert len(retriever(cache=store).explain(QUERY).hypotheticals) == 5
    assert "Could not read the cache" in caplog.text
    assert "secret" not in caplog.text


def test_processes_killed_while_writing_leave_a_cache_that_another_can_use(tmp_path):
    program = f"""if True:
        from tests.doubles import retriever
        found = retriever(cache={str(tmp_path)!r})
        for n in range(10**6):
            found.retrieve(f"query {{n}}")
            print(flush=True)
    """
    command = [sys.executable, "-c", program]
    for process in [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]:
        with process:
            assert process.stdout.read(30) == b"\n" * 30
            process.kill()
    found = retriever(cache=tmp_path)
    assert {found.explain(f"query {n}").source for n in range(30)} == {"cache"}
    with closing(sqlite3.connect(tmp_path / "hypotheticals.sqlite")) as db:
        assert {json.loads(v)["format"] for (v,) in db.execute("SELECT value FROM entries")} == {1}


def test_a_newer_format_is_refused_and_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "hypotheticals.sqlite")) as db:
        db.execute("PRAGMA user_version = 2")
    for _ in range(2):
        with pytest.raises(ValueError, match="format version 2"):
            Cache(tmp_path)
