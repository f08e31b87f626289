"""The drop-in for `HypotheticalDocumentEmbedder`."""

from typing import Any, Self

from langchain_core.embeddings import Embeddings
from langchain_core.prompts import BasePromptTemplate
from langchain_core.runnables import Runnable, RunnableLambda, RunnableSequence

from diff_retrievers.explanation import Explanation
from diff_retrievers.langchain.models import langchain_embedder, langchain_llm, langchain_prompt
from diff_retrievers.pipeline import Pipeline, Retrieval
from diff_retrievers.prompts import PROMPT_KEYS

_RUN_SETTINGS = ("callbacks", "tags", "metadata")


class DiffEmbeddings(Embeddings):
    """Embeds queries by DIFF and documents unchanged, so an existing index stays valid.

    Other keywords are the options in docs/options.md.
    """

    def __init__(
        self,
        *,
        base_embeddings: Embeddings,
        llm: Runnable[Any, Any] | None = None,
        llm_chain: Runnable[Any, Any] | None = None,
        **options: Any,
    ) -> None:
        if llm_chain is not None:
            if llm is not None or "prompt" in options:
                raise TypeError("llm_chain holds both the prompt and the LLM; give it alone")
            options["prompt"], llm = _prompt_and_llm(llm_chain)
        if llm is None:
            raise TypeError("give llm or llm_chain")
        if not hasattr(base_embeddings, "embed_query"):
            raise TypeError(
                f"base_embeddings is a {type(base_embeddings).__name__}, not Embeddings"
            )
        if "prompt" in options:
            options["prompt"] = langchain_prompt(options["prompt"])
        options.pop("verbose", None)  # a Chain's setting that HyDE's embed_query ignores too
        config: Any = {name: options.pop(name) for name in _RUN_SETTINGS if name in options}
        self.base_embeddings = base_embeddings
        self.llm = llm.with_config(config) if config else llm
        self.pipeline = Pipeline(**options)
        self.pipeline.check(llm, searches=False)

    @classmethod
    def from_llm(
        cls,
        llm: Runnable[Any, Any],
        base_embeddings: Embeddings,
        prompt_key: str | None = None,
        custom_prompt: BasePromptTemplate[Any] | None = None,
        **options: Any,
    ) -> Self:
        if custom_prompt is not None:
            options["prompt"] = custom_prompt
        elif prompt_key is not None:
            if prompt_key not in PROMPT_KEYS:
                raise ValueError(
                    f"prompt_key must be one of {list(PROMPT_KEYS)}, not {prompt_key!r}"
                )
            options.setdefault("prompt", prompt_key)
        return cls(llm=llm, base_embeddings=base_embeddings, **options)

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return self.base_embeddings.embed_documents(texts)

    async def aembed_documents(self, texts: list[str]) -> list[list[float]]:
        return await self.base_embeddings.aembed_documents(texts)

    def embed_query(self, text: str) -> list[float]:
        return self.explain(text).vector

    async def aembed_query(self, text: str) -> list[float]:
        return (await self.aexplain(text)).vector

    def explain(self, query: str) -> Explanation[None]:
        """The fused vector, with everything that led to it."""
        return self._retrieval(query).run()

    async def aexplain(self, query: str) -> Explanation[None]:
        return await self._retrieval(query).arun()

    def _retrieval(self, query: str) -> Retrieval[None]:
        embedder = langchain_embedder(self.base_embeddings)
        return Retrieval(self.pipeline, query, langchain_llm(self.llm), embedder)


def _prompt_and_llm(chain: Any) -> tuple[Any, Runnable[Any, Any]]:
    if isinstance(chain, RunnableSequence) and isinstance(chain.first, BasePromptTemplate):
        rest = chain.steps[1:]
        return chain.first, rest[0] if len(rest) == 1 else RunnableSequence(*rest)
    if hasattr(chain, "llm_kwargs"):  # the legacy LLMChain
        return chain.prompt, chain.llm.bind(**chain.llm_kwargs)
    variable = chain.get_input_jsonschema()["required"][0]
    return "{query}", RunnableLambda(lambda text: {variable: text}) | chain
