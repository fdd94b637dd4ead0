"""The driver that calls a scheme's tables through their C pointers, as TensorFlow would, and sees every code."""

import ctypes
from collections.abc import Sequence
from ctypes import addressof, c_char_p, c_uint64, c_void_p
from typing import Any

from tffs.abi import Status, Tables
from tffs.base import Stat
from tffs.errors import Code, StatusError
from tffs.host.ffi import memory, structs
from tffs.testing.drivers import TreeRemainsError
from tffs.testing.spec.outcomes import MismatchError, UnseenError

# TensorFlow's buffers and counters arrive uninitialised, and so do these.
_JUNK = 0xA5
_FENCE = bytes([_JUNK]) * 16


def _slot(table: ctypes.Structure, name: str) -> Any:
    if not (function := getattr(table, name)):
        raise UnseenError(f"the slot {name} is empty, and only TensorFlow has the default that stands in for it")
    return function


def _try(table: ctypes.Structure, name: str, *arguments: object) -> tuple[Any, Status]:
    status = Status()
    return _slot(table, name)(*arguments, status.address), status


def _call(table: ctypes.Structure, name: str, *arguments: object) -> Any:
    result, status = _try(table, name, *arguments)
    if status.code != Code.OK:
        raise StatusError(status.code, status.message)
    return result


def _junk(value: Any) -> Any:
    ctypes.memset(addressof(value), _JUNK, ctypes.sizeof(value))
    return value


def _take_string(address: int | None, slot: str) -> bytes:
    if not address:
        raise MismatchError(f"a string from {slot}", "NULL, on which TensorFlow aborts")
    text = ctypes.string_at(address)
    memory.free(address)
    return text


class _Handle:
    """One of TensorFlow's structs of a single pointer, which stays at its address."""

    def __init__(self, table: ctypes.Structure) -> None:
        self._table = table
        self._struct = c_void_p()
        self.address = addressof(self._struct)

    def cleanup(self) -> None:
        _slot(self._table, "cleanup")(self.address)


class _TableReader(_Handle):
    def read(self, offset: int, size: int) -> tuple[bytes, Code]:
        buffer = _junk(ctypes.create_string_buffer(size + len(_FENCE)))
        count, status = _try(self._table, "read", self.address, offset, size, addressof(buffer))
        if buffer[size:] != _FENCE:
            raise MismatchError(f"read to stay within the buffer of {size} bytes", "a write past its end")
        if status.code not in (Code.OK, Code.OUT_OF_RANGE):
            if count != -1:
                raise MismatchError(f"the count -1 with {Code(status.code).name} ({status.message})", str(count))
            raise StatusError(status.code, status.message)
        if not 0 <= count <= size:
            raise MismatchError(f"a count from 0 to {size} with {Code(status.code).name}", str(count))
        return buffer[:count], Code(status.code)


class _TableWriter(_Handle):
    def append(self, data: bytes) -> None:
        buffer = ctypes.create_string_buffer(data, len(data))
        try:
            _call(self._table, "append", self.address, addressof(buffer) if data else None, len(data))
        finally:
            _junk(buffer)  # The caller reuses its buffer, so a plugin that kept the pointer is found out.
            self._last_buffer = buffer

    def tell(self) -> int:
        return int(_call(self._table, "tell", self.address))

    def flush(self) -> None:
        _call(self._table, "flush", self.address)

    def sync(self) -> None:
        _call(self._table, "sync", self.address)

    def close(self) -> None:
        _call(self._table, "close", self.address)


