"""A worker process, and the lines of JSON that pass to and from it."""

import contextlib
import dataclasses
import json
import os
import selectors
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from typing import Any

from tffs.errors import redact
from tffs.testing.run.settings import RunSettings

_LAST_LINES = 12

# The worker gets this process's `sys.path` before it imports anything, so that it runs the same tffs.
_START = (
    "import sys; descriptor, sys.path[:] = int(sys.argv[1]), sys.argv[2:]; del sys.argv[1:]; "
    "from tffs.testing.run import worker; worker.main(descriptor)"
)


class Channel:
    """One end of the socket. A message is a list, whose first item is its kind."""

    def __init__(self, end: socket.socket) -> None:
        self._socket, self._unread, self._lock = end, b"", threading.Lock()

    def send(self, *message: object) -> None:
        with self._lock, contextlib.suppress(OSError):  # The next `receive` finds that the other end has gone.
            self._socket.sendall(json.dumps(message).encode() + b"\n")

    def receive(self, seconds: float | None = None) -> list[Any]:
        """Raises `EOFError` if the other end has gone, and `TimeoutError` if it says nothing in time."""
        while b"\n" not in self._unread:
            with selectors.PollSelector() as selector:
                selector.register(self._socket, selectors.EVENT_READ)
                if not selector.select(seconds):
                    raise TimeoutError
            try:
                data = self._socket.recv(1 << 14)
            except ConnectionError:
                data = b""
            if not data:
                raise EOFError
            self._unread += data
        line, _, self._unread = self._unread.partition(b"\n")
        message: list[Any] = json.loads(line)
        return message

    def close(self) -> None:
        self._socket.close()


class Worker(Channel):
    """What the plugin prints goes to a file, and is shown only if the process dies."""

    def __init__(self, uri: str, settings: RunSettings, *, own_group: bool = True) -> None:
        ours, theirs = socket.socketpair()
        super().__init__(ours)
        self._own_group = own_group
        self._output = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._shown_from = 0
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-X", "faulthandler", "-c", _START, str(theirs.fileno()), *sys.path, os.getcwd()],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                pass_fds=[theirs.fileno()],
                start_new_session=own_group,  # Ctrl-C must not reach it, since it has still to clean up.
            )
        self.send("connect", uri, dataclasses.asdict(settings))

    def forget_output(self) -> None:
        self._shown_from = os.fstat(self._output.fileno()).st_size

    def wait(self, seconds: float) -> int | None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        return self._process.returncode

    def autopsy(self, *, hung: bool) -> str:
        """End the process, and say how it died or where it was stuck."""
        if hung:
            self.forget_output()
            self._process.send_signal(signal.SIGABRT)  # faulthandler then prints every thread's stack.
        code = self.wait(5)
        self._output.seek(self._shown_from)
        lines = _telling_lines(self._output.read().decode(errors="replace"))
        self.close()
        if hung or code is None:
            ending = "it was stuck here:" if lines else ""
        elif code < 0:
            ending = f"the process died of signal {-code} ({signal.strsignal(-code)})"
        else:
            ending = f"the process exited with code {code}"
        return redact("\n".join([ending, *lines]))

    def close(self) -> None:
        if self._process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                (os.killpg if self._own_group else os.kill)(self._process.pid, signal.SIGKILL)
            self._process.wait()
        self._output.close()
        super().close()


def _telling_lines(output: str) -> list[str]:
    """The last words of a process. Of a stack dump, only the frames that are not those of tffs or of idle threads."""
    words, _, stacks = output.partition("Fatal Python error")
    own = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    dull = (f"{own}/testing/", f"{own}/core/calls/tasks", f"{own}/host/", "threading.py", "<string>")
    frames = [line for line in stacks.splitlines() if line.startswith("  File") and not any(map(line.count, dull))]
    return words.strip().splitlines()[-_LAST_LINES:] + frames[: _LAST_LINES // 2]
