"""A simulated hosted model, and the apps that the speed benchmark runs against it."""

import copy
import itertools
import json
import random
import re
import uuid
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any
from urllib.request import urlopen

import chromadb
from langchain_classic.chains import HypotheticalDocumentEmbedder
from llama_index.core.indices.query.query_transform import HyDEQueryTransform
from llama_index.core.retrievers import TransformRetriever
from llama_index.core.utils import get_tokenizer
from openai import AsyncOpenAI, OpenAI

from diff_retrievers import DiffRetriever, langchain, llama_index
from diff_retrievers.chroma import chroma_search
from diff_retrievers.evaluation.bench import Bench, K
from diff_retrievers.openai import openai_llm
from eval import frameworks
from eval.loopback import Answer, Server

FIRST_TOKEN, PER_TOKEN, JITTER = 0.3, 0.015, 0.25
PEERS = ("LangChain HyDE", "LlamaIndex HyDE")


def hosted_model(bench: Bench, flat: bool = False) -> Server:
    """Replies with a query's recorded texts in turn. `flat` takes 300 ms, whatever the length."""
    encoding = get_tokenizer().func.__self__  # OpenAI's cl100k, which LlamaIndex ships
    recorded = dict(zip(bench.queries, bench.feedback, strict=True))
    asked = re.compile("|".join(map(re.escape, sorted(recorded, key=len, reverse=True))))
    turns = defaultdict(itertools.count)

    @cache
    def tokenize(text: str) -> list[str]:
        starts = encoding.decode_with_offsets(encoding.encode(text))[1]
        return [text[a:b] for a, b in itertools.pairwise([*starts, None]) if a != b]

    def script(prompt: str) -> Answer:
        query = asked.search(prompt)[0]
        turn, texts = next(turns[query]), recorded[query]
        draw = random.Random(f"{query} {turn}")
        first, each = (draw.lognormvariate(0, JITTER) for _ in range(2))
        timing = (FIRST_TOKEN, 0) if flat else (FIRST_TOKEN * first, PER_TOKEN * each)
        return Answer(texts[turn % len(texts)], *timing, tokenize=tokenize)

    for text in itertools.chain(*bench.feedback):
        tokenize(text)
    return Server(script)


def usage(server: Server) -> dict[str, int]:
    with urlopen(f"{server.url}/usage") as response:
        return json.load(response)


@dataclass
class App:
    ask: Callable[[str], Any]
    aask: Callable[[str], Awaitable[Any]]


class Apps:
    """Builds each interface over the same passages and embedder."""

    def __init__(self, passages: frameworks.Passages, embed: frameworks.Embed, k: int = K) -> None:
        self._passages, self._embed, self._k = passages, embed, k
        self._built: list[App] = []
        self._embeddings = frameworks.LangChainEmbeddings(embed)
        self._embed_model = frameworks.LlamaEmbedding(embed=embed)
        self._store = frameworks.faiss_store(passages, self._embeddings)
        self._inner = frameworks.faiss_index(passages, self._embed_model).as_retriever(
            similarity_top_k=k
        )

    def build(self, name: str, url: str, **options: Any) -> App:
        # A collected async client closes its sockets twice, the second time another's; so keep all.
        self._built.append(self._build(name, url, options))
        return self._built[-1]

    def _build(self, name: str, url: str, options: dict[str, Any]) -> App:
        if name.startswith("LangChain"):
            retriever = self._langchain(name, frameworks.langchain_chat(url), options)
            return App(retriever.invoke, retriever.ainvoke)
        if name.startswith("LlamaIndex"):
            retriever = self._llama_index(name, frameworks.llama_chat(url), options)
            return App(retriever.retrieve, retriever.aretrieve)
        blocking, native = (
            DiffRetriever(
                llm=openai_llm(client(base_url=url, api_key=frameworks.KEY), "scripted"),
                embed=self._embed,
                search=chroma_search(self._collection),
                k=self._k,
                **options,
            )
            for client in (OpenAI, AsyncOpenAI)
        )
        return App(blocking.retrieve, native.aretrieve)

    @cached_property
    def _collection(self) -> chromadb.Collection:
        client = chromadb.EphemeralClient(chromadb.Settings(anonymized_telemetry=False))
        collection = client.create_collection(uuid.uuid4().hex)
        ids, texts = map(list, zip(*self._passages, strict=True))
        collection.add(ids, self._store.index.reconstruct_n(), documents=texts)
        return collection

    def _langchain(self, name: str, llm: Any, options: dict[str, Any]) -> Any:
        if name.endswith("DiffRetriever"):
            return langchain.DiffRetriever(vectorstore=self._store, llm=llm, k=self._k, **options)
        kind = HypotheticalDocumentEmbedder if name in PEERS else langchain.DiffEmbeddings
        store = copy.copy(self._store)
        store.embedding_function = kind.from_llm(llm, self._embeddings, "web_search", **options)
        return store.as_retriever(search_kwargs={"k": self._k})

    def _llama_index(self, name: str, llm: Any, options: dict[str, Any]) -> Any:
        if name.endswith("DiffRetriever"):
            return llama_index.DiffRetriever(self._inner, llm, **options)
        if name in PEERS:
            return TransformRetriever(self._inner, HyDEQueryTransform(llm))
        transform = llama_index.DiffQueryTransform(llm, embed_model=self._embed_model, **options)
        return TransformRetriever(self._inner, transform)
