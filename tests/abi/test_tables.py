"""The tables, called through their C function pointers, without TensorFlow."""

import ctypes
from ctypes import addressof, c_char_p, c_uint64, c_void_p
from types import SimpleNamespace

import pytest

import tffs
from tffs import Code
from tffs.abi import Status, Tables
from tffs.host.ffi import memory, structs

pytestmark = pytest.mark.every_version

CONTENT = b"0123456789"


def call(slot, *arguments):
    status = Status()
    return slot(*arguments, status.address), status


def filesystem(**methods):
    return Tables(SimpleNamespace(**methods)).filesystem


def raising(error):
    def method(*arguments):
        raise error

    return method


def read(offset, size, **methods):
    """One read, into a buffer with a spare byte. Returns the count, the status and the whole buffer."""
    tables = Tables(SimpleNamespace(new_random_access_file=lambda uri: SimpleNamespace(**methods)))
    handle, buffer = c_void_p(), ctypes.create_string_buffer(b"#" * (size + 1), size + 1)
    assert call(tables.filesystem.new_random_access_file, None, b"x://f", addressof(handle))[1].code is Code.OK
    count, status = call(tables.random_access_file.read, addressof(handle), offset, size, addressof(buffer))
    tables.random_access_file.cleanup(addressof(handle))
    return count, status, buffer.raw


def by_threes(offset, size):
    return CONTENT[offset : offset + min(size, 3)]


def test_every_slot_is_filled():
    tables = Tables(object())
    slots = [
        getattr(table, name)
        for kind in structs.TABLES
        for table in [getattr(tables, kind)]
        for name, _ in table._fields_
    ]
    assert len(slots) == 22 + 2 + 6 + 3
    assert all(ctypes.cast(slot, c_void_p).value for slot in slots)


@pytest.mark.parametrize(
    ("offset", "size", "count", "code", "buffer"),
    [
        (1, 8, 8, Code.OK, b"12345678#"),
        (6, 4, 4, Code.OK, b"6789#"),
        (6, 5, 4, Code.OUT_OF_RANGE, b"6789##"),
        (10, 1, 0, Code.OUT_OF_RANGE, b"##"),
        (99, 1, 0, Code.OUT_OF_RANGE, b"##"),
    ],
)
def test_short_reads_are_continued_to_the_end(offset, size, count, code, buffer):
    result, status, filled = read(offset, size, read=by_threes)
    assert (result, status.code, filled) == (count, code, buffer)


def test_read_of_nothing_asks_for_nothing():
    count, status, _ = read(99, 0, read=raising(AssertionError()))
    assert (count, status.code) == (0, Code.OK)


def test_offset_past_4_gib_arrives_whole():
    offset = (5 << 32) + 7
    assert read(offset, 11, read=lambda at, size: str(at).encode())[2] == b"%d#" % offset


def test_fill_writes_to_the_callers_buffer():
    def fill(offset, buffer):
        buffer[:2] = b"ab"
        return 2

    count, status, buffer = read(0, 3, fill=fill)
    assert (count, status.code, buffer) == (2, Code.OUT_OF_RANGE, b"ab##")


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (FileNotFoundError("gone"), Code.NOT_FOUND),
        (PermissionError("no"), Code.PERMISSION_DENIED),
        (TimeoutError(), Code.DEADLINE_EXCEEDED),
        (ConnectionResetError(), Code.UNAVAILABLE),
        (OSError(28, "full"), Code.RESOURCE_EXHAUSTED),
        (MemoryError(), Code.RESOURCE_EXHAUSTED),
        (KeyError("key"), Code.UNKNOWN),
        (EOFError(), Code.UNKNOWN),
        (StopIteration(), Code.UNKNOWN),
        (GeneratorExit(), Code.UNKNOWN),
        (tffs.StatusError(Code.DATA_LOSS, "torn"), Code.DATA_LOSS),
        (tffs.StatusError(Code.OUT_OF_RANGE, "stray"), Code.UNKNOWN),
        (tffs.StatusError(Code.OK, "fine"), Code.UNKNOWN),
    ],
    ids=repr,
)
def test_exception_becomes_a_status_and_never_a_clean_end(error, code):
    count, status, _ = read(0, 4, read=raising(error))
    assert (count, status.code) == (-1, code)
    assert status.message.startswith("read x://f: ")


@pytest.mark.parametrize("result", [None, "text", 4, [1], b"too many"], ids=repr)
def test_wrong_result_of_read_is_an_error(result):
    count, status, buffer = read(0, 4, read=lambda offset, size: result)
    assert (count, status.code, buffer) == (-1, Code.INTERNAL, b"#####")


