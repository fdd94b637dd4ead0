"""The life of a process that has used the scheme."""

import os
import signal
import time
import warnings

from tffs.errors import Code, StatusError
from tffs.testing.spec import sample
from tffs.testing.spec.catalog import case
from tffs.testing.spec.outcomes import MismatchError, UnseenError
from tffs.testing.spec.rules import PROCESS
from tffs.testing.spec.sandbox import KIB, Sandbox

_CHILD_SECONDS = 20
_WRONG_BYTES = 100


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
            code = 0 if fs.quiet().open(path, KIB).read(0, KIB)[0] == data else code
        except StatusError as error:
            code = error.code
        finally:
            os._exit(code)
    code = _wait(fs, child)
    if code == Code.NOT_FOUND:
        raise UnseenError("the child has a store of its own, without this process's files")
    if code:
        got = f"signal {-code}" if code < 0 else Code(code).name if code <= max(Code) else "other bytes"
        raise MismatchError("the child to read the file", got)
    fs.open(path, KIB).expect(0, KIB, data)  # The child may have used, or closed, a connection of this process.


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
