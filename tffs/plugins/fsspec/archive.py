"""zip and tar archives, read-only. fsspec opens them, wherever they are."""

import copy
import datetime
import io
import os
import posixpath
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import tffs
from tffs.plugins.fsspec.factory import Factory
from tffs.plugins.fsspec.pool import Pool
from tffs.plugins.network import errors
from tffs.plugins.network.sequential_reader import SequentialReader

_DIRECTORY = tffs.Stat(is_dir=True)
_DECOMPRESSORS = {"gzip", "bz2", "lzma", "isal", "lz4", "zstandard", "compression", "backports", "zipfile"}


class _Archive(tffs.Filesystem):
    """fsspec's own index keeps a leading `./` in names, and searches all members for each listing."""

    def __init__(self, factory: Factory) -> None:
        self._recipe = factory
        is_named = isinstance(factory.keywords.get("fo"), str | os.PathLike)
        try:
            fs = factory.new() if is_named else factory.given_or_new()
        except (zipfile.BadZipFile, tarfile.TarError, EOFError) as error:
            raise ValueError(f"the archive is damaged, or of another kind: {error}") from error
        self._first, self._identity = fs, self._identify(fs)
        self._pool = Pool(self._reopen if is_named else lambda: fs, self.translate_error, first=fs)
        self._files: dict[str, Any] = {}
        self._listings: dict[str, dict[str, tffs.Stat]] = {"": {}}
        for name, stat, member in self._members(fs):
            if path := posixpath.normpath(f"/{name}").lstrip("/"):
                self._files[path] = member
                if stat.is_dir:
                    self._listings.setdefault(path, {})
                while path:
                    path, _, name = path.rpartition("/")
                    self._listings.setdefault(path, {})[name] = stat
                    stat = _DIRECTORY

    @staticmethod
    def check(factory: Factory) -> None:
        if not factory.keywords.get("fo"):
            raise TypeError("an archive needs fo=, its path or URL")
        if factory.keywords.get("mode", "r") != "r":
            raise ValueError("tffs only reads archives, so the mode must be 'r'")

    def _members(self, fs: Any) -> Iterable[tuple[str, tffs.Stat, Any]]:
        raise NotImplementedError

    def _identify(self, fs: Any) -> object:
        raise NotImplementedError

    def _reopen(self) -> Any:
        if self._identify(fs := self._recipe.new()) != self._identity:
            raise tffs.StatusError(tffs.Code.ABORTED, "the archive was replaced; register the scheme again")
        return fs

    def stat(self, path: str) -> tffs.Stat:
        parent, _, name = path.rpartition("/")
        if stat := self._listings.get(parent, {}).get(name):
            return stat
        raise FileNotFoundError("no such member")

    def listdir(self, path: str) -> Iterable[tuple[str, tffs.Stat]]:
        return self._listings.get(path, {}).items()

    def translate_error(self, error: Exception) -> Exception:
        if isinstance(error, zipfile.BadZipFile | tarfile.TarError | zlib.error) or "BadGzip" in type(error).__name__:
            return tffs.StatusError(tffs.Code.DATA_LOSS, f"the archive is damaged: {error}")
        if isinstance(error, RuntimeError) and "encrypted" in str(error):
            return NotImplementedError("the member is encrypted")
        return errors.translate(error)


class Zip(_Archive):
    def _members(self, fs: Any) -> Iterator[tuple[str, tffs.Stat, Any]]:
        for member in fs.zip.infolist():
            try:
                mtime = datetime.datetime(*member.date_time).timestamp()
            except ValueError:
                mtime = 0
            yield member.filename, tffs.Stat(size=member.file_size, is_dir=member.is_dir(), mtime=mtime), member

    def _identify(self, fs: Any) -> object:
        return hash(tuple((member.filename, member.header_offset, member.CRC) for member in fs.zip.infolist()))

    def open_reader(self, path: str) -> tffs.Reader:
        # Reading every byte in order also lets zipfile check the member's CRC.
        return SequentialReader(lambda: self._pool.open(lambda fs: fs.zip.open(self._files[path]), cheap_seek=False))


class Tar(_Archive):
    """All members read through one `SequentialReader`, since a compressed archive is one stream."""

    def __init__(self, factory: Factory) -> None:
        super().__init__(factory)
        is_compressed = type(self._first.fo).__module__.partition(".")[0] in _DECOMPRESSORS
        self._content = SequentialReader(lambda: self._pool.open(_Rewound, cheap_seek=not is_compressed))

    def _members(self, fs: Any) -> Iterator[tuple[str, tffs.Stat, Any]]:
        for entry in fs.tar.getmembers():
            try:
                file = fs.tar.extractfile(entry) if entry.issym() or entry.islnk() else None
            except (KeyError, RecursionError):
                continue  # A link to nothing in the archive.
            if entry.isreg() or entry.isdir() or file:
                size = file.raw.size if file else entry.size
                yield entry.name, tffs.Stat(size=size, is_dir=entry.isdir(), mtime=entry.mtime), entry

    def _identify(self, fs: Any) -> object:
        return hash(tuple((member.name, member.offset, member.chksum) for member in fs.tar.getmembers()))

    def open_reader(self, path: str) -> tffs.Reader:
        def open_member() -> Any:
            archive = copy.copy(self._first.tar)  # tarfile knows the links and the sparse files.
            archive.fileobj = _View(self._content)
            return archive.extractfile(self._files[path]).detach()

        return SequentialReader(open_member)


class _Rewound:
    """The archive's own file from its start. It stays open, since fsspec owns it."""

    def __init__(self, fs: Any) -> None:
        self.read, self.seek = fs.fo.read, fs.fo.seek
        self.seek(0)

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        pass


class _View(io.RawIOBase):
    """A position of one's own in a `SequentialReader`."""

    def __init__(self, stream: SequentialReader) -> None:
        self._stream, self._position = stream, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        self._position = offset
        return offset

    def readinto(self, buffer: Any, /) -> int:
        view, count = memoryview(buffer), 0
        while count < len(view) and (more := self._stream.read_into(self._position + count, view[count:])):
            count += more
        self._position += count
        return count
