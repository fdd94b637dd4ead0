"""The process-wide limit on memory held for read-ahead and unsent writes."""

import contextlib
import mmap
import os

from tffs.errors import RegistrationError

_VARIABLE = "TFFS_BUFFER_MB"
_DEFAULT_MB = 256
_LARGEST_BYTEARRAY = 1 << 20
"""The heap uses its pages again, while each new mapping faults them in afresh. A block of the cache is this large."""
_HUGE_PAGE = 2 << 20

AHEAD_SHARE = 0.75
"""How full the budget may be for reading ahead. The rest is left for reads that somebody waits for, and for writes."""
_WRITERS_SHARE = 0.6
"""How much of the budget unsent writes may hold. Beyond that they spill to disk, so that readers keep a share."""


class Budget:
    """There is no lock, because a reservation may be freed by garbage collection. The GIL makes `+=` atomic."""

    def __init__(self) -> None:
        self.limit = _DEFAULT_MB << 20
        self.used = 0
        self.peak = 0
        self.used_by_writers = 0

    def read_environment(self) -> None:
        text = os.environ.get(_VARIABLE, "").strip() or str(_DEFAULT_MB)
        if not text.isdecimal() or int(text) < 1:
            raise RegistrationError(f"{_VARIABLE} must be a whole number of MiB, 1 or more, and is {text!r}")
        self.limit = int(text) << 20

    def reserve(self, size: int, share: float = 1.0) -> "Reservation | None":
        """Reserve `size` bytes, unless that takes the total past `share` of the limit."""
        reservation = Reservation(self, size)
        if self.used > self.limit * share:
            return None
        self.peak = max(self.peak, self.used)
        return reservation

    def reserve_for_writing(self, size: int) -> "Reservation | None":
        if self.used_by_writers + size > self.limit * _WRITERS_SHARE or not (reservation := self.reserve(size)):
            return None
        reservation.is_for_writing = True
        self.used_by_writers += size
        return reservation


class Reservation:
    """Bytes that count against the budget for as long as this object lives."""

    __slots__ = ("_budget", "_size", "is_for_writing")

    def __init__(self, budget: Budget, size: int) -> None:
        self._budget, self._size, self.is_for_writing = budget, size, False
        budget.used += size

    def __del__(self) -> None:
        self._budget.used -= self._size
        if self.is_for_writing:
            self._budget.used_by_writers -= self._size


budget = Budget()


def _mapping(size: int) -> mmap.mmap:
    """Unlike a bytearray it is not zeroed under the GIL, and it goes back to the system when it is freed."""
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    if size >= _HUGE_PAGE:
        with contextlib.suppress(AttributeError, OSError):
            memory.madvise(mmap.MADV_HUGEPAGE)  # Page faults would cost more than receiving the bytes.
    return memory


class Buffer:
    """Memory that counts against the budget."""

    def __init__(self, size: int, reservation: Reservation | None) -> None:
        self.view = memoryview(_mapping(size) if size > _LARGEST_BYTEARRAY else bytearray(size))
        self.reservation = reservation

    @classmethod
    def within_budget(cls, size: int, share: float = 1.0) -> "Buffer | None":
        reservation = budget.reserve(size, share)
        return cls(size, reservation) if reservation else None
