"""Work on background threads, and waiting for it.

`concurrent.futures` will not do: it refuses work once Python has begun to exit, which is when the last file is
published. Nothing here takes a shared lock, so it is safe under garbage collection and after a fork.
"""

import collections
import os
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

from tffs.errors import Code, StatusError

T = TypeVar("T")
U = TypeVar("U")

WIDTH = 16
"""How many requests one operation keeps in flight."""

_IDLE_SECONDS = 30
_POLL_SECONDS = 0.1

interrupted: Callable[[], bool] = bool
"""Whether the calling thread should give up its wait. The host layer replaces this to pass on Ctrl-C."""


class _Share(threading.local):
    """On a thread that works for `each`: whether its caller has left."""

    is_unwanted: Callable[[], bool] = bool


_share = _Share()


class Task(Generic[T]):
    """One function, run on another thread."""

    def __init__(self, function: Callable[[], T]) -> None:
        self.done = False
        self.error: BaseException | None = None
        self._function = function
        self._value: T
        self._pid = os.getpid()
        self._running = threading.Lock()
        self._running.acquire()

    def start(self) -> None:
        running.add(self)
        try:
            _idle.pop().give(self)
        except IndexError:
            try:
                threading.Thread(target=_Worker(self).work, name="tffs", daemon=True).start()
            except RuntimeError:  # No thread can start, as during Python 3.12's exit.
                self.run()
                self.finish()

    def run(self) -> None:
        try:
            self._value = self._function()
        except BaseException as error:
            self.error = error
        del self._function

    def finish(self) -> None:
        running.discard(self)
        self.done = True
        self._running.release()

    @property
    def orphaned(self) -> bool:
        """Whether a fork left the task behind, so that it will never finish here."""
        return not self.done and self._pid != os.getpid()

    def wait(self, seconds: float) -> bool:
        if not self.done and self._running.acquire(timeout=seconds):
            self._running.release()
        return self.done

    def join(self) -> None:
        while not self.wait(_POLL_SECONDS):
            self.check_wait()

    def result(self) -> T:
        self.join()
        if self.error is None:
            return self._value
        try:
            raise self.error
        finally:
            # Otherwise the traceback forms a cycle that keeps the caller's frames, and the files in them, alive.
            del self

    def check_wait(self) -> None:
        """Raise if there is no point in waiting longer."""
        if self.orphaned:
            raise StatusError(Code.ABORTED, "the request belongs to the parent process")
        if interrupted() or _share.is_unwanted():
            raise StatusError(Code.CANCELLED, "interrupted")


class _Worker:
    def __init__(self, task: Task[Any]) -> None:
        self._task = task
        self._wanted = threading.Lock()
        self._wanted.acquire()

    def give(self, task: Task[Any]) -> None:
        self._task = task
        self._wanted.release()

    def work(self) -> None:
        while True:
            task = self._task
            del self._task
            task.run()
            _idle.append(self)  # Before the waiter wakes, so that its next task finds this thread.
            task.finish()
            del task
            if not self._wanted.acquire(timeout=_IDLE_SECONDS):
                try:
                    return _idle.remove(self)
                except ValueError:  # A task is on its way.
                    self._wanted.acquire()


running: set[Task[Any]] = set()
_idle: collections.deque[_Worker] = collections.deque()
os.register_at_fork(after_in_child=running.clear)
os.register_at_fork(after_in_child=_idle.clear)


def each(function: Callable[[T], U], items: Iterable[T], width: int = WIDTH) -> list[U]:
    """`map`, several at once. After a failure no more are begun, and it is raised when the others have ended."""
    waiting = collections.deque(enumerate(items))
    if len(waiting) <= 1 or width <= 1:
        return [function(item) for _, item in waiting]
    results: list[Any] = [None] * len(waiting)
    failures: dict[int, BaseException] = {}
    caller_left, caller_is_unwanted = False, _share.is_unwanted

    def work() -> None:
        outer, _share.is_unwanted = _share.is_unwanted, lambda: caller_left or caller_is_unwanted()
        try:
            take_items()
        finally:
            _share.is_unwanted = outer

    def take_items() -> None:
        while not failures:
            try:
                index, item = waiting.popleft()
            except IndexError:
                return
            try:
                if _share.is_unwanted():
                    raise StatusError(Code.CANCELLED, "interrupted")
                results[index] = function(item)
            except BaseException as error:
                failures[index] = error

    workers = [Task(work) for _ in range(min(width, len(waiting)))]
    try:
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.result()
    except BaseException:
        # The workers give up their requests first, or one could undo what the caller does next.
        caller_left, until = True, time.monotonic() + 3 * _POLL_SECONDS
        for worker in workers:
            worker.wait(max(0, until - time.monotonic()))
        raise
    if failures:
        raise failures[min(failures)]
    return results


def sleep(seconds: float, stop: Callable[[], bool]) -> None:
    """Sleep, but wake soon after `stop()` turns true."""
    until = time.monotonic() + seconds
    while (left := until - time.monotonic()) > 0 and not stop():
        time.sleep(min(left, _POLL_SECONDS))
