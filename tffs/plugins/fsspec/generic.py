"""An fsspec filesystem of which nothing is known but its interface.

Only methods that take one literal path are called. `rm`, `mv`, `copy` and `cat` expand globs; `exists` hides errors.
"""

import contextlib
import dataclasses
import glob
import io
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from functools import partial
from typing import IO, Any, BinaryIO

from fsspec import AbstractFileSystem
from fsspec.archive import AbstractArchiveFileSystem
from fsspec.asyn import AsyncFileSystem
from fsspec.dircache import DirCache
from fsspec.implementations.dirfs import DirFileSystem
from fsspec.spec import AbstractBufferedFile

import tffs
from tffs.plugins.fsspec.factory import Factory
from tffs.plugins.fsspec.pool import Pool
from tffs.plugins.fsspec.stat import has_size, stat_of
from tffs.plugins.network import errors
from tffs.plugins.network.host_names import ServerPaths, refuse_to_empty, replace_in_steps
from tffs.plugins.network.sequential_reader import SequentialReader

# Their `mkdir` and `rmdir` create and delete buckets.
_BUCKET_PROTOCOLS = {"s3", "s3a", "gs", "gcs", "abfs", "az", "oss", "oci", "cos", "tos", "obs", "lakefs"}
_STEP = 4 << 20
_MOST_KEPT = 16
_MOST_IN_MEMORY = 64 << 20


def build(factory: Factory) -> tffs.Filesystem | tffs.ObjectStore:
    # An asynchronous filesystem does its work on one loop, so threads can share it. A wrapper may hide one that is not.
    is_wrapper = any(isinstance(value, AbstractFileSystem) for value in factory.keywords.values())
    is_shared = factory.kind.async_impl and not is_wrapper and not issubclass(factory.kind, DirFileSystem)
    fs = factory.new() if is_shared else factory.given_or_new()
    inner = _unwrapped(fs)
    protocols = {inner.protocol} if isinstance(inner.protocol, str) else set(inner.protocol)
    has_buckets = bool(protocols & _BUCKET_PROTOCOLS)
    if has_buckets or (not _has(fs, "mkdir", "makedirs") and _has(fs, "rm_file", "rm")):
        store = Keys(factory, fs, is_shared)
        store.bucket_depth = int(has_buckets and inner is fs)
        return store
    return Directories(factory, fs, is_shared)


def _unwrapped(fs: Any) -> Any:
    while isinstance(fs, DirFileSystem) or hasattr(fs, "sync_fs"):
        fs = fs.fs if isinstance(fs, DirFileSystem) else fs.sync_fs
    return fs


def _has(fs: Any, *methods: str) -> bool:
    """Whether the backend implements one of these itself. What it inherits may silently do nothing."""
    own = [base for base in type(_unwrapped(fs)).__mro__ if base not in (AbstractFileSystem, AsyncFileSystem)]
    return any(name in vars(base) for base in own for method in methods for name in (method, f"_{method}"))


