"""TensorFlow's rules over an `ObjectStore`: directories made of flat keys."""

import contextlib
import errno
import io
import os
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from tffs.base import Stat
from tffs.core import paths
from tffs.core.budget import Buffer
from tffs.core.calls.backend import Backend
from tffs.core.dirs import listing
from tffs.core.dirs.deletion import delete_keys
from tffs.core.dirs.listing import HADOOP_MARKER, PAGE, Keys, list_keys
from tffs.core.dirs.store import (
    DIRECTORY,
    NO_PARENT,
    Listing,
    Store,
    check_rename_target,
    missing,
    outcome,
    unless,
    value,
    write_all,
    wrong_kind,
)
from tffs.core.read.ahead import PlannedRange
from tffs.core.write.checkpoint import TEMPORARY_NAME, CheckpointWriter
from tffs.core.write.multipart import Multipart, is_worth_copying_in_parts
from tffs.core.write.spool import Spool
from tffs.core.write.whole import WholeWriter
from tffs.core.write.writer import BufferedWriter
from tffs.errors import Code, StatusError, as_status

_SMALL_SCAN = 2 * PAGE
_OUT_OF_REACH = Code.PERMISSION_DENIED, Code.UNAUTHENTICATED
"""How a probe fails above or beside a user's own folder. Azure says the second to a SAS for one directory."""


