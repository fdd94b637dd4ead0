"""Remembering which versions of the files in two trees have the same content.

Sizes and times cannot tell that: a store sets the time of a file itself, by a clock of its own. The record is a file on
this machine, and serves both directions. Losing it costs only copies.
"""

import contextlib
import hashlib
import json
import logging
import os

from tffs.base import Stat
from tffs.core.read.versions import same_version
from tffs.errors import cause_of
from tffs.files.locations import Location, locate

log = logging.getLogger("tffs")


class SyncRecord:
    def __init__(self, source: Location, target: Location) -> None:
        places = [source.canonical(), target.canonical()]
        self._direction = 1 if places == sorted(places) else -1
        folder = os.path.expanduser(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
        name = hashlib.sha256(json.dumps(sorted(places)).encode()).hexdigest()
        self._file = locate(os.path.abspath(folder)) / "tffs-sync" / f"{name}.json"
        self._old: dict[str, list[Stat]] = {}
        self._new: dict[str, list[Stat]] = {}
        with contextlib.suppress(OSError, ValueError, TypeError, AttributeError):
            self._old = {
                path: [Stat(size=size, mtime=mtime, version=version) for size, mtime, version in (first, second)]
                for path, (first, second) in json.loads(self._file.read()).items()
            }

    def confirm(self, path: str, source: Stat, target: Stat) -> bool:
        """Whether these two versions were once found or made equal. Only what is confirmed or noted is saved."""
        if (pair := self._old.get(path)) and all(map(_is_surely_the_same, pair[:: self._direction], (source, target))):
            self._new[path] = pair
        return path in self._new

    def note(self, path: str, source: Stat, target: Stat) -> None:
        self._new[path] = [source, target][:: self._direction]

    def save(self) -> None:
        if self._new == self._old:
            return
        content = {path: [(s.size, s.mtime, s.version) for s in pair] for path, pair in self._new.copy().items()}
        try:
            with self._file.create() as draft:
                draft.write(json.dumps(content).encode())
        except OSError as error:
            log.warning("tffs: the next sync will copy again, since %s was not saved: %s", self._file, cause_of(error))


def _is_surely_the_same(known: Stat, seen: Stat) -> bool:
    return same_version(known, seen) and bool((known.version and seen.version) or known.mtime)
