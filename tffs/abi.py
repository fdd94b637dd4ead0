"""TensorFlow's filesystem function tables, built from Python callables.

`Tables(operations)` takes any object whose methods are named after the slots of `TF_FilesystemOps`, and
`tffs.register(scheme, tables)` hands the result to TensorFlow. A method gets URIs as the caller wrote them, and raises
to fail. A missing one is UNIMPLEMENTED.

| Method | Returns |
|---|---|
| `new_random_access_file(uri)` | A reader |
| `new_writable_file(uri)`, `new_appendable_file(uri)` | A writer |
| `new_read_only_memory_region_from_file(uri)` | The file's bytes |
| `create_dir(uri)`, `recursively_create_dir(uri)`, `delete_file(uri)`, `delete_dir(uri)` | Nothing |
| `delete_recursively(uri)` | Nothing. An exception may carry `undeleted_files` and `undeleted_dirs` |
| `rename_file(source, target)`, `copy_file(source, target)`, `path_exists(uri)`, `flush_caches()` | Nothing |
| `stat(uri)` | A `Stat` |
| `is_directory(uri)` | A bool |
| `get_file_size(uri)` | An int |
| `get_children(uri)`, `get_matching_paths(pattern)` | Bare names; whole URIs |

A reader has `read(offset, size)`, which is called again after a short result until it returns no bytes, or
`fill(offset, buffer)`, which returns a count that is short only at the end of the file. A writer has `append(data)`,
`tell()`, `flush()`, `sync()` and `close()`. Either may have `cleanup()`. A buffer is valid only during the call.
"""

import contextlib
import ctypes
import inspect
import logging
import operator
from collections.abc import Callable, Iterable
from ctypes import c_char_p, c_uint64, c_void_p
from typing import Any, TypeVar

from tffs.base import Stat
from tffs.errors import Code, StatusError, cause_of, code_of, redact_uri
from tffs.host import open_writers, switch_interval
from tffs.host.exit import teardown_slots
from tffs.host.ffi import memory, structs, thread_states
from tffs.host.ffi.guard import guard, guard_append
from tffs.host.ffi.handles import OpenFile, fast_writers, readers, regions, writers
from tffs.host.ffi.status import Status, set_status
from tffs.host.gc import deferred_calls, detect

__all__ = ["Status", "Tables", "set_status"]

log = logging.getLogger("tffs")

_Table = TypeVar("_Table", bound=ctypes.Structure)
_Body = TypeVar("_Body", bound=Callable[..., object])

_ORDINARY = frozenset({Code.NOT_FOUND, Code.FAILED_PRECONDITION, Code.CANCELLED})

# Appends below this size are copied to `bytes`, which a writer may keep.
_SMALL_APPEND = 1 << 14
_LARGE_READ = 4 << 20


class Tables:
    """The four tables of one scheme. Every slot is filled, because TensorFlow's defaults can destroy data."""

    def __init__(self, operations: object) -> None:
        self.operations = operations
        self._slots = _FilesystemSlots(operations)
        self.filesystem = _table(structs.TF_FilesystemOps, self._slots)
        self.random_access_file = _table(structs.TF_RandomAccessFileOps, _ReaderSlots)
        self.writable_file = _table(structs.TF_WritableFileOps, _WriterSlots)
        self.read_only_memory_region = _table(structs.TF_ReadOnlyMemoryRegionOps, _RegionSlots)
        self._built = self._addresses()

    def _copy(self) -> "Tables":
        """Tables that can be redirected on their own. Slots that hold a C callback of the user's keep it."""
        copied = Tables(self.operations)
        for table, slot in self._own_callbacks():
            setattr(getattr(copied, table), slot, getattr(getattr(self, table), slot))
        return copied

    def _own_callbacks(self) -> dict[tuple[str, str], int | None]:
        """The address in each slot that was filled with something else after the tables were built."""
        return {place: address for place, address in self._addresses().items() if address != self._built[place]}

    def _addresses(self) -> dict[tuple[str, str], int | None]:
        tables = {name: getattr(self, name) for name in structs.TABLES}
        slots = [(name, slot) for name, table in tables.items() for slot, *_ in table._fields_]
        return {(name, slot): ctypes.cast(getattr(tables[name], slot), c_void_p).value for name, slot in slots}

    def redirect(self, operations: object) -> None:
        """Send later calls to other operations. Files that are open stay with the ones that opened them."""
        self._slots.operations = operations


