"""A shared library with no machine code, whose one symbol is the address of a ctypes callback.

TensorFlow loads a plugin by `dlopen` and `dlsym`. An absolute symbol satisfies both, with glibc 2.28 or later.
"""

import ctypes
import os
import struct
import sys
from collections.abc import Sequence

_HEADER = struct.Struct("=16sHHIQQQIHHHHHH")
_SEGMENT = struct.Struct("=IIQQQQQQ")
_SYMBOL = struct.Struct("=IBBHQQ")
_TAG = struct.Struct("=qQ")

_ET_DYN = 3
_PT_LOAD, _PT_DYNAMIC, _PT_GNU_STACK = 1, 2, 0x6474E551
_DT_NULL, _DT_NEEDED, _DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_STRSZ, _DT_SYMENT = 0, 1, 4, 5, 6, 10, 11
_READ_WRITE = 6
_GLOBAL_FUNCTION = 0x12
_SHN_ABS = 0xFFF1
_LARGEST_PAGE = 1 << 16
_MFD_CLOEXEC = 1


def stub(symbol: str, address: int, needed: Sequence[bytes] = ()) -> bytes:
    """Return the bytes of a library for this process in which `symbol` resolves to `address`.

    Loading it also loads the libraries at the paths in `needed`, which are searched for symbols in that order.
    """
    # The running interpreter knows the right byte order, machine and flags.
    with open("/proc/self/exe", "rb") as interpreter:
        ident, _, machine, _, _, _, _, flags, *_ = _HEADER.unpack(interpreter.read(_HEADER.size))
    if not ident.startswith(b"\x7fELF\x02"):
        raise OSError(f"{sys.executable} is not a 64-bit ELF program")

    symbols = bytes(_SYMBOL.size) + _SYMBOL.pack(1, _GLOBAL_FUNCTION, 0, _SHN_ABS, address, 0)
    hashes = struct.pack("=5I", 1, 2, 1, 0, 0)  # One bucket, which leads to symbol 1.
    strings = b"\0" + symbol.encode() + b"\0"
    dynamic = b""
    for path in needed:
        dynamic += _TAG.pack(_DT_NEEDED, len(strings))
        strings += path + b"\0"

    dynamic_at = _HEADER.size + 3 * _SEGMENT.size
    symbols_at = dynamic_at + len(dynamic) + 6 * _TAG.size
    hashes_at = symbols_at + len(symbols)
    strings_at = hashes_at + len(hashes)
    size = strings_at + len(strings)

    tags = {
        _DT_HASH: hashes_at,
        _DT_STRTAB: strings_at,
        _DT_SYMTAB: symbols_at,
        _DT_STRSZ: len(strings),
        _DT_SYMENT: _SYMBOL.size,
        _DT_NULL: 0,
    }
    dynamic += b"".join(_TAG.pack(*tag) for tag in tags.items())
    segments = (
        _SEGMENT.pack(_PT_LOAD, _READ_WRITE, 0, 0, 0, size, size, _LARGEST_PAGE)
        + _SEGMENT.pack(_PT_DYNAMIC, _READ_WRITE, dynamic_at, dynamic_at, dynamic_at, len(dynamic), len(dynamic), 8)
        + _SEGMENT.pack(_PT_GNU_STACK, _READ_WRITE, 0, 0, 0, 0, 0, 16)
    )
    header = _HEADER.pack(
        ident[:7], _ET_DYN, machine, 1, 0, _HEADER.size, 0, flags, _HEADER.size, _SEGMENT.size, 3, 0, 0, 0
    )
    return header + segments + dynamic + symbols + hashes + strings


def in_memory(library: bytes) -> str:
    """Return a path from which `dlopen` can load these bytes."""
    # The descriptor stays open: `dlopen` knows a library by its path, and would not load another at the same path.
    # It comes from libc, because conda's builds of Python have no `os.memfd_create`.
    if (descriptor := ctypes.CDLL(None, use_errno=True).memfd_create(b"tffs", _MFD_CLOEXEC)) < 0:
        raise OSError(ctypes.get_errno(), f"memfd_create: {os.strerror(ctypes.get_errno())}")
    os.write(descriptor, library)
    return f"/proc/self/fd/{descriptor}"