class _Files:
    """What does not depend on whether there are directories."""

    def __init__(self, factory: Factory, fs: Any, is_shared: bool) -> None:
        self._first, self._is_shared = fs, is_shared
        self._pool = Pool(factory.new, self.translate_error, first=fs)
        host = factory.keywords.get("host")
        self._paths = ServerPaths([host] if isinstance(host, str) and fs.root_marker else [], self._info)
        # `cat_file` would open the file anew for each range, and a compressed one is then read from its start.
        self._has_ranges = is_shared and _has(fs, "cat_file")
        self._wholes: dict[str, tuple[tffs.Stat, IO[bytes]]] = {}

    @contextlib.contextmanager
    def _fs(self) -> Iterator[Any]:
        with contextlib.nullcontext(self._first) if self._is_shared else self._pool.borrow() as fs:
            if isinstance(_unwrapped(fs).dircache, DirCache):  # Anything else is the backend's index, not a cache.
                _unwrapped(fs).dircache.clear()
                _unwrapped(fs).invalidate_cache()
            try:
                yield fs
            except FileNotFoundError as error:
                # Some backends call any failure "not found", a 503 included.
                cause = errors.translate(error.__cause__) if isinstance(error.__cause__, Exception) else None
                is_failure = isinstance(cause, tffs.StatusError | ConnectionError | TimeoutError | PermissionError)
                if cause and is_failure and getattr(cause, "code", None) is not tffs.Code.NOT_FOUND:
                    raise cause from None
                raise

    def _full(self, path: str) -> str:
        full = self._paths.absolute(path) if self._first.root_marker == "/" else path
        if not self._first._strip_protocol(full).rstrip("/").endswith(full.strip("/")):
            problem = f"{type(self._first).__name__} would take this name for another"
            raise tffs.StatusError(tffs.Code.INVALID_ARGUMENT, problem)
        return full

    def _need(self, *methods: str) -> None:
        if not _has(self._first, *methods):
            raise NotImplementedError(f"{type(_unwrapped(self._first)).__name__} has no {methods[0]}()")

    def _info(self, full: str) -> Any:
        with self._fs() as fs:
            return fs.info(full)

    def stat(self, path: str, /) -> tffs.Stat:
        info = self._info(full := self._full(path))
        if has_size(info):
            return stat_of(info)
        # `GFile.read` trusts the size, so the bytes are counted.
        with contextlib.closing(self._pool.open(lambda fs: fs.open(full, "rb"))) as file:
            size = sum(map(len, iter(partial(file.read, _STEP), b"")))
        return dataclasses.replace(stat_of(info), size=size)

    def _entries(self, path: str) -> Iterator[tuple[str, Any]]:
        with self._fs() as fs:
            own = fs._strip_protocol(full := self._full(path)).strip("/")
            entries = list(fs.ls(full, detail=True))
        for info in entries:
            if (name := info["name"].strip("/")) != own:  # A file lists itself, and so does a directory's marker.
                yield name.rpartition("/")[2], info

    def open_reader(self, path: str, /) -> tffs.Reader:
        if self._has_ranges:
            raise NotImplementedError
        full = self._full(path)
        with self._fs() as fs, contextlib.closing(fs.open(full, "rb")) as file:
            is_cheap = isinstance(file, AbstractBufferedFile | io.BytesIO) and file.seekable()
            if is_cheap and not isinstance(_unwrapped(fs), AbstractArchiveFileSystem) and has_size(fs.info(full)):
                raise NotImplementedError
        return SequentialReader(
            lambda: self._pool.open(lambda fs: fs.open(full, "rb")), lambda: stat_of(self._info(full))
        )

    def read(self, path: str, offset: int, size: int, /) -> bytes:
        if (kept := self._wholes.get(path)) and kept[0] == self.stat(path):
            return os.pread(kept[1].fileno(), size, offset)
        full = self._full(path)
        try:
            with self._fs() as fs:
                data = bytes(fs.cat_file(full, start=offset, end=offset + size))
        except Exception as error:
            is_bad_range = getattr(self.translate_error(error), "code", None) in (None, tffs.Code.UNKNOWN)
            if (
                is_bad_range
                and not isinstance(error, ConnectionError | TimeoutError)
                and offset >= self.stat(path).size
            ):
                return b""
            raise
        if len(data) > size and len(data) == (stat := self.stat(path)).size:
            # The backend ignored the range. Asking it for each one would take quadratic time.
            whole = tempfile.TemporaryFile(prefix="tffs-")  # noqa: SIM115
            whole.write(data)
            whole.flush()
            self._wholes = dict([*list(self._wholes.items())[1 - _MOST_KEPT :], (path, (stat, whole))])
            return data[offset : offset + size]
        return data[:size]

    def delete(self, path: str, /) -> None:
        self._need("rm_file", "rm")
        full = self._full(path)
        with self._fs() as fs:
            try:
                fs.rm_file(full)
            except NotImplementedError:
                if glob.has_magic(full):
                    raise NotImplementedError(
                        "the backend has only rm(), which takes this name for a pattern"
                    ) from None
                fs.rm(full)

    def copy(self, source: str, target: str, /) -> None:
        self._need("cp_file")
        source, target = self._full(source), self._full(target)
        if source != target:
            with self._fs() as fs:
                fs.cp_file(source, target)

    def _store(self, path: str, data: BinaryIO) -> None:
        full, size = self._full(path), data.seek(0, io.SEEK_END)
        data.seek(0)
        with self._fs() as fs:
            if size > _MOST_IN_MEMORY and _has(fs, "put_file"):
                with tempfile.NamedTemporaryFile(prefix="tffs-") as local:
                    shutil.copyfileobj(data, local, _STEP)
                    local.flush()
                    fs.put_file(local.name, full)
            elif _has(fs, "pipe_file"):
                fs.pipe_file(full, data.read())
            else:
                _write_through_file(fs, full, data)

    def translate_error(self, error: Exception, /) -> Exception:
        if isinstance(error, NotImplementedError) and not str(error):
            return NotImplementedError(f"{type(_unwrapped(self._first)).__name__} does not implement this")
        return error if isinstance(error, FileNotFoundError | PermissionError) else errors.translate(error)


def _write_through_file(fs: Any, full: str, data: BinaryIO) -> None:
    try:
        file = fs.open(full, "wb")
    except (ValueError, io.UnsupportedOperation) as error:
        raise NotImplementedError(f"{type(fs).__name__} cannot write: {error}") from error
    try:
        shutil.copyfileobj(data, file, _STEP)
        file.close()
    except BaseException:
        with contextlib.suppress(Exception):
            if isinstance(file, AbstractBufferedFile):
                file.closed = True  # Closing it, or dropping it, would publish the part that it holds.
                file.discard()
            else:
                file.close()
        raise


