"""Writes that replace a file only when they are complete, and Python file objects that make them."""

import errno
import io
import logging
import os
import tempfile
import weakref
from collections.abc import Callable
from typing import Any

from tffs.base import Stat
from tffs.core import fork
from tffs.core.calls import cancellation, tasks
from tffs.core.calls.cancellation import Token
from tffs.core.dirs.store import Replacement
from tffs.errors import cause_of
from tffs.files.os_errors import as_os_errors

log = logging.getLogger("tffs")

PIECE_SIZE = 4 << 20

_CLEAN_UP_SECONDS = 2.0


class RawWriter:
    """The writer of a scheme with raw tables, made to behave as the core's do."""

    def __init__(
        self, writer: Any, after_close: Callable[[], object] = tuple, after_discard: Callable[[], object] = tuple
    ) -> None:
        self._writer, self._after_close, self._after_discard = writer, after_close, after_discard

    def append(self, data: memoryview) -> None:
        self._writer.append(bytes(data))  # It may keep what it is given.

    def close(self) -> None:
        self._writer.close()
        if hasattr(self._writer, "cleanup"):
            self._writer.cleanup()
        self._after_close()

    def discard(self) -> None:
        # It may have no `discard`. Its `cleanup` could publish, so that is not called either.
        if hasattr(self._writer, "discard"):
            self._writer.discard()
        self._after_discard()


class Draft(io.RawIOBase):
    """The new content of one file. It ends with `publish` or `discard`, and any failure discards it.

    A `with` block does one or the other. `close` does neither, so a compressor or the garbage collector may call it.
    """

    def __init__(self, name: str, writer: Replacement) -> None:
        self.name = name
        self.has_ended = False
        self._writer = writer
        self._size = 0
        self._origin = fork.Origin()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.publish()
        else:
            self.discard()

    @property
    def stored(self) -> Stat | None:
        """What the store said about the published file, if it said anything."""
        return getattr(self._writer, "stored", None)

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._size

    def write(self, data: Any) -> int:
        view = memoryview(data).cast("B") if memoryview(data).nbytes else memoryview(b"")
        self._attempt(self._writer.append, view)
        self._size += len(view)
        return len(view)

    def publish(self) -> None:
        self._attempt(self._writer.close)
        self.has_ended = True

    def _attempt(self, step: Callable[..., object], *arguments: object) -> None:
        if self.has_ended:
            raise OSError(errno.EIO, "the write failed or was discarded earlier, so nothing was stored", self.name)
        try:
            with as_os_errors(self.name):
                step(*arguments)
        except BaseException:
            self.discard()
            raise

    def discard(self) -> None:
        """Leave the file as it was. A failure is only logged, because the caller has a more important one to raise."""
        if self.has_ended or not self._origin.is_here:
            return
        self.has_ended = True
        try:
            with cancellation.shielded():
                self._writer.discard()
        except Exception as error:
            log.warning("tffs: could not clean up after an unfinished write of %s: %s", self.name, cause_of(error))

    def abandon(self) -> None:
        """Discard the draft of a file object that was never closed."""
        if not self.has_ended and self._origin.is_here:
            log.warning("tffs: %s was never closed, so what was written to it is discarded", self.name)
            # The garbage collector may be running on the very thread that the store's client needs.
            task = tasks.Task(self.discard, Token())
            task.start()
            task.wait(_CLEAN_UP_SECONDS)


class FileWriter(io.BufferedIOBase):
    """A binary file that `close` publishes. An exception that leaves its `with` block discards it instead.

    Without `autocommit`, publishing waits for `commit`, as fsspec's transactions need.
    """

    mode = "wb"

    def __init__(self, draft: Draft, autocommit: bool, compress: Callable[..., Any] | None = None) -> None:
        self.name = draft.name
        self._draft, self._autocommit = draft, autocommit
        self._stream: Any = compress(draft, mode="w") if compress else draft
        self._if_abandoned = weakref.finalize(self, draft.abandon)

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return int(self._stream.tell())

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        raise io.UnsupportedOperation('to seek in a file while writing it, open it with the mode "w+b"')

    def write(self, data: Any) -> int:
        if self.closed:
            raise ValueError("write to a closed file")
        return int(self._stream.write(data))

    def close(self) -> None:
        if self.closed:
            return
        try:
            self._finish()
            if self._autocommit:
                self._draft.publish()
        except BaseException:
            self.discard()
            raise
        super().close()

    def _finish(self) -> None:
        """Get the last bytes into the draft."""
        self._stream.close()

    def commit(self) -> None:
        self.close()
        self._draft.publish()

    def discard(self) -> None:
        self._draft.discard()
        super().close()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.close()
        else:
            self.discard()

    def __del__(self) -> None:
        """The inherited method would close the file, and so publish it."""


class SeekableWriter(FileWriter):
    """For libraries such as h5py, which go back in a file that they write. The bytes wait in a local file."""

    mode = "rb+"

    def __init__(self, draft: Draft, autocommit: bool, content: Any = None) -> None:
        super().__init__(draft, autocommit)
        self._stream = content or tempfile.TemporaryFile(prefix="tffs-")  # noqa: SIM115 (closed with this file)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def read(self, size: int | None = -1) -> bytes:
        return bytes(self._stream.read(size))

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return int(self._stream.seek(offset, whence))

    def truncate(self, size: int | None = None) -> int:
        return int(self._stream.truncate(size))

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            self._draft.discard()
            raise

    def _finish(self) -> None:
        with self._stream as content:
            content.seek(0)
            while piece := content.read(PIECE_SIZE):
                self._draft.write(piece)

    def discard(self) -> None:
        super().discard()
        self._stream.close()


class TextWriter(io.TextIOWrapper):
    """Text on a `FileWriter`, with the same rules for an exception and for a file that is never closed."""

    buffer: Any

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.close()
        else:
            self.buffer.discard()

    def __del__(self) -> None:
        """The inherited method would close the file, and so publish it."""
