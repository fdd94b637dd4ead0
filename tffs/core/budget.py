"""The process-wide limit on memory held for read-ahead and unsent writes."""

import os

from tffs.errors import RegistrationError

_VARIABLE = "TFFS_BUFFER_MB"
_DEFAULT_MB = 256


class Budget:
    """There is no lock, because a reservation may be freed by garbage collection. The GIL makes `+=` atomic."""

    def __init__(self) -> None:
        self.limit = _DEFAULT_MB << 20
        self.used = 0
        self.peak = 0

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


class Reservation:
    """Bytes that count against the budget for as long as this object lives."""

    __slots__ = ("_budget", "_size")

    def __init__(self, budget: Budget, size: int) -> None:
        self._budget, self._size = budget, size
        budget.used += size

    def __del__(self) -> None:
        self._budget.used -= self._size


budget = Budget()