class Directories(_Files, tffs.Filesystem):
    def listdir(self, path: str, /) -> Iterator[str | tuple[str, tffs.Stat]]:
        for name, info in self._entries(path):
            yield name if _is_link(info) or not has_size(info) else (name, stat_of(info))

    def is_link(self, path: str, /) -> bool:
        if _is_link(self._info(self._full(path))):
            return True
        # `info` may follow a link that the listing shows.
        parent, _, name = path.rpartition("/")
        return self.stat(path).is_dir and any(_is_link(info) for entry, info in self._entries(parent) if entry == name)

    def write(self, path: str, data: BinaryIO, /) -> None:
        self._store(path, data)

    def mkdir(self, path: str, /) -> None:
        self._need("mkdir", "makedirs")
        full = self._full(path)
        with self._fs() as fs:
            fs.mkdir(full, create_parents=False) if _has(fs, "mkdir") else fs.makedirs(full)

    def rmdir(self, path: str, /) -> None:
        self._need("rmdir")
        full = self._full(path)
        with self._fs() as fs:
            fs.rmdir(full)

    def delete_tree(self, path: str, /) -> None:
        refuse_to_empty(self._full(path))
        raise NotImplementedError

    def rename(self, source: str, target: str, /) -> None:
        old, new = self._full(source), self._full(target)
        if old == new:
            return
        if not _has(self._first, "mv") or glob.has_magic(old + new):
            self._need("rm_file", "rm")
            self._copy_then_delete(source, target)
            return
        with contextlib.suppress(FileExistsError):
            self._move(source, target)
        if self._exists(source):  # Some backends refuse to replace a file, and some pretend to.
            if not self._exists(target):
                raise tffs.StatusError(tffs.Code.UNKNOWN, "the backend's mv() did nothing")
            replace_in_steps(source, target, self._move, self.delete)

    def _move(self, source: str, target: str) -> None:
        old, new = self._full(source), self._full(target)
        keywords = {"recursive": True} if isinstance(self._first, AsyncFileSystem) else {}
        with self._fs() as fs:
            fs.mv(old, new, **keywords)

    def _exists(self, path: str) -> bool:
        try:
            self._info(self._full(path))
        except FileNotFoundError:
            return False
        return True

    def _copy_then_delete(self, source: str, target: str) -> None:
        """Every copy finishes before the first delete."""
        tails, directories = [""], set()
        for tail in tails:
            tffs.io_timeout()
            if self.is_link(source + tail):
                raise NotImplementedError("the backend has no mv() for this name, and a link cannot be copied")
            if self.stat(source + tail).is_dir:
                directories.add(tail)
                tails += [f"{tail}/{name}" for name, _ in self._entries(source + tail)]
                if not self._exists(target + tail):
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
            with self._fs() as fs, fs.open(full, "rb") as file:
                shutil.copyfileobj(file, local, _STEP)
            self._store(target, local)


def _is_link(info: Any) -> bool:
    return info.get("type") in ("link", "symlink") or bool(info.get("islink"))


class Keys(_Files, tffs.ObjectStore):
    def stat(self, path: str, /) -> tffs.Stat:
        if (stat := super().stat(path)).is_dir:
            raise FileNotFoundError("no such key")
        return stat

    def list_page(self, prefix: str, delimited: bool, token: str | None, limit: int, /) -> tffs.Page:
        """One directory a page. The token holds the directories that are still to be listed."""
        *pending, directory = json.loads(token) if token else [prefix.rpartition("/")[0]]
        base, entries = f"{directory}/" if directory else "", []
        try:
            listed = list(self._entries(directory))
        except FileNotFoundError:
            if base.count("/") == self.bucket_depth > 0:
                raise
            listed = []
        for name, info in listed:
            stat = stat_of(info)
            is_dir = stat.is_dir or info["name"].endswith("/")
            if not (base + name).startswith(prefix):
                continue
            if is_dir and not delimited:
                pending.append(base + name)
            else:
                entries.append((f"{base}{name}/" if is_dir else base + name, stat))
        if not listed and directory and base.startswith(prefix) and self._is_marked(directory):
            entries.append((base, tffs.Stat()))
        return tffs.Page(
            entries=sorted(entries, key=lambda entry: entry[0]), token=json.dumps(pending) if pending else None
        )

    def _is_marked(self, directory: str) -> bool:
        """Whether another tool has left the key `directory/`."""
        try:
            return directory.count("/") >= self.bucket_depth and super().stat(directory).is_dir
        except FileNotFoundError:
            return False

    def put(self, key: str, data: BinaryIO, /) -> None:
        # Most backends drop a final slash, so an empty directory is marked the way Hadoop does it, which tffs reads.
        self._store(f"{key[:-1]}_$folder$" if key.endswith("/") else key, data)
