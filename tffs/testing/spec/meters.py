"""Measuring what an operation costs this process, in ways that do not depend on how busy the machine is."""

import contextlib
import gc
import os
import resource
import socket
import struct
import time
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path

from tffs.testing.faults.connections import open_connections

_BYTES_RECEIVED = struct.Struct("128xQ")  # The place of tcpi_bytes_received in Linux's struct tcp_info.

Operation = Callable[[], object]


def cpu_seconds(operation: Operation) -> float:
    before = time.process_time()
    operation()
    return time.process_time() - before


@contextlib.contextmanager
def tracing_memory() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if not tracemalloc.is_tracing():
            tracemalloc.start()
            stack.callback(tracemalloc.stop)
        yield


def bytes_allocated(operation: Operation) -> int:
    """The most memory that Python held for it at one time."""
    with tracing_memory():
        tracemalloc.reset_peak()
        before, _ = tracemalloc.get_traced_memory()
        operation()
        return tracemalloc.get_traced_memory()[1] - before


def bytes_kept(operation: Operation) -> int:
    """The memory that it left in use: in Python while that is traced, or in the whole process, which covers C code."""

    def in_use() -> tuple[int, int]:
        gc.collect()
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        return tracemalloc.get_traced_memory()[0], pages * resource.getpagesize()

    before = in_use()
    operation()
    return max(now - then for now, then in zip(in_use(), before, strict=True))


def bytes_received(operation: Operation) -> int:
    """What it read from local files or from connections. A connection that it also closed is not counted."""
    from_files, by_connection = _read_from_files(), _received_by_connection()
    operation()
    from_connections = sum(count - by_connection.get(key, 0) for key, count in _received_by_connection().items())
    return max(_read_from_files() - from_files, from_connections)


def descriptors_and_threads() -> int:
    return len(os.listdir("/proc/self/fd")) + len(os.listdir("/proc/self/task"))


def _read_from_files() -> int:
    with contextlib.suppress(OSError):  # Not every kernel keeps this count.
        return int(Path("/proc/self/io").read_text().removeprefix("rchar:").split()[0])
    return 0


def _received_by_connection() -> dict[int, int]:
    counts = {}
    for connection in open_connections():
        with contextlib.suppress(OSError, struct.error):  # It is not TCP.
            info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _BYTES_RECEIVED.size)
            (counts[os.fstat(connection.fileno()).st_ino],) = _BYTES_RECEIVED.unpack(info)
    return counts
