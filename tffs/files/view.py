"""A tffs scheme as an fsspec filesystem. Only `tffs.filesystem` imports this module, because it loads fsspec."""

import contextlib
import datetime
import errno
import functools
import io
import os
import shutil
from collections.abc import Iterator
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.callbacks import DEFAULT_CALLBACK
from fsspec.compression import compr
from fsspec.core import get_compression
from fsspec.utils import isfilelike, stringify_path

from tffs.base import Stat
from tffs.core import paths
from tffs.files import copying
from tffs.files.locations import LocalLocation, Location, SchemeLocation
from tffs.files.os_errors import ABSENT
from tffs.files.writing import PIECE_SIZE, FileWriter, SeekableWriter, TextWriter
from tffs.schemes import lookup


def view_of(scheme: str) -> "SchemeFileSystem":
    return _class_for(scheme)()


@functools.cache
def _class_for(scheme: str) -> type["SchemeFileSystem"]:
    """fsspec reads the protocol from the class."""
    return type(SchemeFileSystem.__name__, (SchemeFileSystem,), {"protocol": scheme})


class SchemeFileSystem(AbstractFileSystem):  # type: ignore[misc]
    """It looks its scheme up at each call, so it follows a later `register`. It caches no listing.

    fsspec's own `exists`, `isdir`, `isfile` and `walk` take any failure for absence. Here an outage raises.
    """

    protocol: str
    cachable = False

    def __reduce__(self) -> tuple[Any, ...]:
        return view_of, (self.protocol,)

    @classmethod
    def _strip_protocol(cls, path: Any) -> Any:
        if isinstance(path, list):
            return [cls._strip_protocol(each) for each in path]
        path = stringify_path(path).removeprefix(f"{cls.protocol}://")
        return path.rstrip("/") or path[:1]

    def _at(self, path: Any) -> SchemeLocation:
        uri = f"{self.protocol}://{self._strip_protocol(path)}"
        return SchemeLocation(uri, lookup.binding_of(uri).operations)

    # Asking.

    def info(self, path: Any, **_: Any) -> dict[str, Any]:
        return _details(self._strip_protocol(path), self._at(path).stat())

    def ls(self, path: Any, detail: bool = True, **_: Any) -> list[Any]:
        path = self._strip_protocol(path)
        prefix = f"{path.rstrip('/')}/" if path else ""
        try:
            entries = [_details(prefix + name, stat) for name, stat in self._at(path).children().items()]
        except NotADirectoryError:
            entries = [self.info(path)]
        return entries if detail else [entry["name"] for entry in entries]

    def walk(
        self, path: Any, maxdepth: int | None = None, topdown: bool = True, on_error: Any = None, **options: Any
    ) -> Iterator[Any]:
        walked: Iterator[Any] = super().walk(path, maxdepth, topdown, on_error or _raise_unless_absent, **options)
        return walked

    def exists(self, path: Any, **_: Any) -> bool:
        return self._at(path).find() is not None

    def isdir(self, path: Any) -> bool:
        stat = self._at(path).find()
        return stat is not None and stat.is_dir

    def isfile(self, path: Any) -> bool:
        stat = self._at(path).find()
        return stat is not None and not stat.is_dir

    def modified(self, path: Any) -> datetime.datetime:
        return datetime.datetime.fromtimestamp(self._at(path).stat().mtime, datetime.timezone.utc)

    # Reading and writing.

    def open(
        self,
        path: Any,
        mode: str = "rb",
        block_size: object = None,
        cache_options: object = None,
        compression: str | None = None,
        **options: Any,
    ) -> Any:
        """fsspec's block size and cache options are accepted and unused, since the scheme reads ahead by itself."""
        access = mode.replace("b", "").replace("t", "")
        compress = compr[name] if (name := get_compression(self._strip_protocol(path), compression)) else None
        if access not in ("r", "w", "a", "x") and (compress or access not in ("r+", "w+", "x+")):
            raise ValueError(f"the mode {mode!r} is not supported{' with compression' if compress else ''}")
        text_options = {name: options[name] for name in ("encoding", "errors", "newline") if name in options}
        if access == "r":
            reader = self._at(path).open()
            stream = compress(reader, mode="r") if compress else reader
            return stream if "b" in mode else io.TextIOWrapper(stream, **text_options)
        autocommit = options.get("autocommit", not self._intrans)
        writer = _open_writer(self._at(path), access, autocommit, compress)
        if not autocommit:
            self.transaction.files.append(writer)
        return writer if "b" in mode else TextWriter(writer, **text_options)

    def _open(self, path: Any, mode: str = "rb", **options: Any) -> Any:
        """fsspec's caching filesystems call this."""
        return self.open(path, mode, **options)

    def cat_file(self, path: Any, start: int | None = None, end: int | None = None, **_: Any) -> bytes:
        with self._at(path).open() as file:
            first, last, _step = slice(start, end).indices(file.size)
            file.seek(first)
            return file.read() if end is None else file.read(max(last - first, 0))

    def get_file(
        self, rpath: Any, lpath: Any = None, callback: Any = DEFAULT_CALLBACK, outfile: Any = None, **_: Any
    ) -> None:
        if outfile is not None or isfilelike(lpath):
            with self._at(rpath).open() as file:
                shutil.copyfileobj(file, lpath if outfile is None else outfile, PIECE_SIZE)
        else:
            _copy_one(self._at(rpath), LocalLocation(os.fspath(lpath)), callback)

    def put_file(
        self, lpath: Any, rpath: Any, callback: Any = DEFAULT_CALLBACK, mode: str = "overwrite", **_: Any
    ) -> None:
        if mode == "create":
            _refuse_existing(self._at(rpath))
        _copy_one(LocalLocation(os.fspath(lpath)), self._at(rpath), callback)

    def cp_file(self, path1: Any, path2: Any, **_: Any) -> None:
        source, target = self._at(path1), self._at(path2)
        if source.canonical() == target.canonical():  # `mv` would go on to remove the only copy.
            raise OSError(errno.EINVAL, "it cannot be copied onto itself", str(source))
        _copy_one(source, target, DEFAULT_CALLBACK)

    # Changing names.

    def mkdir(self, path: Any, create_parents: bool = True, **_: Any) -> None:
        if create_parents:
            self.makedirs(path)
        else:
            self._at(path).call("create_dir")

    def makedirs(self, path: Any, exist_ok: bool = False) -> None:
        if not exist_ok:
            _refuse_existing(self._at(path))
        self._at(path).makedirs()

    def rmdir(self, path: Any) -> None:
        self._at(path).call("delete_dir")

    def rm_file(self, path: Any) -> None:
        self._at(path).call("delete_file")

    def rm(self, path: Any, recursive: bool = False, maxdepth: int | None = None) -> None:
        if recursive and maxdepth is None:
            for match in reversed(self.expand_path(path)):
                self._at(match).call("delete_recursively")
            return
        for match in reversed(self.expand_path(path, recursive=recursive, maxdepth=maxdepth)):
            if not recursive:
                self.rm_file(match)
            elif not self.isdir(match):
                with contextlib.suppress(FileNotFoundError):  # On an object store, a directory goes with its last file.
                    self.rm_file(match)
            elif not self.ls(match):
                self.rmdir(match)

    def mv(self, path1: Any, path2: Any, recursive: bool = False, maxdepth: int | None = None, **_: Any) -> None:
        """One file, or one whole directory, is renamed by the store. Patterns and lists are copied and removed."""
        is_single = not isinstance(path1, list) and maxdepth is None and not str(path1).endswith("/")
        if not is_single or not (stat := self._at(path1).find()):
            if path1 != path2:
                self._copy_and_remove(path1, path2, recursive, maxdepth)
            return
        source, target = self._at(path1), self._at(path2)
        if source.canonical() == target.canonical():
            return
        if stat.is_dir and not recursive:
            raise IsADirectoryError(errno.EISDIR, "it is a directory; pass recursive=True to move it", str(source))
        if str(path2).endswith("/") or self.isdir(path2):
            target /= source.name
        if not target.parent.find():
            target.parent.makedirs()
        source.call("rename_file", target)

    def _copy_and_remove(self, path1: Any, path2: Any, recursive: bool, maxdepth: int | None) -> None:
        """fsspec's own `mv` removes what lies below `maxdepth`, and a target that is among the sources."""
        sources = {self._at(match).canonical() for match in self.expand_path(path1)}
        for target in map(self._at, path2 if isinstance(path2, list) else [path2]):
            if not sources.isdisjoint([target.canonical(), *paths.ancestors(target.canonical())]):
                raise OSError(errno.EINVAL, "the target is among the paths that are moved, or inside one", str(target))
        self.copy(path1, path2, recursive=recursive, maxdepth=maxdepth, on_error="raise")
        self.rm(path1, recursive=recursive, maxdepth=maxdepth)


