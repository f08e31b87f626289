"""A `chromadb` collection as a store, and DIFF as a Chroma embedding function."""

from collections.abc import Callable
from typing import Any

import numpy as np

from diff_retrievers.extras import needs_extra
from diff_retrievers.models import EmbedderLike, LLMLike, as_embedder, as_llm
from diff_retrievers.pipeline import Pipeline, Retrieval
from diff_retrievers.retriever import Hit
from diff_retrievers.runtime import in_thread

with needs_extra("chroma"):
    from chromadb import Collection, Documents, EmbeddingFunction, Embeddings

__all__ = ["DiffEmbeddingFunction", "chroma_search"]

_QUERIES_AT_ONCE = 32


def chroma_search(collection: Collection, **fixed: Any) -> Callable[..., list[Hit]]:
    """The `search` function of a `DiffRetriever`. Scores are Chroma's distances.

    `where`, `where_document` and `ids` may be fixed here or passed with a query; both apply.
    """

    def search(vector: list[float], k: int, **filters: Any) -> list[Hit]:
        combined = dict(fixed)
        for name, value in filters.items():
            if fixed.get(name) is None:
                combined[name] = value
            elif name == "ids" and value is not None:
                raise ValueError("ids is already fixed for this search")
            elif value:
                combined[name] = {"$and": [fixed[name], value]}
        found: Any = collection.query(np.array([vector], np.float32), n_results=k, **combined)
        columns = (found[name][0] for name in ("documents", "ids", "distances", "metadatas"))
        return [
            Hit(text or "", id_, distance, metadata or {})
            for text, id_, distance, metadata in zip(*columns, strict=True)
        ]

    return search


class DiffEmbeddingFunction(EmbeddingFunction[Documents]):
    """Embeds documents as `base` does, and the `query_texts` of `collection.query` by DIFF."""

    def __init__(self, llm: LLMLike, base: EmbedderLike, **options: Any) -> None:
        self.pipeline = Pipeline(**options)
        self.pipeline.check(llm, searches=False)
        self._llm, self._base = as_llm(llm), base
        of_queries = getattr(base, "embed_query", None)
        self._embedder = as_embedder(base, of_queries and (lambda text: of_queries([text])[0]))

    def __call__(self, input: Documents) -> Embeddings:
        return [np.asarray(vector, np.float32) for vector in self._embedder(input)]

    def embed_query(self, input: Documents) -> Embeddings:
        vectors: Embeddings = []
        for start in range(0, len(input), _QUERIES_AT_ONCE):
            running = [
                in_thread(Retrieval[None](self.pipeline, query, self._llm, self._embedder).run)
                for query in input[start : start + _QUERIES_AT_ONCE]
            ]
            vectors += [np.asarray(job.result().vector, np.float32) for job in running]
        return vectors

    # Chroma records a collection's embedding function and refuses another. The documents are
    # the base's, so we answer in its name, and the collection opens with or without us.

    def name(self) -> str:  # type: ignore[override]
        return self._base.name() if isinstance(self._base, EmbeddingFunction) else "diff-retrievers"

    def is_legacy(self) -> bool:
        return True  # an LLM cannot be rebuilt from a stored configuration, so none is stored

    def default_space(self) -> Any:
        return self._base.default_space() if isinstance(self._base, EmbeddingFunction) else "l2"
