"""The drop-in for `HyDEQueryTransform`."""

from dataclasses import replace
from typing import Any

from llama_index.core.base.embeddings.base import BaseEmbedding
from llama_index.core.indices.query.query_transform.base import BaseQueryTransform
from llama_index.core.llms import LLM
from llama_index.core.prompts import BasePromptTemplate, PromptTemplate
from llama_index.core.prompts.mixin import PromptDictType
from llama_index.core.schema import QueryBundle, QueryType

from diff_retrievers.explanation import Explanation
from diff_retrievers.llama_index.models import (
    as_bundle,
    configured_llm,
    llama_embedder,
    llama_llm,
    llama_prompt,
)
from diff_retrievers.pipeline import Pipeline, Retrieval


class DiffQueryTransform(BaseQueryTransform):
    """Gives the query its fused vector. `embed_model` must be the index's own.

    LlamaIndex calls transforms synchronously, so async programs want `DiffRetriever`.
    Other keywords are the options in docs/options.md.
    """

    _last: tuple[QueryBundle, QueryBundle, list[float]] | None

    def __init__(
        self,
        llm: LLM | None = None,
        hyde_prompt: BasePromptTemplate | None = None,
        include_original: bool = True,
        *,
        embed_model: BaseEmbedding,
        **options: Any,
    ) -> None:
        super().__init__()
        if not include_original:
            raise ValueError(
                "include_original=False has no meaning for DIFF, which corrects the query's "
                "own vector instead of replacing it; remove the argument"
            )
        self._embed_model, self._options = embed_model, options
        self._use(hyde_prompt or options.get("prompt"))
        llm = configured_llm(llm)
        self.pipeline.check(llm, searches=False)
        self._llm = None if llm is None else llama_llm(llm)

    def explain(self, query: QueryType) -> Explanation[None]:
        """The fused vector, with everything that led to it."""
        bundle = as_bundle(query)
        embedder = llama_embedder(self._embed_model, bundle)
        return Retrieval[None](self.pipeline, bundle.query_str, self._llm, embedder).run()

    def _run(self, query_bundle: QueryBundle, metadata: dict[Any, Any]) -> QueryBundle:
        # An engine's `retrieve` and `synthesize` both transform the same bundle.
        last = self._last
        if last and last[0] is query_bundle and last[1] == query_bundle:
            return replace(query_bundle, embedding=list(last[2]))
        record = self.explain(query_bundle)
        self._last = (
            None if record.fallback else (query_bundle, replace(query_bundle), record.vector)
        )
        return replace(query_bundle, embedding=list(record.vector))

    def _use(self, prompt: Any) -> None:
        chosen = {} if prompt is None else {"prompt": llama_prompt(prompt)}
        self.pipeline = Pipeline(**self._options | chosen)
        self._prompt = prompt
        self._last = None

    def _get_prompts(self) -> PromptDictType:
        if isinstance(self._prompt, BasePromptTemplate):
            return {"hyde_prompt": self._prompt}
        return {"hyde_prompt": PromptTemplate(self.pipeline.writer.prompt("{context_str}")[-1][1])}

    def _update_prompts(self, prompts: PromptDictType) -> None:
        if "hyde_prompt" in prompts:
            self._use(prompts["hyde_prompt"])