def _details(name: str, stat: Stat) -> dict[str, Any]:
    kind = "directory" if stat.is_dir else "file"
    return {"name": name, "size": stat.size, "type": kind, "mtime": stat.mtime, "version": stat.version}


def _raise_unless_absent(error: OSError) -> None:
    if not isinstance(error, ABSENT):
        raise error


def _refuse_existing(location: Location) -> None:
    if location.find():
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(location))


def _open_writer(location: SchemeLocation, access: str, autocommit: bool, compress: Any) -> FileWriter:
    if "x" in access:
        _refuse_existing(location)
    if "+" not in access:
        return FileWriter(location.append() if access == "a" else location.create(), autocommit, compress)
    if access != "r+":
        return SeekableWriter(location.create(), autocommit)
    with location.open() as old, contextlib.ExitStack() as on_failure:
        writer = on_failure.enter_context(SeekableWriter(location.create(), autocommit))
        shutil.copyfileobj(old, writer, PIECE_SIZE)
        writer.seek(0)
        on_failure.pop_all()
    return writer


def _copy_one(source: Location, target: Location, callback: Any) -> None:
    """Copy a file, or make a directory without its contents, as fsspec's recursive methods expect."""
    stat = source.stat()
    callback.set_size(stat.size)
    copying.copy_all([copying.Entry(source, target, stat)], callback.relative_update)
