"""The procedure that every adapter runs, for sync and async callers alike:

generate -> clean -> embed -> guard -> fuse -> search -> rescore
"""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import compress
from typing import Any, Generic, TypeVar

import numpy as np

from diff_retrievers import guard, rescore
from diff_retrievers.cache import Cache
from diff_retrievers.explanation import Explanation
from diff_retrievers.failures import Cause, cause_of, summary
from diff_retrievers.fusion import fuse
from diff_retrievers.generation import Samples, Writer
from diff_retrievers.mentions import Mentions, find_mentions
from diff_retrievers.models import LLM, Embedder, digest
from diff_retrievers.options import Options, check_count, check_query
from diff_retrievers.prompts import vary
from diff_retrievers.runtime import TASKS, THREADS, Call, Runtime
from diff_retrievers.vectors import Array, angle_between, directions, embedded, length, paired

logger = logging.getLogger("diff_retrievers")
T = TypeVar("T")
_BRIEF_CHARACTERS = 120_000


@dataclass(frozen=True)
class Candidate(Generic[T]):
    item: T
    text: str
    score: float | None = None
    """The store's similarity or distance, where it gives one."""


@dataclass(frozen=True)
class Store(Generic[T]):
    search: Call[Sequence[Candidate[T]]]
    """Takes a vector and a count, applies the user's filter, and returns the best first."""
    k: int
    rescorable: bool = True
    """False where the order means more than similarity, as in MMR and hybrid search."""
    with_score: Callable[[T, float | None], T] = lambda item, score: item
    """Gives a rescored item the score of the place that it took, so that scores stay in order."""


def word_evidence(record: Explanation[Any]) -> tuple[str, list[str], float]:
    """What rescoring goes by: the query, the trusted hypotheticals, and the trust in them."""
    trust = guard.Trust(np.array(record.trust), record.distrusted)
    kept = trust.kept & (record.source != "store")  # first-pass documents would vote for themselves
    return record.query, list(compress(record.hypotheticals, kept)), trust.overall


class Pipeline:
    """The options and the state that outlive a query."""

    def __init__(self, **options: Any) -> None:
        self.options = Options.of(options)
        self.writer = Writer(self.options)
        self.cache = Cache.of(self.options.cache)

    def __deepcopy__(self, memo: object) -> "Pipeline":
        return self  # copies of a retriever share its concurrency limit and cache

    def check(self, llm: object, *, searches: bool = True) -> None:
        """Refuse at construction what could not work at query time."""
        if self.options.feedback != "prf" and llm is None:
            raise TypeError("llm is required, unless feedback='prf'")
        if self.options.feedback == "prf" and not searches:
            raise ValueError("feedback='prf' needs to search the store: use DiffRetriever")


