"""Lending instances of a filesystem to one thread at a time, and replacing those whose connection broke."""

import collections
import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

from tffs.plugins.network.errors import is_transient
from tffs.plugins.network.sequential_reader import Cursor, holding


class InstancePool:
    def __init__(
        self,
        connect: Callable[[], Any],
        translate: Callable[[Exception], Exception],
        *,
        size: int = 1,
        first: Any = None,
        disconnect: Callable[[Any], object] = lambda fs: None,
        spoils: Callable[[BaseException], bool] = lambda error: False,
    ) -> None:
        """An instance is replaced after a transient error, and after any other for which `spoils` is true."""
        self._connect, self._translate, self._disconnect, self._spoils = connect, translate, disconnect, spoils
        self._idle = collections.deque([] if first is None else [first])
        self._places = threading.Semaphore(size)
        # Servers turn away a crowd that has not yet logged in.
        self._connecting = threading.Lock()

    @contextlib.contextmanager
    def borrow(self) -> Iterator[Any]:
        with holding(self._places):
            fs = self._take()
            try:
                yield fs
            except BaseException as error:
                if self._spoils(error) or (isinstance(error, Exception) and is_transient(self._translate(error))):
                    self._discard(fs)
                    fs = None
                raise
            finally:
                if fs is not None:
                    self._idle.append(fs)

    def open(self, open_file: Callable[[Any], Any]) -> Cursor:
        """Open a file that uses its filesystem's connection. The pool must hold only one instance."""
        with self.borrow() as fs:
            return _BorrowingCursor(self, fs, open_file(fs))

    def _take(self) -> Any:
        with contextlib.suppress(IndexError):
            return self._idle.pop()
        with holding(self._connecting):
            with contextlib.suppress(IndexError):
                return self._idle.pop()
            return self._connect()

    def _discard(self, broken: Any) -> None:
        """What broke one connection has most likely broken the idle ones, and each would cost a retry."""
        with contextlib.suppress(IndexError):
            while True:
                with contextlib.suppress(Exception):
                    self._disconnect(broken)
                broken = self._idle.pop()


class SharedInstance(InstancePool):
    """One instance that any number of threads use at once."""

    @contextlib.contextmanager
    def borrow(self) -> Iterator[Any]:
        with holding(self._connecting):
            if not self._idle:
                self._idle.append(self._connect())
            fs = self._idle[0]
        try:
            yield fs
        except Exception as error:
            if is_transient(self._translate(error)):
                with holding(self._connecting):
                    if self._idle and self._idle[0] is fs:  # Another thread may have replaced it already.
                        self._idle.clear()
            raise


class _BorrowingCursor:
    """An open file that borrows its filesystem from the pool for each read."""

    def __init__(self, pool: InstancePool, fs: Any, file: Any) -> None:
        self._pool, self._fs, self._file = pool, fs, file
        self._seekable = hasattr(file, "seekable") and bool(file.seekable())
        self._position = 0

    def seekable(self) -> bool:
        return self._seekable

    def seek(self, offset: int) -> None:
        self._position = offset

    def read(self, size: int) -> bytes:
        with self._pool.borrow() as fs:
            if fs is self._fs:
                if self._seekable:
                    self._file.seek(self._position)  # A backend may hand the same object to every open.
                data: bytes = self._file.read(size)
                self._position += len(data)
                return data
        raise ConnectionResetError("the connection that held the file open was lost")

    def close(self) -> None:
        with self._pool.borrow():
            self._file.close()
