"""The record of one query's way through the procedure."""

from dataclasses import dataclass, field
from typing import Generic, TypeVar

T = TypeVar("T")


@dataclass
class Explanation(Generic[T]):
    query: str
    results: list[T] = field(default_factory=list)
    """What the retriever returns. Empty for the drop-ins, which hand over `vector` instead."""
    vector: list[float] = field(default_factory=list, repr=False)
    """The vector that was searched with."""

    hypotheticals: list[str] = field(default_factory=list)
    """The cleaned feedback texts. An LLM invented them: never quote them as evidence."""
    weights: list[float] = field(default_factory=list)
    """Each hypothetical's weight in the fusion; 0 if the guard left it out."""
    trust: list[float] = field(default_factory=list)
    """The guard's trust in each hypothetical, from 0 to 1."""
    distrusted: dict[int, str] = field(default_factory=dict)
    """Why the guard has little trust in a hypothetical, by its position."""
    dropped: list[str] = field(default_factory=list)
    """Why each missing sample is missing: "refusal", "empty", "duplicate", "slow" or an error."""
    angle: float = 0.0
    """Between the query's vector and `vector`, in radians."""
    confidence: float = 0.0
    rescored: bool = False

    source: str = "none"
    """Of the hypotheticals: "llm", "cache", "shared" (an identical query in flight) or "store"."""
    fallback: str | None = None
    """What went wrong, if a failure left fewer hypotheticals or none."""
    timings: dict[str, float] = field(default_factory=dict)
    """Seconds for each step, and "total". "generate" includes embedding the query."""
    input_tokens: int | None = None
    output_tokens: int | None = None
    """As the provider reported them, for the calls that finished."""