@dataclass
class Retrieval(Generic[T]):
    """One query. Without a store it ends at the fused vector."""

    pipeline: Pipeline
    query: str
    llm: LLM | None
    embedder: Embedder
    store: Store[T] | None = None
    quiet: bool = False
    """For replays, where a query without hypotheticals is no news."""

    def run(self) -> Explanation[T]:
        return THREADS.run(self.steps)

    async def arun(self) -> Explanation[T]:
        return await self.steps(TASKS)

    async def steps(self, io: Runtime) -> Explanation[T]:
        check_query(self.query)
        if self.store:
            check_count("k", self.store.k)
        options = self.pipeline.options
        self._record = record = Explanation[T](self.query)
        self._mentions: Mentions | None = None  # set when the guard is at work
        with self._timed("total"):
            if self.query.strip():
                source = self._retrieved if options.feedback == "prf" else self._generated
                query, feedback = await source(io)
                with self._timed("fuse"):
                    record.vector = self._fused(query, feedback).tolist()
            else:
                record.vector = (await self._embedded_query(io)).tolist()
            if self.store:
                record.results = await self._results(io, self.store)
        if record.fallback and not self.quiet:
            used = (
                f"{len(record.hypotheticals)} hypotheticals"
                if record.hypotheticals
                else "the bare query"
            )
            logger.warning("Searched with %s: %s", used, record.fallback)
        if options.on_explain:
            options.on_explain(record)
        return record

    async def _generated(self, io: Runtime) -> tuple[Array, Array]:
        assert self.llm
        options, writer, cache = self.pipeline.options, self.pipeline.writer, self.pipeline.cache
        messages = writer.prompt(self.query)
        entry = None
        with self._timed("generate"):
            if cache:
                prompts = [vary(messages, i) for i in range(options.n_hypotheticals)]
                key = digest(self.llm.identity(), prompts, options.max_words, options.use_n)
                entry = await io.call(Call(cache.get), key)
            if entry:
                query, samples = (
                    await self._embedded_query(io),
                    Samples(entry.texts, source="cache"),
                )
            else:
                async with writer.writing(io, self.llm, messages) as collect:
                    query = await self._embedded_query(io)
                    samples = await collect()
        self._note(samples)
        if options.guard:
            self._mentions = find_mentions(self.query, samples.texts)
        # Which texts are embedded depends on the guard, so its choice is part of the identity.
        embedder = digest(self.embedder.identity(), self._references()) if cache else ""
        if entry and (known := entry.vectors_for(embedder, query)) is not None:
            return query, known
        feedback = await self._embedded_feedback(io, query)
        if cache and not self._record.fallback:
            vectors, expires = np.vstack([query, feedback]), entry and entry.expires
            await io.call(Call(cache.put), key, samples.texts, embedder, vectors, expires)
        return query, feedback

    async def _retrieved(self, io: Runtime) -> tuple[Array, Array]:
        assert self.store
        with self._timed("generate"):
            query = await self._embedded_query(io)
            count = self.pipeline.options.n_hypotheticals
            first_pass = await io.call(self.store.search, query.tolist(), count)
        self._note(Samples([hit.text for hit in first_pass if hit.text.strip()], source="store"))
        return query, await self._embedded_feedback(io, query)

    async def _embedded_query(self, io: Runtime) -> Array:
        vector = embedded(await io.call(self.embedder.query, self.query))
        if vector.ndim != 1:
            raise ValueError(
                f"the embedder gave shape {vector.shape} for one query, not one vector"
            )
        return vector

    async def _embedded_feedback(self, io: Runtime, query: Array) -> Array:
        """The vectors of the hypotheticals, then of the guard's references, from one batch."""
        record, tolerant = self._record, self.pipeline.options.on_failure == "fallback"
        texts = [*record.hypotheticals, *self._references()]
        with self._timed("embed"):
            try:
                vectors: Any = await io.call(self.embedder.documents, texts) if texts else []
            except Exception as error:
                if not (tolerant and cause_of(error) is Cause.OUTAGE):
                    raise
                record.fallback = f"embedding failed: {summary(error)}"
                record.hypotheticals, texts, vectors = [], [], []
        feedback = paired(query, embedded(vectors))[1]
        if len(feedback) != len(texts):
            raise ValueError(f"the embedder gave {len(feedback)} vectors for {len(texts)} texts")
        return feedback

    def _fused(self, query: Array, vectors: Array) -> Array:
        options, record = self.pipeline.options, self._record
        count = len(record.hypotheticals)
        q = directions(query, "query")
        feedback, unrelated = np.split(directions(vectors, "feedback"), [count])
        trust = guard.Trust(np.ones(count), {})
        if self._mentions and count:
            trust = guard.assess(self._mentions, q, feedback, unrelated)
        record.trust, record.distrusted = trust.each.tolist(), trust.reasons
        record.weights = [0.0] * count
        if not trust.kept.any():
            return query

        feedback = feedback[trust.kept]
        fusion = options.fusion(
            q, feedback, regularization=options.regularization, max_angle=options.angle_cap
        )
        vector = directions(paired(q, [fusion.vector])[1][0], "the fusion's vector")
        angle = float(angle_between(q, vector))
        if self._mentions:
            if options.fusion is fuse:
                angle = min(guard.stride(q, feedback, options.regularization), options.angle_cap)
            vector = guard.turned(q, vector, angle * trust.overall)

        weights = np.zeros(count)
        weights[trust.kept] = fusion.weights
        record.weights, record.confidence = weights.tolist(), float(fusion.confidence)
        record.angle = float(angle_between(q, vector))
        # Stores that score by L2 or dot product expect the embedder's own scale.
        return vector * length(query)

    async def _results(self, io: Runtime, store: Store[T]) -> list[T]:
        record = self._record
        record.rescored = (
            self.pipeline.options.rescore and store.rescorable and bool(self.query.strip())
        )
        count = max(store.k, rescore.CANDIDATES) if record.rescored else store.k
        with self._timed("search"):
            candidates = await io.call(store.search, record.vector, count)
        if not record.rescored:
            return [candidate.item for candidate in candidates]
        texts, scores = [c.text for c in candidates], [c.score for c in candidates]
        # Handing a few milliseconds' work to a thread would cost an event loop more than doing it.
        brief = sum(map(len, texts[: rescore.CANDIDATES])) < _BRIEF_CHARACTERS
        with self._timed("rescore"):
            run = (THREADS if brief else io).call
            order = await run(Call(rescore.order), *word_evidence(record), texts, scores)
        best = zip(order[: store.k], scores, strict=False)
        return [store.with_score(candidates[index].item, score) for index, score in best]

    def _references(self) -> Sequence[str]:
        return guard.references(self._mentions) if self._mentions else ()

    def _note(self, samples: Samples) -> None:
        record = self._record
        record.hypotheticals, record.dropped = list(samples.texts), samples.dropped
        record.source, record.fallback = samples.source, samples.failure
        record.input_tokens, record.output_tokens = samples.input_tokens, samples.output_tokens

    @contextmanager
    def _timed(self, step: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._record.timings[step] = time.perf_counter() - start
