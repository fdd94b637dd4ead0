"""The connections that this process has open, whichever language opened them."""

import contextlib
import os
import socket
import stat
from collections.abc import Iterator

_FIRST_AFTER_STDERR = 3


def open_connections() -> Iterator[socket.socket]:
    """A duplicate of each stream socket that leads to an address. It is closed when the next one is asked for.

    That leaves out listening sockets, and the unnamed pairs that wake an event loop or lead to the runner.
    """
    return filter(_is_connection, open_sockets())


def open_sockets() -> Iterator[socket.socket]:
    return (duplicate for _, duplicate in _by_descriptor())


def drop_connections() -> None:
    for connection in open_connections():
        with contextlib.suppress(OSError):  # The other end may have closed it first.
            connection.shutdown(socket.SHUT_RDWR)


def divert_connections() -> list[socket.socket]:
    """In a forked child, put a dead end in the place of each inherited connection. Return the far side of each."""
    ends = []
    for descriptor in [descriptor for descriptor, duplicate in _by_descriptor() if _is_connection(duplicate)]:
        theirs, ours = socket.socketpair()
        ours.shutdown(socket.SHUT_WR)
        ours.setblocking(False)
        with theirs:
            os.dup2(theirs.fileno(), descriptor)
        ends.append(ours)
    return ends


def _by_descriptor() -> Iterator[tuple[int, socket.socket]]:
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        if descriptor >= _FIRST_AFTER_STDERR and (duplicate := _duplicate(descriptor)):
            with duplicate:
                yield descriptor, duplicate


def _duplicate(descriptor: int) -> socket.socket | None:
    with contextlib.suppress(OSError):  # Another thread may have closed it.
        # Closing the duplicate of a regular file would release the process's locks on that file.
        if stat.S_ISSOCK(os.fstat(descriptor).st_mode):
            # With a default timeout, making a socket object would switch the shared socket to non-blocking.
            default_timeout = socket.getdefaulttimeout()
            socket.setdefaulttimeout(None)
            try:
                return socket.socket(fileno=os.dup(descriptor))
            finally:
                socket.setdefaulttimeout(default_timeout)
    return None


def _is_connection(candidate: socket.socket) -> bool:
    try:
        return candidate.type == socket.SOCK_STREAM and bool(candidate.getpeername())
    except OSError:
        return False
