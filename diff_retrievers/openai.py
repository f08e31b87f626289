"""The `openai` client, at any compatible base URL, as an LLM and as an embedder."""

from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from diff_retrievers.extras import needs_extra
from diff_retrievers.models import LLM, Embedder, Reply, Request, fingerprint
from diff_retrievers.runtime import Call

with needs_extra("openai"):
    from openai import AsyncOpenAI, OpenAI

__all__ = ["openai_embedder", "openai_llm"]


def openai_llm(client: OpenAI | AsyncOpenAI, model: str, **settings: Any) -> LLM:
    """A chat model. `settings`, such as `temperature`, go into every request."""

    def ask(create: Callable[..., Any], request: Request, **more: Any) -> Any:
        messages = [{"role": role, "content": text} for role, text in request.messages]
        if request.n > 1:
            more["n"] = request.n
        if request.timeout:
            more["timeout"] = request.timeout
        return create(model=model, messages=messages, **more | settings)

    def stream(request: Request) -> Iterator[Reply]:
        with ask(client.chat.completions.create, request, stream=True) as chunks:
            yield from (_reply(chunk, "delta") for chunk in chunks)

    async def astream(request: Request) -> AsyncIterator[Reply]:
        async with await ask(client.chat.completions.create, request, stream=True) as chunks:
            async for chunk in chunks:
                yield _reply(chunk, "delta")

    create = _endpoint(client, client.chat.completions.create)
    return LLM(
        create.adapt(ask, lambda response: _reply(response, "message")),
        lambda: fingerprint(str(client.base_url), model, settings),
        Call(stream, astream if create.native else None),
    )


def openai_embedder(client: OpenAI | AsyncOpenAI, model: str, **settings: Any) -> Embedder:
    """An embedding model. `settings`, such as `dimensions`, go into every request."""
    documents = _endpoint(client, client.embeddings.create).adapt(
        # The API refuses an empty string.
        lambda create, texts: create(model=model, input=[t or " " for t in texts], **settings),
        lambda response: [row.embedding for row in sorted(response.data, key=lambda r: r.index)],
    )
    return Embedder.symmetric(documents, lambda: fingerprint(str(client.base_url), model, settings))


def _endpoint(client: OpenAI | AsyncOpenAI, create: Callable[..., Any]) -> Call[Any]:
    if not isinstance(client, AsyncOpenAI):
        return Call(create)

    def refuse(**_: Any) -> None:
        raise TypeError("an AsyncOpenAI client serves aretrieve only; an OpenAI client serves both")

    return Call(refuse, create)


def _reply(response: Any, part: str) -> Reply:
    texts = [getattr(choice, part).content or "" for choice in response.choices]
    return Reply.metered(texts, response.usage)
