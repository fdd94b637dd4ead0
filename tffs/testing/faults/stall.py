"""Making the store fall silent: its connections stay open, and nothing arrives on them any more."""

import array
import contextlib
import functools
import socket
import struct
import sys
import time
from typing import Any

from tffs.testing.faults.connections import open_connections, open_sockets

# From asm-generic/socket.h, and the one instruction of a classic BPF program that drops every packet.
_ATTACH_FILTER, _DETACH_FILTER = 26, 27
_DROP = array.array("B", struct.pack("HBBI", 0x06, 0, 0, 0))


class Stall:
    """The kernel drops what arrives on the connections that are open, and on those that Python code opens meanwhile.

    The other end sends it again, so a client that waits long enough loses nothing.
    """

    def __init__(self, shortest: float) -> None:
        """A call that takes less than `shortest` seconds did not wait for the store."""
        self._shortest, self._began = shortest, 0.0
        self._is_on = self._has_silenced = False
        sys.addaudithook(self._audit)

    def begin(self) -> None:
        self._began, self._is_on, self._has_silenced = time.monotonic(), True, False
        for connection in open_connections():
            self._silence(connection)

    def end(self) -> bool:
        self._is_on = False
        for each in open_sockets():
            with contextlib.suppress(OSError):  # It has no filter.
                each.setsockopt(socket.SOL_SOCKET, _DETACH_FILTER, 0)
        return self._has_silenced and time.monotonic() > self._began + self._shortest

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self._is_on and event == "socket.connect":
            self._silence(arguments[0])

    def _silence(self, connection: socket.socket) -> None:
        with contextlib.suppress(OSError):  # Another thread may have closed it.
            if connection.family != socket.AF_UNIX:  # The kernel does not filter a local stream.
                connection.setsockopt(socket.SOL_SOCKET, _ATTACH_FILTER, struct.pack("HP", 1, _DROP.buffer_info()[0]))
                self._has_silenced = True


only_stall = functools.cache(Stall)
"""An audit hook cannot be removed, so a process makes one."""
