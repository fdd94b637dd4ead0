"""Setting a file's access time alone, which `os.utime` cannot do.

To pass `os.utime` the modification time that the file had a moment ago would hide any write since that moment.
"""

import ctypes
import sys

_UTIME_OMIT = -2 if sys.platform == "darwin" else (1 << 30) - 2
_TwoTimespecs = ctypes.c_long * 4
_futimens = ctypes.CDLL(None).futimens


def try_to_set(descriptor: int, time_ns: int) -> None:
    """A failure is ignored, since a read-only disk still gives hits."""
    _futimens(descriptor, _TwoTimespecs(*divmod(time_ns, 10**9), 0, _UTIME_OMIT))
