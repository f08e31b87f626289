import chromadb
import pytest
from chromadb.utils.embedding_functions import OpenAIEmbeddingFunction
from openai import OpenAI

from diff_retrievers.chroma import DiffEmbeddingFunction, chroma_search
from diff_retrievers.openai import openai_embedder
from eval.frameworks import KEY
from tests.apps import METADATA, TEXTS
from tests.doubles import QUERY, retriever, write

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture
def client(tmp_path):
    return chromadb.PersistentClient(tmp_path, chromadb.Settings(anonymized_telemetry=False))


@pytest.fixture
def base(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    return OpenAIEmbeddingFunction(api_base=server.url)


@pytest.fixture
def collection(client, base):
    notes = client.create_collection("notes", embedding_function=base)
    notes.add([str(n) for n in range(len(TEXTS))], documents=TEXTS, metadatas=METADATA)
    return notes


def test_a_fixed_filter_and_a_querys_both_apply(collection, server):
    embed = openai_embedder(OpenAI(base_url=server.url), "scripted")
    found = retriever(embed=embed, search=chroma_search(collection, where={"tenant": "b"}))
    for filters in ({}, {"where": None}, {"where": {}}):
        assert [hit.metadata["tenant"] for hit in found.retrieve(QUERY, **filters)] == ["b"] * 4
    assert found.retrieve(QUERY, where={"tenant": "a"}) == []


def test_the_embedding_function_serves_an_existing_collection(collection, client, base):
    records = []
    function = DiffEmbeddingFunction(write, base, on_explain=records.append)
    ours = client.get_collection("notes", embedding_function=function)
    ours.add(["new"], documents=["a b"])
    assert collection.get("new", include=["embeddings"])["embeddings"][0] == pytest.approx(
        base(["a b"])[0], abs=1e-6
    )
    found = ours.query(query_texts=[QUERY, "chain"], where={"tenant": "a"})
    [record] = [record for record in records if record.query == QUERY]
    assert record.angle > 0
    assert found["ids"][0] == collection.query([record.vector], where={"tenant": "a"})["ids"][0]


def test_a_collection_made_with_it_opens_without_it(client, base):
    client.create_collection("made", embedding_function=DiffEmbeddingFunction(write, base)).add(
        ["1"], documents=["a b"]
    )
    assert client.get_collection("made", base).query(query_texts=["a"])["ids"] == [["1"]]
