"""Finishing compressed TFRecord files at exit.

A TFRecordWriter that compresses holds its last bytes until it is destroyed, which is too late to send them.
"""

import sys
import threading
import time
import weakref
from types import CodeType, FrameType
from typing import Any

from tffs.host.exit import park_threads
from tffs.host.ffi import internals

_BUSY_SECONDS = 2.0

_constructor: CodeType | None = None


def being_constructed(caller: FrameType | None) -> "weakref.ref[Any] | None":
    """Return a weak reference to the TFRecordWriter that `caller` is constructing, if it compresses."""
    if caller is None or caller.f_code is not _constructor:
        return None
    names = caller.f_locals
    return weakref.ref(names["self"]) if names["options"].get_compression_type_string(names["options"]) else None


def reserve(record_writer: Any) -> None:
    """Stop other threads from using the writer. Closing it while a daemon thread writes would free memory in use."""
    record_writer.write = park_threads.stop_other_threads(record_writer.write)
    record_writer.flush = park_threads.stop_other_threads(lambda: None)  # `finish` leaves nothing to flush.


def finish(record_writer: Any) -> None:
    """Close a reserved writer, once any write that had already begun has ended. Any thread may call this."""
    until = time.monotonic() + _BUSY_SECONDS
    while _is_in_use(record_writer):
        if time.monotonic() > until:
            raise TimeoutError("another thread is still writing to it")
        time.sleep(0.01)
    record_writer.close()


def _is_in_use(record_writer: Any) -> bool:
    for thread, top in sys._current_frames().items():
        frame: FrameType | None = top
        while frame and thread != threading.get_ident():
            if frame.f_code.co_name in ("write", "flush", "close") and frame.f_locals.get("self") is record_writer:
                return True
            frame = frame.f_back
    return False


def install() -> None:
    global _constructor
    code = internals.of_tensorflow("lib.io.tf_record", "TFRecordWriter").__init__.__code__
    internals.expect({"self", "options"} <= set(code.co_varnames), "TFRecordWriter has a new constructor")
    _constructor = code
