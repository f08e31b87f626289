"""Searches any LangChain store with a vector of our own.

By-vector methods are missing from many stores, and drop the keyword leg or change the meaning of
thresholds in others. So each search runs the store's ordinary text search, on a shallow copy
whose embedder answers with our vector.
"""

import copy
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from itertools import starmap
from typing import Any, cast

from langchain_core.callbacks import AsyncCallbackManagerForRetrieverRun as AsyncRun
from langchain_core.callbacks import CallbackManagerForRetrieverRun as Run
from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.vectorstores import VectorStore

from diff_retrievers.langchain.models import langchain_embedder
from diff_retrievers.models import Embedder, fingerprint
from diff_retrievers.pipeline import Candidate, Store
from diff_retrievers.runtime import Call, really_awaits

Path = tuple[str, ...]

_OTHER_WAY = (
    "Give the store DiffEmbeddings as its embeddings, or pass its by-vector search to "
    "diff_retrievers.DiffRetriever(search=...)"
)
_SCORED = ("similarity_search_with_score", "similarity_search_with_score_by_vector")


class Redirection:
    """Knows where a store keeps its embedder."""

    def __init__(self, store: VectorStore) -> None:
        self._store = store
        members = list(_members(store, depth=3))
        embeddings = getattr(store, "embeddings", None)
        if not hasattr(embeddings, "embed_query"):
            found = (value for path, value in members if _is_embedder(path, value))
            embeddings = next(found, None)
        self._embeddings: Any = embeddings
        self._paths = [
            path
            for path, value in members
            if value is embeddings or (inspect.ismethod(value) and value.__self__ is embeddings)
        ]
        if embeddings is None or not self._paths:
            raise ValueError(
                f"{type(store).__name__} has no embedder that we can reach. {_OTHER_WAY}"
            )
        self._hybrid = any(_says_hybrid(path[-1], value) for path, value in members)

    @property
    def embedder(self) -> Embedder:
        embeddings = self._embeddings
        if not hasattr(embeddings, "embed_query"):  # some stores take a bare function of one text
            each = Call[Any](lambda texts: [embeddings(text) for text in texts])
            return Embedder.symmetric(each, lambda: fingerprint(embeddings))
        return langchain_embedder(embeddings)

    def store(self, query: str, search_type: str, keywords: Mapping[str, Any]) -> Store[Document]:
        def search(vector: list[float], k: int) -> list[Candidate[Document]]:
            probe = _Probe(self, vector, search_type, {**keywords, "k": k})
            find = probe.retriever._get_relevant_documents
            return probe.candidates(find(query, run_manager=Run.get_noop_manager()))

        async def asearch(vector: list[float], k: int) -> list[Candidate[Document]]:
            probe = _Probe(self, vector, search_type, {**keywords, "k": k})
            find = probe.retriever._aget_relevant_documents
            return probe.candidates(await find(query, run_manager=AsyncRun.get_noop_manager()))

        hybrid = self._hybrid or "alpha" in keywords or any(starmap(_says_hybrid, keywords.items()))
        return Store(
            Call(search, asearch if _searches_natively(self._store) else None),
            keywords["k"],
            rescorable=search_type.startswith("similarity") and not hybrid,
        )

    def copy_with(self, vector: list[float]) -> tuple[Any, "_Answer"]:
        answer = _Answer(vector, self._embeddings)
        copies: dict[Path, Any] = {(): _copy(self._store)}
        for path in self._paths:
            for end in range(1, len(path)):
                if path[:end] not in copies:
                    parent = vars(copies[path[: end - 1]])
                    parent[path[end - 1]] = copies[path[:end]] = _copy(parent[path[end - 1]])
            holder = vars(copies[path[:-1]])
            old = holder[path[-1]]
            if hasattr(old, "embed_query"):
                holder[path[-1]] = answer
            else:
                holder[path[-1]] = getattr(answer, getattr(old, "__name__", ""), answer.embed_query)
        return copies[()], answer


class _Probe:
    """One search. It overhears the scores that the store computes on its way, if it does."""

    def __init__(
        self,
        redirection: Redirection,
        vector: list[float],
        search_type: str,
        keywords: dict[str, Any],
    ) -> None:
        store, self._answer = redirection.copy_with(vector)
        self._scores: dict[int, float] = {}
        for name in (*_SCORED, *(f"a{name}" for name in _SCORED)):
            if method := getattr(store, name, None):
                vars(store)[name] = self._overheard(method)
        self.retriever = store.as_retriever(search_type=search_type, search_kwargs=keywords)
        if "k" in type(self.retriever).model_fields:  # Azure's retriever keeps k apart
            self.retriever.k = self.retriever.search_kwargs.pop("k")

    def candidates(self, documents: list[Document]) -> list[Candidate[Document]]:
        if documents and not self._answer.was_asked:
            raise ValueError(f"this search does not use the store's embedder. {_OTHER_WAY}")
        return [Candidate(d, d.page_content, self._scores.get(id(d))) for d in documents]

    def _overheard(self, method: Callable[..., Any]) -> Callable[..., Any]:
        def note(scored: Any) -> Any:
            self._scores.update((id(pair[0]), pair[1]) for pair in scored)
            return scored

        async def later(*args: Any, **kwargs: Any) -> Any:
            return note(await method(*args, **kwargs))

        if inspect.iscoroutinefunction(method):
            return later
        return lambda *args, **kwargs: note(method(*args, **kwargs))


class _Answer(Embeddings):
    def __init__(self, vector: list[float], real: Embeddings) -> None:
        self._vector, self._real = vector, real
        self.was_asked = False

    def embed_query(self, text: str) -> list[float]:
        self.was_asked = True
        return list(self._vector)

    async def aembed_query(self, text: str) -> list[float]:
        return self.embed_query(text)

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        if len(texts) == 1 and not self.was_asked:  # some stores embed the query as a document
            return [self.embed_query(texts[0])]
        return self._real.embed_documents(texts)


def _members(owner: object, depth: int, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    for name, value in list(getattr(owner, "__dict__", {}).items()):
        yield (*path, name), value
        if depth > 1 and not (
            isinstance(value, Embeddings) or inspect.ismodule(value) or callable(value)
        ):
            yield from _members(value, depth - 1, (*path, name))


def _is_embedder(path: Path, value: object) -> bool:
    if isinstance(value, Embeddings):
        return True
    return len(path) == 1 and "embed" in path[0] and callable(value) and not isinstance(value, type)


def _says_hybrid(name: str, value: object) -> bool:
    if name.endswith(("mode", "type")):
        return "hybrid" in str(value).lower()
    if name.endswith("vector_field"):
        return isinstance(value, list) and len(value) > 1
    return "hybrid" in name and bool(value)


def _searches_natively(store: VectorStore) -> bool:
    """False where async search computes on the event loop, as the in-memory store's does."""
    inner = getattr(store, "asimilarity_search_with_score", store.asimilarity_search)
    has_async_client = getattr(store, "async_mode", True)
    return (
        type(store).__name__ != "InMemoryVectorStore" and has_async_client and really_awaits(inner)
    )


def _copy(original: Any) -> Any:
    if not hasattr(original, "__del__"):
        return copy.copy(original)
    twin: Any = object.__new__(_without_finalizer(cast(Any, type(original))))
    vars(twin).update(vars(original))
    return twin


@functools.cache
def _without_finalizer(kind: type) -> type:
    """Collecting a copy must not close the connections that it shares with the original."""
    return type(kind.__name__, (kind,), {"__del__": lambda self: None})
