"""Finishing compressed TFRecord files at exit.

A TFRecordWriter that compresses holds its last bytes until it is destroyed, which is too late to send them.
"""

import functools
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
    _guard_native_methods()
    record_writer._tffs_closing = threading.Lock()


@functools.cache
def _guard_native_methods() -> None:
    """Guard the C++ class, since a thread may hold a method of the writer that it looked up before the exit began."""
    native = _native_class()
    write, flush, close = native.write, native.flush, native.close
    write_or_sleep = park_threads.stop_other_threads(write)
    flush_or_sleep = park_threads.stop_other_threads(lambda writer: None)  # `finish` leaves nothing to flush.

    def is_reserved(writer: Any) -> bool:
        return hasattr(writer, "_tffs_closing")

    def close_in_turn(writer: Any) -> None:
        with writer._tffs_closing:
            close(writer)

    native.write = lambda writer, record: (write_or_sleep if is_reserved(writer) else write)(writer, record)
    native.flush = lambda writer: (flush_or_sleep if is_reserved(writer) else flush)(writer)
    native.close = lambda writer: (close_in_turn if is_reserved(writer) else close)(writer)


def finish(record_writer: Any) -> None:
    """Close a reserved writer, once any write that had already begun has ended. Any thread may call this."""
    until = time.monotonic() + _BUSY_SECONDS
    while _is_in_use(record_writer):
        if time.monotonic() > until:
            raise TimeoutError("another thread is still writing to it")
        time.sleep(0.01)
    _native_class().close(record_writer)  # A subclass's `close` might wait for a lock that a sleeping thread holds.


def _is_in_use(record_writer: Any) -> bool:
    """Whether a thread that is awake is inside one of TFRecordWriter's own methods."""
    for thread, top in sys._current_frames().items():
        frame: FrameType | None = top
        while frame and thread not in park_threads.parked:
            is_own = _constructor and frame.f_code.co_filename == _constructor.co_filename
            if is_own and frame.f_locals.get("self") is record_writer:
                return True
            frame = frame.f_back
    return False


def _native_class() -> Any:
    return internals.of_tensorflow("lib.io._pywrap_record_io", "RecordWriter")


def install() -> None:
    global _constructor
    writer_class = internals.of_tensorflow("lib.io.tf_record", "TFRecordWriter")
    code = writer_class.__init__.__code__
    internals.expect(issubclass(writer_class, _native_class()), "TFRecordWriter has a new base class")
    internals.expect({"self", "options"} <= set(code.co_varnames), "TFRecordWriter has a new constructor")
    _constructor = code
