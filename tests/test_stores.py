"""One contract for every store: we return what its own retriever would for our vector."""

import asyncio
import uuid
import zlib
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from unittest.mock import Mock

import chromadb
import faiss
import pytest
from langchain_chroma import Chroma
from langchain_community.vectorstores import FAISS, SKLearnVectorStore
from langchain_core.runnables import RunnableLambda
from langchain_elasticsearch import DenseVectorStrategy, ElasticsearchStore
from langchain_postgres import PGVector
from langchain_qdrant import QdrantVectorStore, RetrievalMode, SparseEmbeddings, SparseVector
from llama_index.core import QueryBundle
from llama_index.core.llms import CompletionResponse, MockLLM
from llama_index.core.vector_stores import MetadataFilter, MetadataFilters
from llama_index.vector_stores.chroma import ChromaVectorStore
from llama_index.vector_stores.faiss import FaissVectorStore
from llama_index.vector_stores.postgres import PGVectorStore
from llama_index.vector_stores.qdrant import QdrantVectorStore as LlamaQdrant
from qdrant_client import QdrantClient, models
from sqlalchemy import make_url

from diff_retrievers import langchain, llama_index
from eval.frameworks import LangChainEmbeddings
from tests.apps import METADATA, TEXTS, langchain_store, llama_index_of, text_of
from tests.doubles import MODES, QUERY, either, embed, write

each_mode = pytest.mark.parametrize("mode", MODES)


def keywords_of(text):
    counts = Counter(zlib.crc32(word.encode()) % 10**6 for word in text.split())
    return list(counts), [count / len(text) for count in counts.values()]


class Keywords(SparseEmbeddings):
    def embed_query(self, text):
        indices, values = keywords_of(text)
        return SparseVector(indices=indices, values=values)

    def embed_documents(self, texts):
        return list(map(self.embed_query, texts))


def chroma_client(request, name):
    settings = chromadb.Settings(anonymized_telemetry=False)
    if name == "chroma":
        return chromadb.EphemeralClient(settings)
    return chromadb.HttpClient(
        "127.0.0.1", request.getfixturevalue("chroma_port"), settings=settings
    )


@dataclass
class LangChainCase:
    store: object
    embeddings: LangChainEmbeddings
    filter_for: object = field(default=lambda tenant: {"tenant": tenant})
    hybrid: bool = False

    def ours(self, **arguments):
        return langchain.DiffRetriever(
            vectorstore=self.store, llm=RunnableLambda(write), **arguments
        )

    def theirs(self, vector, **arguments):
        self.embeddings.embed = lambda texts: [vector]
        try:
            return self.store.as_retriever(**arguments).invoke(QUERY)
        finally:
            self.embeddings.embed = embed


@pytest.fixture(
    scope="module",
    params=["memory", "chroma", "chroma-server", "faiss", "qdrant", "qdrant-hybrid", "pgvector"],
)
def case(request):
    name, embeddings, unique = request.param, LangChainEmbeddings(embed), f"t{uuid.uuid4().hex}"
    data = TEXTS, embeddings, METADATA
    if name == "memory":
        mine = lambda tenant: lambda document: document.metadata["tenant"] == tenant  # noqa: E731
        return LangChainCase(langchain_store(embeddings), embeddings, mine)
    if name.startswith("qdrant"):
        hybrid = {"retrieval_mode": RetrievalMode.HYBRID, "sparse_embedding": Keywords()}
        hybrid = hybrid if "hybrid" in name else {}
        store = QdrantVectorStore.from_texts(*data, location=":memory:", **hybrid)

        def mine(tenant):
            match = models.MatchValue(value=tenant)
            return models.Filter(must=[models.FieldCondition(key="metadata.tenant", match=match)])

        return LangChainCase(store, embeddings, mine, bool(hybrid))
    if name == "pgvector":
        url = request.getfixturevalue("postgres_url").replace("://", "+psycopg://")
        store = PGVector.from_texts(*data, connection=url, collection_name=unique)
    elif name == "faiss":
        store = FAISS.from_texts(*data)
    else:
        store = Chroma.from_texts(
            *data, client=chroma_client(request, name), collection_name=unique
        )
    return LangChainCase(store, embeddings)


