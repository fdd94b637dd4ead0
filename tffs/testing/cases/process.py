"""The life of a process that has used the scheme."""

import contextlib
import os
import signal
import time
import warnings

from tffs.errors import Code, StatusError
from tffs.testing.faults.connections import divert_connections
from tffs.testing.spec import sample
from tffs.testing.spec.catalog import case
from tffs.testing.spec.outcomes import MismatchError, UnseenError
from tffs.testing.spec.rules import PROCESS
from tffs.testing.spec.sandbox import KIB, Sandbox

_CHILD_SECONDS = 20
_WRONG_BYTES, _SHARED_CONNECTION = 100, 101


@case(PROCESS, reads=sample.FILES, any_data=True)
def forked_child_can_read(fs: Sandbox) -> None:
    path, content = sample.pick(fs, sample.FILES, "notes.txt")
    data = content[:KIB]
    fs.open(path, KIB).expect(0, KIB, data)
    fs.note(f"(fork, and read {path!r} in the child)")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # Forking beside threads is the point.
        child = os.fork()
    if not child:
        code = _WRONG_BYTES
        try:
            code = _read_in_the_child(fs.quiet(), path, data)
        finally:
            os._exit(code)
    code = _wait(fs, child)
    if code == Code.NOT_FOUND:
        raise UnseenError("the child has a store of its own, without this process's files")
    if code == _SHARED_CONNECTION:
        got = "a request on a connection of its parent, whose replies it would steal; keep clients on the plugin"
        raise MismatchError("the child to make connections of its own", got)
    if code:
        got = f"signal {-code}" if code < 0 else Code(code).name if code <= max(Code) else "other bytes"
        raise MismatchError("the child to read the file", got)
    fs.open(path, KIB).expect(0, KIB, data)


def _read_in_the_child(fs: Sandbox, path: str, data: bytes) -> int:
    """Return its exit code."""
    ends = divert_connections()
    try:
        code = 0 if fs.open(path, KIB).read(0, KIB)[0] == data else _WRONG_BYTES
    except StatusError as error:
        code = error.code
    for end in ends:
        with contextlib.suppress(BlockingIOError):
            if end.recv(1):
                return _SHARED_CONNECTION
    return code


def _wait(fs: Sandbox, child: int) -> int:
    began = noted = time.monotonic()
    limit = min(_CHILD_SECONDS, fs.settings.timeout)
    while not (ended := os.waitpid(child, os.WNOHANG))[0]:
        if time.monotonic() > began + limit:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
            raise MismatchError("the child to read the file", f"a hang: no answer in {limit:g} s")
        if time.monotonic() > noted + 0.5:
            fs.note("(wait for the child)")
            noted = time.monotonic()
        time.sleep(0.01)
    return os.waitstatus_to_exitcode(ended[1])


@case(PROCESS, reads={"f": b"data"}, any_data=True, ends_process=True)
def process_exits_cleanly_after_using_the_scheme(fs: Sandbox) -> None:
    if fs.stat("").is_dir and not fs.listdir(""):
        raise UnseenError("the directory is empty")