class AbiDriver:
    name = "abi"

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._ops = tables.filesystem
        self._self = _Handle(self._ops)
        _call(self._ops, "init", self._self.address)

    def _translate(self, uri: str) -> bytes:
        return _take_string(_slot(self._ops, "translate_name")(self._self.address, uri.encode()), "translate_name")

    def _on(self, name: str, uri: str, *arguments: object) -> Any:
        return _call(self._ops, name, self._self.address, self._translate(uri), *arguments)

    def new_random_access_file(self, uri: str, step: int) -> _TableReader:
        reader = _TableReader(self._tables.random_access_file)
        self._on("new_random_access_file", uri, reader.address)
        return reader

    def new_writable_file(self, uri: str, syncs: bool) -> _TableWriter:
        writer = _TableWriter(self._tables.writable_file)
        self._on("new_writable_file", uri, writer.address)
        return writer

    def new_appendable_file(self, uri: str) -> _TableWriter:
        writer = _TableWriter(self._tables.writable_file)
        self._on("new_appendable_file", uri, writer.address)
        return writer

    def new_read_only_memory_region_from_file(self, uri: str) -> bytes:
        table = self._tables.read_only_memory_region
        region = _Handle(table)
        self._on("new_read_only_memory_region_from_file", uri, region.address)
        try:
            if not (data := _slot(table, "data")(region.address)):
                raise MismatchError("the address of the region", "NULL")
            content = ctypes.string_at(data, _slot(table, "length")(region.address) + 1)
        finally:
            region.cleanup()
        if content[-1]:
            raise MismatchError("a NUL after the region, which some callers read as a C string", repr(content[-1:]))
        return content[:-1]

    def create_dir(self, uri: str) -> None:
        self._on("create_dir", uri)

    def recursively_create_dir(self, uri: str) -> None:
        self._on("recursively_create_dir", uri)

    def delete_file(self, uri: str) -> None:
        self._on("delete_file", uri)

    def delete_dir(self, uri: str) -> None:
        self._on("delete_dir", uri)

    def delete_recursively(self, uri: str) -> tuple[int, int]:
        files, dirs = _junk(c_uint64()), _junk(c_uint64())
        try:
            self._on("delete_recursively", uri, addressof(files), addressof(dirs))
        except StatusError as error:
            failure = TreeRemainsError(error.code, error.message)
            failure.counts = files.value, dirs.value
            raise failure from None
        return files.value, dirs.value

    def rename_file(self, source: str, target: str) -> None:
        self._on("rename_file", source, self._translate(target))

    def copy_file(self, source: str, target: str) -> None:
        self._on("copy_file", source, self._translate(target))

    def path_exists(self, uri: str) -> None:
        self._on("path_exists", uri)

    def paths_exist(self, uris: Sequence[str], with_statuses: bool) -> tuple[bool, list[Code]]:
        names = (c_char_p * len(uris))(*map(self._translate, uris))
        statuses = [Status() for _ in uris if with_statuses]
        array = (c_void_p * len(statuses))(*(status.address for status in statuses))
        out = addressof(array) if with_statuses else None
        found = _slot(self._ops, "paths_exist")(self._self.address, addressof(names), len(uris), out)
        return found, [Code(status.code) for status in statuses]

    def stat(self, uri: str) -> Stat:
        out = _junk(structs.TF_FileStatistics())
        unset = out.length
        self._on("stat", uri, addressof(out))
        flag = bytes(out)[structs.TF_FileStatistics.is_directory.offset]
        for field, is_unset in (
            ("length", out.length == unset),
            ("mtime_nsec", out.mtime_nsec == unset),
            ("is_directory", flag == _JUNK),
        ):
            if is_unset:
                raise MismatchError("stat to set every field", f"{field} left uninitialised")
        return Stat(size=out.length, is_dir=out.is_directory, mtime=out.mtime_nsec / 1e9)

    def is_directory(self, uri: str) -> None:
        if not self._on("is_directory", uri):
            raise MismatchError("false to come with an error, since TensorFlow reads only the status", "false with OK")

    def get_file_size(self, uri: str) -> int:
        return int(self._on("get_file_size", uri))

    def get_children(self, uri: str) -> list[str]:
        return self._names("get_children", self._translate(uri))

    def get_matching_paths(self, pattern: str) -> list[str]:
        return self._names("get_matching_paths", pattern.encode())

    def _names(self, slot: str, argument: bytes) -> list[str]:
        out = c_void_p()
        count = _call(self._ops, slot, self._self.address, argument, addressof(out))
        if count < 0 or (count and not out.value):
            raise MismatchError(f"a count and an array from {slot}", f"the count {count} and {out.value} with OK")
        if not out.value:
            return []
        names = [_take_string(name, slot) for name in (c_void_p * count).from_address(out.value)]
        memory.free(out.value)
        return [name.decode(errors="replace") for name in names]

    def flush_caches(self) -> None:
        _slot(self._ops, "flush_caches")(self._self.address)
