"""The event loop on which `async def` methods of plugins run. Each process has one, and it runs until the very end."""

import asyncio
import concurrent.futures
import contextlib
import inspect
import threading
from collections.abc import AsyncIterable, Awaitable, Callable, Iterator
from typing import Any, TypeVar

from tffs.core import fork
from tffs.core.calls import cancellation, progress, tasks

T = TypeVar("T")

_BATCH = 1000

_loops: dict[int, asyncio.AbstractEventLoop] = {}
"""By process. A child keeps its parent's, because closing that would disturb the parent's sockets."""
_turns: dict[asyncio.AbstractEventLoop, threading.Lock] = {}
"""For a loop whose thread could not start, as during Python 3.12's exit. Those who wait for it take turns to run it."""


class _BlockingWork(tasks.Task[None]):
    pool = tasks.ThreadPool(32)


class _Executor(concurrent.futures.ThreadPoolExecutor):
    """Runs `asyncio.to_thread` and name lookups. Unlike its base class, it still takes work while Python exits."""

    def submit(self, function: Callable[..., T], /, *arguments: Any, **keywords: Any) -> concurrent.futures.Future[T]:
        future: concurrent.futures.Future[T] = concurrent.futures.Future()

        def work() -> None:
            try:
                if future.set_running_or_notify_cancel():
                    future.set_result(function(*arguments, **keywords))
            except BaseException as error:
                future.set_exception(error)

        _BlockingWork(work, cancellation.Token()).start()
        return future


def running_loop() -> asyncio.AbstractEventLoop:
    if (process := fork.this_process()) not in _loops:
        loop = asyncio.new_event_loop()
        loop.set_default_executor(_Executor())
        if _loops.setdefault(process, loop) is not loop:
            loop.close()
        else:
            try:
                threading.Thread(target=_run_for_ever, args=(loop,), name="tffs-loop", daemon=True).start()
            except RuntimeError:
                _turns[loop] = threading.Lock()
    return _loops[process]


def is_current() -> bool:
    """Whether the caller runs on the core's loop, where it must not block."""
    loop = asyncio._get_running_loop()
    return loop is not None and loop is _loops.get(fork.this_process())


def _run_for_ever(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        with contextlib.suppress(SystemExit, KeyboardInterrupt):  # The task that raised it reports it.
            loop.run_forever()


def _wait_a_while(loop: asyncio.AbstractEventLoop, ended: threading.Event) -> bool:
    if not (turn := _turns.get(loop)):
        return ended.wait(cancellation.POLL_SECONDS)
    with turn:
        loop.run_until_complete(asyncio.sleep(0.002))
    return ended.is_set()


def wait_for(awaitable: Awaitable[T]) -> T:
    """If the caller gives up, the coroutine is cancelled. Either way it has ended when this returns."""
    loop, ended = running_loop(), threading.Event()
    started: list[asyncio.Task[T]] = []

    async def work() -> T:
        return await awaitable

    def begin() -> None:
        # If `work` were cancelled before its first step, Python would warn that the coroutine was never awaited.
        started.append(loop.create_task(awaitable if inspect.iscoroutine(awaitable) else work()))
        started[0].add_done_callback(lambda _: ended.set())

    loop.call_soon_threadsafe(begin)
    try:
        while not _wait_a_while(loop, ended):
            progress.io_timeout()
            cancellation.check()
    except BaseException:
        loop.call_soon_threadsafe(lambda: started[0].cancel())
        while not _wait_a_while(loop, ended):
            pass
        raise
    return started.pop().result()


def iterate(items: AsyncIterable[T]) -> Iterator[T]:
    """Fetch in batches, since each trip to the loop's thread costs more than an entry of a listing."""
    iterator, batch = aiter(items), []

    async def fill_batch() -> bool:
        until = asyncio.get_running_loop().time() + cancellation.POLL_SECONDS
        async for item in iterator:
            batch.append(item)
            if len(batch) >= _BATCH or asyncio.get_running_loop().time() > until:
                return True
        return False

    has_more = True
    while has_more:
        has_more = wait_for(fill_batch())
        yield from batch
        batch.clear()