def _table(kind: type[_Table], slots: object) -> _Table:
    table = kind()
    for name, prototype, *_ in kind._fields_:
        body = getattr(slots, name)
        callback = guard(prototype, body, body.failed, teardown_slots.body(name, *body.refusal))
        setattr(table, name, guard_append(prototype, callback, fast_writers) if name == "append" else callback)
    return table


def _release_frames(error: BaseException | None) -> None:
    """A traceback leads to the caller's frames, and would keep the files in them open until a garbage collection."""
    while error:
        if isinstance(error, StatusError):
            error.__traceback__ = None
        error = error.__context__


def _slot(
    verb: str,
    *,
    files: dict[int, OpenFile] | None = None,
    on_failure: object = None,
    status: bool = True,
    hidden: bool = False,
) -> Callable[[_Body], _Body]:
    """Say how a slot fails. `hidden` marks those whose errors some TensorFlow caller drops, so they are logged too."""

    def failed(error: BaseException, arguments: tuple[Any, ...]) -> object:
        code, message = Code.UNKNOWN, verb
        with contextlib.suppress(BaseException):
            code = code_of(error)
            if files is None:
                uris = [_text(uri) for uri in arguments if isinstance(uri, bytes)]
            else:
                uris = [files[arguments[0]].uri if arguments[0] in files else "a closed file"]
            message = f"{verb} {' to '.join(map(redact_uri, uris))}: {cause_of(error, *uris)}"
        if status:
            set_status(arguments[-1], code, message)
        with contextlib.suppress(BaseException):
            if not status or (
                hidden and code not in _ORDINARY and not isinstance(error, deferred_calls.StillRunningError)
            ):
                log.error("tffs: %s: %s", code.name, message)
            _release_frames(error)
        return on_failure

    def mark(body: _Body) -> _Body:
        body.failed, body.refusal = failed, (status, on_failure)  # type: ignore[attr-defined]
        return body

    return mark


def _text(raw: bytes) -> str:
    return raw.decode(errors="surrogateescape")


def _wrong_result(method: str, expected: str, result: object) -> StatusError:
    return StatusError(Code.INTERNAL, f"{method}() must return {expected}, not {type(result).__name__}")


def _count(method: str, result: Any, limit: int = 2**63 - 1) -> int:
    if type(result) is int and 0 <= result <= limit:
        return result
    if isinstance(result, bool) or not hasattr(result, "__index__"):
        raise _wrong_result(method, "an int", result)
    if not 0 <= result <= limit:
        raise StatusError(Code.INTERNAL, f"{method}() returned {result}, which is outside 0 to {limit}")
    return operator.index(result)


def _bytes(method: str, result: Any) -> memoryview:
    try:
        return memoryview(result).cast("B")
    except TypeError:
        raise _wrong_result(method, "bytes", result) from None


def _method(owner: object, name: str) -> Any:
    try:
        method = getattr(owner, name)
    except AttributeError:
        raise StatusError(Code.UNIMPLEMENTED, f"this filesystem has no {name}()") from None
    # Calling an `async def` would do nothing, and look like success. The flag is much quicker than `inspect`.
    code = getattr(method, "__code__", None)
    if code.co_flags & inspect.CO_COROUTINE if code else inspect.iscoroutinefunction(method):
        raise StatusError(Code.INTERNAL, f"{name}() is an `async def`, which only a plugin may have, not raw tables")
    return method


def _give_names(method: str, names: Iterable[str], out: int) -> int:
    if isinstance(names, str | bytes) or not isinstance(names, Iterable):
        raise _wrong_result(method, "a list of str", names)
    encoded = []
    for name in names:
        if not isinstance(name, str) or "\0" in name:
            raise _wrong_result(method, "names that are str and hold no NUL", name)
        encoded.append(name.encode(errors="surrogateescape"))
    c_void_p.from_address(out).value = memory.copy_strings(encoded)
    return len(encoded)