@pytest.mark.parametrize("result", [None, b"ab", True, -1, 5, 2.0], ids=repr)
def test_wrong_result_of_fill_is_an_error(result):
    count, status, _ = read(0, 4, fill=lambda offset, buffer: result)
    assert (count, status.code) == (-1, Code.INTERNAL)


@pytest.mark.parametrize(
    ("slot", "result"),
    [
        ("stat", {"size": 1}),
        ("stat", tffs.Stat(size=None)),
        ("get_children", "abc"),
        ("get_children", None),
        ("get_matching_paths", [1]),
        ("get_children", ["a\0b"]),
        ("new_random_access_file", None),
        ("new_writable_file", 3),
        ("new_read_only_memory_region_from_file", "text"),
    ],
)
def test_wrong_result_of_other_slots_is_an_error(slot, result):
    out = ctypes.create_string_buffer(32)
    table = filesystem(**{slot: lambda uri: result})
    assert call(getattr(table, slot), None, b"x://f", addressof(out))[1].code is Code.INTERNAL


def test_missing_method_is_unimplemented():
    status = call(filesystem().rename_file, None, b"x://a", b"x://b")[1]
    assert (status.code, status.message) == (
        Code.UNIMPLEMENTED,
        "rename x://a to x://b: this filesystem has no rename_file()",
    )


@pytest.mark.parametrize("url", ["me:hunter2@host/a?sig=hunter2", "hunter2@host/a", "host/a?hunter2"])
def test_message_holds_no_secret(url):
    table = filesystem(path_exists=raising(OSError(f"GET https://{url} failed")))
    message = call(table.path_exists, None, b"x://f?token=hunter2")[1].message
    assert "x://f" in message
    assert "host/a" in message
    assert "hunter2" not in message


def test_file_is_no_directory_by_its_status():
    result, status = call(filesystem(is_directory=lambda uri: False).is_directory, None, b"x://f")
    assert (result, status.code) == (False, Code.FAILED_PRECONDITION)


def test_stat_sets_every_field():
    out = structs.TF_FileStatistics(-1, -1, True)
    call(filesystem(stat=lambda uri: tffs.Stat(size=5 << 32, mtime=1.5)).stat, None, b"x://f", addressof(out))
    assert (out.length, out.mtime_nsec, out.is_directory) == (5 << 32, 1_500_000_000, False)


def test_undeleted_counters_are_always_set():
    for method, expected in ((lambda uri: None, (0, 0)), (raising(FileNotFoundError()), (0, 1))):
        files, dirs = c_uint64(77), c_uint64(77)
        call(
            filesystem(delete_recursively=method).delete_recursively, None, b"x://d", addressof(files), addressof(dirs)
        )
        assert (files.value, dirs.value) == expected


def test_listing_and_translated_name_can_be_freed_by_libc():
    table = filesystem(get_children=lambda uri: iter(["é", "\udcff"]))
    out = c_void_p()
    assert call(table.get_children, None, b"x://d", addressof(out))[0] == 2
    name = table.translate_name(None, b"x://host/a")
    strings = [*(c_void_p * 2).from_address(out.value), name]
    assert [c_char_p(string).value for string in strings] == ["é".encode(), b"\xff", b"x://host/a"]
    for address in (*strings, out.value):
        memory.free(address)


def test_appends_of_every_size_arrive_and_nothing_may_come_with_null():
    received = bytearray()
    tables = Tables(SimpleNamespace(new_writable_file=lambda uri: SimpleNamespace(append=received.extend)))
    handle = c_void_p()
    call(tables.filesystem.new_writable_file, None, b"x://f", addressof(handle))
    pieces = [b"a\0b", b"\0" * 100_000]
    for data in pieces:
        source = ctypes.create_string_buffer(data)
        assert call(tables.writable_file.append, addressof(handle), addressof(source), len(data))[1].code is Code.OK
    assert call(tables.writable_file.append, addressof(handle), None, 0)[1].code is Code.OK
    tables.writable_file.cleanup(addressof(handle))
    assert received == b"".join(pieces)


def test_region_is_aligned_and_followed_by_nul():
    tables = Tables(SimpleNamespace(new_read_only_memory_region_from_file=lambda uri: b"abcd"))
    handle, region = c_void_p(), tables.read_only_memory_region
    call(tables.filesystem.new_read_only_memory_region_from_file, None, b"x://f", addressof(handle))
    address = region.data(addressof(handle))
    assert (address % 64, ctypes.string_at(address, 5), region.length(addressof(handle))) == (0, b"abcd\0", 4)
    region.cleanup(addressof(handle))
