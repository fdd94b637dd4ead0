"""fsspec's caching filesystems on tffs's cache, and the built-in plugins behind a cache that jobs share."""

import gc
import os
import tempfile

import fsspec
import pytest
from fsspec.implementations.sftp import SFTPFileSystem

import tffs
from tests.core.cache.jobs import blocks_in, wait_until
from tests.support.schemes import Scheme, fails, noise
from tffs.core.cache import settings
from tffs.core.cache.disk import block
from tffs.plugins import http

pytestmark = pytest.mark.usefixtures("roomy_disk")


def contents_of_blocks(directory):
    return [path.read_bytes()[: -block.TRAILER_SIZE] for path in blocks_in(directory)]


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
    assert [headers["Range"] for _, headers in site.requests] == [f"bytes=0-{http._PROBE_SIZE - 1}"]
    (site.folder / "f").write_bytes(new := noise(9 << 20, 1))
    assert job().read("f") == new
    assert b"".join(contents_of_blocks(tmp_path / "cache")) == new


def test_cache_instance_over_sftp_reads_writes_and_is_never_stale(sftp, tmp_path):
    remote = SFTPFileSystem(**sftp.options, skip_instance_cache=True)
    scheme = Scheme(fsspec.filesystem("simplecache", fs=remote, cache_storage=str(tmp_path)), sftp.base)
    for content in (b"step 1", b"step 2"):  # The same size, and most likely the same second.
        scheme.write("checkpoint", content)
        assert scheme.read("checkpoint") == (sftp.folder / "checkpoint").read_bytes() == content
    os.utime(sftp.folder / "checkpoint", (1e9, 1e9))
    assert scheme.read("checkpoint") == b"step 2"
    assert contents_of_blocks(tmp_path) == [b"step 2"]
    (sftp.folder / "checkpoint").unlink()
    with fails("NOT_FOUND"):
        scheme.read("checkpoint")


def test_cache_without_a_folder_leaves_nothing_behind(site, tmp_path, monkeypatch):
    (site.folder / "f").write_bytes(b"content")
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    scheme = Scheme("simplecache", site.host, target_protocol="http")
    assert scheme.read("f") == b"content"
    assert contents_of_blocks(next(temporary.iterdir())) == [b"content"]
    del scheme
    wait_until(lambda: gc.collect() >= 0 and not os.listdir(temporary))


@pytest.mark.parametrize("server", ["sftp", "ftp", "az"])
def test_second_job_fetches_nothing(request, tmp_path, monkeypatch, server):
    store = request.getfixturevalue(server)
    Scheme.on(store).write("f", content := noise(1_500_000))
    monkeypatch.setattr("tffs.core.cache.version._CLOCK_STEP_SECONDS", -1)
    request.addfinalizer(lambda: settings.replace("call", []))
    tffs.cache("lake://", tmp_path)
    assert Scheme.on(store).read("f") == content
    tffs.stats(reset=True)
    assert (job := Scheme.on(store)).get_children("") == ["f"]
    assert job.read("f") == content
    assert tffs.stats()["lake"]["read"]["requests"] == 0


class Remote(fsspec.AbstractFileSystem):
    """Every instance has a file of the same name, size and time. The environment chooses its content."""

    def info(self, path, **keywords):
        return {"name": path, "type": "file", "size": 3, "mtime": 1e9}

    def cat_file(self, path, start=None, end=None, **keywords):
        return os.environ["CONTENT"].encode()[start:end]


@pytest.mark.parametrize(
    ("hosts", "is_shared"), [(("a", "a"), True), (("a", "b"), False), ((None, None), False), (("default",) * 2, False)]
)
def test_unknown_filesystem_shares_only_with_the_same_named_host(tmp_path, monkeypatch, hosts, is_shared):
    for host, content in zip(hosts, ("one", "two"), strict=True):
        monkeypatch.setenv("CONTENT", content)
        remote = Remote(host=host, skip_instance_cache=True)
        found = Scheme(fsspec.filesystem("simplecache", fs=remote, cache_storage=str(tmp_path))).read("f")
    assert found == (b"one" if is_shared else b"two")
