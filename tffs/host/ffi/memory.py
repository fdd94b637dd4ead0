"""C memory: allocating from libc what TensorFlow will free, and viewing TensorFlow's buffers without a copy."""

import ctypes
import mmap
from collections.abc import Callable, Sequence
from ctypes import c_char_p, c_int, c_size_t, c_ssize_t, c_void_p, py_object
from typing import Any

# PyDLL keeps the GIL. These calls are short, and getting the GIL back can take 5 ms.
_libc = ctypes.PyDLL(None)


def function(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, _libc))


_madvise = function("madvise", c_int, c_void_p, c_size_t, c_int)
_calloc = function("calloc", c_void_p, c_size_t, c_size_t)
_aligned_alloc = function("aligned_alloc", c_void_p, c_size_t, c_size_t)
strdup = function("strdup", c_void_p, c_char_p)
free: Callable[[int], None] = function("free", None, c_void_p)

MALLOC_ADDRESS = ctypes.cast(_libc.malloc, c_void_p).value
FREE_ADDRESS = ctypes.cast(_libc.free, c_void_p).value

READ_ONLY, WRITABLE = 0x100, 0x200
view: Callable[[int, int, int], memoryview] = ctypes.PYFUNCTYPE(py_object, c_void_p, c_ssize_t, c_int)(
    ("PyMemoryView_FromMemory", ctypes.pythonapi)
)

ADDRESS_SPACE = memoryview((ctypes.c_char * (1 << 62)).from_address(0)).cast("B")
"""A view of all memory, in which an index is an address. Slicing it is cheaper than calling `view`."""

keep_forever: Callable[[object], None] = ctypes.PYFUNCTYPE(None, py_object)(("Py_IncRef", ctypes.pythonapi))


def allocate(size: int) -> int:
    """Return the address of `size` zeroed bytes."""
    return _checked(_calloc(1, max(size, 1)))


def allocate_aligned(size: int) -> int:
    """Return the address of `size` bytes on a 64-byte boundary, which TensorFlow requires of a tensor."""
    return _checked(_aligned_alloc(64, -(-size // 64) * 64))


def prefer_huge_pages(address: int, size: int) -> None:
    """Ask for huge pages in a large buffer that is about to be filled. Page faults would cost more than the copy."""
    if hasattr(mmap, "MADV_HUGEPAGE"):
        skip = -address % mmap.PAGESIZE
        _madvise(address + skip, size - skip - mmap.PAGESIZE, mmap.MADV_HUGEPAGE)


def copy_string(text: bytes) -> int:
    return _checked(strdup(text))


def copy_strings(texts: Sequence[bytes]) -> int:
    """Return the address of a `char*` array."""
    array = allocate(len(texts) * ctypes.sizeof(c_void_p))
    (c_void_p * len(texts)).from_address(array)[:] = [copy_string(text) for text in texts]
    return array


def copy_struct(struct: ctypes.Structure) -> int:
    address = allocate(ctypes.sizeof(struct))
    ctypes.memmove(address, ctypes.byref(struct), ctypes.sizeof(struct))
    return address


def _checked(address: int | None) -> int:
    if not address:
        raise MemoryError
    return address
