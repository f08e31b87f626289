"""Each framework's embedder over a plain function, its FAISS store, and its LLM at a URL."""

from collections.abc import Callable, Sequence
from typing import Any

import faiss
import numpy as np
from langchain_community.vectorstores import FAISS
from langchain_core.embeddings import Embeddings
from langchain_openai import ChatOpenAI
from llama_index.core import StorageContext, VectorStoreIndex
from llama_index.core.embeddings import BaseEmbedding
from llama_index.core.schema import TextNode
from llama_index.llms.openai_like import OpenAILike
from llama_index.vector_stores.faiss import FaissVectorStore

KEY = "sk-loopback"
Embed = Callable[[list[str]], Any]
Passages = Sequence[tuple[str, str]]


class LangChainEmbeddings(Embeddings):
    def __init__(self, embed: Embed, embed_queries: Embed | None = None) -> None:
        self.embed, self.embed_queries = embed, embed_queries

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return np.asarray(self.embed(texts)).tolist()

    def embed_query(self, text: str) -> list[float]:
        return np.asarray((self.embed_queries or self.embed)([text]))[0].tolist()


class LlamaEmbedding(BaseEmbedding):
    embed: Embed
    embed_queries: Embed | None = None

    def _get_text_embeddings(self, texts: list[str]) -> list[list[float]]:
        return np.asarray(self.embed(texts)).tolist()

    def _get_text_embedding(self, text: str) -> list[float]:
        return self._get_text_embeddings([text])[0]

    def _get_query_embedding(self, query: str) -> list[float]:
        return np.asarray((self.embed_queries or self.embed)([query]))[0].tolist()

    async def _aget_query_embedding(self, query: str) -> list[float]:
        return self._get_query_embedding(query)


def faiss_store(passages: Passages, embeddings: Embeddings) -> FAISS:
    ids, texts = map(list, zip(*passages, strict=True))
    return FAISS.from_texts(texts, embeddings, ids=ids)


def faiss_index(passages: Passages, embed_model: LlamaEmbedding) -> VectorStoreIndex:
    vectors = embed_model._get_text_embeddings([text for _, text in passages])
    nodes = [
        TextNode(id_=id_, text=text, embedding=vector)
        for (id_, text), vector in zip(passages, vectors, strict=True)
        if text
    ]
    store = FaissVectorStore(faiss.IndexFlatIP(len(vectors[0])))
    storage = StorageContext.from_defaults(vector_store=store)
    return VectorStoreIndex(nodes, storage_context=storage, embed_model=embed_model)


def langchain_chat(url: str, **settings: Any) -> ChatOpenAI:
    return ChatOpenAI(**{"model": "scripted", "base_url": url, "api_key": KEY} | settings)


def llama_chat(url: str, **settings: Any) -> OpenAILike:
    defaults = {"model": "scripted", "api_base": url, "api_key": KEY, "is_chat_model": True}
    return OpenAILike(**defaults | settings)
