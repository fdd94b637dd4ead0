"""Keeping a forked child's hands off the parent's open writers."""

from typing import NoReturn

from tffs.core import fork
from tffs.errors import Code, StatusError
from tffs.host.ffi import memory
from tffs.host.ffi.handles import fast_writers, writers


class _Inherited:
    def append(self, *_: object) -> NoReturn:
        raise StatusError(Code.FAILED_PRECONDITION, "the file was opened before a fork; open it again in the child")

    tell = flush = sync = close = append


def _disown() -> None:
    fast_writers.clear()
    for writer in writers.values():
        memory.keep_forever(writer.file)  # Freeing it could make the plugin's file publish or abort itself.
        writer.file, writer.deferred, writer.ended = _Inherited(), None, True


def install() -> None:
    fork.in_child(_disown)
