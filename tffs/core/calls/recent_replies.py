"""Letting one reply answer the questions that directly follow it, once each and briefly.

TensorFlow asks in fixed pairs: `isdir` then `listdir`, a listing then `isdir` of each entry, an open then `stat`.
Each thread keeps its last reply. Any other question drops it, and so does a pause. A change made through tffs drops
the answers for the paths that it overlaps.

The size that a thread was last told is kept too, since the read that follows relies on it.
"""

import threading
import time
import weakref
from typing import Any

from tffs.base import Stat
from tffs.core import paths
from tffs.core.calls import changes
from tffs.core.calls.changes import Change

_SECONDS = 0.5
"""The longest pause between two questions, which grows a little with the size of a listing."""
_PAUSE_PER_ANSWER, _LIFE_PER_ANSWER = 1e-4, 0.05


class _Reply:
    def __init__(self, backend: Any, question: str, subject: str, answers: dict[str, Any], as_of: Change) -> None:
        # Not an `id`, which the backend of the scheme's next binding could inherit.
        self.key = weakref.ref(backend), question
        self._kind, self._subject, self._answers, self._as_of = backend.kind, subject, answers, as_of
        self._used_at = time.monotonic()
        self._longest_pause = _SECONDS + _PAUSE_PER_ANSWER * len(answers)
        self._ends_at = self._used_at + _SECONDS + _LIFE_PER_ANSWER * len(answers)

    def is_fresh(self) -> bool:
        before, self._used_at = self._used_at, time.monotonic()
        return self._used_at < min(before + self._longest_pause, self._ends_at)

    def take(self, path: str) -> Any:
        changed, self._as_of = changes.since(self._as_of, self._kind)
        for place in changed:
            if paths.as_prefix(self._subject).startswith(paths.as_prefix(place)):
                self._answers.clear()
            for affected in (place, *paths.ancestors(place), ""):
                self._answers.pop(affected, None)
        return self._answers.pop(path, None)

    def covers(self, path: str) -> bool:
        return self._subject in (path, paths.parent(path))


class _Last(threading.local):
    reply: _Reply | None = None
    size: tuple[weakref.ref[Any], str, Stat, float] | None = None


_last = _Last()


def drop() -> None:
    """Drop this thread's answers."""
    _last.reply = _last.size = None


def offer(backend: Any, question: str, subject: str, answers: dict[str, Any], as_of: Change) -> None:
    """Keep answers by path, which a request about `subject` gave. `as_of` is the latest change from before it."""
    _last.reply = _Reply(backend, question, subject, answers, as_of)


def take(backend: Any, question: str, path: str) -> Any:
    """The answer, or None."""
    reply = _last.reply
    if reply and reply.key == (weakref.ref(backend), question) and reply.covers(path) and reply.is_fresh():
        return reply.take(path)
    drop()
    return None


def note_size(backend: Any, path: str, stat: Stat) -> None:
    _last.size = weakref.ref(backend), path, stat, time.monotonic()


def take_size(backend: Any, path: str, since: float) -> Stat | None:
    """What this thread's last question was told about `path`, if that was its size. All answers are then dropped.

    A size that was told before `since`, which is a time of `time.monotonic`, does not count.
    """
    size, _last.reply, _last.size = _last.size, None, None
    return size[2] if size and size[0]() is backend and size[1] == path and size[3] >= since else None
