"""Keeping an extension module from calling TensorFlow's copies of the C libraries that it brings itself.

TensorFlow 2.19 and 2.21 make all their symbols global, those of their own libcurl, BoringSSL and zlib included. A
module that is loaded later would call these. pycurl then refuses to import, and inflate64 crashes.
"""

import contextlib
import ctypes
import importlib.util
import os
from pathlib import Path

from tffs.host.ffi import elf


class _AddressInfo(ctypes.Structure):
    """The `Dl_info` that `dladdr` fills."""

    _fields_ = (("library", ctypes.c_char_p), ("rest", ctypes.c_void_p * 3))


def preload(package: str) -> None:
    """Load a package's compiled code so that it prefers its own symbols. Call this before importing the package."""
    process = ctypes.CDLL(None)
    if not hasattr(process, "TF_SetStatus") or not hasattr(os, "RTLD_DEEPBIND"):
        return
    if not (spec := importlib.util.find_spec(package)) or not spec.origin:
        return
    origin = Path(spec.origin)
    libraries = list(origin.parent.glob("*.so")) if spec.submodule_search_locations else [origin]
    # The allocator comes first. If it is tcmalloc or jemalloc, the module must not pass its memory to libc's `free`.
    allocator = _AddressInfo()
    process.dladdr(process.malloc_usable_size, ctypes.byref(allocator))
    with contextlib.suppress(OSError):  # The import that follows says what is wrong.
        stub = elf.stub("tffs_preload", 1, needed=[allocator.library, *map(os.fsencode, libraries)])
        ctypes.CDLL(elf.in_memory(stub), mode=os.RTLD_NOW | os.RTLD_DEEPBIND)
