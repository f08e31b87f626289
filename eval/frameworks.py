"""Any function from texts to vectors as each framework's embedder, and LLMs at a given URL."""

from collections.abc import Callable
from typing import Any

import numpy as np
from langchain_core.embeddings import Embeddings
from langchain_openai import ChatOpenAI
from llama_index.core.embeddings import BaseEmbedding
from llama_index.llms.openai_like import OpenAILike

KEY = "sk-loopback"


class LangChainEmbeddings(Embeddings):
    def __init__(self, embed: Callable[[list[str]], Any]) -> None:
        self.embed = embed

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return np.asarray(self.embed(texts)).tolist()

    def embed_query(self, text: str) -> list[float]:
        return self.embed_documents([text])[0]


class LlamaEmbedding(BaseEmbedding):
    embed: Callable[[list[str]], Any]

    def _get_text_embeddings(self, texts: list[str]) -> list[list[float]]:
        return np.asarray(self.embed(texts)).tolist()

    def _get_text_embedding(self, text: str) -> list[float]:
        return self._get_text_embeddings([text])[0]

    def _get_query_embedding(self, query: str) -> list[float]:
        return self._get_text_embedding(query)

    async def _aget_query_embedding(self, query: str) -> list[float]:
        return self._get_text_embedding(query)


def langchain_chat(url: str, **settings: Any) -> ChatOpenAI:
    return ChatOpenAI(**{"model": "scripted", "base_url": url, "api_key": KEY} | settings)


def llama_chat(url: str, **settings: Any) -> OpenAILike:
    defaults = {"model": "scripted", "api_base": url, "api_key": KEY, "is_chat_model": True}
    return OpenAILike(**defaults | settings)
