"""Decompressing one member of a zip in bounded memory.

zipfile lacks Deflate64, and expands whatever it has read of a bzip2 or LZMA member at once, which may be gigabytes.
So it only finds the stored bytes, and each method's library expands them a piece at a time.
"""

import bz2
import copy
import io
import lzma
import threading
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import fsspec.compression

from tffs.host.ffi import isolation
from tffs.plugins.network.sequential_reader import ForwardOnly, holding

isolation.preload("inflate64")

_ENCRYPTED_FLAG = 0x1
_PIECE = 256 << 10
_DEFLATE64_INPUT = 128  # The library cannot limit its output, and this much expands to at most 4 MB.

_Method = Callable[[Any], Iterator[bytes]]
"""Turns a file of compressed bytes into pieces of the content."""


class ZipMember(ForwardOnly):
    """A cursor that checks the size and the CRC before it returns the last bytes, so it must read all in order."""

    def __init__(self, archive: zipfile.ZipFile, member: zipfile.ZipInfo, lock: threading.Lock) -> None:
        """All the members of an archive share `lock`, which guards the position in its file."""
        self._member, self._left, self._crc = member, member.file_size, 0
        self._piece = memoryview(b"")
        expand: _Method
        if member.flag_bits & _ENCRYPTED_FLAG:
            if not archive.pwd:
                raise NotImplementedError("the member is encrypted")
            opened, expand = member, _pieces_of
        else:
            opened, expand = _as_stored(member), _method(member.compress_type)
        with holding(lock):
            self._stored = _Locked(archive.open(opened), lock)
        self._pieces = expand(self._stored)

    def read(self, size: int) -> bytes:
        data, size = bytearray(), min(size, self._left)
        while len(data) < size:
            if not self._piece:
                if (piece := next(self._pieces, None)) is None:
                    raise zipfile.BadZipFile("the member ends before its stated size")
                self._piece = memoryview(piece)
            count = size - len(data)
            data += self._piece[:count]
            self._piece = self._piece[count:]
        self._left -= size
        self._crc = zlib.crc32(data, self._crc)
        if not self._left and self._crc != self._member.CRC:
            raise zipfile.BadZipFile("the member's content does not match its CRC")
        return bytes(data)

    def close(self) -> None:
        self._stored.close()


class _Locked(io.RawIOBase):
    """zipfile has a lock of its own, but a wait for that one has no deadline and does not count as waiting."""

    def __init__(self, file: Any, lock: threading.Lock) -> None:
        self._file, self._lock = file, lock
        self.prefix = b""
        """Bytes to return before those of the file."""

    def read(self, size: int = -1, /) -> bytes:
        if self.prefix:
            data, self.prefix = self.prefix[:size], self.prefix[size:]
            return data
        with holding(self._lock):
            return bytes(self._file.read(size))


def _as_stored(member: zipfile.ZipInfo) -> zipfile.ZipInfo:
    """A description that makes zipfile return the compressed bytes as they are, and check no CRC."""
    stored: Any = copy.copy(member)
    stored.compress_type, stored.file_size, stored.CRC = zipfile.ZIP_STORED, member.compress_size, None
    return stored  # type: ignore[no-any-return]


def _pieces_of(file: Any) -> Iterator[bytes]:
    return iter(partial(file.read, _PIECE), b"")


def _deflate(stored: _Locked) -> Iterator[bytes]:
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    while not inflater.eof:
        data = inflater.unconsumed_tail or stored.read(_PIECE)
        if not (piece := inflater.decompress(data, _PIECE)) and not data:
            return
        yield piece


def _deflate64(stored: _Locked) -> Iterator[bytes]:
    try:
        import inflate64
    except ImportError:
        raise NotImplementedError("the member is in Deflate64; install inflate64 (in the extra `archives`)") from None
    # inflate64 1.0 never lets go of an input object, so it is given the same one again and again.
    inflater, reused = inflate64.Inflater(), bytearray(_DEFLATE64_INPUT)
    for data in _pieces_of(stored):
        for start in range(0, len(data), len(reused)):
            if len(part := data[start : start + len(reused)]) == len(reused):
                reused[:] = part
                yield inflater.inflate(reused)
            else:
                yield inflater.inflate(part)


def _lzma(stored: _Locked) -> Iterator[bytes]:
    """A zip puts four bytes before LZMA's five of settings. A .lzma file puts the size after them, here "unknown"."""
    stored.prefix = stored.read(9)[4:] + b"\xff" * 8
    with lzma.LZMAFile(stored, format=lzma.FORMAT_ALONE) as file:  # type: ignore[arg-type]
        # The stream may lack an end marker, and `read` would look for one.
        yield from iter(partial(file.read1, _PIECE), b"")


def _xz(stored: _Locked) -> Iterator[bytes]:
    with lzma.LZMAFile(stored) as file:  # type: ignore[arg-type]
        yield from _pieces_of(file)


def _zstandard(stored: _Locked) -> Iterator[bytes]:
    if "zstd" not in fsspec.compression.compr:
        raise NotImplementedError("the member is in Zstandard; install backports.zstd (in the extra `archives`)")
    return _pieces_of(fsspec.compression.compr["zstd"](stored, mode="rb"))


_METHODS: dict[int, _Method] = {
    zipfile.ZIP_STORED: _pieces_of,
    zipfile.ZIP_DEFLATED: _deflate,
    9: _deflate64,
    zipfile.ZIP_BZIP2: lambda stored: _pieces_of(bz2.BZ2File(stored)),
    zipfile.ZIP_LZMA: _lzma,
    93: _zstandard,
    95: _xz,
}


def _method(number: int) -> _Method:
    if number not in _METHODS:
        name = zipfile.compressor_names.get(number, "unknown")  # type: ignore[attr-defined]
        raise NotImplementedError(f"the member uses compression method {number} ({name}), which tffs cannot read")
    return _METHODS[number]
