"""Work on a bounded number of background threads, and waiting for it.

tffs has at most 128 threads, in three pools: one for calls to plugins, one for the helpers of `each`, and one for the
host's deferred calls. A fourth pool starts threads only if an `async def` method hands blocking work to its loop.

Work nests, since a helper waits for calls and a plugin may use another scheme. That cannot deadlock, because a waiter
whose task has found no thread runs the task itself. Only the outermost caller of a plugin never does, since it must
stay free to leave at the deadline or on Ctrl-C. A thread that is stuck in a plugin past its deadline cannot be stopped,
and no longer counts, so that one dead store cannot take every thread for good.

`concurrent.futures` will not do: it refuses work once Python has begun to exit, which is when the last file is
published. Nothing here takes a shared lock, so it is safe under garbage collection and after a fork.
"""

import collections
import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

from tffs.core import fork
from tffs.core.calls import cancellation, clock
from tffs.core.calls.cancellation import POLL_SECONDS, GaveUpError, Token, current

T = TypeVar("T")
U = TypeVar("U")

WIDTH = 16
"""How many requests one operation keeps in flight."""

_IDLE_SECONDS = 30

running: set["Task[Any]"] = set()
fork.in_child(running.clear)


def _start_daemon(work: Callable[[], None]) -> None:
    threading.Thread(target=work, name="tffs", daemon=True).start()


def start_batch_thread(work: Callable[[], None]) -> None:
    """Start a thread that does not take the processor from another when it wakes.

    A transfer takes the GIL for every 16 KiB. Each release wakes a thread that waits for the GIL, and by default Linux
    switches to it at once, so that parallel transfers spend more time switching than moving data.
    """

    def work_in_batch_mode() -> None:
        with contextlib.suppress(AttributeError, OSError):
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        work()

    _start_daemon(work_in_batch_mode)


class ThreadPool:
    """Threads that take tasks from a queue, and end when they have been idle for a while."""

    def __init__(self, limit: int, start_thread: Callable[[Callable[[], None]], object] = _start_daemon) -> None:
        self._limit, self._start_thread = limit, start_thread
        self.queue: collections.deque[Task[Any]] = collections.deque()
        # A thread is known by the lock that wakes it. Each has the token of the task that it runs, if any.
        self._threads: dict[threading.Lock, Token | None] = {}
        self._idle: collections.deque[threading.Lock] = collections.deque()
        for state in (self.queue, self._threads, self._idle):
            fork.in_child(state.clear)

    def find_thread(self) -> bool:
        """Wake or start a thread for the next task in the queue. False means that all of them are busy."""
        try:
            self._idle.pop().release()
        except IndexError:
            self._threads[wake := threading.Lock()] = None
            tokens = list(self._threads.values())
            if len(tokens) > self._limit and sum(not token or token.seconds_left > 0 for token in tokens) > self._limit:
                del self._threads[wake]
                return False
            try:
                self._start_thread(lambda: self._work(wake))
            except RuntimeError:  # No thread can start, as during Python 3.12's exit.
                del self._threads[wake]
                self._run_next(None)
        return True

    def _work(self, wake: threading.Lock) -> None:
        while True:
            if not wake.acquire(timeout=_IDLE_SECONDS):
                try:
                    self._idle.remove(wake)
                    break
                except ValueError:  # A task is on its way.
                    wake.acquire()
            self._run_next(wake)
            if self.queue:
                self.find_thread()
        del self._threads[wake]

    def _run_next(self, wake: "threading.Lock | None") -> None:
        try:
            task = self.queue.popleft()
        except IndexError:
            task = None
        if wake:
            self._threads[wake] = task.token if task else None
        has_run = task and task.run()
        if wake:
            self._threads[wake] = None
            self._idle.append(wake)  # Before the waiter wakes, so that its next task finds this thread.
        if task and has_run:
            task.finish()


class Task(Generic[T]):
    """One function, run once on a thread of `pool`."""

    pool = ThreadPool(32)

    def __init__(self, function: Callable[[], T], token: Token) -> None:
        self.token = token
        self.done = False
        self.error: BaseException | None = None
        self._unclaimed = [function]  # The thread that pops it runs it.
        self._value: T
        self._has_thread = True
        self._running = threading.Lock()
        self._running.acquire()

    def start(self) -> bool:
        """Queue the task, and return whether a thread was free for it."""
        running.add(self)
        self.pool.queue.append(self)
        self._has_thread = self.pool.find_thread()
        return self._has_thread

    def run(self) -> bool:
        """Call the function under the task's token, unless another thread has begun to."""
        try:
            function = self._unclaimed.pop()
        except IndexError:
            return False
        outer, current.token = current.token, self.token
        try:
            self._value = function()
        except BaseException as error:
            self.error = error
        current.token = outer
        return True

    def finish(self) -> None:
        running.discard(self)
        self.done = True
        self._running.release()

    def run_here(self) -> None:
        if self.run():
            self.finish()

    @property
    def was_left_by_fork(self) -> bool:
        return not self.done and not self.token.origin.is_here

    def wait(self, seconds: float) -> bool:
        if not self.done and self._running.acquire(timeout=seconds):
            self._running.release()
        return self.done

    def join(self) -> None:
        """Wait until the task is done. Raise if it, or this thread, has a reason to stop before that."""
        if not self._has_thread and self._unclaimed and self.token.origin.is_here:
            self._hurry()
        if self.done:
            return
        clock.now()
        clock.waiters.add(waiter := object())
        try:
            while not self.wait(POLL_SECONDS):
                self._still_waiting()
        finally:
            clock.waiters.discard(waiter)

    def _still_waiting(self) -> None:
        cancellation.check()
        if self._unclaimed and self.token.origin.is_here:
            self._hurry()
        if not self.done and (reason := self.token.expiry()):
            raise GaveUpError(reason.code, reason.message)

    def _hurry(self) -> None:
        """Somebody waits for this task, and no thread has begun it."""
        self.run_here()

    def result(self) -> T:
        self.join()
        if self.error is None:
            return self._value
        try:
            raise self.error
        finally:
            # Otherwise the traceback forms a cycle that keeps the caller's frames, and the files in them, alive.
            del self


def each(function: Callable[[T], U], items: Iterable[T], width: int = WIDTH) -> list[U]:
    """`map`, several at once. After a failure no more are begun, and it is raised when the others have ended."""
    waiting = collections.deque(enumerate(items))
    if len(waiting) <= 1 or width <= 1:
        return [function(item) for _, item in waiting]
    results: list[Any] = [None] * len(waiting)
    failures: dict[int, BaseException] = {}

    def take_items() -> None:
        while not failures:
            try:
                index, item = waiting.popleft()
            except IndexError:
                return
            try:
                cancellation.check()
                results[index] = function(item)
            except BaseException as error:
                failures[index] = error

    token, helpers = Token(current.token), []
    try:
        for _ in range(min(width, len(waiting))):
            helpers.append(helper := Task(take_items, token))
            if not helper.start():
                break
        for helper in reversed(helpers):
            helper.result()
    except BaseException:
        # The helpers give up their requests first, or one could undo what the caller does next.
        token.is_cancelled, until = True, time.monotonic() + 3 * POLL_SECONDS
        for helper in helpers:
            helper.wait(max(0, until - time.monotonic()))
        raise
    if failures:
        raise failures[min(failures)]
    return results
