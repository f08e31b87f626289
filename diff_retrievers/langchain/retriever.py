"""The LangChain retriever."""

from typing import Any

from langchain_core.callbacks import (
    AsyncCallbackManagerForRetrieverRun,
    BaseCallbackManager,
    CallbackManagerForRetrieverRun,
)
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import Runnable
from langchain_core.vectorstores import VectorStore
from pydantic import Field

from diff_retrievers.explanation import Explanation
from diff_retrievers.langchain.models import langchain_llm, langchain_prompt
from diff_retrievers.langchain.stores import Redirection
from diff_retrievers.options import check_count
from diff_retrievers.pipeline import Pipeline, Retrieval


class DiffRetriever(BaseRetriever):
    """Replaces `store.as_retriever()`, with the same `search_type` and `search_kwargs`.

    Other keywords are the options in docs/options.md.
    """

    vectorstore: VectorStore
    llm: Runnable[Any, Any] | None = None
    k: int = 4
    search_type: str = "similarity"
    search_kwargs: dict[str, Any] = Field(default_factory=dict)
    pipeline: Pipeline = Field(exclude=True, repr=False)

    def __init__(self, **arguments: Any) -> None:
        fields = {n: arguments.pop(n) for n in type(self).model_fields if n in arguments}
        if "filter" in arguments:
            raise TypeError("give the filter as search_kwargs={'filter': ...}")
        if "prompt" in arguments:
            arguments["prompt"] = langchain_prompt(arguments["prompt"])
        # `configurable_fields` rebuilds a retriever from its fields, which keeps the pipeline.
        rebuilt = "pipeline" in fields
        if arguments or not rebuilt:
            fields["pipeline"] = Pipeline(**arguments)
        super().__init__(**fields)
        check_count("k", self.k)
        if "k" in fields and not rebuilt and self.search_kwargs.get("k", self.k) != self.k:
            raise ValueError("k and search_kwargs['k'] differ; give one of them")
        self.pipeline.check(self.llm)
        Redirection(self.vectorstore)
        # The store checks the search type, and chooses it if the user did not.
        given = {name: fields[name] for name in ("search_type", "search_kwargs") if name in fields}
        self.search_type = self.vectorstore.as_retriever(**given).search_type

    def explain(self, query: str, **search_kwargs: Any) -> Explanation[Document]:
        """The documents, with everything that led to them."""
        return self._retrieval(query, None, search_kwargs).run()

    async def aexplain(self, query: str, **search_kwargs: Any) -> Explanation[Document]:
        return await self._retrieval(query, None, search_kwargs).arun()

    def add_documents(self, documents: list[Document], **kwargs: Any) -> list[str]:
        return self.vectorstore.add_documents(documents, **kwargs)

    async def aadd_documents(self, documents: list[Document], **kwargs: Any) -> list[str]:
        return await self.vectorstore.aadd_documents(documents, **kwargs)

    # Without **kwargs, LangChain would silently drop a call-time filter.
    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun, **kwargs: Any
    ) -> list[Document]:
        return self._retrieval(query, run_manager.get_child(), kwargs).run().results

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: AsyncCallbackManagerForRetrieverRun, **kwargs: Any
    ) -> list[Document]:
        return (await self._retrieval(query, run_manager.get_child(), kwargs).arun()).results

    def _retrieval(
        self, query: str, parent: BaseCallbackManager | None, keywords: dict[str, Any]
    ) -> Retrieval[Document]:
        redirection = Redirection(self.vectorstore)
        keywords = {"k": self.k} | self.search_kwargs | keywords
        return Retrieval(
            self.pipeline,
            query,
            None if self.llm is None else langchain_llm(self.llm, parent),
            redirection.embedder,
            redirection.store(query, self.search_type, keywords),
        )
