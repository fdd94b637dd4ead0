"""An fsspec filesystem that has real directories."""

import contextlib
import glob
import posixpath
import shutil
import tempfile
from collections.abc import Iterator
from typing import BinaryIO

import tffs
from tffs.plugins.fsspec import traits
from tffs.plugins.fsspec.files import STEP, Files
from tffs.plugins.fsspec.stat import has_size, is_link, stat_of
from tffs.plugins.network.file_servers import refuse_to_empty, replace_in_steps


class Directories(Files, tffs.Filesystem):
    def listdir(self, path: str, /) -> Iterator[str | tuple[str, tffs.Stat]]:
        for name, info in self._entries(path):
            yield name if is_link(info) or not has_size(info) else (name, stat_of(info))

    def is_link(self, path: str, /) -> bool:
        if is_link(info := self._info(self._full(path))):
            return True
        if not stat_of(info).is_dir:
            return False
        # `info` may follow a link that the listing shows.
        parent, _, name = path.rpartition("/")
        return any(is_link(info) for entry, info in self._entries(parent) if entry == name)

    def __tffs_links__(self, directory: str, /) -> Iterator[tuple[str, bool]]:
        for name, info in self._entries(directory):
            if stat_of(info).is_dir and not is_link(info):  # The listing may follow a link that `info` shows.
                with contextlib.suppress(FileNotFoundError):
                    yield name, is_link(self._info(self._full(posixpath.join(directory, name))))
            else:
                yield name, is_link(info)

    def write(self, path: str, data: BinaryIO, /) -> None:
        self._store(path, data)

    def mkdir(self, path: str, /) -> None:
        self._need("mkdir", "makedirs")
        full = self._full(path)
        with self._borrow() as fs:
            if self._has("mkdir"):
                fs.mkdir(full, create_parents=False)
            else:
                fs.makedirs(full)

    def rmdir(self, path: str, /) -> None:
        self._remove_directory(path)
        if self._find(path):
            raise self._undeleted("directory")

    def delete_tree(self, path: str, /) -> None:
        if not self._folder:
            refuse_to_empty(self._full(path))
        raise NotImplementedError

    def rename(self, source: str, target: str, /) -> None:
        old, new = self._full(source), self._full(target)
        if old == new:
            return
        if self._quirks.replace and not self._instances.has_overridden("mv"):
            # A WebDAV server may delete the target before it finds the source missing, as when a rename is repeated.
            self._info(old)
            with contextlib.suppress(NotImplementedError), self._borrow() as fs:
                self._quirks.replace(fs, old, new)
                return
        elif self._has("mv") and not glob.has_magic(old + new):
            self._move_and_check(source, target)
            return
        self._need("rm_file", "rm")
        self._copy_then_delete(source, target)

    def _move_and_check(self, source: str, target: str) -> None:
        """Some backends refuse to replace a file, and some only pretend to."""
        with contextlib.suppress(FileExistsError):
            self._move(source, target)
        if not (left := self._find(source)):
            return
        if not self._find(target):
            raise tffs.StatusError(tffs.Code.UNKNOWN, f"the mv() of {self._backend_name} did nothing")
        if left.is_dir:
            self._copy_then_delete(source, target)
        else:
            replace_in_steps(source, target, self._move, self.delete)

    def _move(self, source: str, target: str) -> None:
        old, new = self._full(source), self._full(target)
        # Without `recursive`, a backend that moves by copying leaves a directory's contents behind.
        is_recursive = traits.takes_keyword(self._first, "mv", "recursive") and self.stat(source).is_dir
        with self._borrow() as fs:
            fs.mv(old, new, **({"recursive": True} if is_recursive else {}))

    def _copy_then_delete(self, source: str, target: str) -> None:
        """Every copy finishes before the first delete."""
        tails, directories = [""], set()
        links = {""} if self.is_link(source) else set()
        for tail in tails:
            tffs.io_timeout()
            if tail in links or is_link(info := self._info(self._full(source + tail))):
                raise NotImplementedError("the backend has no mv() for this name, and a link cannot be copied")
            if stat_of(info).is_dir:
                directories.add(tail)
                entries = self._entries(source + tail)
                tails += [f"{tail}/{name}" for name, _ in entries]
                links |= {f"{tail}/{name}" for name, listed in entries if is_link(listed)}
                if not self._find(target + tail):
                    self.mkdir(target + tail)
            else:
                self._copy_file(source + tail, target + tail)
        for tail in reversed(tails):
            with contextlib.suppress(FileNotFoundError):
                (self.rmdir if tail in directories else self.delete)(source + tail)

    def _copy_file(self, source: str, target: str) -> None:
        with contextlib.suppress(NotImplementedError):
            self.copy(source, target)
            return
        full = self._full(source)
        with tempfile.TemporaryFile(prefix="tffs-") as local:
            with self._borrow() as fs, contextlib.closing(self._open(fs, full)) as file:
                shutil.copyfileobj(file, local, STEP)
            self._store(target, local)
