"""The names and compression methods of zips from other systems, and damaged ones."""

import bz2
import io
import lzma
import struct
import subprocess
import sys
import tracemalloc
import zipfile
import zlib

import fsspec.compression
import pytest

from tests.plugins.archives.making import zip_of, zip_with_method, zip_with_name
from tests.support.processes import program
from tests.support.schemes import Scheme, fails, noise, read_at
from tffs.host.ffi import isolation

pytestmark = pytest.mark.every_version


def unicode_path(stored, name):
    field = struct.pack("<BI", 1, zlib.crc32(stored)) + name.encode()
    return struct.pack("<HH", 0x7075, len(field)) + field


@pytest.mark.parametrize(
    ("stored", "settings", "path"),
    [
        pytest.param("set/flöte".encode(), {}, "set/flöte", id="macOS"),
        pytest.param("set/flöte".encode("cp437"), {"made_on_dos": True}, "set/flöte", id="Windows-Explorer"),
        pytest.param(rb"set\train\a", {"made_on_dos": True}, "set/train/a", id="PowerShell"),
        pytest.param(b"set/\x93\xfa", {"extra": unicode_path(b"set/\x93\xfa", "set/日")}, "set/日", id="WinZip"),
        pytest.param(b"set/renamed", {"extra": unicode_path(b"set/old", "set/old")}, "set/renamed", id="stale-field"),
    ],
)
def test_name_is_read_as_its_maker_meant_it(stored, settings, path):
    scheme = Scheme("zip", fo=zip_with_name(stored, **settings))
    parent, _, name = path.rpartition("/")
    assert (scheme.get_children(parent), scheme.read(path)) == ([name], b"data")


def test_unix_time_wins_over_the_local_time():
    scheme = Scheme("zip", fo=zip_with_name(b"timed", extra=struct.pack("<HHBI", 0x5455, 5, 1, 1_700_000_001)))
    assert scheme.stat("timed").mtime == 1_700_000_001


def deflate64(content):
    isolation.preload("inflate64")
    import inflate64

    deflater = inflate64.Deflater()
    return deflater.deflate(content) + deflater.flush()


def zstandard(content):
    with fsspec.compression.compr["zstd"](file := io.BytesIO(), mode="wb") as compressor:
        compressor.write(content)
    return file.getvalue()


def zip_in(method, content):
    own = {"deflate": zipfile.ZIP_DEFLATED, "lzma": zipfile.ZIP_LZMA}
    if method in own:
        return zip_of({"f": content}, own[method])
    number, compress = {
        "deflate64": (9, deflate64),
        "bzip2": (12, bz2.compress),
        "zstd": (93, zstandard),
        "xz": (95, lambda content: lzma.compress(content, preset=0)),
    }[method]
    return zip_with_method(number, content, compress(content))


METHODS = ["deflate", "deflate64", "bzip2", "lzma", "zstd", "xz"]


@pytest.mark.parametrize("method", METHODS)
def test_member_is_read_whole_or_reported_as_damaged(method):
    content = noise(50_000) * 12  # Only Deflate64's window, and not Deflate's, reaches back that far.
    data = zip_in(method, content).getvalue()
    assert Scheme("zip", fo=io.BytesIO(data)).read("f", step=70_001) == content
    with fails("DATA_LOSS"):
        Scheme("zip", fo=io.BytesIO(data[:20_000] + bytes(8) + data[20_008:])).read("f")


@pytest.mark.parametrize("method", ["deflate64", "bzip2", "zstd", "xz"])
def test_memory_does_not_grow_with_what_a_member_expands_to(method):
    scheme = Scheme("zip", fo=zip_in(method, bytes(size := 32 << 20)))
    reader = scheme.open("f")
    tracemalloc.start()
    try:
        assert read_at(reader, 0, 10) == read_at(reader, size - 10, 100) == bytes(10)
        assert tracemalloc.get_traced_memory()[1] < size / 2
    finally:
        tracemalloc.stop()


def test_reading_deflate64_leaves_no_memory_behind():
    reader = Scheme("zip", fo=zip_in("deflate64", noise(size := 2 << 20))).open("f")
    tracemalloc.start()
    try:
        assert len(read_at(reader, size - 10, 10)) == 10
        assert tracemalloc.get_traced_memory()[0] < size / 2
    finally:
        tracemalloc.stop()


def test_member_that_is_shorter_than_stated_is_data_loss():
    with fails("DATA_LOSS", "stated size"):
        Scheme("zip", fo=zip_with_method(0, b"all of it", b"all")).read("f")


def test_damaged_stored_member_is_data_loss():
    damaged = zip_of({"f": b"good data" * 100}, zipfile.ZIP_STORED).getvalue().replace(b"good", b"evil", 1)
    with fails("DATA_LOSS"):
        Scheme("zip", fo=io.BytesIO(damaged)).read("f")


def test_method_that_cannot_be_read_is_named(monkeypatch):
    with fails("UNIMPLEMENTED", "ppmd"):
        Scheme("zip", fo=zip_with_method(98, b"a", b"a")).read("f")
    monkeypatch.setitem(sys.modules, "inflate64", None)
    with fails("UNIMPLEMENTED", "extra `archives`"):
        Scheme("zip", fo=zip_with_method(9, b"a", b"a")).read("f")


def test_encrypted_member_needs_an_instance_that_has_the_password(tmp_path):
    (tmp_path / "f").write_bytes(b"data")
    subprocess.run([program("zip"), "-qP", "sesame", "a.zip", "f"], cwd=tmp_path, check=True)
    with fails("UNIMPLEMENTED", "encrypted"):
        Scheme("zip", fo=str(tmp_path / "a.zip")).read("f")
    instance = fsspec.filesystem("zip", fo=io.BytesIO((tmp_path / "a.zip").read_bytes()))
    instance.zip.setpassword(b"sesame")
    assert Scheme(instance).read("f") == b"data"
