"""The log of the paths that this process has changed, so that what a store said before a change no longer counts.

Whoever keeps an answer notes where the log stood before the request. So a reply that crosses a change is never trusted,
and no lock is needed. The log holds only the last few changes, which is enough for answers that are kept for a moment.
The cache keeps its answers for hours, so for the paths that it watches, the time of each change is kept too.
"""

import collections
import time
from dataclasses import dataclass

from tffs.core import paths

_MOST_WATCHED_CHANGES = 100_000


@dataclass(eq=False, slots=True)
class Change:
    """`kind` is the plugin's class and not its scheme, because two schemes may lead to one store. None means all."""

    kind: type | None
    path: str


watched: set[str] = set()
"""The paths that are cached. They are matched whatever the plugin, which at worst costs one more request."""

_recent = collections.deque([Change(None, "")], maxlen=1024)
"""Long enough for all that a bulk copy changes while it reads one file, which would else be looked up again."""
_changed_at: dict[str, float] = {}
_everything_changed_at = float("-inf")


def note(kind: type, path: str) -> None:
    """`path`, or anything below it, may have changed."""
    _recent.append(Change(kind, path := path.rstrip("/")))
    if watched and any(paths.overlap(path, prefix) for prefix in tuple(watched)):
        if len(_changed_at) >= _MOST_WATCHED_CHANGES:
            note_everything()
            _changed_at.clear()
        _changed_at[path] = time.monotonic()


def note_everything() -> None:
    global _everything_changed_at
    _recent.append(Change(None, ""))
    _everything_changed_at = time.monotonic()


def latest() -> Change:
    return _recent[-1]


def since(seen: Change, kind: type) -> tuple[list[str], Change]:
    """The paths that were changed after `seen`, and the latest change. The empty path stands for everything."""
    if seen is _recent[-1]:
        return [], seen
    changes = tuple(_recent)
    changed: list[str] = []
    for change in reversed(changes):
        if change is seen:
            return changed, changes[-1]
        if change.kind in (kind, None):
            changed.append(change.path)
    return [""], changes[-1]


def changed_at(path: str) -> float:
    """When a watched path or a directory above it was last changed, by `time.monotonic`, or else 0."""
    return max(_changed_at.get(name, 0) for name in (path, *paths.ancestors(path), "")) if _changed_at else 0


def has_changed(path: str, moment: float) -> bool:
    """Whether a watched path may have changed at or after `moment`."""
    return _everything_changed_at >= moment or changed_at(path) >= moment
