"""Telling a job that waits long for small files, one or two at a time, that the cache would help."""

import logging
import os
import time

from tffs.base import Stat
from tffs.core import fork, paths
from tffs.core.dirs.store import Store
from tffs.core.read.reader import FileReader
from tffs.errors import redact_uri

log = logging.getLogger("tffs")

_SMALL = 1 << 20
_FEW = 2
_MANY_FILES = 200
_LONG_SECONDS = 10.0


class SlowFileHint:
    """It times the opening of files, which for a small one is most of the reading. Threads may race on the totals."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._opening = 0
        self._seconds = 0.0
        self._files: set[str] = set()
        self._is_given = False

    def open_reader(self, store: Store, path: str, uri: str) -> tuple[FileReader, Stat]:
        began = time.monotonic()
        self._opening += 1
        try:
            reader, stat = store.open_reader(path)
            at_once = self._opening
        finally:
            self._opening -= 1
        if not self._is_given and stat.size <= _SMALL and at_once <= _FEW:
            self._count(uri, (time.monotonic() - began) / max(1, at_once))
        return reader, stat

    def _count(self, uri: str, seconds: float) -> None:
        self._seconds += seconds
        if len(self._files) < _MANY_FILES:
            self._files.add(uri)
        elif self._seconds >= _LONG_SECONDS and not self._is_given:
            self._is_given = True
            scheme, latest = paths.scheme_of(uri), paths.without_scheme(uri)
            same_store = [name for name in self._files.copy() if name.startswith(f"{scheme}://{latest.split('/')[0]}/")]
            shared = os.path.commonprefix([uri, *same_store])  # noqa: RUF071 (commonpath would clean the URIs)
            prefix = redact_uri(f"{scheme}://{paths.parent(paths.without_scheme(shared).partition('?')[0])}")
            log.warning(
                "tffs: this job has spent %.0f s waiting for small files, one or two at a time. To fetch them many at "
                "once and keep them on disk, call tffs.cache(%r) before listing them, or put that URI in TFFS_CACHE",
                self._seconds,
                prefix,
            )


slow_files = SlowFileHint()
fork.in_child(slow_files.reset)
