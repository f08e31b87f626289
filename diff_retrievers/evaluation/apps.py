"""Accepts an app's own LLM, embedder, prompt and store, from either framework or from none."""

from collections.abc import Callable, Mapping
from typing import Any

from diff_retrievers.models import LLM, Embedder, as_embedder, as_llm
from diff_retrievers.retriever import Hit, hit_store
from diff_retrievers.runtime import Call

Search = Callable[[str, list[float], int], list[Hit]]


def app_llm(llm: Any) -> LLM:
    if _is_from("langchain_core", llm):
        from diff_retrievers.langchain.models import langchain_llm

        return langchain_llm(llm)
    if _is_from("llama_index", llm):
        from diff_retrievers.llama_index.models import llama_llm

        return llama_llm(llm)
    if llm is None:
        from diff_retrievers.local import local_llm

        return local_llm()
    return as_llm(llm)


def app_embedder(embeddings: Any) -> Embedder:
    if _is_from("langchain_core", embeddings):
        from diff_retrievers.langchain.models import langchain_embedder

        return langchain_embedder(embeddings)
    if _is_from("llama_index", embeddings):
        from diff_retrievers.llama_index.models import llama_embedder

        return llama_embedder(embeddings)
    if embeddings is None:
        from diff_retrievers.local import local_embedder

        return local_embedder()
    return as_embedder(embeddings)


def app_prompt(prompt: Any) -> Any:
    if _is_from("langchain_core", prompt):
        from diff_retrievers.langchain.models import langchain_prompt

        return langchain_prompt(prompt)
    if _is_from("llama_index", prompt):
        from diff_retrievers.llama_index.models import llama_prompt

        return llama_prompt(prompt)
    return prompt


def app_store(store: Any, id_key: str | None) -> tuple[Search, Embedder | None]:
    """A search whose hits carry the ids that labels use, and the store's embedder if it has one."""
    embedder = None
    bind: Callable[[str], Any]
    if _is_from("langchain_core", store):
        from diff_retrievers.langchain.stores import Redirection

        retriever = store if hasattr(store, "vectorstore") else store.as_retriever()
        redirection = Redirection(retriever.vectorstore)
        keywords = {"k": 1, **retriever.search_kwargs}
        embedder = redirection.embedder
        bind = lambda query: redirection.store(query, retriever.search_type, keywords)  # noqa: E731
    elif _is_from("llama_index", store):
        from diff_retrievers.llama_index.stores import llama_store

        retriever = store.as_retriever() if hasattr(store, "as_retriever") else store
        embedder = app_embedder(retriever._embed_model)
        bind = lambda query: llama_store(retriever, query, None)  # noqa: E731
    elif callable(store):
        bind = lambda _: hit_store(Call.of(store), 1)  # noqa: E731
    else:
        raise TypeError(
            f"store must be a vector store, an index or a function, not {type(store).__name__}"
        )

    def search(query: str, vector: list[float], k: int) -> list[Hit]:
        found = bind(query).search.blocking(vector, k)
        return [Hit(hit.text, _id_of(hit.item, id_key), hit.score) for hit in found]

    return search, embedder


def _id_of(item: Any, id_key: str | None) -> str:
    metadata: Mapping[str, Any] = item.metadata
    if id_key:
        id_ = metadata.get(id_key)
    else:
        id_ = (item.node.ref_doc_id or item.node_id) if hasattr(item, "node") else item.id
    if id_ is None:
        raise ValueError(f"a hit has no {id_key or 'id'}; set id_key to one of {list(metadata)}")
    return str(id_)


def _is_from(package: str, value: object) -> bool:
    return any(kind.__module__.partition(".")[0] == package for kind in type(value).__mro__)
