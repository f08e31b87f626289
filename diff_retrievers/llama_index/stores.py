"""Searches any LlamaIndex store with a vector of our own, through a copy of the app's retriever."""

import copy
from collections.abc import Callable
from dataclasses import replace
from inspect import getattr_static
from typing import Any

from llama_index.core.retrievers import BaseRetriever, VectorIndexRetriever
from llama_index.core.schema import MetadataMode, NodeWithScore, QueryType
from llama_index.core.vector_stores.types import VectorStoreQueryMode

from diff_retrievers.llama_index.models import as_bundle
from diff_retrievers.pipeline import Candidate, Store
from diff_retrievers.runtime import Call, really_awaits


def llama_store(inner: Any, query: QueryType, k: int | None) -> Store[NodeWithScore]:
    """`k` defaults to the retriever's own. Only a vector index can be asked for more."""
    bundle = as_bundle(query)
    is_vector = isinstance(inner, VectorIndexRetriever)

    def search(name: str) -> Callable[[list[float], int], Any]:
        def run(vector: list[float], count: int) -> Any:
            retriever = copy.copy(inner)
            if is_vector:
                retriever.similarity_top_k = count
            # An app's own `retrieve` may filter, so it is never bypassed.
            stock = getattr_static(inner, name) is getattr_static(BaseRetriever, name)
            method = getattr(retriever, f"_{name}" if stock else name)
            return method(replace(bundle, embedding=vector))

        return run

    def candidates(nodes: list[NodeWithScore]) -> list[Candidate[NodeWithScore]]:
        nodes = nodes if is_vector else nodes[:k]
        return [Candidate(n, n.get_content(MetadataMode.EMBED), n.score) for n in nodes]

    native = really_awaits(inner._aretrieve)
    native = native and (not is_vector or really_awaits(inner._vector_store.aquery))
    call = Call(search("retrieve"), search("aretrieve") if native else None)
    return Store(
        call.adapt(lambda run, *args: run(*args), candidates),
        k or (inner.similarity_top_k if is_vector else 1),
        is_vector and inner._vector_store_query_mode == VectorStoreQueryMode.DEFAULT,
        with_score=lambda node, score: NodeWithScore(node=node.node, score=score),
    )