@each_mode
@pytest.mark.parametrize(
    ("search_type", "keywords"),
    [
        ("similarity", {"k": 7}),
        ("mmr", {"k": 3, "fetch_k": 30, "lambda_mult": 0.2}),
        ("similarity_score_threshold", {"k": 40, "score_threshold": 0.1}),
    ],
)
async def test_langchain_searches_mean_the_same(case, mode, search_type, keywords):
    keywords = keywords | {"filter": case.filter_for("b")}
    arguments = {"search_type": search_type, "search_kwargs": keywords}
    if "score_threshold" in keywords and type(case.store).__name__ == "InMemoryVectorStore":
        with pytest.raises(NotImplementedError):  # as it does without us
            await either(mode, case.ours(**arguments), "explain", QUERY)
        return
    plain = await either(mode, case.ours(rescore=False, **arguments), "explain", QUERY)
    expected = case.theirs(plain.vector, **arguments)
    assert plain.results == expected != []

    record = await either(mode, case.ours(**arguments), "explain", QUERY)
    assert record.rescored == (search_type != "mmr" and not case.hybrid)
    assert len(record.results) == len(expected)
    assert {document.metadata["tenant"] for document in record.results} == {"b"}
    if not record.rescored:
        assert record.results == expected
    elif "score_threshold" in keywords:
        arguments["search_kwargs"] = keywords | {"k": 50}
        passing = case.theirs(record.vector, **arguments)
        assert set(map(text_of, record.results)) <= set(map(text_of, passing))


async def test_langchain_call_time_filters_never_mix_and_change_nothing(case):
    before, keywords = dict(vars(case.store)), {"filter": case.filter_for("a")}
    found = case.ours(search_kwargs=keywords)

    async def ask(n):
        call = found.ainvoke if n % 4 < 2 else partial(asyncio.to_thread, found.invoke)
        documents = await call(f"{QUERY} {n}", k=3, filter=case.filter_for("ab"[n % 2]))
        return "".join(document.metadata["tenant"] for document in documents)

    assert await asyncio.gather(*map(ask, range(16))) == ["aaa", "bbb"] * 8
    assert [document.metadata["tenant"] for document in found.invoke(QUERY)] == ["a"] * 4
    assert all(vars(case.store)[name] is value for name, value in before.items())
    assert (vars(case.store).keys(), list(keywords)) == (before.keys(), ["filter"])


async def test_langchain_pgvector_in_async_mode(postgres_url):
    url, embeddings = postgres_url.replace("://", "+psycopg://"), LangChainEmbeddings(embed)
    store = PGVector(embeddings, connection=url, collection_name=uuid.uuid4().hex, async_mode=True)
    await store.aadd_texts(TEXTS, METADATA)
    documents = await LangChainCase(store, embeddings).ours().ainvoke(QUERY, filter={"tenant": "b"})
    assert [(d.page_content[:7], d.metadata["tenant"]) for d in documents] == [("blossom", "b")] * 4


def test_langchain_store_without_by_vector_search():
    embeddings = LangChainEmbeddings(embed)
    case = LangChainCase(SKLearnVectorStore.from_texts(TEXTS, embeddings), embeddings)
    with pytest.raises(NotImplementedError):
        case.store.similarity_search_by_vector(embed([QUERY])[0])
    record = case.ours(rescore=False).explain(QUERY)
    assert record.results == case.theirs(record.vector) != case.theirs(embed(["windows"])[0])


