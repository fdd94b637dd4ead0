"""`tffs.sync`: making one tree match another, and copying only what is not known to match already."""

import contextlib
import errno
import fnmatch
import hashlib
import os
import time
from collections.abc import Iterable

from tffs.base import Stat
from tffs.core import paths
from tffs.core.write.whole import ENDING_SIZE
from tffs.files import copying, moving, removal
from tffs.files.bulk import attempt_each
from tffs.files.locations import Location, locate
from tffs.files.os_errors import raise_all
from tffs.files.plan import Plan, Step, is_inside
from tffs.files.sync_record import SyncRecord
from tffs.files.tree import Tree, walk
from tffs.files.writing import PIECE_SIZE

_TICK_SECONDS = 0.02
"""How long a file's time can stay the same while it is written again, where times have fractions."""


def sync(
    source: str | os.PathLike[str], target: str | os.PathLike[str], *, delete: bool = False, exclude: Iterable[str] = ()
) -> None:
    """Make the tree at `target` match that at `source`. Each is a URI or a local path.

    A file is skipped only if it is known to be the same on both sides. With `delete`, what only the target has is
    removed, once every copy has succeeded. A path that a pattern of `exclude` matches is neither copied nor removed.
    """
    Sync(locate(source), locate(target), delete, exclude).carry_out()


