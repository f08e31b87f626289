"""Gets several samples from an LLM: concurrently, by a deadline, and once for identical queries."""

import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterable
from concurrent.futures import Future
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial

from diff_retrievers.cleaning import answer_of, clean, cut
from diff_retrievers.failures import Breaker, Cause, GenerationError, cause_of, summary
from diff_retrievers.models import LLM, Messages, Reply, Request
from diff_retrievers.options import Options
from diff_retrievers.prompts import renderer, vary
from diff_retrievers.runtime import THREADS, Job, Runtime, Slots

# Once most samples are in, a call may take this much longer than they did.
_GRACE_SHARE = 0.1
_GRACE_SECONDS = 0.2


@dataclass
class Samples:
    texts: list[str] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)
    source: str = "none"
    failure: str | None = None
    outage: bool = False
    """Whether asking again later may go better."""
    input_tokens: int | None = None
    output_tokens: int | None = None


@dataclass(frozen=True)
class _Outcome:
    reply: Reply = field(default_factory=Reply)
    error: Exception | None = None
    seconds: float = 0.0

    @cached_property
    def usable(self) -> bool:
        return bool(clean(self.reply.texts)[0])


class Writer:
    """Holds what a retriever's queries share: the call slots, the breaker, the calls in flight."""

    def __init__(self, options: Options) -> None:
        self.prompt = renderer(options.prompt, options.feedback, options.max_words)
        self._options = options
        self._slots = Slots(options.max_concurrency)
        self._breaker = Breaker()
        self._flights: dict[Hashable, _Flight] = {}
        self._lock = threading.Lock()

    @asynccontextmanager
    async def writing(
        self, io: Runtime, llm: LLM, messages: Messages
    ) -> AsyncIterator[Callable[[], Awaitable[Samples]]]:
        """Start the calls and yield the function that collects them. Leaving abandons the rest."""
        if not self._breaker.admits(self._options.timeout):
            yield self._paused
            return
        key = io.scope, messages
        with self._lock:
            flight = self._flights.get(key)
            leads = flight is None or time.monotonic() >= flight.deadline
            if flight is None or leads:
                flight = self._flights[key] = _Flight(llm, messages, self._options, self._slots)
                flight.start(io)
            flight.waiters += 1
        try:
            yield partial(self._collect, io, flight, leads)
        finally:
            with self._lock:
                flight.waiters -= 1
                if (last := not flight.waiters) and self._flights.get(key) is flight:
                    del self._flights[key]
            if last:
                await flight.abandon(io)

    async def write(self, io: Runtime, llm: LLM, query: str) -> Samples:
        async with self.writing(io, llm, self.prompt(query)) as collect:
            return await collect()

    async def _paused(self) -> Samples:
        return self._failed(Samples(outage=True), "generation is paused after repeated failures")

    async def _collect(self, io: Runtime, flight: "_Flight", leads: bool) -> Samples:
        outcomes, unfinished = await flight.enough(io)
        replies = [outcome.reply for outcome in outcomes]
        errors = [outcome.error for outcome in outcomes if outcome.error]
        timed_out = bool(unfinished) and time.monotonic() >= flight.deadline
        answered = any(reply.texts for reply in replies)
        self._raise_lasting(errors, mixed=timed_out or answered)

        texts, dropped = clean(
            (t for reply in replies for t in reply.texts), self._options.max_words
        )
        samples = Samples(texts, dropped + list(map(summary, errors)) + ["slow"] * unfinished)
        samples.source = "llm" if leads else "shared"
        samples.outage = timed_out or any(cause_of(error) is not Cause.REFUSAL for error in errors)
        if leads:
            samples.input_tokens = _total(reply.input_tokens for reply in replies)
            samples.output_tokens = _total(reply.output_tokens for reply in replies)
            if answered:
                self._breaker.succeeded()
            elif samples.outage:
                self._breaker.failed()

        causes = list(map(summary, errors))
        if timed_out:
            causes.append(f"timeout after {self._options.timeout:g} s")
        if not texts and not causes:
            causes = [f"{reason} reply" for reason in dropped] or ["empty reply"]
        if causes:
            return self._failed(samples, ", ".join(dict.fromkeys(causes)), *errors[:1])
        return samples

    def _raise_lasting(self, errors: list[Exception], mixed: bool) -> None:
        # A typo fails every call alike, so an unfamiliar error among other outcomes is a glitch.
        glitch = mixed or self._breaker.has_just_worked
        causes = [cause_of(error) for error in errors]
        for error, cause in zip(errors, causes, strict=True):
            if cause is Cause.SETUP or (set(causes) == {Cause.UNKNOWN} and not glitch):
                self._breaker.raised()
                raise error

    def _failed(self, samples: Samples, failure: str, error: Exception | None = None) -> Samples:
        if self._options.on_failure == "raise":
            raise GenerationError(f"could not generate hypotheticals: {failure}") from error
        samples.failure = failure
        return samples


