"""The LlamaIndex retriever."""

from typing import Any

from llama_index.core.base.embeddings.base import BaseEmbedding
from llama_index.core.llms import LLM
from llama_index.core.retrievers import BaseRetriever, TransformRetriever, VectorIndexRetriever
from llama_index.core.schema import NodeWithScore, QueryBundle, QueryType

from diff_retrievers.explanation import Explanation
from diff_retrievers.llama_index.models import (
    as_bundle,
    configured_llm,
    llama_embedder,
    llama_llm,
    llama_prompt,
)
from diff_retrievers.llama_index.stores import llama_store
from diff_retrievers.options import check_count
from diff_retrievers.pipeline import Pipeline, Retrieval
from diff_retrievers.runtime import TASKS, THREADS, Call, Runtime


class DiffRetriever(BaseRetriever):
    """Wraps a retriever, whose store, filters, mode and embedder all stay in force.

    `k` defaults to its `similarity_top_k`. Other keywords are the options in docs/options.md.
    """

    def __init__(
        self,
        retriever: BaseRetriever,
        llm: LLM | None = None,
        *,
        embed_model: BaseEmbedding | None = None,
        k: int | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(retriever, BaseRetriever):
            raise TypeError(f"expected index.as_retriever(), not {type(retriever).__name__}")
        if isinstance(retriever, TransformRetriever):
            raise TypeError(
                "a TransformRetriever would replace DIFF's vector; wrap the retriever inside it, "
                "and drop the transform if it is HyDE"
            )
        embed_model = embed_model or getattr(retriever, "_embed_model", None)
        if embed_model is None:
            raise TypeError(f"{type(retriever).__name__} shows no embedder: pass embed_model")
        if isinstance(retriever, VectorIndexRetriever) and not retriever._needs_embedding():
            raise ValueError("this retriever searches by keyword only; use a dense or hybrid mode")
        if k is not None:
            check_count("k", k)
        if "prompt" in options:
            options["prompt"] = llama_prompt(options["prompt"])
        self.pipeline = Pipeline(**options)
        llm = configured_llm(llm)
        self.pipeline.check(llm)
        self._llm = None if llm is None else llama_llm(llm)
        self._retriever, self._embed_model, self._k = retriever, embed_model, k
        super().__init__(callback_manager=retriever.callback_manager)
        # Nodes that stand for other retrievers are entered by us, after the cut to k.
        self.object_map = retriever.object_map

    def explain(self, query: QueryType) -> Explanation[NodeWithScore]:
        """The nodes, with everything that led to them."""
        return THREADS.run(lambda io: self._explain(io, query))

    async def aexplain(self, query: QueryType) -> Explanation[NodeWithScore]:
        return await self._explain(TASKS, query)

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return self._retrieval(query_bundle).run().results

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return (await self._retrieval(query_bundle).arun()).results

    async def _explain(self, io: Runtime, query: QueryType) -> Explanation[NodeWithScore]:
        bundle = as_bundle(query)
        record = await self._retrieval(bundle).steps(io)
        enter = Call(self._handle_recursive_retrieval, self._ahandle_recursive_retrieval)
        record.results = await io.call(enter, bundle, record.results)
        return record

    def _retrieval(self, bundle: QueryBundle) -> Retrieval[NodeWithScore]:
        embedder = llama_embedder(self._embed_model, bundle)
        return Retrieval(
            self.pipeline,
            bundle.query_str,
            self._llm,
            embedder,
            llama_store(self._retriever, bundle, self._k),
        )
