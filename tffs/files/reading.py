"""A scheme's reader as a Python file object."""

import errno
import io
import os
from collections.abc import Callable
from typing import Any

from tffs.base import Stat
from tffs.errors import redact_uri
from tffs.files.os_errors import as_os_errors

_BUFFER_SIZE = 64 << 10


class ReadableFile(io.BufferedReader):
    """A seekable binary file. The core reads ahead, so the buffer here only serves lines and tiny reads."""

    reopen: Callable[[Stat, int], "ReadableFile"] | None = None
    """How another process opens the same version at the same position."""

    def __init__(self, uri: str, reader: Any, stat: Callable[[], Stat]) -> None:
        raw = _RawReader(uri, reader)
        super().__init__(raw, _BUFFER_SIZE)
        self.stat = stat()
        self.size = raw.size = self.stat.size

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        if not self.reopen:
            raise TypeError("only a file from `tffs.filesystem` can be pickled")
        return self.reopen, (self.stat, self.tell())


class _RawReader(io.RawIOBase):
    mode = "rb"

    def __init__(self, uri: str, reader: Any) -> None:
        self.name = redact_uri(uri)
        self.size = 0
        self._reader = reader
        self._position = 0
        self._end: int | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self.size}[whence]
        if position < 0:
            raise OSError(errno.EINVAL, "cannot seek before the start of the file", self.name)
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        if self._position == self._end:  # Reading again at the end would cost a request.
            return 0
        view = memoryview(buffer).cast("B")
        with as_os_errors(self.name):
            if hasattr(self._reader, "fill"):
                count: int = self._reader.fill(self._position, view)
                self._end = self._position + count if count < len(view) else self._end
            else:
                data = self._reader.read(self._position, len(view))
                count = len(data)
                view[:count] = data
        self._position += count
        return count

    def readall(self) -> bytes:
        pieces = []
        while piece := self.read(max(self.size - self._position + 1, _BUFFER_SIZE)):
            pieces.append(piece)
        return b"".join(pieces)

    def close(self) -> None:
        if not self.closed:
            super().close()
            if hasattr(self._reader, "cleanup"):
                with as_os_errors(self.name):
                    self._reader.cleanup()
