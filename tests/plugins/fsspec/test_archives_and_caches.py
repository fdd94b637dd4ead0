"""Caches never serve a wrong byte."""

import os

import fsspec
import pytest

from tests.support.schemes import Scheme, fails, noise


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
