"""What the arguments of fsspec's `get`, `put`, `copy`, `mv` and `rm` stand for, by fsspec's rules."""

import errno
import os
from dataclasses import dataclass, field
from glob import has_magic
from typing import Any

from fsspec.utils import other_paths, stringify_path

from tffs.base import Stat
from tffs.core import paths
from tffs.core.calls import tasks
from tffs.files import removal
from tffs.files.plan import Plan, Step
from tffs.files.tree import walk


@dataclass
class Expansion:
    """The files and directories that a name, a pattern or a list of them stands for, by their names in fsspec."""

    stats: dict[str, Stat] = field(default_factory=dict)
    problems: list[OSError] = field(default_factory=list)


def as_list(names: Any) -> list[str]:
    return [stringify_path(name) for name in (names if isinstance(names, list | tuple | set) else [names])]


def match(fs: Any, pattern: str, maxdepth: int | None) -> tuple[dict[str, Stat], dict[str, OSError]]:
    """What a pattern matches, and the keys that are hidden below the files among that."""
    left_out: dict[str, OSError] = {}
    stats = {
        name: Stat(size=info["size"], is_dir=info["type"] == "directory", mtime=info["mtime"], version=info["version"])
        for name, info in fs.glob(pattern, maxdepth=maxdepth, detail=True, left_out=left_out).items()
    }
    files = {name for name, stat in stats.items() if not stat.is_dir}
    return stats, {key: problem for key, problem in left_out.items() if not files.isdisjoint(paths.ancestors(key))}


def spare_linked(fs: Any, pattern: str, stats: dict[str, Stat]) -> list[OSError]:
    """Take out of `stats` what `**` has reached through a link, which must not be removed, and name each."""
    start = pattern.partition("**")[0].count("/")
    above = {parent for name in stats for parent in paths.ancestors(name) if parent.count("/") >= start}
    is_behind_link = removal.below(removal.links_among(map(fs._at, above if "**" in pattern else ())))
    spared = [name for name in stats if is_behind_link(fs._at(name))]
    for name in spared:
        del stats[name]
    return [removal.behind_link(fs._at(name)) for name in spared]


def expand(
    fs: Any, names: Any, recursive: bool, maxdepth: int | None, is_literal: bool = False, is_removal: bool = False
) -> Expansion:
    """As fsspec's `expand_path`, with each `Stat`, and with one scan for each tree."""
    if maxdepth is not None and maxdepth < 1:
        raise ValueError("maxdepth must be at least 1")
    found = Expansion()
    depths: dict[str, int | None] = {}

    def look(name: str) -> None:
        if has_magic(name) and not is_literal:
            stats, hidden = match(fs, name, maxdepth)
            found.problems += hidden.values() if recursive else ()
            found.problems += spare_linked(fs, name, stats) if is_removal else ()
            depth = maxdepth and maxdepth - 1
        elif stat := fs._at(name).past_the_cache().find():
            stats, depth = {name: stat}, maxdepth
        else:
            found.problems.append(FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(fs._at(name))))
            return
        found.stats.update(stats)
        depths.update((name, depth) for name, stat in stats.items() if stat.is_dir and recursive and depth != 0)

    tasks.each(look, map(fs._strip_protocol, as_list(names)))
    if not found.stats:
        raise found.problems[0] if found.problems else FileNotFoundError(errno.ENOENT, "nothing matches", str(names))
    tops = [name for name in depths if maxdepth or depths.keys().isdisjoint(paths.ancestors(name))]
    for top, tree in zip(tops, tasks.each(lambda top: walk(fs._at(top), depths[top]), tops), strict=True):
        found.stats.update((child_name(top, path), stat) for path, stat in tree.entries.items())
        found.problems += tree.problems.values()
    found.stats = dict(sorted(found.stats.items()))
    return found


def child_name(directory: str, path: str) -> str:
    return f"{directory.rstrip('/')}/{path}" if directory else path


def plan(
    source_fs: Any,
    sources: Any,
    target_fs: Any,
    targets: Any,
    recursive: bool,
    maxdepth: int | None,
    is_literal: bool = False,
    is_removal: bool = False,
) -> Plan:
    """Pair each source with its target, as fsspec does."""
    if isinstance(sources, list) and isinstance(targets, list):
        _refuse_uneven(sources, targets)
        found = expand(source_fs, sources, recursive, maxdepth, is_literal=True) if sources else Expansion()
        below: dict[str, list[str]] = {}
        for name in found.stats if recursive else ():
            for parent in paths.ancestors(name):
                below.setdefault(parent, []).append(name)
        pairs = [
            (name, target_fs._strip_protocol(target) + name[len(top) :])
            for top, target in zip(source_fs._strip_protocol(sources), targets, strict=True)
            for name in ([top, *below.get(top, [])] if top in found.stats else [])
        ]
    else:
        found = expand(source_fs, sources, recursive, maxdepth, is_literal, is_removal)
        is_single = not isinstance(sources, list | tuple | set)
        takes_directories = not is_single or (recursive and maxdepth is None)
        names = [name for name, stat in found.stats.items() if takes_directories or not stat.is_dir]
        if isinstance(targets, list):
            _refuse_uneven(names, targets)
        elif names:
            text, target = as_list(sources)[0], stringify_path(targets)
            if has_magic(text) and not is_literal:
                keeps_name = len(names) == 1
            else:
                keeps_name = not text.endswith("/") and (target.endswith("/") or _is_directory(target_fs, target))
            rooted = ["/" + name.lstrip("/") for name in names]  # It goes wrong for a name without a slash.
            targets = other_paths(rooted, target_fs._strip_protocol(target), is_single and keeps_name, not is_single)
        pairs = list(zip(names, targets if names else [], strict=True))
    steps = [Step(source_fs._at(name), target_fs._at(target), found.stats[name]) for name, target in pairs]
    return Plan(steps, found.problems)


def _is_directory(fs: Any, name: str) -> bool:
    try:
        return bool(fs.isdir(name))
    except PermissionError:  # A user who may only write cannot look first.
        return False


def _refuse_uneven(sources: list[str], targets: list[str]) -> None:
    if len(sources) != len(targets):
        raise ValueError(f"each source needs one target, and there are {len(sources)} and {len(targets)}")