class Sync:
    """Making one changes nothing in either place. It lists both, and works out `steps` and `extras`."""

    def __init__(self, source: Location, target: Location, delete: bool, exclude: Iterable[str]) -> None:
        self._source, self._target = source.past_the_cache(), target.past_the_cache()
        self._patterns = [pattern.strip("/") for pattern in ([exclude] if isinstance(exclude, str) else exclude)]
        if is_inside(source, target) or is_inside(target, source):
            raise OSError(errno.EINVAL, f"it cannot be synced with {target}, since one holds the other", str(source))
        ours = self._list(self._source, top := self._source.stat())
        if delete and source.is_on_object_store and source.is_top and len(ours.entries) == 1:
            # A mistyped `root` looks like an empty directory, since a root always exists.
            raise FileNotFoundError(errno.ENOENT, "it is empty or missing, so nothing is deleted", str(source))
        try:
            found = self._target.find()
            if found and found.is_dir != top.is_dir:
                raise _other_kind(target, found, source)
            theirs = self._list(self._target, found) if found else Tree()
        except PermissionError:
            if delete:
                raise
            theirs = Tree()  # A user who may only write cannot look first, so everything is copied.
        self._ours, self._theirs = ours.entries, theirs.entries
        self._record = SyncRecord(source, target)
        self.problems = [*ours.problems.values(), *(theirs.problems.values() if delete else ())]
        # A file where the source has a directory, or the reverse, must go before its place can be filled.
        self._obstacles = {path for path in self._theirs if path in self._ours and self._is_extra(path)}
        if not delete:
            self.problems += [
                _other_kind(self._target / path, self._theirs[path], self._source / path)
                for path in sorted(self._obstacles)
            ]
        self._paths = {
            Step(self._source / path, self._target / path, stat): path
            for path, stat in ours.entries.items()
            if not self._matches(path) and (delete or not self._is_at_obstacle(path))
        }
        self.steps = Plan(list(self._paths)).checked()
        self.extras = {path: stat for path, stat in theirs.entries.items() if delete and self._is_extra(path)}
        if (self.steps or self.extras) and not target.is_on_object_store:
            self._refuse_inner_links()

    def _refuse_inner_links(self) -> None:
        """A link from one place in the target to another would have a copy land on a file that must stay, or go."""
        whole = Plan([Step(self._source / path, self._target / path, stat) for path, stat in self._ours.items()])
        written, top = {step.target.canonical() for step in whole.checked()}, self._target.canonical()
        for path in self.extras.keys() - self._ours.keys():
            if f"{top}/{path}" in written:
                why = "another name in the target is a link to it, so it cannot be removed; nothing was changed"
                raise OSError(errno.EINVAL, why, str(self._target / path))

    def _list(self, top: Location, stat: Stat) -> Tree:
        tree = walk(top, skip=self._is_excluded) if stat.is_dir else Tree()
        # Some listings give only sizes, and asking about a file costs less than copying it.
        vague = [path for path, found in tree.entries.items() if not (found.is_dir or found.version or found.mtime)]
        tree.entries |= {"": stat} | attempt_each(lambda path: (top / path).stat(), vague)[0]
        return tree

    def _is_excluded(self, path: str) -> bool:
        names = (path, *paths.ancestors(path), *path.split("/")) if self._patterns else ()
        return any(fnmatch.fnmatchcase(name, pattern) for pattern in self._patterns for name in names)

    def _matches(self, path: str) -> bool:
        ours, theirs = self._ours[path], self._theirs.get(path)
        if not theirs or ours.is_dir or theirs.is_dir:
            return bool(theirs and ours.is_dir and theirs.is_dir)
        return ours.size == theirs.size and self._record.confirm(path, ours, theirs)

    def _is_extra(self, path: str) -> bool:
        return path not in self._ours or self._ours[path].is_dir != self._theirs[path].is_dir

    def _is_at_obstacle(self, path: str) -> bool:
        return bool(self._obstacles) and not self._obstacles.isdisjoint((path, *paths.ancestors(path)))

    def carry_out(self, progress: copying.Progress | None = None) -> None:
        is_at_obstacle = self._is_at_obstacle
        blocked = {step for step in self.steps if is_at_obstacle(self._paths[step])}
        _let_time_pass(step.stat for step in self.steps)
        try:
            raise_all(self.problems + self._copy([step for step in self.steps if step not in blocked], progress))
            if blocked:
                self._replace([step for step in self.steps if step in blocked], filter(is_at_obstacle, self.extras))
            self._remove(path for path in self.extras if not (blocked and is_at_obstacle(path)))
        finally:
            self._record.save()

    def _replace(self, steps: list[Step], obstacles: Iterable[str]) -> None:
        """Copy to a hidden folder first, so that nothing is removed for a file that turns out to be unreadable."""
        hidden = self._target / paths.temporary_name()
        try:
            copying.copy(Plan([Step(step.source, hidden / self._paths[step], step.stat) for step in steps]))
            self._remove(obstacles)
            moving.move(Plan().add_each(hidden, self._target, hidden.children()))
        finally:
            removal.remove_named([hidden], recursive=True)

    def _copy(self, steps: list[Step], progress: copying.Progress | None) -> list[OSError]:
        equal = {step for step, is_equal in attempt_each(self._has_same_digest, steps)[0].items() if is_equal}
        for step in equal:
            self._record.note(self._paths[step], step.stat, self._theirs[self._paths[step]])
        written: list[Stat] = []

        def note(step: Step, copied: copying.Copied) -> None:
            if not step.stat.is_dir and (stat := copied.target or _find_own_copy(step, copied)):
                # Without versions, only a `Stat` from a listing can be compared with the next listing.
                source = copied.source if copied.source.version and step.stat.version else step.stat
                self._record.note(self._paths[step], source, stat)
                written.append(stat)

        _, failures = copying.copy_steps([step for step in steps if step not in equal], progress, note)
        _let_time_pass(written)
        return list(failures.values())

    def _has_same_digest(self, step: Step) -> bool:
        """S3 gives the MD5 of most objects as their version, which spares a copy on a machine that has no record."""
        ours, theirs = step.stat, self._theirs.get(self._paths[step])
        if not theirs or ours.is_dir or theirs.is_dir or ours.size != theirs.size:
            return False
        local, remote = (step.source, theirs) if step.source.is_local else (step.target, ours)
        if not local.is_local or len(version := (remote.version or "").strip('"')) != 32:
            return False
        digest = hashlib.md5(usedforsecurity=False)
        with local.open() as file:
            while piece := file.read(min(file.size + 1, PIECE_SIZE)):
                digest.update(piece)
        return digest.hexdigest() == version

    def _remove(self, extras: Iterable[str]) -> None:
        entries = {self._target / path: self._theirs[path] for path in extras}
        above = {parent for path in self.extras for parent in paths.ancestors(path) if parent not in self.extras}
        is_behind_link = removal.below(removal.links_among(self._target / path for path in above if entries))
        spared = [removal.behind_link(location) for location in entries if is_behind_link(location)]
        removable = {location: stat for location, stat in entries.items() if not is_behind_link(location)}
        raise_all(removal.remove_listed(removable) + spared)
        # On an object store, a directory goes with its last file.
        if entries and self._target.is_on_object_store:
            filled = {paths.parent(path) for path in self._ours if path}
            emptied = [self._target / path for path in (*above, "") if path not in filled]
            raise_all(list(attempt_each(Location.makedirs, emptied)[1].values()))


def _other_kind(target: Location, found: Stat, source: Location) -> OSError:
    number, kind = (errno.EISDIR, "directory") if found.is_dir else (errno.ENOTDIR, "file")
    return OSError(number, f"it is a {kind}, and {source} is not", str(target))


def _find_own_copy(step: Step, copied: copying.Copied) -> Stat | None:
    """For a store that does not say which version it made. Somebody else may have replaced that already.

    As in the core's writer, the copy is known by its size and its last bytes. None costs another copy at the next sync.
    """
    with contextlib.suppress(OSError):
        stat, ending = _read_ending(step.target)
        expected = _read_ending(step.source)[1] if copied.ending is None else copied.ending
        if stat.size == copied.source.size and ending == expected:
            return stat
    return None


def _read_ending(location: Location) -> tuple[Stat, bytes]:
    with location.open() as file:
        file.seek(start := max(0, file.size - ENDING_SIZE))
        return file.stat, file.read(file.size - start)


def _let_time_pass(stats: Iterable[Stat]) -> None:
    """Wait until writing one of these files again would give it another time, even where times are whole seconds."""
    pauses = [1.0 if stat.mtime % 1 == 0 and not stat.version else _TICK_SECONDS for stat in stats if stat.mtime]
    time.sleep(max(pauses, default=0))
