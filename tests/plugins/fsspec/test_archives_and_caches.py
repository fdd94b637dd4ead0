"""Archives are read in linear time, and caches never serve a wrong byte."""

import io
import os
import random
import tarfile
import tempfile
import zipfile

import fsspec
import pytest

from tests.plugins.web import Relay
from tests.support.schemes import Scheme, fails, noise, read_at, read_on

MEMBERS = {f"shard-{index:02}": noise(200_000, index) for index in range(30)}


class Counted(io.BytesIO):
    count = 0

    def read(self, size=-1):
        data = super().read(size)
        self.count += len(data)
        return data


def tar_of(members, mode="w:gz"):
    file = Counted()
    with tarfile.open(fileobj=file, mode=mode) as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            if isinstance(content, str):
                entry.type, entry.linkname = tarfile.SYMTYPE, content
                content = b""
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    file.seek(0)
    return file


def zip_of(members, compression=zipfile.ZIP_DEFLATED):
    file = Counted()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file


@pytest.mark.every_version
def test_compressed_zip_member_is_read_in_one_pass():
    file = zip_of({"big": (content := b"".join(MEMBERS.values()))})
    assert Scheme(fsspec.filesystem("zip", fo=file)).read("big", step=20_000) == content
    assert file.count < 1.1 * len(content)


@pytest.mark.every_version
def test_compressed_tar_is_scanned_without_a_temporary_file(monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", None)
    scheme = Scheme("tar", fo=(file := tar_of(MEMBERS)), compression="gzip")
    for _ in range(epochs := 4):
        assert {name: scheme.read(name, step=20_000) for name in MEMBERS} == MEMBERS
    assert file.count < (epochs + 1.1) * len(file.getvalue())


@pytest.mark.every_version
def test_shuffled_and_interleaved_members_of_a_compressed_tar_take_linear_time():
    scheme = Scheme("tar", fo=(file := tar_of(MEMBERS)), compression="gzip")
    readers = {name: scheme.open(name) for name in random.Random(1).sample(list(MEMBERS), len(MEMBERS))}
    for offset in range(0, 200_000, 20_000):
        for name, reader in readers.items():
            assert read_at(reader, offset, 20_000) == MEMBERS[name][offset : offset + 20_000]
    assert file.count < 7 * len(file.getvalue())


def test_tar_names_are_cleaned_and_links_followed():
    members = {"./d/a": b"data", "/abs": b"x", "./d/link": "a", "dangling": "nowhere", "loop": "loop"}
    scheme = Scheme("tar", fo=tar_of(members, "w"))
    assert (scheme.get_children(""), scheme.get_children("d")) == (["abs", "d"], ["a", "link"])
    assert (scheme.stat("d/link").size, scheme.read("d/link")) == (4, b"data")


def test_damaged_zip_member_is_data_loss():
    damaged = zip_of({"f": b"good data" * 100}, zipfile.ZIP_STORED).getvalue().replace(b"good", b"evil", 1)
    with fails("DATA_LOSS"):
        Scheme("zip", fo=io.BytesIO(damaged)).read("f")


@pytest.mark.parametrize("kind", ["zip", "tar"])
@pytest.mark.parametrize("content", [None, b"no archive" * 100], ids=["missing", "damaged"])
def test_unusable_archive_does_not_make_its_members_look_missing(tmp_path, kind, content):
    if content:
        (tmp_path / "a").write_bytes(content)
    with fails("FAILED_PRECONDITION", "damaged" if content else "does not exist"):
        Scheme(kind, fo=str(tmp_path / "a")).stat("f")


def test_relative_archive_path_outlasts_a_change_of_directory(tmp_path, monkeypatch):
    (tmp_path / "a[1].zip").write_bytes(zip_of({"f": b"data"}).getvalue())
    monkeypatch.chdir(tmp_path)
    scheme = Scheme("zip", fo="a[1].zip")
    monkeypatch.chdir("/")
    assert scheme.read("f") == b"data"


def test_remote_archive_goes_on_after_its_connection_is_cut(sftp):
    (sftp.folder / "a.zip").write_bytes(zip_of(MEMBERS).getvalue())
    with Relay(sftp.options["port"]) as relay:
        options = sftp.options | {"port": relay.port}
        reader = Scheme("zip", fo=f"{sftp.base}/a.zip", target_protocol="sftp", target_options=options).open("shard-03")
        start = read_at(reader, 0, 1000)
        relay.cut()
        assert start + read_on(reader, 1000) == MEMBERS["shard-03"]


def downloads(site):
    return sum(headers["Range"] != "bytes=0-0" for _, headers in site.requests)


@pytest.mark.parametrize("layer", ["filecache", "simplecache", "blockcache"])
@pytest.mark.parametrize("ranges", [True, False])
def test_cache_serves_a_second_job_and_notices_a_new_version(site, tmp_path, layer, ranges):
    def job():
        return Scheme(layer, site.host, target_protocol="http", cache_storage=str(tmp_path / "cache"))

    site.ranges, site.cuts = ranges, 2
    (site.folder / "f").write_bytes(old := noise(9 << 20))
    assert job().read("f") == old
    site.requests.clear()
    assert job().read("f") == old
    assert downloads(site) == 0
    (site.folder / "f").write_bytes(new := noise(9 << 20, 1))
    assert job().read("f") == new
    assert sum(path.stat().st_size for path in (tmp_path / "cache").rglob("*") if path.is_file()) == len(new)


def test_cache_instance_over_sftp_reads_writes_and_is_never_stale(sftp, tmp_path):
    remote = fsspec.filesystem("sftp", **sftp.options, skip_instance_cache=True)
    scheme = Scheme(fsspec.filesystem("simplecache", fs=remote, cache_storage=str(tmp_path)), sftp.base)
    for content in (b"step 1", b"step 2"):  # The same size, and most likely the same second.
        scheme.write("checkpoint", content)
        assert scheme.read("checkpoint") == (sftp.folder / "checkpoint").read_bytes() == content
    os.utime(sftp.folder / "checkpoint", (1e9, 1e9))
    assert scheme.read("checkpoint") == b"step 2"
    assert [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()] == [b"step 2"]
    (sftp.folder / "checkpoint").unlink()
    with fails("NOT_FOUND"):
        scheme.read("checkpoint")
