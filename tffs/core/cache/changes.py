"""Which cached paths this process has changed, so that a version that it confirmed earlier no longer counts.

Changes are numbered, and a version remembers the number from before its request. So a reply that crosses a change is
never trusted, and no lock is needed. Paths are the plugins' own, whatever the scheme, because two schemes may lead to
one store. Where they do not, the cost is one more request.
"""

import itertools

from tffs.core import paths

_MOST_REMEMBERED = 100_000

latest = 0
"""The number of the last change."""

watched: set[str] = set()
"""The paths that are cached."""

_numbers = itertools.count(1)
_by_path: dict[str, int] = {}
_everything = 0


def note(path: str) -> None:
    """`path`, or anything below it, may have changed."""
    global latest
    if watched and any(paths.overlap(path, prefix) for prefix in tuple(watched)):
        if len(_by_path) >= _MOST_REMEMBERED:
            note_everything()
            _by_path.clear()
        _by_path[path] = latest = next(_numbers)


def note_everything() -> None:
    global _everything, latest
    _everything = latest = next(_numbers)


def last_change(path: str) -> int:
    """The number of the last change to `path` or a directory above it, or 0."""
    return max(_by_path.get(name, 0) for name in (path, *paths.ancestors(path))) if _by_path else 0


def has_changed(path: str, since: int) -> bool:
    return last_change(path) > since or _everything > since
