"""TensorFlow's rules over a `Filesystem`, which has real directories."""

import errno
import itertools
from functools import partial
from typing import NoReturn

from tffs.base import Stat
from tffs.core import paths
from tffs.core.calls.progress import restart_deadline
from tffs.core.calls.results import checked_stat
from tffs.core.dirs.replacement import RenamedWriter
from tffs.core.dirs.store import (
    ABSENT,
    DIRECTORY,
    NO_PARENT,
    Listing,
    Replacement,
    Store,
    UndeletedError,
    check_rename_target,
    missing,
    outcome,
    unless,
    value,
    write_all,
    wrong_kind,
)
from tffs.core.write.handle import HandleWriter
from tffs.core.write.spool import Spool
from tffs.core.write.whole import WholeWriter
from tffs.core.write.writer import BufferedWriter
from tffs.errors import Code, StatusError

_COPY_STEP = 4 << 20


class RealDirectories(Store):
    """It checks before each change, because backends disagree on what the odd cases do, and some lose data."""

    def stat(self, path: str) -> Stat:
        return self.find(path) or self._explain_absence(path)

    def find(self, path: str) -> Stat | None:
        return super().find(path) if path else DIRECTORY

    def _explain_absence(self, path: str) -> NoReturn:
        for ancestor in () if self.plugin.raw_paths else paths.ancestors(path):
            if found := unless(Code.PERMISSION_DENIED, self.find, ancestor):
                if found.is_dir:
                    break
                raise wrong_kind("a parent is not a directory", errno.ENOTDIR)
        raise missing()

    def _check_readable(self, path: str, found: Stat | None) -> Stat:
        if not found:
            self._explain_absence(path)
        if found.is_dir:
            raise wrong_kind("it is a directory", errno.EISDIR)
        return found

    def _check_parent(self, path: str) -> None:
        parent = paths.parent(path)
        found = unless(Code.NOT_FOUND, self.stat, parent)
        if not found:
            raise missing(NO_PARENT)
        if not found.is_dir:
            raise wrong_kind("a parent is not a directory", errno.ENOTDIR)

    def _find_in_parent(self, path: str) -> Stat | None:
        """As `find`, in one round trip with the check that a new entry could be made there."""
        own, parent = self.together(partial(self.find, path), partial(outcome, self._check_parent, path))
        found: Stat | None = own or value(parent)
        return found

    def _check_writable(self, path: str) -> Stat | None:
        found = self._find_in_parent(path)
        if found and found.is_dir:
            raise wrong_kind("the target is a directory", errno.EISDIR)
        return found

    def is_link(self, path: str) -> bool:
        if not self.backend.defines("is_link"):
            return False
        return bool(unless(Code.NOT_FOUND, self.backend.request, "is_link", path, self.plugin.is_link, path))

    def _links_in(self, directory: str) -> set[str] | None:
        """The names of the links in a directory, for a plugin that must list it to tell whether one entry is a link."""
        if not self.backend.defines("__tffs_links__"):
            return None

        def collect() -> set[str]:
            links = set()
            for name, is_link in self.plugin.__tffs_links__(directory):
                if is_link:
                    links.add(name)
                restart_deadline()
            return links

        return unless((Code.NOT_FOUND, Code.UNIMPLEMENTED), self.backend.request, "is_link", directory, collect)

    def links_among(self, candidates: list[str]) -> set[str]:
        parents = list({paths.parent(path) for path in candidates})
        listed = dict(zip(parents, self.each(self._links_in, parents), strict=True))

        def is_link(path: str) -> bool:
            known = listed[paths.parent(path)]
            return self.is_link(path) if known is None else path.rpartition("/")[2] in known

        return set(itertools.compress(candidates, self.each(is_link, candidates)))

    def _entry(self, path: str) -> Stat:
        """As `stat`, but a link is a file, whatever it points at."""
        return Stat() if path != self.root and self.is_link(path) else self.stat(path)

    def probe_directory(self, path: str) -> tuple[bool, Listing | None]:
        return self.stat(path).is_dir, None

    def children(self, path: str) -> Listing:
        # The listing is made even if nothing is there, since that is how the cache learns that files are gone.
        stat, listing = self.together(partial(outcome, self.stat, path), partial(self._try_list, path))
        if not value(stat).is_dir:
            raise wrong_kind("not a directory", errno.ENOTDIR)
        result: Listing = value(listing)
        return result

    def candidates(self, path: str, start: str) -> Listing:
        return unless(ABSENT, self.children, path) or {}

    def _list(self, path: str) -> Listing:
        def collect() -> Listing:
            listing: Listing = {}
            for entry in self.plugin.listdir(path):
                name, stat = (entry, None) if isinstance(entry, str) else (entry[0], checked_stat(entry[1]))
                if "/" in (name := name.rstrip("/")):
                    raise StatusError(Code.INTERNAL, f"the plugin's listdir() must give bare names, and gave {name!r}")
                if name not in paths.UNREACHABLE:
                    listing[name] = stat
                restart_deadline()
            return listing

        observer, start = self.backend.observer, paths.as_prefix(path.rstrip("/"))
        began = observer.before_listing()
        try:
            listing = self.backend.request("listdir", path, collect)
        except StatusError as error:
            if error.code in ABSENT:
                observer.after_listing(began, start, [], is_whole=True, is_deep=True)
            raise
        entries = [(start + name, stat) for name, stat in listing.items()]
        observer.after_listing(began, start, entries, is_whole=True, is_deep=False)
        return listing

    def _try_list(self, path: str) -> Listing | StatusError:
        return outcome(self._list, path)

    def open_writer(self, path: str, append: bool) -> BufferedWriter:
        return self._open_checked(path, append, self._check_writable(path))

    def _open_checked(self, path: str, append: bool, found: Stat | None) -> BufferedWriter:
        backend = self.backend
        if backend.defines("open_writer"):
            file = unless(Code.UNIMPLEMENTED, backend.change, "open", path, self.plugin.open_writer, path, append)
            if file is not None:
                return HandleWriter(backend, path, file, found.size if found and append else 0)
        writer = WholeWriter(backend, path, self.download(path) if found and append else None)
        writer.flush()  # A file in a real directory exists from its open.
        return writer

    def open_replacement(self, path: str, is_checked: bool) -> Replacement:
        return RenamedWriter(self, path, self._check_writable(path), self._open_checked)

    def create_dir(self, path: str) -> None:
        if self._find_in_parent(path):
            raise StatusError(Code.ALREADY_EXISTS, "it already exists")
        self.backend.change("mkdir", path, self._mkdir, path, already=Code.ALREADY_EXISTS)

    def _mkdir(self, path: str) -> None:
        try:
            self.plugin.mkdir(path)
        except Exception as error:
            # SFTP and FTP have no code for "it exists", which is how a repeat fails after its reply was lost.
            if self.backend.translate(error).code is Code.UNKNOWN and self.find(path):
                raise StatusError(Code.ALREADY_EXISTS, "it already exists") from error
            raise

    def create_dirs(self, path: str) -> None:
        absent = []
        while not (found := self.find(path)):
            absent.append(path)
            path = paths.parent(path)
        if not found.is_dir:
            raise wrong_kind("a parent is not a directory" if absent else "it is not a directory", errno.ENOTDIR)
        for directory in reversed(absent):
            # Another worker may have made it in the meantime, and not every backend says so plainly.
            failure = outcome(self.change, "mkdir", directory)
            if failure and not ((found := self.find(directory)) and found.is_dir):
                raise failure

    def delete_file(self, path: str) -> None:
        if self._entry(path).is_dir:
            raise wrong_kind("it is a directory", errno.EISDIR)
        self.change("delete", path, already=Code.NOT_FOUND)

    def delete_dir(self, path: str) -> None:
        if not self._entry(path).is_dir:
            raise wrong_kind("not a directory", errno.ENOTDIR)
        if self._list(path):
            raise wrong_kind("the directory is not empty", errno.ENOTEMPTY)
        self.change("rmdir", path, already=Code.NOT_FOUND)

    def delete_tree(self, path: str) -> None:
        if not self._entry(path).is_dir:
            self.change("delete", path, already=Code.NOT_FOUND)
        elif self.is_top(path) or not self.shortcut("delete_tree", path, already=Code.NOT_FOUND):
            self._delete_by_level(path)

    def _delete_by_level(self, top: str) -> None:
        failures: list[StatusError] = []
        links: set[str] = set()

        def remove(method: str, path: str) -> bool:
            if failure := self.try_to_remove(method, path):
                failures.append(failure)
            return not failure

        def is_directory(entry: tuple[str, Stat | None]) -> bool:
            path, stat = entry
            if path in links:
                return False  # A link that loops has no `stat`, so this comes first.
            stat = stat or self.find(path)
            return bool(stat and stat.is_dir)

        levels, files_left = [[top]], 0
        while levels[-1]:
            entries = []
            listings: list[Listing | StatusError] = self.each(self._try_list, levels[-1])
            for path, listing in zip(levels[-1], listings, strict=True):
                if isinstance(listing, StatusError):
                    failures += [listing] if listing.code is not Code.NOT_FOUND else []
                else:
                    entries += [(paths.join(path, name), stat) for name, stat in listing.items()]
            links = self.links_among([path for path, stat in entries if not stat or stat.is_dir])
            kinds = list(zip((path for path, _ in entries), self.each(is_directory, entries), strict=True))
            files = [path for path, is_dir in kinds if not is_dir]
            files_left += self.each(partial(remove, "delete"), files).count(False)
            levels.append([path for path, is_dir in kinds if is_dir])

        def remove_if_empty(path: str) -> bool:
            # Some backends' rmdir takes the contents along, so it is not asked once something has failed.
            return not (failures and self._try_list(path)) and remove("rmdir", path)

        removable = levels[1:] if self.is_top(top) else levels
        dirs_left = sum(self.each(remove_if_empty, level).count(False) for level in reversed(removable))
        if failures:
            raise UndeletedError(failures[0], files_left, dirs_left)

    def rename(self, source: str, target: str) -> None:
        def look_at_target() -> Stat | None:
            return Stat() if self.is_link(target) else self._find_in_parent(target)

        own, there = self.together(partial(self._entry, source), partial(outcome, look_at_target))
        if source == target:
            return
        is_dir, found = own.is_dir, value(there)
        check_rename_target(
            source, target, is_dir, found, bool(is_dir and found and found.is_dir and self._list(target))
        )
        if found and found.is_dir:
            self.change("rmdir", target, already=Code.NOT_FOUND)  # Some backends would move the source inside it.
        self.move(source, target, own, found)

    def copy(self, source: str, target: str) -> None:
        found, there = self.together(partial(self.find, source), partial(outcome, self._check_writable, target))
        stat = self._check_readable(source, found)
        if source == target:
            return
        value(there)
        if not self.shortcut("copy", source, target, size=stat.size):
            # All of it is read before the target is emptied, which may be the same file by another name.
            content: Spool = self.download(source)
            pieces = (content.read(offset, _COPY_STEP) for offset in range(0, content.size, _COPY_STEP))
            write_all(self.open_writer(target, append=False), pieces)