class FlatDirectories(Store):
    """A directory exists while a key lies below it. An empty one is the key `path/`.

    Checks that only guard a write pass if they are denied, so that the write needs no other right. A marker is written
    after the keys below it, because SeaweedFS loses one that arrives at the same time as they do.
    """

    def __init__(self, backend: Backend) -> None:
        super().__init__(backend)
        self._awaiting_rename: dict[str, CheckpointWriter] = {}

    def is_top(self, path: str) -> bool:
        return path == self.root or self._is_bucket(path)

    def _is_bucket(self, path: str) -> bool:
        return bool(paths.depth(path) <= self.plugin.bucket_depth)

    def find(self, path: str, needs_proof: bool = False) -> Stat | None:
        try:
            return self._probe(path)
        except StatusError as error:
            if error.code is Code.PERMISSION_DENIED and self._is_no_key(path, needs_proof):
                return None
            raise

    def look_up(self, path: str, buffer: Buffer | None = None) -> tuple[Stat, PlannedRange | None]:
        try:
            return super().look_up(path, buffer)
        except StatusError as error:
            if not (buffer and error.code is Code.PERMISSION_DENIED and self._is_no_key(path)):
                raise
        return self._check_readable(path, None), None

    def _probe(self, path: str) -> Stat | None:
        return None if self.is_top(path) else super().find(path)

    def _probe_around(self, path: str) -> Stat | None:
        return unless(_OUT_OF_REACH, self._probe, path)

    def _is_no_key(self, path: str, needs_proof: bool = False) -> bool:
        """Whether listings explain a denial. With rights on `team/*` alone, `team` and missing keys may be denied.

        A listing proves that a key inside the folder is missing. That `team` itself is no key is only assumed.
        """
        listed = outcome(partial(list_keys, self.backend, path, delimited=True, limit=1))
        if isinstance(listed, StatusError):
            may_be_folder = listed.code in _OUT_OF_REACH and not needs_proof
            return may_be_folder and not isinstance(outcome(self._below, path, 1), StatusError)
        keys, is_whole = listed  # A page is sorted, so the key itself would come first.
        return (is_whole or self.backend.defines("list_page")) and all(key != path for key, _ in keys)

    def _below(self, path: str, limit: int | None = None) -> Keys:
        return list_keys(self.backend, paths.as_prefix(path), limit=limit)[0]

    def _hadoop_marker(self, path: str) -> Keys:
        key = path + HADOOP_MARKER
        found = None if self.is_top(path) else self._probe_around(key)
        return [(key, found)] if found and not found.size else []

    def _is_directory(self, path: str) -> bool:
        """For a name that is no key with content."""
        if not path:
            return True
        below, marker = self.together(partial(self._below, path, 1), partial(self._hadoop_marker, path))
        return bool(below or marker) or self.is_top(path)

    def _kind(self, path: str, found: Stat | None) -> Stat | None:
        if found and found.size:
            return found
        if found:
            return DIRECTORY if unless(Code.PERMISSION_DENIED, self._is_directory, path) else found
        return DIRECTORY if self._is_directory(path) else None

    def stat(self, path: str) -> Stat:
        if stat := self._kind(path, self.find(path)):
            return stat
        raise missing()

    def _check_readable(self, path: str, found: Stat | None) -> Stat:
        stat = unless(Code.PERMISSION_DENIED, self._kind, path, found)
        if not stat:
            raise missing()
        if stat.is_dir:
            raise wrong_kind("it is a directory", errno.EISDIR)
        return stat

    def _look(self, path: str, limit: int | None) -> tuple[bool, Listing | None]:
        prefix = paths.as_prefix(path)
        ask = partial(list_keys, self.backend, prefix, delimited=True, limit=limit)
        found, listed = self.together(partial(outcome, self.find, path), partial(outcome, ask))
        if isinstance(found, StatusError) and found.code is Code.PERMISSION_DENIED and value(listed)[0]:
            found = None  # Rights on `path/*` alone are enough to see the directory.
        if (found := value(found)) and (found.size or getattr(listed, "code", None) is Code.PERMISSION_DENIED):
            return False, None
        keys, is_whole = value(listed)
        if keys or self.is_top(path) or self._hadoop_marker(path):
            return True, listing.entries(prefix, keys) if is_whole else None
        if found:
            return False, None
        raise missing()

    def probe_directory(self, path: str) -> tuple[bool, Listing | None]:
        return self._look(path, PAGE)

    def children(self, path: str) -> Listing:
        if (entries := self._look(path, None)[1]) is None:
            raise wrong_kind("not a directory", errno.ENOTDIR)
        return entries

    def candidates(self, path: str, start: str) -> Listing:
        prefix = paths.as_prefix(path)
        listed = unless(Code.NOT_FOUND, partial(list_keys, self.backend, prefix + start, delimited=True))
        return listing.entries(prefix, listed[0]) if listed else {}

    def descendants(self, path: str, start: str, depth: int) -> list[str] | None:
        if paths.depth(path) < self.plugin.bucket_depth:
            return None
        prefix = paths.as_prefix(path)
        # Without delimited listings, going by directory would scan the same keys again at each level.
        limit = _SMALL_SCAN if self.backend.defines("list_page") else None
        listed = unless(Code.NOT_FOUND, partial(list_keys, self.backend, prefix + start, limit=limit))
        keys, is_whole = listed or ([], True)
        return listing.at_depth(prefix, keys, depth) if is_whole else None

    def tree(self, path: str, is_shallow: bool, limit: int | None = None) -> listing.Tree | None:
        """What lies below a directory, or only in it, from one listing. None if that would exceed `limit` keys."""
        keys, is_whole = list_keys(self.backend, paths.as_prefix(path), delimited=is_shallow, limit=limit)
        return listing.tree(paths.as_prefix(path), keys) if is_whole else None

    def _parents(self, path: str) -> list[str]:
        return [parent for parent in paths.ancestors(path) if paths.depth(parent) > paths.depth(self.root)]

    def _survey(self, path: str) -> tuple[Stat | None, Keys]:
        """In one round trip: check that no parent is a file, and see what is at `path` and below it."""
        parents = self._parents(path)
        probes: list[partial[Any]] = [partial(self._below, path, 2), partial(self._hadoop_marker, path)]
        probes += [partial(self._probe, path), *(partial(self._probe_around, name) for name in parents)]
        below, marker, found, *above = self.each(partial(unless, Code.PERMISSION_DENIED), probes)
        for parent, stat in zip(parents, above, strict=True):
            if stat and self._kind(parent, stat) is not DIRECTORY:
                raise wrong_kind("a parent is not a directory", errno.ENOTDIR)
        if not (found and found.size) and (below or marker or self.is_top(path)):
            found = DIRECTORY
        return found, below or []

    def _check_writable(self, path: str) -> Stat | None:
        found, _ = self._survey(path)
        if found and found.is_dir:
            raise wrong_kind("the target is a directory", errno.EISDIR)
        return found

    def open_writer(self, path: str, append: bool) -> BufferedWriter:
        found = self._check_writable(path)
        if not append and TEMPORARY_NAME.fullmatch(path):
            return CheckpointWriter(self.backend, path, bool(found), self._awaiting_rename)
        held: Spool | Stat | None = None
        # The survey passes when it is denied, and an append must never take that for absence.
        if append and (found := found or self.find(path, needs_proof=True)):
            is_large = self.backend.defines("start_upload") and found.size >= self.plugin.part_size
            held = found if is_large else self.download(path)
        return WholeWriter(self.backend, path, held, existed=bool(found))

    def writable_among(self, targets: Sequence[str]) -> set[str]:
        """Those of many paths that one scan shows to be neither a directory nor below a file.

        They need no `_check_writable`. The scan is given up where it would cost more than the checks that it saves.
        """
        top = paths.parent(os.path.commonprefix(targets))  # noqa: RUF071 (commonpath would take a file for the top)
        if len(targets) < 2 or paths.depth(top) < self.plugin.bucket_depth:
            return set()
        scanned, above = self.together(
            partial(outcome, self.tree, top, False, PAGE + 10 * len(targets)), partial(outcome, self._survey, top)
        )
        if not isinstance(scanned, tuple) or not isinstance(above, tuple) or (above[0] and not above[0].is_dir):
            return set()
        found, start = scanned[0], len(paths.as_prefix(top))
        return {
            target
            for target in targets
            if found.get(target[start:]) is not DIRECTORY
            and all(found.get(parent, DIRECTORY) is DIRECTORY for parent in paths.ancestors(target[start:]))
        }

    def open_replacement(self, path: str, is_checked: bool) -> WholeWriter:
        return WholeWriter(self.backend, path, existed=not is_checked and bool(self._check_writable(path)))

    def _put_empty(self, key: str) -> None:
        self.backend.change("put", key, lambda: self.plugin.put(key, io.BytesIO()))

    def create_dir(self, path: str) -> None:
        found, _ = self._survey(path)
        if found:
            raise StatusError(Code.ALREADY_EXISTS, "it already exists")
        if unless(_OUT_OF_REACH, self._is_directory, paths.parent(path)) is False:
            raise missing(NO_PARENT)
        self._put_empty(f"{path}/")

    def create_dirs(self, path: str) -> None:
        found, below = self._survey(path)
        if found and not found.is_dir:
            raise wrong_kind("it is not a directory", errno.ENOTDIR)
        if not found:
            parents = [parent for parent in self._parents(path) if not self.is_top(parent)]
            exist = self.each(partial(unless, _OUT_OF_REACH, self._is_directory), parents)
            absent = [parent for parent, exists in zip(parents, exist, strict=True) if exists is False]
            self._put_empty(f"{path}/")
            self.each(partial(unless, _OUT_OF_REACH, self._put_empty), [f"{parent}/" for parent in absent])
        elif not self.is_top(path) and all(key != f"{path}/" for key, _ in below):
            # So that it outlives its files, as a directory that was asked for should.
            unless(Code.PERMISSION_DENIED, self._put_empty, f"{path}/")

    def delete_file(self, path: str) -> None:
        if writer := self._awaiting_rename.pop(path, None):
            writer.let_go()
            return
        self._check_readable(path, self.find(path))
        self.change("delete", path, already=Code.NOT_FOUND)

    def _keys_of(self, path: str, limit: int | None = None) -> tuple[Stat, Keys]:
        """What `path` is, and every key that belongs to it: its own, its markers, and those below."""
        found, below, marker = self.together(
            partial(outcome, self.find, path),
            partial(outcome, self._below, path, limit),
            partial(self._hadoop_marker, path),
        )
        if isinstance(found, Stat) and getattr(below, "code", None) is Code.PERMISSION_DENIED:
            below = []
        if value(below) and getattr(found, "code", None) is Code.PERMISSION_DENIED:
            found = None
        keys = ([(path, found)] if value(found) else []) + below + marker
        if not keys and not self.is_top(path):
            raise missing()
        return (found if found and (found.size or len(keys) == 1) else DIRECTORY), keys

    def delete_dir(self, path: str) -> None:
        stat, keys = self._keys_of(path, limit=2)
        if not stat.is_dir:
            raise wrong_kind("not a directory", errno.ENOTDIR)
        if any(key not in (path, f"{path}/", path + HADOOP_MARKER) for key, _ in keys):
            raise wrong_kind("the directory is not empty", errno.ENOTEMPTY)
        delete_keys(self, keys)

    def delete_tree(self, path: str) -> None:
        if paths.depth(path) < self.plugin.bucket_depth:
            raise wrong_kind("it holds buckets, which tffs never deletes")
        if self.backend.defines("delete_tree") and not self.is_top(path) and self.stat(path).is_dir:  # noqa: SIM102
            if self.shortcut("delete_tree", path, already=Code.NOT_FOUND):
                delete_keys(self, (unless(Code.NOT_FOUND, self._keys_of, path) or (None, []))[1])
                return
        keys = self._keys_of(path)[1]
        delete_keys(self, [entry for entry in keys if not (self.is_top(path) and entry[0] == f"{path}/")])

    def rename(self, source: str, target: str) -> None:
        if (writer := self._awaiting_rename.get(source)) and writer.final_path == target:
            try:
                self._awaiting_rename.pop(source).publish_under_final_name()
            finally:
                outcome(writer.let_go)
            return
        own, there = self.together(partial(outcome, self.find, source), partial(outcome, self._survey, target))
        # A key with content is a file, and moves alone even if other keys lie below its name.
        stat, keys = (own, [(source, own)]) if isinstance(own, Stat) and own.size else self._keys_of(source)
        if not stat.is_dir:
            keys = [(source, stat)]
        if source == target:
            return
        found, below = value(there)
        check_rename_target(
            source, target, stat.is_dir, found, stat.is_dir and any(key != f"{target}/" for key, _ in below)
        )
        if target.startswith(f"{source}/"):
            raise wrong_kind("a parent is not a directory", errno.ENOTDIR)
        can_rename = not stat.is_dir and self.backend.defines("rename")
        if can_rename and unless(Code.UNIMPLEMENTED, self.move, source, target, stat, found):
            return

        def copy(entry: tuple[str, Stat]) -> None:
            rest = entry[0][len(source) :]
            # Beside the target, the name of Hadoop's marker could be somebody's file.
            self.copy_key(*entry, target + ("/" if rest == HADOOP_MARKER else rest))

        outer_markers = {f"{parent}/" for key, _ in keys for parent in paths.ancestors(key.removesuffix("/"))}
        outer_markers.add(source + HADOOP_MARKER)
        # Every copy finishes before the first delete, so one of the two is always whole.
        with _advising(stat.is_dir, "The source is whole: remove the target with gfile.rmtree, and rename again"):
            self.each(copy, [entry for entry in keys if entry[0] not in outer_markers])
            self.each(copy, [entry for entry in keys if entry[0] in outer_markers])
        with _advising(stat.is_dir, "The target is whole: to finish, remove the source with gfile.rmtree"):
            delete_keys(self, keys)

    def copy(self, source: str, target: str) -> None:
        found, there = self.together(partial(self.find, source), partial(outcome, self._check_writable, target))
        stat = self._check_readable(source, found)
        if source != target:
            value(there)
            self.copy_key(source, stat, target)

    def copy_key(self, source: str, stat: Stat, target: str) -> None:
        if not stat.size:
            self._put_empty(target)
            return
        is_large = is_worth_copying_in_parts(self.backend, stat.size)
        if is_large and unless(Code.UNIMPLEMENTED, Multipart(self.backend, target).copy, source, stat, False):
            return
        if self.shortcut("copy", source, target, size=stat.size):
            return
        # The store cannot copy, so the bytes pass through this machine.
        if not (is_large and unless(Code.UNIMPLEMENTED, Multipart(self.backend, target).copy, source, stat, True)):
            write_all(WholeWriter(self.backend, target), self.pieces(source))


@contextlib.contextmanager
def _advising(is_needed: bool, advice: str) -> Iterator[None]:
    try:
        yield
    except StatusError as error:
        if not is_needed:
            raise
        raise as_status(error, f"{error}. {advice}") from error
