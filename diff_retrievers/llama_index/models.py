"""Translates LlamaIndex's LLMs, embedders and prompts."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing, closing
from dataclasses import replace
from typing import Any

from llama_index.core import QueryBundle, Settings
from llama_index.core.base.embeddings.base import BaseEmbedding
from llama_index.core.llms import LLM as LlamaLLM
from llama_index.core.llms import ChatMessage
from llama_index.core.prompts import BasePromptTemplate

from diff_retrievers.models import LLM, Embedder, Messages, Reply, Request, fingerprint
from diff_retrievers.runtime import Call, really_awaits


def as_bundle(query: str | QueryBundle) -> QueryBundle:
    return query if isinstance(query, QueryBundle) else QueryBundle(query)


def llama_embedder(model: BaseEmbedding, bundle: QueryBundle | None = None) -> Embedder:
    """`model`, honouring the vector or the embedding strings that `bundle` already has."""

    def call(name: str, *inner: str) -> Call[Any]:
        native = all(really_awaits(getattr(model, method)) for method in inner)
        return Call(getattr(model, name), getattr(model, f"a{name}") if native else None)

    batches = type(model)._aget_text_embeddings is not BaseEmbedding._aget_text_embeddings
    embedder = Embedder(
        call("get_query_embedding", "_aget_query_embedding"),
        call("get_text_embedding_batch", "_aget_text_embedding" + "s" * batches),
        lambda: fingerprint(model),
    )
    if bundle and (vector := bundle.embedding) is not None:
        return replace(embedder, query=Call(lambda _: vector))
    if bundle and (texts := bundle.custom_embedding_strs) and texts != [bundle.query_str]:
        mean = call("get_agg_embedding_from_queries", "_aget_query_embedding")
        return replace(embedder, query=mean.adapt(lambda embed, _: embed(texts)))
    return embedder


def llama_prompt(prompt: Any) -> Any:
    """Turn a template into a function of the query; pass any other prompt through."""
    if not isinstance(prompt, BasePromptTemplate):
        return prompt
    given = {*prompt.kwargs, *(prompt.function_mappings or ())}
    names = set(prompt.template_vars) - given
    if len(names) != 1 and names != {"context_str", "query_str"}:
        raise ValueError(f"the prompt must have exactly one variable, not {sorted(names)}")

    def render(query: str) -> Messages:
        messages = prompt.format_messages(llm=None, **dict.fromkeys(names, query))
        return tuple((message.role.value, message.content or "") for message in messages)

    return render


def configured_llm(llm: LlamaLLM | None) -> LlamaLLM | None:
    # Reading `Settings.llm` while it is unset would pick OpenAI, which the user never named.
    return Settings._llm if llm is None else llm


def llama_llm(llm: LlamaLLM) -> LLM:
    if not isinstance(llm, LlamaLLM):
        raise TypeError(f"llm must be a LlamaIndex LLM, not {type(llm).__name__}")
    is_openai = any(
        kind.__module__.startswith("llama_index.llms.openai.") for kind in type(llm).__mro__
    )
    is_chat = llm.metadata.is_chat_model
    name = "chat" if is_chat else "complete"

    def method(prefix: str) -> Callable[[Request], Any]:
        def ask(request: Request) -> Any:
            keywords: dict[str, Any] = {"n": request.n} if request.n > 1 else {}
            model = llm
            if is_openai:
                keywords |= {"timeout": request.timeout} if request.timeout else {}
                model = _retrying_once(llm, is_async=prefix.startswith("a"))
            messages = [ChatMessage(role=role, content=text) for role, text in request.messages]
            if is_chat:
                return getattr(model, prefix + name)(llm._extend_messages(messages), **keywords)
            return getattr(model, prefix + name)(llm._extend_prompt(request.text), **keywords)

        return ask

    def stream(request: Request) -> Iterator[Reply]:
        with closing(method("stream_")(request)) as chunks:
            yield from map(_piece, chunks)

    async def astream(request: Request) -> AsyncIterator[Reply]:
        async with aclosing(await method("astream_")(request)) as chunks:
            async for chunk in chunks:
                yield _piece(chunk)

    def native(prefix: str) -> bool:
        return really_awaits(getattr(llm, prefix + name))

    complete = Call(method(""), method("a") if native("a") else None)
    return LLM(
        complete.adapt(lambda ask, request: ask(request), _reply),
        lambda: fingerprint(llm),
        Call(stream, astream if native("a") and native("astream_") else None),
    )


def _retrying_once(llm: Any, is_async: bool) -> Any:
    """The OpenAI LLM with its client's retries only.

    Its own layer on top retries for a minute, so an exhausted quota would look like a time-out.
    """
    if llm.reuse_client:
        llm._get_aclient() if is_async else llm._get_client()  # made now, so the copy shares it
    return llm.model_copy(update={"max_retries": 0})


def _reply(response: Any) -> Reply:
    text = response.message.content if hasattr(response, "message") else response.text
    others = getattr(response.raw, "choices", [])[1:]  # LlamaIndex keeps only the first choice
    texts = [text, *(c.message.content if hasattr(c, "message") else c.text for c in others)]
    return Reply.metered([text or "" for text in texts], _usage(response))


def _piece(chunk: Any) -> Reply:
    return Reply.metered([chunk.delta or ""], _usage(chunk))


def _usage(response: Any) -> Any:
    raw = response.raw
    usage = raw.get("usage") if isinstance(raw, dict) else getattr(raw, "usage", None)
    return usage or response.additional_kwargs
