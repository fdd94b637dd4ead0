"""Python's `open` for a URI.

Ordinary code expects more of a file than the view's writers give: `flush` stores it, so does dropping it or leaving it
open at exit, and it can seek and has a descriptor. So the bytes wait in a local file, and the host looks after that as
it does after TensorFlow's writers.
"""

import contextlib
import errno
import gc
import io
import logging
import os
import shutil
import tempfile
import threading
import weakref
from typing import Any

from tffs.core import fork
from tffs.files.locations import Location, locate
from tffs.files.stdlib.detaching import detached
from tffs.files.writing import PIECE_SIZE, TextWriter
from tffs.host import open_writers
from tffs.host.exit import exit_status
from tffs.host.ffi.handles import OpenFile, writers
from tffs.host.gc import deferred_calls

log = logging.getLogger("tffs")


def open_uri(file: Any, mode: str = "r", buffering: int = -1, *text: Any, **keywords: Any) -> Any:
    if any(text[4:]) or keywords.get("opener"):
        raise OSError(errno.ENOTSUP, "a file on a store cannot be opened with an opener", str(locate(file)))
    open(os.devnull, mode.replace("x", "w"), buffering, *text, **keywords).close()  # It checks the arguments.
    is_reading = "r" in mode and "+" not in mode
    binary: Any = locate(file).open() if is_reading else _File(os.fspath(file), mode)
    if "b" in mode:
        return binary
    options = {name: keywords[name] for name in ("encoding", "errors", "newline") if name in keywords}
    kind = io.TextIOWrapper if is_reading else _TextFile
    stream: Any = kind(binary, *text[:3], **options, line_buffering=buffering == 1, write_through=True)  # type: ignore[misc]
    stream.mode = mode
    return stream


class _Content:
    """The bytes of an open file. The time of the local file is set to 0 when they are stored, so any write shows."""

    file: "weakref.ref[_File]"

    def __init__(self, location: Location, mode: str) -> None:
        self._location, self._origin, self._lock = location, fork.Origin(), threading.RLock()
        with location.in_store("write") if location.store else contextlib.nullcontext():
            pass  # A scheme that cannot be written is refused now, and not at the close.
        old = None
        # A user who may only write cannot look first.
        with contextlib.suppress(FileNotFoundError, *[PermissionError] * ("w" in mode)):
            old = location.stat()
        if number := errno.EEXIST if old and "x" in mode else errno.EISDIR if old and old.is_dir else 0:
            raise OSError(number, os.strerror(number), str(location))
        self._would_replace = bool(old) and "a" not in mode
        self._stored_size = old.size if old and "a" in mode else 0 if "a" in mode else None
        """Where the next append begins, or None if the file is stored whole each time."""
        with contextlib.ExitStack() as on_failure:
            self.local = on_failure.enter_context(tempfile.TemporaryFile("a+b" if "a" in mode else "w+b"))
            if "r" in mode or (old and "a" in mode and "+" in mode):
                with location.open() as file:
                    shutil.copyfileobj(file, self.local, PIECE_SIZE)
            on_failure.pop_all()
        self.local.seek(self.local.truncate(self._stored_size) if "a" in mode else 0)
        if old and "w" not in mode:
            os.utime(self.local.fileno(), (0, 0))

    def tell(self) -> int:
        return self.local.tell()

    def publish(self) -> None:
        with self._lock:
            if self.local.closed:
                return
            self.local.flush()
            if not os.fstat(descriptor := self.local.fileno()).st_mtime:
                return
            if not self._origin.is_here:
                raise OSError(errno.EBADF, "it was opened before a fork; open it in the child", str(self._location))
            try:
                os.utime(descriptor, (0, 0))
                self._send(descriptor, os.fstat(descriptor).st_size)
            except BaseException:
                os.utime(descriptor)
                raise

    def _send(self, descriptor: int, size: int) -> None:
        is_append = self._stored_size is not None
        with self._location.append() if is_append else self._location.create() as draft:
            for offset in range(self._stored_size or 0, size, PIECE_SIZE):
                draft.write(os.pread(descriptor, min(PIECE_SIZE, size - offset), offset))
        self._would_replace, self._stored_size = False, size if is_append else None

    def spare_old_file(self) -> None:
        """After a failure the bytes may be only a part, which must not replace a file that is still whole."""
        if self._would_replace and not self.local.closed:
            log.warning("tffs: %s keeps its old content: the program failed while it wrote the new", self._location)
            self.local.close()

    def close(self) -> None:
        with contextlib.closing(self.local):
            self.publish()

    # The host calls these two, for a file that the program has not closed.

    def flush(self) -> None:
        if exit_status.ended_by_exception():
            self.spare_old_file()
        if not self.local.closed and (file := self.file()):
            _close_wrappers(file)
        self.publish()

    cleanup = close


def _close_wrappers(inner: object) -> None:
    """A file such as gzip's writes its end when it is closed, which Python would do only after the store has gone."""
    holders = gc.get_referrers(inner)
    for holder in holders + gc.get_referrers(*(each for each in holders if type(each) is dict)):
        is_file = isinstance(holder, io.IOBase) or type(holder).__name__ == "ZipFile"
        if is_file and any(getattr(holder, name, None) is inner for name in ("buffer", "raw", "fileobj", "_fp", "fp")):
            _close_wrappers(holder)
            if not isinstance(holder, _TextFile):
                holder.close()


class _File(io.BufferedIOBase):
    _handle = 0

    def __init__(self, name: Any, mode: str) -> None:
        self.name, self.mode = name, mode.replace("t", "").replace("b", "") + "b"
        location = locate(name).past_the_cache()
        self._content = detached(_Content, location, mode)
        self._content.file = weakref.ref(self)
        self._handle = id(self._content)
        self._writer = writers[self._handle] = OpenFile(self._content, location.uri, self._handle)
        self._writer.is_append = "a" in mode
        reading = ("readable", "read", "read1", "readinto", "readline") if "+" in mode else ()
        for method in ("writable", "write", "seekable", "seek", "tell", "fileno", *reading):
            setattr(self, method, getattr(self._content.local, method))

    def truncate(self, size: int | None = None) -> int:
        if self._writer.is_append:
            raise io.UnsupportedOperation("a file on a store cannot be truncated while it is open for appending")
        return int(self._content.local.truncate(size))

    def flush(self) -> None:
        super().flush()
        detached(open_writers.flush, self._writer, "flush", self._content.publish)

    def close(self) -> None:
        try:
            if writers.pop(self._handle, None):
                detached(open_writers.flush, self._writer, "close", self._content.close)
                open_writers.note_stored(self._writer)
        except Exception as error:  # The caller may be the finalizer of a wrapper such as gzip's, which drops it.
            deferred_calls.report("close", self._writer.uri, error)
            raise
        finally:
            self.flush = lambda: None  # type: ignore[method-assign]
            super().close()

    def __exit__(self, kind: object, error: BaseException | None, *_: object) -> None:
        if error and not isinstance(error, GeneratorExit) and not (isinstance(error, SystemExit) and not error.code):
            self._content.spare_old_file()
        self.close()

    def __del__(self) -> None:
        open_writers.drop(self._handle)


class _TextFile(TextWriter):
    def close(self) -> None:
        self.buffer.close()  # No text is held back, and the inherited method would try twice in an outage.

    def __exit__(self, *failure: Any) -> None:
        self.buffer.__exit__(*failure)