class _Flight:
    """The calls for one prompt."""

    def __init__(self, llm: LLM, messages: Messages, options: Options, slots: Slots) -> None:
        self.deadline = time.monotonic() + options.timeout
        self.waiters = 0
        self._llm, self._messages, self._options, self._slots = llm, messages, options, slots
        self._batched = in_one_call(llm, options)
        self._stream = llm.stream if options.max_words and not self._batched else None
        self._jobs: list[Job[_Outcome]] = []
        self._started: dict[int, float] = {}
        self._abandoned: Future[None] = Future()

    def start(self, io: Runtime) -> None:
        runtime = io if (self._stream or self._llm.complete).native else THREADS
        for index in range(self._options.n_hypotheticals):
            self._jobs.append(runtime.spawn(partial(self._sample, index)))

    async def enough(self, io: Runtime) -> tuple[list[_Outcome], int]:
        """Wait until it is time to go on. Return the outcomes so far, and how many are missing."""
        while True:
            done = {i: job.result() for i, job in enumerate(self._jobs) if job.done()}
            pending = {i: job for i, job in enumerate(self._jobs) if i not in done}
            outcomes = list(done.values())
            hopeless = any(o.error and cause_of(o.error) is Cause.SETUP for o in outcomes)
            if not pending or hopeless:
                return outcomes, len(pending)
            now = time.monotonic()
            until = self.deadline
            if (patience := self._patience(outcomes)) is not None:
                until = min(until, max(self._started.get(i, now) for i in pending) + patience)
            if now >= until:
                return outcomes, len(pending)
            await io.wait(list(pending.values()), until - now)

    async def abandon(self, io: Runtime) -> None:
        self._abandoned.set_result(None)
        await io.cancel(self._jobs)

    def _patience(self, outcomes: list[_Outcome]) -> float | None:
        """How long a call may run before it is a straggler; None while too few have arrived."""
        # Failed calls will never arrive, so the majority is of the others.
        usable = sorted(o.seconds for o in outcomes if o.usable)
        majority = (len(self._jobs) - len(outcomes) + len(usable)) // 2 + 1
        if self._options.wait_for_all or len(usable) < majority:
            return None
        seconds = usable[majority - 1]
        return seconds + max(_GRACE_SECONDS, _GRACE_SHARE * seconds)

    async def _sample(self, index: int, io: Runtime) -> _Outcome:
        options = self._options
        if self._batched and index:  # call only to top up a shortfall of the first call's choices
            first = self._jobs[0]
            await io.wait([first], self.deadline - time.monotonic())
            if not first.done() or first.result().error or len(first.result().reply.texts) > index:
                return _Outcome()
        n = options.n_hypotheticals if self._batched and not index else 1
        request = Request(vary(self._messages, index), n, options.timeout, options.max_words)
        ticket = self._slots.request()
        try:
            if not ticket.done():
                await io.wait([ticket, self._abandoned], None)
            if self._abandoned.done():
                return _Outcome()
            self._started[index] = started = time.monotonic()
            return _Outcome(await self._ask(io, request), seconds=time.monotonic() - started)
        except Exception as error:
            return _Outcome(error=error)
        finally:
            self._slots.release(ticket)

    async def _ask(self, io: Runtime, request: Request) -> Reply:
        if not self._stream:
            return await io.call(self._llm.complete, request)
        # Hanging up works with every provider and, unlike a token cap, never cuts reasoning short.
        text = ""
        pieces: list[Reply] = []

        def take(piece: Reply) -> bool:
            nonlocal text
            pieces.append(piece)
            text += "".join(piece.texts)
            answer = answer_of(text)
            return cut(answer, request.max_words) == answer and not self._abandoned.done()

        await io.read(self._stream, request, take)
        return Reply(
            [text],
            _total(piece.input_tokens for piece in pieces),
            _total(piece.output_tokens for piece in pieces),
        )


def in_one_call(llm: LLM, options: Options) -> bool:
    return options.use_n or llm.prefers_n


def _total(counts: Iterable[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None