class _FilesystemSlots:
    """The bodies of `TF_FilesystemOps`."""

    def __init__(self, operations: object) -> None:
        self.operations = operations

    def _call(self, name: str, *uris: bytes) -> Any:
        return deferred_calls.call(_method(self.operations, name), name, list(map(_text, uris)))

    def _open(self, name: str, uri: bytes, handle: int, *methods: str) -> OpenFile:
        file = self._call(name, uri)
        for method in methods:
            if hasattr(file, method):
                _method(file, method)
                return OpenFile(file, _text(uri), handle)
        raise _wrong_result(name, f"an object with {methods[0]}()", file)

    @_slot("start")
    def init(self, filesystem: int, status: int) -> None:
        """Nothing to do: a plugin is built on first use."""

    @_slot("stop", status=False)
    def cleanup(self, filesystem: int) -> None:
        """Nothing to do: TensorFlow keeps a filesystem until the process ends."""

    @_slot("open", hidden=True)
    def new_random_access_file(self, filesystem: int, uri: bytes, handle: int, status: int) -> None:
        readers[handle] = self._open("new_random_access_file", uri, handle, "read", "fill")

    @_slot("create")
    def new_writable_file(self, filesystem: int, uri: bytes, handle: int, status: int) -> None:
        open_writers.opened(self._open("new_writable_file", uri, handle, "append"))

    @_slot("append to")
    def new_appendable_file(self, filesystem: int, uri: bytes, handle: int, status: int) -> None:
        open_writers.opened(self._open("new_appendable_file", uri, handle, "append"), is_append=True)

    @_slot("map")
    def new_read_only_memory_region_from_file(self, filesystem: int, uri: bytes, handle: int, status: int) -> None:
        name = "new_read_only_memory_region_from_file"
        content = _bytes(name, self._call(name, uri))
        if not content:
            raise StatusError(Code.INVALID_ARGUMENT, "an empty file cannot be mapped")
        address = memory.allocate_aligned(len(content) + 1)
        region = memory.view(address, len(content) + 1, memory.WRITABLE)
        region[:-1], region[-1] = content, 0  # Some callers read a region as a C string.
        regions[handle] = address, len(content)

    @_slot("mkdir")
    def create_dir(self, filesystem: int, uri: bytes, status: int) -> None:
        self._call("create_dir", uri)

    @_slot("makedirs")
    def recursively_create_dir(self, filesystem: int, uri: bytes, status: int) -> None:
        self._call("recursively_create_dir", uri)

    @_slot("remove")
    def delete_file(self, filesystem: int, uri: bytes, status: int) -> None:
        self._call("delete_file", uri)

    @_slot("rmdir")
    def delete_dir(self, filesystem: int, uri: bytes, status: int) -> None:
        self._call("delete_dir", uri)

    @_slot("rmtree")
    def delete_recursively(self, filesystem: int, uri: bytes, files_out: int, dirs_out: int, status: int) -> None:
        files, dirs = c_uint64.from_address(files_out), c_uint64.from_address(dirs_out)
        files.value = dirs.value = 0
        try:
            self._call("delete_recursively", uri)
        except BaseException as error:
            files.value, dirs.value = getattr(error, "undeleted_files", 0), getattr(error, "undeleted_dirs", 1)
            raise

    @_slot("rename")
    def rename_file(self, filesystem: int, source: bytes, target: bytes, status: int) -> None:
        self._call("rename_file", source, target)

    @_slot("copy")
    def copy_file(self, filesystem: int, source: bytes, target: bytes, status: int) -> None:
        self._call("copy_file", source, target)

    @_slot("look for", hidden=True)
    def path_exists(self, filesystem: int, uri: bytes, status: int) -> None:
        if self._call("path_exists", uri) is False:
            raise StatusError(Code.NOT_FOUND, "no such file or directory")

    @_slot("look for", on_failure=False, status=False)
    def paths_exist(self, filesystem: int, uris: int, count: int, statuses: int | None) -> bool:
        found = True
        for index in range(count):
            uri = (c_char_p * count).from_address(uris)[index] or b""
            spare = Status()
            status = (statuses and (c_void_p * count).from_address(statuses)[index]) or spare.address
            try:
                self.path_exists(filesystem, uri, status)
            except BaseException as error:
                found = False
                self.path_exists.failed(error, (uri, status))  # type: ignore[attr-defined]
        return found

    @_slot("stat", hidden=True)
    def stat(self, filesystem: int, uri: bytes, out: int, status: int) -> None:
        stat = self._call("stat", uri)
        if not isinstance(stat, Stat):
            raise _wrong_result("stat", "a tffs.Stat", stat)
        result = structs.TF_FileStatistics.from_address(out)
        result.length = _count("stat", stat.size)
        result.mtime_nsec = round(stat.mtime * 1e6) * 1000
        result.is_directory = stat.is_dir

    @_slot("isdir", on_failure=False, hidden=True)
    def is_directory(self, filesystem: int, uri: bytes, status: int) -> bool:
        # TensorFlow ignores the returned bool and reads only the status.
        if not self._call("is_directory", uri):
            raise StatusError(Code.FAILED_PRECONDITION, "not a directory")
        return True

    @_slot("size of", on_failure=-1, hidden=True)
    def get_file_size(self, filesystem: int, uri: bytes, status: int) -> int:
        return _count("get_file_size", self._call("get_file_size", uri))

    @_slot("translate", status=False)
    def translate_name(self, filesystem: int, uri: bytes) -> int:
        """Keep the URI whole. TensorFlow's default drops the host, which is the bucket."""
        return memory.copy_string(uri)

    @_slot("list", on_failure=-1)
    def get_children(self, filesystem: int, uri: bytes, out: int, status: int) -> int:
        return _give_names("get_children", self._call("get_children", uri), out)

    @_slot("glob", on_failure=-1, hidden=True)
    def get_matching_paths(self, filesystem: int, pattern: bytes, out: int, status: int) -> int:
        return _give_names("get_matching_paths", self._call("get_matching_paths", pattern), out)

    @_slot("flush the caches", status=False)
    def flush_caches(self, filesystem: int) -> None:
        if hasattr(self.operations, "flush_caches"):
            self._call("flush_caches")


