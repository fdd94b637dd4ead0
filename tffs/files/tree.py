"""Finding all that lies below a directory: by one flat scan on an object store, and otherwise level by level."""

import errno
from collections.abc import Callable
from dataclasses import dataclass, field

from tffs.base import Stat
from tffs.core import paths
from tffs.core.dirs.listing import PAGE
from tffs.core.dirs.store import unless
from tffs.errors import Code, redact_uri
from tffs.files.bulk import attempt_each
from tffs.files.locations import Location
from tffs.files.os_errors import ABSENT

_SMALL_SCAN = 2 * PAGE
_FEW_LEVELS = 8
"""A search of no more levels than this soon ends, even if it goes round a circle of links."""


class LeftOutError(OSError):
    """An object store holds a key that is no part of any tree of directories."""


class UnnameableKeyError(LeftOutError):
    """The key is like `a//b` or `a/../b`."""


@dataclass
class Tree:
    """Both are by relative path."""

    entries: dict[str, Stat] = field(default_factory=dict)
    problems: dict[str, OSError] = field(default_factory=dict)
    """Each directory that could not be listed, and each key that is left out."""


def walk(top: Location, depth: int | None = None, skip: Callable[[str], bool] = lambda path: False) -> Tree:
    """The tree below `top`, down to `depth` names, without the paths that `skip` accepts. Links are followed."""
    tree = Tree()
    listed: dict[str, dict[str, Stat]] = {}

    def look_in(directory: str) -> tuple[Tree, bool]:
        found, is_whole = _look_in(top / directory, None if depth is None else depth - paths.depth(directory))
        above = [*paths.ancestors(directory), ""] if directory and (depth is None or depth > _FEW_LEVELS) else []
        # Only the store knows where a link leads, but one that leads back shows the same entries again.
        if any(listed[other] == found.entries for other in above) and (top / directory).is_link():
            raise OSError(errno.ELOOP, "symbolic links lead in a circle here", str(top / directory))
        return found, is_whole

    level = [""]
    while level:
        results, failures = attempt_each(look_in, level)
        if "" in failures:
            raise failures[""]
        for directory, failure in failures.items():
            del tree.entries[directory]
            if not isinstance(failure, ABSENT):  # Otherwise it was removed meanwhile.
                tree.problems[directory] = failure
        level = []
        for directory, (found, is_whole) in results.items():
            listed[directory] = found.entries
            for name, problem in found.problems.items():
                if not skip(path := paths.join(directory, name)):
                    tree.problems[path] = problem
            for name, stat in found.entries.items():
                if not skip(path := paths.join(directory, name)) and (depth is None or paths.depth(path) <= depth):
                    tree.entries[path] = stat
                    level += [path] if stat.is_dir and not is_whole and paths.depth(path) != depth else []
    tree.entries = dict(sorted(tree.entries.items()))
    return tree


def _look_in(directory: Location, depth: int | None) -> tuple[Tree, bool]:
    """A directory's entries, and whether those of all directories below it came along."""
    if not directory.is_on_object_store:
        return Tree(directory.children()), False
    scanned = None
    with directory.in_store() as (store, path):
        has_levels = store.backend.defines("list_page")  # Otherwise every listing is a scan.
        if has_levels and depth != 1 and paths.depth(path) >= store.plugin.bucket_depth:
            # With a depth, the keys that are wanted may be few among millions.
            # A policy may allow only listings by directory.
            scanned = unless(Code.PERMISSION_DENIED, store.tree, path, False, None if depth is None else _SMALL_SCAN)
        entries, unnameable, hidden = scanned or store.tree(path, True)

    def place(key: str) -> str:
        return redact_uri(f"{directory.path.removesuffix('/')}/{key}")

    problems: dict[str, OSError] = {
        key: UnnameableKeyError(errno.EINVAL, "no path can name this key", place(key)) for key in unnameable
    }
    problems |= {key: LeftOutError(errno.ENOTDIR, "this key lies below a file", place(key)) for key in hidden}
    return Tree(entries, problems), scanned is not None or not has_levels
