"""Translates LangChain's LLMs, embeddings and prompts."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing, closing
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.embeddings import Embeddings
from langchain_core.language_models import LLM as SimpleLLM
from langchain_core.language_models import (
    BaseChatModel,
    BaseLanguageModel,
    BaseLLM,
    SimpleChatModel,
)
from langchain_core.messages import BaseMessage, convert_to_openai_messages
from langchain_core.outputs import LLMResult
from langchain_core.prompts import BasePromptTemplate
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda, ensure_config

from diff_retrievers.models import LLM, Embedder, Messages, Reply, Request, fingerprint
from diff_retrievers.runtime import Call, really_awaits

_BASES = (SimpleChatModel, BaseChatModel, SimpleLLM, BaseLLM)


def langchain_embedder(embeddings: Embeddings) -> Embedder:
    # A store that still has a HyDE embedder must not generate a second time.
    embeddings = getattr(embeddings, "base_embeddings", embeddings)

    def call(name: str) -> Call[Any]:
        twin = getattr(embeddings, f"a{name}", None)
        return Call(getattr(embeddings, name), twin if twin and really_awaits(twin) else None)

    return Embedder(call("embed_query"), call("embed_documents"), lambda: fingerprint(embeddings))


def langchain_prompt(prompt: Any) -> Any:
    """Turn a template into a function of the query; pass any other prompt through."""
    if not isinstance(prompt, BasePromptTemplate):
        return prompt
    if len(prompt.input_variables) != 1:
        raise ValueError(f"the prompt must have exactly one variable, not {prompt.input_variables}")

    def render(query: str) -> Messages:
        messages = prompt.format_prompt(**{prompt.input_variables[0]: query}).to_messages()
        return tuple((convert_to_openai_messages(m)["role"], str(m.text)) for m in messages)

    return render


def langchain_llm(llm: Runnable[Any, Any], parent: BaseCallbackManager | None = None) -> LLM:
    """`llm`, with its calls traced under `parent`, or else under the run in progress."""
    if not isinstance(llm, Runnable):
        raise TypeError(f"llm must be a LangChain model or Runnable, not {type(llm).__name__}")
    parts = list(_parts(llm))
    models = [part for part in parts if isinstance(part, BaseLanguageModel | RunnableLambda)]
    # Only a model and its wrappers pass keywords on; a chain gives them to its first step.
    takes_keywords = not any(hasattr(part, "steps") for part in parts)
    is_openai = takes_keywords and models and all(hasattr(m, "root_client") for m in models)

    def ask(method: Callable[..., Any], request: Request, *handlers: Any, **keywords: Any) -> Any:
        if request.n > 1 and takes_keywords:
            keywords["n"] = request.n
        if is_openai and request.timeout:
            keywords["timeout"] = request.timeout
        plain = len(request.messages) == 1 and request.messages[0][0] == "user"
        prompt = request.text if plain else list(request.messages)
        return method(prompt, _config(parent, handlers), **keywords)

    # A model set to `streaming=True` would show our tokens to its own handlers and mix choices.
    whole = (
        {"stream": False} if is_openai and any(getattr(m, "streaming", 0) for m in models) else {}
    )

    def complete(request: Request) -> Reply:
        choices = _Choices()
        return choices.reply(ask(llm.invoke, request, choices, **whole))

    async def acomplete(request: Request) -> Reply:
        choices = _Choices()
        return choices.reply(await ask(llm.ainvoke, request, choices, **whole))

    def stream(request: Request) -> Iterator[Reply]:
        with closing(ask(llm.stream, request)) as chunks:
            yield from map(_reply, chunks)

    async def astream(request: Request) -> AsyncIterator[Reply]:
        async with aclosing(ask(llm.astream, request)) as chunks:
            async for chunk in chunks:
                yield _reply(chunk)

    # LangChain runs a sync-only model in the loop's shared pool, where a hung call blocks searches.
    native = all(map(_is_async, models))
    return LLM(
        Call(complete, acomplete if native else None),
        lambda: fingerprint(*parts),
        Call(stream, astream if native else None),
    )


def _parts(runnable: Any) -> Iterator[Any]:
    """The runnable and all that it wraps: bindings, fallbacks, configurable models and chains."""
    if hasattr(type(runnable), "prepare"):
        runnable = runnable.prepare(ensure_config())[0]
    yield runnable
    fields = vars(runnable)
    inner = [fields.get(name) for name in ("bound", "runnable", "first", "last")]
    for part in [*inner, *fields.get("middle", ()), *fields.get("fallbacks", ())]:
        if isinstance(part, Runnable):
            yield from _parts(part)


def _is_async(model: Any) -> bool:
    if isinstance(model, RunnableLambda):
        return hasattr(model, "afunc")
    for name in ("_agenerate", "_acall"):
        method = getattr(type(model), name, None)
        if method and all(method is not getattr(base, name, None) for base in _BASES):
            return really_awaits(method)
    return False


def _config(parent: BaseCallbackManager | None, extra: tuple[Any, ...]) -> RunnableConfig:
    callbacks = parent or ensure_config().get("callbacks") or []
    manager = (
        BaseCallbackManager(callbacks, callbacks) if isinstance(callbacks, list) else callbacks
    )
    manager = manager.copy()
    manager.handlers = [*_for_tracing(manager.handlers), *extra]
    manager.inheritable_handlers = [*_for_tracing(manager.inheritable_handlers), *extra]
    return {"callbacks": manager, "tags": ["nostream"], "run_name": "DiffHypothetical"}


def _for_tracing(handlers: list[BaseCallbackHandler]) -> list[Any]:
    """Leave out the handlers behind `astream_events` and LangGraph's streams, and mute the rest."""
    return [
        handler if _ignores_tokens(handler) else _Muted(handler)
        for handler in handlers
        if not hasattr(handler, "tap_output_aiter")
    ]


def _ignores_tokens(handler: BaseCallbackHandler) -> bool:
    module = type(handler).on_llm_new_token.__module__
    return module == BaseCallbackHandler.__module__ or module.startswith("langchain_core.tracers")


class _Muted:
    """A handler that hears of our calls but not of their tokens."""

    def __init__(self, handler: BaseCallbackHandler) -> None:
        self._handler = handler

    def on_llm_new_token(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        return getattr(self._handler, name)


class _Choices(BaseCallbackHandler):
    """Catches every choice of a call, since `invoke` returns only the first."""

    run_inline = True
    _result = LLMResult(generations=[[]])

    def on_llm_end(self, response: LLMResult, **kwargs: Any) -> None:
        self._result = response

    def reply(self, output: Any) -> Reply:
        others = [choice.text for choice in self._result.generations[0][1:]]
        usage = getattr(output, "usage_metadata", None)
        usage = usage or (self._result.llm_output or {}).get("token_usage")
        return Reply.metered([*_reply(output).texts, *others], usage)


def _reply(output: Any) -> Reply:
    if not isinstance(output, str | BaseMessage):
        raise TypeError(f"llm must return a message or a string, not {type(output).__name__}")
    text = output if isinstance(output, str) else output.text
    return Reply.metered([str(text)], getattr(output, "usage_metadata", None))