class _ReaderSlots:
    """The bodies of `TF_RandomAccessFileOps`."""

    @staticmethod
    @_slot("release", files=readers, status=False)
    def cleanup(handle: int) -> None:
        reader = readers.pop(handle, None)
        if reader and hasattr(reader.file, "cleanup"):
            try:
                if detect.is_running_here():
                    deferred_calls.DeferredCall("release", reader.uri, reader.file.cleanup).run_for(0)
                else:
                    reader.file.cleanup()
            except BaseException as error:
                deferred_calls.report("release", reader.uri, error)

    @staticmethod
    @_slot("read", files=readers, on_failure=-1, hidden=True)
    def read(handle: int, offset: int, size: int, address: int, status: int) -> int:
        if not size:
            return 0
        file, uri = readers[handle].file, readers[handle].uri
        switch_interval.data_is_moving()
        thread_states.keep()
        if size >= _LARGE_READ:
            memory.prefer_huge_pages(address, size)
        buffer = memory.ADDRESS_SPACE[address : address + size]
        if hasattr(file, "fill"):
            count = _count("fill", file.fill(offset, buffer), size)
        else:
            count = 0
            while count < size and (data := _bytes("read", file.read(offset + count, size - count))):
                if len(data) > size - count:
                    raise StatusError(Code.INTERNAL, f"read() returned {len(data)} bytes when asked for {size - count}")
                buffer[count : count + len(data)] = data
                count += len(data)
        if count < size:
            set_status(
                status, Code.OUT_OF_RANGE, f"read {redact_uri(uri)}: the file ends after {count} of {size} bytes"
            )
        return count


class _WriterSlots:
    """The bodies of `TF_WritableFileOps`."""

    @staticmethod
    @_slot("release", files=writers, status=False)
    def cleanup(handle: int) -> None:
        open_writers.drop(handle)

    @staticmethod
    @_slot("write", files=writers, hidden=True)
    def append(handle: int, address: int, size: int, status: int) -> None:
        switch_interval.data_is_moving()
        if size >= _SMALL_APPEND:
            open_writers.append(writers[handle], memory.view(address, size, memory.READ_ONLY))
        elif size:
            open_writers.append(writers[handle], bytes(memory.ADDRESS_SPACE[address : address + size]))

    @staticmethod
    @_slot("tell", files=writers, on_failure=-1)
    def tell(handle: int, status: int) -> int:
        return _count("tell", _method(writers[handle].file, "tell")())

    @staticmethod
    @_slot("flush", files=writers)
    def flush(handle: int, status: int) -> None:
        open_writers.flush(writers[handle], "flush", _method(writers[handle].file, "flush"))

    @staticmethod
    @_slot("sync", files=writers)
    def sync(handle: int, status: int) -> None:
        open_writers.flush(writers[handle], "sync", _method(writers[handle].file, "sync"))

    @staticmethod
    @_slot("close", files=writers, hidden=True)
    def close(handle: int, status: int) -> None:
        open_writers.close(writers[handle], _method(writers[handle].file, "close"))


class _RegionSlots:
    """The bodies of `TF_ReadOnlyMemoryRegionOps`."""

    @staticmethod
    @_slot("unmap", status=False)
    def cleanup(handle: int) -> None:
        if handle in regions:
            memory.free(regions.pop(handle)[0])

    @staticmethod
    @_slot("find the data of", status=False)
    def data(handle: int) -> int:
        return regions[handle][0]

    @staticmethod
    @_slot("measure", on_failure=0, status=False)
    def length(handle: int) -> int:
        return regions[handle][1]
