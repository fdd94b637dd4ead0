"""Making the store unreachable for a while: by cutting this process off, or with the author's own commands."""

import functools
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import Protocol

from tffs.errors import cause_of, redact
from tffs.testing.drivers import seccomp
from tffs.testing.faults import gate
from tffs.testing.faults.connections import drop_connections
from tffs.testing.run.settings import RunSettings, UnusableError
from tffs.testing.spec.outcomes import UnseenError

USE_COMMANDS = "--stop-store and --start-store can make one"

STOPPING, STARTING = "(stop the store)", "(start the store)"
"""The steps that announce the commands. They tell the runner whether a worker that died has left the store stopped."""


class Outage(Protocol):
    def begin(self) -> None: ...

    def end(self) -> bool:
        """Make the store reachable again, and say whether a connection is known to have been refused."""


class CutOff:
    """Shuts down this process's connections and refuses its new ones. The store and its other users notice nothing.

    The kernel does the refusing, so it reaches clients in any language. A process can make only one of these.
    """

    def __init__(self) -> None:
        self._control, theirs = socket.socketpair()
        with theirs:
            self._gate = subprocess.Popen([sys.executable, "-I", "-S", gate.__file__], stdin=theirs.fileno())
        try:
            listener = seccomp.intercept_connect()
        except OSError as error:
            self._control.close()
            self._gate.wait()
            raise UnseenError(f"this system lets tffs make no outage ({cause_of(error)}); {USE_COMMANDS}") from None
        with open(listener, "rb", buffering=0):  # From here on, only the gate holds it.
            socket.send_fds(self._control, [gate.ALLOW], [listener])

    def begin(self) -> None:
        self._tell(gate.REFUSE)
        drop_connections()

    def end(self) -> bool:
        return self._tell(gate.ALLOW) == gate.SOME_REFUSED

    def _tell(self, order: bytes) -> bytes:
        self._control.send(order)
        return self._control.recv(1)


class Commands:
    """Runs the shell commands that the author gave to stop and start the store."""

    def __init__(self, stop: str, start: str, announce: Callable[[str], None]) -> None:
        self._stop, self._start, self._announce = stop, start, announce

    def begin(self) -> None:
        self._announce(STOPPING)
        run_command(self._stop)

    def end(self) -> bool:
        self._announce(STARTING)
        run_command(self._start)
        return False


def outage_for(settings: RunSettings, announce: Callable[[str], None]) -> Outage:
    if settings.stop_store and settings.start_store:
        return Commands(settings.stop_store, settings.start_store, announce)
    return _cut_off()


_cut_off = functools.cache(CutOff)


def run_command(command: str) -> None:
    """In a session of its own, so that a server that the command starts outlives the worker."""
    with tempfile.TemporaryFile("a+") as output:
        shell = subprocess.run(
            command, shell=True, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )
        if shell.returncode:
            output.seek(0)
            raise UnusableError(redact(f"`{command}` exited with code {shell.returncode}. {output.read()}".strip()))