@pytest.mark.parametrize("hybrid", [False, True])
def test_langchain_store_that_wraps_its_embedder(hybrid):
    """Elasticsearch's real store class, with no server behind its client."""
    client = Mock()
    client.options.return_value, client._headers = client, {}
    client.search.return_value = {"hits": {"hits": []}}
    store = ElasticsearchStore(
        "notes",
        client=client,
        embedding=LangChainEmbeddings(embed),
        strategy=DenseVectorStrategy(hybrid=hybrid),
    )
    record = LangChainCase(store, None).ours().explain(QUERY, filter=[{"term": {"tenant": "b"}}])
    request = repr(client.search.call_args)
    assert record.rescored != hybrid == (QUERY in request)
    assert repr(record.vector) in request
    assert "{'tenant': 'b'}" in request


def test_langchain_store_that_embeds_on_its_own_names_the_way_out():
    store = Chroma(f"t{uuid.uuid4().hex}", client=chroma_client(None, "chroma"))
    with pytest.raises(ValueError, match=r"DiffEmbeddings.*DiffRetriever\(search="):
        LangChainCase(store, None).ours()


class Writer(MockLLM):
    def complete(self, prompt, **_):
        return CompletionResponse(text=write(prompt))


@pytest.fixture(
    params=[
        *("memory", "memory-mmr", "chroma", "chroma-server", "faiss"),
        *("qdrant", "qdrant-hybrid", "pgvector", "pgvector-hybrid"),
    ]
)
def llama_case(request):
    """An index, and what `as_retriever` is given."""
    name, unique, store = request.param, f"t{uuid.uuid4().hex}", None
    mode = next((mode for mode in ("mmr", "hybrid") if mode in name), "default")
    filters = MetadataFilters(filters=[MetadataFilter(key="tenant", value="b")])
    if name.startswith("chroma"):
        store = ChromaVectorStore(chroma_client(request, name).create_collection(unique))
    elif name == "faiss":
        store, filters = FaissVectorStore(faiss.IndexFlatIP(256)), None  # it has no filters
    elif name.startswith("qdrant"):
        sparse = lambda texts: tuple(zip(*map(keywords_of, texts), strict=True))  # noqa: E731
        hybrid = {"enable_hybrid": True, "sparse_doc_fn": sparse, "sparse_query_fn": sparse}
        store = LlamaQdrant(
            unique, QdrantClient(":memory:"), **(hybrid if mode == "hybrid" else {})
        )
    elif name.startswith("pgvector"):
        url = make_url(request.getfixturevalue("postgres_url"))
        urls = [str(url.set(drivername=f"postgresql+{d}")) for d in ("psycopg", "asyncpg")]
        store = PGVectorStore(*urls, unique, embed_dim=256, hybrid_search=mode == "hybrid")
    arguments = {"similarity_top_k": 5, "filters": filters, "vector_store_query_mode": mode}
    return llama_index_of(store), arguments


@each_mode
async def test_llama_index_searches_mean_the_same(llama_case, mode):
    index, arguments = llama_case
    inner, bundle = index.as_retriever(**arguments), QueryBundle(QUERY)
    if mode == "async" and isinstance(index.vector_store, LlamaQdrant):
        with pytest.raises(ValueError, match="Async client"):  # as it does without us
            await llama_index.DiffRetriever(inner, Writer()).aretrieve(bundle)
        return
    before = dict(vars(inner))
    plain = llama_index.DiffRetriever(inner, Writer(), rescore=False)
    plain = await either(mode, plain, "explain", bundle)
    expected = inner.retrieve(QueryBundle(QUERY, embedding=plain.vector))
    assert [(n.node_id, n.score) for n in plain.results] == [(n.node_id, n.score) for n in expected]

    record = await either(mode, llama_index.DiffRetriever(inner, Writer()), "explain", bundle)
    assert record.rescored == (arguments["vector_store_query_mode"] == "default")
    assert [n.score for n in record.results] == pytest.approx([n.score for n in expected]) != []
    if arguments["filters"]:
        assert {node.metadata["tenant"] for node in record.results} == {"b"}
    assert (vars(inner), bundle) == (before, QueryBundle(QUERY))
