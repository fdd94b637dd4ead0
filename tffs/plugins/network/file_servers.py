"""What file servers have in common: a host in the URI, appending by name, and a rename that will not replace."""

import contextlib
import functools
import logging
import re
import uuid
from collections.abc import Callable, Iterable

import tffs

_AUTHORITY = re.compile(r"(?:[^@]*@)?(?P<host>.*?)(?P<port>:\d+)?", re.DOTALL)

warn_once = functools.cache(logging.getLogger("tffs").warning)
"""For a warning about a login, which every new connection would repeat."""


class ServerPaths:
    """Paths on one server. `sftp:///data` and `sftp://host:22/data` are both `/data`.

    So is `sftp://host/data`, unless the server has a top-level directory that is named like the host.
    """

    def __init__(self, hosts: Iterable[str], stat: Callable[[str], object]) -> None:
        self._hosts = set(hosts)
        self._is_top_level = functools.cache(lambda name: exists(stat, f"/{name}"))

    def absolute(self, path: str) -> str:
        first, _, rest = path.partition("/")
        match = _AUTHORITY.fullmatch(first)
        if match and match["host"] in self._hosts and (match["port"] or not self._is_top_level(first)):
            return f"/{rest}"
        return f"/{path}"


def exists(stat: Callable[[str], object], path: str) -> bool:
    try:
        stat(path)
    except FileNotFoundError:
        return False
    return True


def refuse_to_empty(absolute: str) -> None:
    """tffs refuses to delete `sftp://`, but cannot know that `sftp://host` is the same place."""
    if absolute == "/":
        raise tffs.StatusError(tffs.Code.FAILED_PRECONDITION, "this would empty the whole server; name a directory")


class Appender:
    """A `tffs.Writer` for a server that can only add to the end of a file. No byte is added twice."""

    def __init__(self, size: Callable[[], int], append: Callable[[memoryview], None]) -> None:
        self._size, self._append = size, append
        self._in_doubt = False

    def write_at(self, offset: int, data: memoryview) -> int:
        arrived = self._size() - offset
        if not 0 <= arrived <= (len(data) if self._in_doubt else 0):
            raise tffs.StatusError(tffs.Code.ABORTED, "another writer changed the file")
        repeated, self._in_doubt = self._in_doubt, True
        if arrived < len(data):
            self._append(data[arrived:])
        if repeated and self._size() != offset + len(data):
            raise tffs.StatusError(tffs.Code.DATA_LOSS, "a request that had failed still reached the file")
        self._in_doubt = False
        return len(data)

    def flush(self, durable: bool) -> None:
        """Each append is complete when it returns."""

    def close(self) -> None:
        """Nothing is held open."""


def replace_in_steps(source: str, target: str, move: Callable[[str, str], None], delete: Callable[[str], None]) -> None:
    """Rename onto an existing file where `move` will not. The old content stays until the new is in place."""
    aside = f"{target}.replaced-{uuid.uuid4().hex[:8]}"
    move(target, aside)
    try:
        move(source, target)
    except BaseException:
        with contextlib.suppress(Exception):
            move(aside, target)
        raise
    delete(aside)
