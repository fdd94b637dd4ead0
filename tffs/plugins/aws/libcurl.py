"""libcurl and C's memory streams, through ctypes.

pycurl supplies the library and the numbers of its options. Its own handles can only give bytes to Python, which takes
the GIL for each 16 KiB. Here libcurl gives them to C's `fwrite`, on a stream over the memory where they belong.
"""

import ctypes
import importlib
import os
from collections.abc import Callable, Mapping
from ctypes import CFUNCTYPE, c_char_p, c_int, c_int64, c_long, c_size_t, c_void_p, py_object
from pathlib import Path
from typing import Any

from tffs.host.ffi import isolation

isolation.preload("pycurl")
pycurl: Any = importlib.import_module("pycurl")

# pycurl has no names for these options.
_ERRORBUFFER, SEEKDATA, XFERINFODATA, SUPPRESS_CONNECT_HEADERS = 10010, 10168, 10057, 265
ReadCallback = CFUNCTYPE(c_size_t, c_void_p, c_size_t, c_size_t, py_object)
SeekCallback = CFUNCTYPE(c_int, py_object, c_int64, c_int)
ProgressCallback = CFUNCTYPE(c_int, py_object)
SocketCallback = CFUNCTYPE(c_int, c_void_p, c_int)

# Looking a name up in pycurl's extension module finds the libcurl that it was built with, and never TensorFlow's.
_module = Path(pycurl.__file__)
_extension = str(_module if _module.suffix == ".so" else next(_module.parent.glob("*pycurl*.so")))
# A call through `PyDLL` keeps the GIL, which suits short ones: beside a busy thread it takes long to get back.
_curl, _waiting_curl, _libc = ctypes.PyDLL(_extension), ctypes.CDLL(_extension), ctypes.PyDLL(None)


def _bind(library: ctypes.CDLL, name: str, result: Any, *arguments: Any) -> Callable[..., Any]:
    function = library[name]
    function.restype, function.argtypes = result, arguments
    return function


_init = _bind(_curl, "curl_easy_init", c_void_p)
_setopt = _bind(_curl, "curl_easy_setopt", c_int, c_void_p, c_int, c_void_p)
_getinfo = _bind(_curl, "curl_easy_getinfo", c_int, c_void_p, c_int, c_void_p)
_append_line = _bind(_curl, "curl_slist_append", c_void_p, c_void_p, c_char_p)
_free_lines = _bind(_curl, "curl_slist_free_all", None, c_void_p)
_perform = _bind(_waiting_curl, "curl_easy_perform", c_int, c_void_p)
_fmemopen = _bind(_libc, "fmemopen", c_void_p, c_void_p, c_size_t, c_char_p)
_setbuf = _bind(_libc, "setbuf", None, c_void_p, c_void_p)
_ftell = _bind(_libc, "ftell", c_long, c_void_p)
_fclose = _bind(_libc, "fclose", c_int, c_void_p)
copy_bytes = _bind(_libc, "memcpy", c_void_p, c_void_p, c_char_p, c_size_t)


class MemoryStream:
    """A C stream that writes straight into `memory`, and fails when that is full."""

    def __init__(self, memory: memoryview) -> None:
        self.memory = memory
        # In any other mode, the stream would end what it has written with a zero byte.
        self.pointer = _fmemopen(ctypes.addressof(ctypes.c_char.from_buffer(memory)), len(memory), b"r+")
        if not self.pointer:
            raise MemoryError("cannot open a stream for the reply")
        _setbuf(self.pointer, None)

    def written(self) -> memoryview:
        """Another thread may ask while libcurl writes, but not once the stream is closed."""
        return self.memory[: _ftell(self.pointer)]

    def close(self) -> memoryview:
        written = self.written()
        _fclose(self.pointer)
        return written


class CurlHandle:
    """It keeps one connection open between requests.

    Only the process that made it frees it. In a forked child libcurl would send TLS's goodbye on the parent's socket,
    and wait for resolver threads that the child does not have.
    """

    _cleanup = _bind(_waiting_curl, "curl_easy_cleanup", None, c_void_p)
    _getpid = staticmethod(os.getpid)  # The module's names may be gone when a handle is freed at exit.

    def __init__(self, options: Mapping[int, Any]) -> None:
        self._pid, self._handle = os.getpid(), _init()
        self._reason, self._stop = ctypes.create_string_buffer(256), ctypes.create_string_buffer(2)
        # libcurl stops when its progress callback returns anything but 0. So `strlen` of a flag serves, with no Python.
        flag = {pycurl.NOPROGRESS: False, pycurl.XFERINFOFUNCTION: _libc.strlen, XFERINFODATA: self._stop}
        self._set({**flag, _ERRORBUFFER: self._reason, **options})

    def __del__(self) -> None:
        if self._pid == self._getpid():
            self._cleanup(self._handle)

    def _set(self, options: Mapping[int, Any]) -> None:
        for option, value in options.items():
            if code := _setopt(self._handle, option, value):
                raise RuntimeError(f"libcurl refuses option {option} with error {code}; use transport='s3fs'")

    def perform(self, options: Mapping[int, Any], headers: list[bytes]) -> tuple[int, str]:
        """Make one request, without the GIL. Return libcurl's code, which is 0 for success, and its words."""
        lines = None
        try:
            for line in headers:
                lines = _append_line(lines, line)
            self._set({**options, pycurl.HTTPHEADER: lines})
            return _perform(self._handle), self._reason.value.decode(errors="replace")
        finally:
            _free_lines(lines)

    def stop(self) -> None:
        """From any thread, make `perform` return within a second. The handle is then of no more use."""
        self._stop.value = b"1"

    def tunnel_status(self) -> int:
        _getinfo(self._handle, pycurl.HTTP_CONNECTCODE, ctypes.byref(status := c_long()))
        return status.value
