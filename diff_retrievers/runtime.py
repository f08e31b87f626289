"""Runs one body of `async` logic for sync and async callers alike.

Logic does all its waiting through a `Runtime`. `Threads` never suspends, so such a
coroutine finishes in one step with no event loop; `Tasks` suspends on the running loop.
"""

import asyncio
import contextvars
import dis
import functools
import inspect
import threading
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Coroutine, Hashable
from concurrent import futures
from concurrent.futures import Future
from contextlib import aclosing, closing, suppress
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar, cast

T = TypeVar("T")
Work = Callable[["Runtime"], Coroutine[Any, Any, T]]


@dataclass(frozen=True)
class Call(Generic[T]):
    """A function and, where it has one, its natively async twin."""

    blocking: Callable[..., T]
    native: Callable[..., Any] | None = None

    @staticmethod
    def of(function: Callable[..., T | Awaitable[T]]) -> "Call[T]":
        """Serve both kinds of caller with one function of either kind."""
        if any(map(inspect.iscoroutinefunction, (function, type(function).__call__))):
            native = cast(Callable[..., Coroutine[Any, Any, T]], function)
            # In a thread of its own, since a notebook's thread already runs a loop.
            return Call(
                lambda *args, **kwargs: in_thread(
                    lambda: asyncio.run(native(*args, **kwargs))
                ).result(),
                native,
            )
        return Call(cast(Callable[..., T], function))

    def adapt(
        self, apply: Callable[..., Any], convert: Callable[[T], Any] = lambda result: result
    ) -> "Call[Any]":
        """A call that runs `convert(apply(function, *args))` on either twin."""

        async def native(*args: Any) -> Any:
            return convert(await apply(self.native, *args))

        return Call(lambda *args: convert(apply(self.blocking, *args)), self.native and native)


class Job(Protocol[T]):  # type: ignore[misc]
    """What thread futures and asyncio tasks have in common."""

    def done(self) -> bool: ...
    def result(self) -> T: ...
    def cancel(self) -> bool: ...


class Runtime(Protocol):
    @property
    def scope(self) -> Hashable:
        """Callers with equal scopes may wait for each other's jobs."""

    async def call(self, call: Call[T], *args: Any) -> T: ...

    async def read(self, stream: Call[Any], request: Any, take: Callable[[Any], bool]) -> None:
        """Feed a generator's items to `take` while it returns true, then close the generator."""

    def spawn(self, work: Work[T]) -> Job[T]: ...

    async def wait(self, jobs: Collection[Job[Any]], timeout: float | None) -> None:
        """Return once any job is done or the time is up."""

    async def cancel(self, jobs: Collection[Job[Any]]) -> None: ...


class Threads:
    """The runtime of sync callers."""

    scope = "threads"

    @staticmethod
    def run(work: Work[T]) -> T:
        try:
            work(THREADS).send(None)
        except StopIteration as finished:
            return cast(T, finished.value)
        raise RuntimeError("logic awaited something outside its runtime")

    async def call(self, call: Call[T], *args: Any) -> T:
        return call.blocking(*args)

    async def read(self, stream: Call[Any], request: Any, take: Callable[[Any], bool]) -> None:
        with closing(stream.blocking(request)) as items:
            all(map(take, items))

    def spawn(self, work: Work[T]) -> Job[T]:
        return in_thread(lambda: self.run(work))

    async def wait(self, jobs: Collection[Job[Any]], timeout: float | None) -> None:
        futures.wait(cast(list[Future[Any]], jobs), timeout, futures.FIRST_COMPLETED)

    async def cancel(self, jobs: Collection[Job[Any]]) -> None:
        """A thread cannot be interrupted; it is left to end by itself."""


class Tasks:
    """The runtime of async callers."""

    @property
    def scope(self) -> Hashable:
        return asyncio.get_running_loop()

    async def call(self, call: Call[T], *args: Any) -> T:
        if call.native:
            return cast(T, await call.native(*args))
        return await asyncio.to_thread(call.blocking, *args)

    async def read(self, stream: Call[Any], request: Any, take: Callable[[Any], bool]) -> None:
        assert stream.native, "a stream with no async twin is read in a thread"
        async with aclosing(stream.native(request)) as items:
            async for item in items:
                if not take(item):
                    break

    def spawn(self, work: Work[T]) -> Job[T]:
        async def start() -> T:  # a task cancelled before it starts leaves no coroutine unawaited
            return await work(self)

        return asyncio.create_task(start())

    async def wait(self, jobs: Collection[Job[Any]], timeout: float | None) -> None:
        waits = [asyncio.wrap_future(cast(Future[Any], job)) for job in jobs]
        await asyncio.wait(waits, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)

    async def cancel(self, jobs: Collection[Job[Any]]) -> None:
        tasks = [job for job in jobs if isinstance(job, asyncio.Task) and job.cancel()]
        if tasks:  # let them unwind, but never wait long for one that resists
            await asyncio.wait(tasks, timeout=0.05)


THREADS = Threads()
TASKS = Tasks()


def in_thread(function: Callable[[], T]) -> Future[T]:
    """Run in a daemon thread: unlike a pool's worker, a hung one cannot hold up the exit."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return future


def really_awaits(method: Callable[..., Any]) -> bool:
    """False for an `async def` that never awaits: a sync call in disguise, which blocks a loop."""
    code = getattr(_undecorated(method), "__code__", None)
    return code is None or _awaits(code)


def _undecorated(function: Any) -> Any:
    """LlamaIndex's decorators keep the function only in their closure, so `unwrap` cannot serve."""
    cells = [cell.cell_contents for cell in getattr(function, "__closure__", None) or ()]
    for inner in (getattr(function, "__wrapped__", None), *cells):
        if inner is not function and callable(inner) and _name(inner) == _name(function):
            return _undecorated(inner)
    return function


def _name(function: Any) -> object:
    return getattr(function, "__name__", id(function))


@functools.cache
def _awaits(code: Any) -> bool:
    return any(step.opname == "SEND" for step in dis.get_instructions(code)) or any(
        _awaits(inner) for inner in code.co_consts if inspect.iscode(inner)
    )


class Slots:
    """A first-come semaphore that threads and any number of event loops can share."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._queue: deque[Future[None]] = deque()
        self._lock = threading.Lock()

    def request(self) -> Future[None]:
        """A ticket that is done once it holds a slot. Every ticket must be released."""
        ticket: Future[None] = Future()
        with self._lock:
            if self._free:
                self._free -= 1
                ticket.set_result(None)
            else:
                self._queue.append(ticket)
        return ticket

    def release(self, ticket: Future[None]) -> None:
        with self._lock:
            with suppress(ValueError):
                self._queue.remove(ticket)
                return
            if self._queue:
                self._queue.popleft().set_result(None)
            else:
                self._free += 1
