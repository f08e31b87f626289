"""The one definition of every option that the retrievers and drop-ins accept."""

import difflib
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from numbers import Integral
from types import MappingProxyType
from typing import Any, Literal, get_args

from diff_retrievers.explanation import Explanation
from diff_retrievers.fusion import (
    MAX_ANGLE,
    PRF_MAX_ANGLE,
    REGULARIZATION,
    FusionMethod,
    check_parameters,
    fuse,
)
from diff_retrievers.prompts import Prompt

MAX_HYPOTHETICALS = 100
MAX_QUERY_CHARACTERS = 100_000

Feedback = Literal["hyde", "query2doc", "cot", "prf"]
OnFailure = Literal["fallback", "raise"]

FAST: Mapping[str, Any] = MappingProxyType({"n_hypotheticals": 3, "max_words": 22})
"""Options for half of HyDE's latency: `DiffRetriever(..., **FAST)`."""


@dataclass(frozen=True, kw_only=True)
class Options:
    """docs/options.md describes each of these."""

    n_hypotheticals: int = 5
    prompt: Prompt = "web"
    feedback: Feedback = "hyde"
    max_words: int | None = None
    use_n: bool = False

    regularization: float = REGULARIZATION
    max_angle: float | None = None
    fusion: FusionMethod = fuse
    guard: bool = True
    rescore: bool = True

    timeout: float = 15
    wait_for_all: bool = False
    on_failure: OnFailure = "fallback"
    max_concurrency: int = 256
    cache: Any = None
    on_explain: Callable[[Explanation[Any]], object] | None = None

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Options":
        known = [field.name for field in fields(cls)]
        for name in given.keys() - known:
            guess = difflib.get_close_matches(name, known, n=1)
            hint = f"Did you mean {guess[0]!r}?" if guess else f"Options: {', '.join(known)}."
            raise TypeError(f"unknown option {name!r}. {hint}")
        return cls(**given)

    def __post_init__(self) -> None:
        check_count("n_hypotheticals", self.n_hypotheticals, MAX_HYPOTHETICALS)
        check_count("max_concurrency", self.max_concurrency)
        if self.max_words is not None:
            check_count("max_words", self.max_words)
        check_parameters(self.regularization, self.angle_cap)
        if not (isinstance(self.timeout, int | float) and 0 < self.timeout <= 1e6):
            raise ValueError(f"timeout must be a positive number of seconds, not {self.timeout!r}")
        for name, kind in (("feedback", Feedback), ("on_failure", OnFailure)):
            if (value := getattr(self, name)) not in get_args(kind):
                raise ValueError(f"{name} must be one of {get_args(kind)}, not {value!r}")
        for name in ("guard", "rescore", "use_n", "wait_for_all"):
            if not isinstance(value := getattr(self, name), bool):
                raise TypeError(f"{name} must be True or False, not {value!r}")
        if not callable(self.fusion):
            raise TypeError(f"fusion must be a function shaped like fuse, not {self.fusion!r}")
        if not (self.on_explain is None or callable(self.on_explain)):
            raise TypeError(f"on_explain must be a function, not {self.on_explain!r}")

    @property
    def angle_cap(self) -> float:
        if self.max_angle is not None:
            return self.max_angle
        return PRF_MAX_ANGLE if self.feedback == "prf" else MAX_ANGLE


def check_count(name: str, value: Any, most: float = math.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not 1 <= int(value) <= most:
        limit = "of 1 or more" if most == math.inf else f"from 1 to {most}"
        raise ValueError(f"{name} must be a whole number {limit}, not {value!r}")


def check_query(query: object) -> None:
    if not isinstance(query, str):
        raise TypeError(f"the query must be a string, not {type(query).__name__}")
    if len(query) > MAX_QUERY_CHARACTERS:
        raise ValueError(
            f"the query has {len(query):,} characters; the limit is {MAX_QUERY_CHARACTERS:,}"
        )
