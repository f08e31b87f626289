"""The shapes in which adapters hand an LLM and an embedder to the procedure."""

import hashlib
import inspect
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from diff_retrievers.runtime import Call

Messages = tuple[tuple[str, str], ...]
"""(role, text) pairs, with the roles "system", "user" and "assistant"."""


@dataclass(frozen=True)
class Request:
    messages: Messages
    n: int = 1
    timeout: float | None = None
    """For clients that can end a hung request themselves, which frees its thread."""
    max_words: int | None = None

    @property
    def text(self) -> str:
        """The prompt, for a model that knows no roles."""
        return "\n\n".join(text for _, text in self.messages)


@dataclass(frozen=True)
class Reply:
    """One call's choices, or one piece of a stream. Token counts are the provider's."""

    texts: Sequence[str] = ()
    input_tokens: int | None = None
    output_tokens: int | None = None

    @staticmethod
    def metered(texts: Sequence[str], usage: Any) -> "Reply":
        """Read the counts from a usage mapping or object, under either usual pair of names."""
        counts = usage if isinstance(usage, Mapping) else getattr(usage, "__dict__", {})
        return Reply(
            texts,
            counts.get("input_tokens", counts.get("prompt_tokens")),
            counts.get("output_tokens", counts.get("completion_tokens")),
        )


@dataclass(frozen=True)
class LLM:
    complete: Call[Reply]
    """Takes a `Request`."""
    identity: Callable[[], str]
    """Differs wherever the replies would: by endpoint, model and sampling settings."""
    stream: Call[Any] | None = None
    """Takes a `Request` and yields `Reply` pieces."""
    prefers_n: bool = False
    """One call for n choices is always possible, and cheaper."""

    def __call__(self, prompt: str) -> str:
        return self.complete.blocking(Request((("user", prompt),))).texts[0]


@dataclass(frozen=True)
class Embedder:
    query: Call[ArrayLike]
    """Takes one text and returns one vector."""
    documents: Call[ArrayLike]
    """Takes a list of texts and returns a vector for each."""
    identity: Callable[[], str]

    @staticmethod
    def symmetric(documents: Call[ArrayLike], identity: Callable[[], str]) -> "Embedder":
        """An embedder that treats a query like any other text."""
        query = documents.adapt(lambda call, text: call([text]), lambda rows: np.asarray(rows)[0])
        return Embedder(query, documents, identity)

    def __call__(self, texts: Sequence[str]) -> Any:
        return self.documents.blocking(list(texts))


LLMLike = LLM | Callable[[str], str | Awaitable[str]]
EmbedderLike = Embedder | Callable[[list[str]], Any]


def as_llm(llm: LLMLike) -> LLM:
    """Accept a function, sync or async, from a prompt to its reply."""
    if isinstance(llm, LLM):
        return llm
    if not callable(llm):
        raise TypeError(f"llm must be a function from a prompt to text, not {type(llm).__name__}")
    complete = Call[str].of(llm).adapt(lambda call, request: call(request.text), _reply)
    return LLM(complete, lambda: fingerprint(llm))


def _reply(text: object) -> Reply:
    if not isinstance(text, str | None):
        raise TypeError(f"the llm function must return a string, not {type(text).__name__}")
    return Reply([text or ""])


def as_embedder(embed: EmbedderLike, embed_query: Callable[[str], Any] | None = None) -> Embedder:
    """Accept a function from texts to vectors, and another for a query if that differs."""
    if not callable(embed):
        raise TypeError(
            f"embed must be a function from texts to vectors, not {type(embed).__name__}"
        )
    if isinstance(embed, Embedder):
        embedder = embed
    else:
        embedder = Embedder.symmetric(Call.of(embed), lambda: fingerprint(embed))
    return replace(embedder, query=Call.of(embed_query)) if embed_query else embedder


def with_prefixes(embedder: Embedder, query: str, document: str) -> Embedder:
    """For encoders such as E5, which expect "query: " and "passage: " before the text."""
    if not (query or document):
        return embedder
    return Embedder(
        embedder.query.adapt(lambda call, text: call(query + text)),
        embedder.documents.adapt(lambda call, texts: call([document + text for text in texts])),
        lambda: digest(embedder.identity(), query, document),
    )


# Only attributes with such names describe a model. That leaves out keys, clients and counters.
_SETTING = re.compile(
    "model|url|api_base|endpoint|deployment|host|region|temperature|top_|tokens$|num_|seed|stop"
    "|penalty|reasoning|thinking|kwargs|extra_body|system|dim|^size|prefix|instruction|normali"
)


def fingerprint(*models: object) -> str:
    """A digest of what each model is and how it is set, stable across processes."""
    return digest(*(_describe(model, depth=3) for model in models))


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def _describe(value: object, depth: int) -> object:
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, Mapping):
        return sorted((str(key), _describe(item, depth)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return [_describe(item, depth) for item in value]
    if not depth:
        return type(value).__qualname__
    if inspect.ismethod(value):
        return value.__name__, _describe(value.__self__, depth)
    if inspect.isfunction(value):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        fixed = [cell for cell in cells if not isinstance(cell, list | dict)]
        code = value.__code__
        parts = [code.co_names, code.co_consts, value.__defaults__, fixed]
        return value.__module__, value.__qualname__, _describe(parts, depth - 1)
    settings = {k: v for k, v in getattr(value, "__dict__", {}).items() if _SETTING.search(k)}
    bound = [getattr(value, name, None) for name in ("func", "keywords")]  # functools.partial
    return type(value).__qualname__, _describe([settings, bound], depth - 1)
