"""tar archives, plain or in any compression that fsspec has a decompressor for. tarfile reads the headers."""

import copy
import io
import tarfile
from collections.abc import Callable
from typing import Any

import fsspec.compression

import tffs
from tffs.plugins.archives.plugin import Archive
from tffs.plugins.archives.source import FetchError, View
from tffs.plugins.archives.tree import Member, SymbolicLink
from tffs.plugins.network.sequential_reader import ForwardOnly, SequentialReader

_EXTENDED_HEADERS = (b"x", b"X", b"g", b"K", b"L")  # pax headers, and GNU's long names.
_LARGEST_HEADER = 16 << 20
_GNU_INCREMENTAL_DIRECTORY = b"D"
_GNU_LABEL, _GNU_CONTINUATION = b"V", b"M"
_MAGIC = slice(257, 265)
_STEP = 1 << 20


class Tar(Archive):
    """The members of a compressed archive all read through one `SequentialReader`, since it is one stream."""

    def _index(self) -> None:
        compression, headers, self._tar = self._detect_compression()
        self._read_content = self._content(compression)
        for entry in self._tar:
            self._add(entry)
        # tarfile takes a damaged header for the end, which would hide every member after it.
        if headers.last_read.strip(b"\0"):
            raise tarfile.ReadError(f"there is no valid header at byte {self._tar.offset}")
        while compression and headers.read(_STEP):  # The decompressor checks its checksum only at the end.
            pass

    def _detect_compression(self) -> tuple[str | None, "_Headers", tarfile.TarFile]:
        """Each decompressor knows its own format, so the one that gives a tar header is right, whatever the name."""
        compressions = [None, *filter(None, fsspec.compression.compr)]
        for compression in compressions:
            headers = _Headers(View(self._content(compression)))
            try:
                return compression, headers, tarfile.TarFile(fileobj=headers, tarinfo=_Entry, encoding="utf-8")
            except (FetchError, tffs.StatusError, TimeoutError):
                raise
            except Exception:
                continue
        missing = [name for name in ("zstd", "lz4") if name not in compressions]
        hint = f"; for {' and '.join(missing)}, install the extra `archives`" if missing else ""
        raise tffs.StatusError(
            tffs.Code.DATA_LOSS,
            f"the archive is damaged, or is no tar, plain or in {', '.join(filter(None, compressions))}{hint}",
        )

    def _content(self, compression: str | None) -> Callable[[int, memoryview], int]:
        """A function that reads the plain tar at an offset."""
        source, decompress = self._source, fsspec.compression.compr[compression]
        if not compression and source.has_cheap_seek:
            return source.read_into
        return SequentialReader(lambda: _Decompressed(decompress(source.view(), mode="rb"))).read_into

    def _add(self, entry: tarfile.TarInfo) -> None:
        if entry.issym():
            self._tree.add(entry.name, SymbolicLink(entry.linkname))
        elif entry.islnk():
            self._tree.add_hard_link(entry.name, entry.linkname)
        elif entry.isdir() or entry.type == _GNU_INCREMENTAL_DIRECTORY or entry.name.endswith("/"):
            self._tree.add_directory(entry.name, entry.mtime)
        elif entry.type == _GNU_CONTINUATION:
            raise NotImplementedError("the archive is one volume of several")
        elif not entry.isdev() and entry.type != _GNU_LABEL:
            # Archives are often built with one fixed date, so that does not tell two contents apart.
            stat = tffs.Stat(size=entry.size, mtime=entry.mtime, version=self._source.version)
            self._tree.add(entry.name, Member(stat, entry))

    def open_reader(self, path: str) -> tffs.Reader:
        entry = self._tree.file(path).member

        def open_member() -> Any:
            archive: Any = copy.copy(self._tar)  # tarfile knows where a sparse file has its holes.
            archive.fileobj = View(self._read_content)
            return archive.extractfile(entry).detach()

        return SequentialReader(open_member)


class _Headers(io.BufferedReader):
    """The file that tarfile reads the headers from. It keeps the last one, which tarfile does not show."""

    last_read = b""

    def read(self, size: int | None = -1, /) -> bytes:
        self.last_read = super().read(size)
        return self.last_read


class _Entry(tarfile.TarInfo):
    __slots__ = ()

    def _proc_member(self, archive: Any) -> Any:
        """tarfile's hook for subclasses, which it calls when it has read a header."""
        if self.type in _EXTENDED_HEADERS and self.size > _LARGEST_HEADER:
            problem = f"a header in the archive has {self.size} bytes, and the limit is {_LARGEST_HEADER >> 20} MiB"
            raise tffs.StatusError(tffs.Code.RESOURCE_EXHAUSTED, problem)
        header = archive.fileobj.last_read
        if header[_MAGIC] == tarfile.GNU_MAGIC:
            # An incremental archive has times where POSIX has the start of the name, and tarfile joins them to it.
            self.name = header[: tarfile.LENGTH_NAME].partition(b"\0")[0].decode(archive.encoding, archive.errors)
        return super()._proc_member(archive)  # type: ignore[misc]


class _Decompressed(ForwardOnly):
    """A decompressor's file as a cursor for `SequentialReader`."""

    def __init__(self, file: Any) -> None:
        # Unlike `read`, `read1` never meets an error while it holds bytes that it has not returned.
        self._read, self.close = getattr(file, "read1", file.read), file.close

    def read(self, size: int) -> bytes:
        try:
            return bytes(self._read(size))
        except OSError as error:
            if str(error).startswith("Not a gzipped file"):  # Like `tar`, ignore what follows a complete stream.
                self._read = lambda size: b""
                return b""
            raise
