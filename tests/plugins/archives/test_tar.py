"""A tar's compression is found from its content, its links are followed, and damage is never silent."""

import gzip
import io
import sys
import tarfile

import fsspec.compression
import pytest

from tests.plugins.archives.making import tar_of
from tests.support.schemes import Scheme, fails, noise
from tffs.plugins.archives import Tar
from tffs.plugins.fsspec.factory import Factory

pytestmark = pytest.mark.every_version


@pytest.mark.parametrize("compression", [None, "gzip", "bz2", "xz", "zstd", "lz4"])
@pytest.mark.parametrize("name", ["download", "a.tar.gz"])
def test_compression_is_found_whatever_the_name(tmp_path, name, compression):
    with fsspec.open(tmp_path / name, "wb", compression=compression) as file:
        file.write(tar_of({"f": b"data"}, "w").getvalue())
    assert Scheme("tar", fo=tmp_path / name).read("f") == b"data"


def test_names_are_cleaned_and_links_that_lead_nowhere_are_left_out_with_a_warning(caplog):
    members = {"./d/a": b"data", "/abs": b"x", "../up": b"y", "../abs": b"z", "./d/link": "a"}
    broken = {"dangling": "nowhere", "loop": "loop", "outside": "../abs", "absolute": "/abs", "through": "abs/"}
    scheme = Scheme("tar", fo=tar_of(members | broken, "w"))
    assert (scheme.get_children(""), scheme.get_children("d")) == (["abs", "d", "up"], ["a", "link"])
    assert (scheme.stat("d/link").size, scheme.read("d/link"), scheme.read("abs")) == (4, b"data", b"x")
    assert [message for message in caplog.messages if "5 links, such as 'dangling'" in message]


def test_walk_through_links_that_form_cycles_ends():
    scheme = Scheme("tar", fo=tar_of({"a/f": b"data", "a/b": "../b", "b/a": "../a", "here": ".", "a/up": ".."}))
    assert (scheme.get_children("here/a"), scheme.read("here/a/b/a/up/a/f")) == (["b", "f"], b"data")
    paths = [""]
    for path in paths:
        paths += [f"{path}/{name}" for name in scheme.get_children(path)] if scheme.stat(path).is_dir else []
        assert len(paths) < 100


def test_indexing_links_takes_linear_work():
    def calls(count):
        files = {f"blobs/{index}": b"" for index in range(count)}
        links = {f"train/{index}": f"../blobs/{index}" for index in range(count)}
        factory, events = Factory(fsspec.get_filesystem_class("tar"), (), {"fo": tar_of(files | links, "w")}), []
        sys.setprofile(lambda frame, event, argument: events.append(event))
        try:
            plugin = Tar(factory)
        finally:
            sys.setprofile(None)
        assert len(list(plugin.listdir("train"))) == count
        return len(events)

    assert calls(200) < 4.5 * calls(50)


PLAIN = tar_of({"a": noise(40_000), "b": b"second"}, "w").getvalue()
SECOND_HEADER = PLAIN.index(b"second") - 512
GZIPPED = gzip.compress(PLAIN, 0)


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(PLAIN[:20_000], id="cut-in-a-member"),
        pytest.param(PLAIN[: SECOND_HEADER + 200], id="cut-in-a-header"),
        pytest.param(PLAIN[:SECOND_HEADER] + b"c" + PLAIN[SECOND_HEADER + 1 :], id="changed-header"),
        pytest.param(GZIPPED[:30_000], id="cut-gzip"),
        pytest.param(GZIPPED.replace(b"second", b"sekond"), id="changed-gzip"),
    ],
)
def test_damage_is_an_error_and_not_a_shorter_listing(data):
    with fails("FAILED_PRECONDITION", "damaged"):
        Scheme("tar", fo=io.BytesIO(data), retries=0).get_children("")


def test_header_that_claims_gigabytes_is_refused_unread():
    header = tarfile.TarInfo("././@LongLink")
    header.type, header.size = tarfile.GNUTYPE_LONGNAME, 4 << 30
    with fails("FAILED_PRECONDITION", "limit is 16 MiB"):
        Scheme("tar", fo=io.BytesIO(gzip.compress(header.tobuf(tarfile.GNU_FORMAT)))).stat("f")
