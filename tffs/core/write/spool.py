"""Bytes that wait to be sent: in memory while the budget allows, and then in a temporary file."""

import bisect
import io
from typing import Any, BinaryIO, cast

from tffs.core.budget import Reservation, budget
from tffs.core.calls.progress import note_movement
from tffs.core.write.spill_file import BLOCK_SIZE, Block
from tffs.errors import Code, StatusError, cause_of

Bytes = bytes | bytearray | memoryview

_MOST_IN_MEMORY = 64 << 20


class Spool:
    """It only grows, so a request may read it while the writer goes on. Dropping it frees what it holds."""

    def __init__(self) -> None:
        self.size = 0
        self._chunks: list[bytes] = []
        self._starts = [0]
        self._reservations: list[Reservation] = []
        self._blocks: list[Block] = []

    def append(self, data: Bytes) -> None:
        """Add all of `data`, or none of it."""
        size = self.size + len(data)
        fits = not self._blocks and size <= _MOST_IN_MEMORY
        if not (reservation := budget.reserve_for_writing(len(data)) if fits else None):
            try:
                self._spill(memoryview(data))
            except StatusError:
                # Slower reads are better than a lost write, so the readers' share is used after all.
                if not (reservation := budget.reserve(len(data)) if fits else None):
                    raise
        if reservation:
            self._chunks.append(bytes(data))
            self._starts.append(size)
            self._reservations.append(reservation)
        self.size = size

    def _spill(self, data: memoryview) -> None:
        try:
            position = self.size - self._starts[-1]
            while data:
                index, offset = divmod(position, BLOCK_SIZE)
                if index == len(self._blocks):
                    self._blocks.append(Block())
                count = self._blocks[index].write(offset, data)
                data, position = data[count:], position + count
        except OSError as error:
            del self._blocks[-(-(self.size - self._starts[-1]) // BLOCK_SIZE) :]  # Those that only this data needed.
            reason = f"cannot hold unsent bytes in a temporary file ({cause_of(error)}); set TMPDIR to a larger disk"
            raise StatusError(Code.RESOURCE_EXHAUSTED, reason) from error

    def read(self, offset: int, size: int) -> bytes:
        pieces = []
        end = min(offset + size, self.size)
        while offset < end:
            index = bisect.bisect_right(self._starts, offset) - 1
            skip = offset - self._starts[index]
            if index < len(self._chunks):
                piece: Bytes = memoryview(self._chunks[index])[skip : skip + end - offset]
            else:
                if not (piece := self._blocks[skip // BLOCK_SIZE].read(skip % BLOCK_SIZE, end - offset)):
                    raise StatusError(Code.DATA_LOSS, "the temporary file of unsent bytes was cut short")
            pieces.append(piece)
            offset += len(piece)
        return b"".join(pieces)

    def open(self, offset: int = 0, size: int | None = None) -> BinaryIO:
        """A seekable file of its own over a range, by default all that is there now."""
        return cast(BinaryIO, _Range(self, offset, self.size - offset if size is None else size))


class _Range(io.BufferedIOBase):
    def __init__(self, spool: Spool, start: int, size: int) -> None:
        self._spool, self._start, self._size = spool, start, size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def read(self, size: Any = -1, /) -> bytes:
        left = self._size - self._position
        data = self._spool.read(self._start + self._position, left if size is None or size < 0 else min(size, left))
        self._position += len(data)
        if data:
            note_movement()  # A plugin that streams its upload reads on as the bytes leave.
        return data

    read1 = read
