"""Letting one reply answer the questions that directly follow it, once each and briefly.

TensorFlow asks in fixed pairs: `isdir` then `listdir`, a listing then `isdir` of each entry, an open then `stat`.
Each thread keeps its last reply. Any other question, and any change through tffs, drops it.
"""

import threading
import time
import weakref
from typing import Any

_SECONDS = 0.5
_SECONDS_PER_ANSWER = 1e-4

changes = 0
"""Rises with every change made through tffs."""


class _Last(threading.local):
    subject: tuple[weakref.ref[object], str] | None = None
    """Not an `id`, which the store of the scheme's next binding could inherit."""
    answers: dict[str, Any]
    expires = 0.0
    changes = 0


_last = _Last()


def drop_all() -> None:
    global changes
    changes += 1


def drop() -> None:
    """Drop this thread's answers."""
    _last.subject, _last.answers = None, {}


def offer(owner: object, question: str, answers: dict[str, Any], as_of: int) -> None:
    """Keep answers by path. `as_of` is the value of `changes` from before the request."""
    _last.subject, _last.answers, _last.changes = (weakref.ref(owner), question), answers, as_of
    _last.expires = time.monotonic() + _SECONDS + _SECONDS_PER_ANSWER * len(answers)


def take(owner: object, question: str, path: str) -> Any:
    """The answer, or None."""
    fresh = _last.changes == changes and time.monotonic() < _last.expires
    if fresh and _last.subject == (weakref.ref(owner), question) and path in _last.answers:
        return _last.answers.pop(path)
    drop()
    return None
