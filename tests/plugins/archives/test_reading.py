"""Archives are read in linear time, from wherever they are, and never as a mixture of two versions."""

import gzip
import random
import socket
import tempfile

import fsspec
import pytest
from fsspec.implementations.sftp import SFTPFileSystem

from tests.plugins.archives.making import Counted, tar_of, zip_of
from tests.plugins.web import Relay, Site
from tests.support.schemes import Scheme, fails, noise, read_at, read_on
from tffs.schemes import registry

MEMBERS = {f"shard-{index:02}": noise(200_000, index) for index in range(30)}

fsspec.register_implementation("paramiko", SFTPFileSystem)  # Installing sshfs takes over the name `sftp`.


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
        reader = Scheme("zip", fo=f"{sftp.base}/a.zip", target_protocol="paramiko", target_options=options).open(
            "shard-03"
        )
        start = read_at(reader, 0, 1000)
        relay.cut()
        assert start + read_on(reader, 1000) == MEMBERS["shard-03"]


def test_tar_behind_the_users_own_decompressor_is_read_backwards_in_linear_time():
    scheme = Scheme("tar", fo=gzip.GzipFile(fileobj=(file := tar_of(MEMBERS))))
    assert {name: scheme.read(name) for name in reversed(MEMBERS)} == MEMBERS
    assert file.count < 7 * len(file.getvalue())


@pytest.mark.parametrize(("kind", "make"), [("zip", zip_of), ("tar", tar_of)])
@pytest.mark.parametrize("failure", [ConnectionResetError, socket.gaierror, EOFError])
def test_lost_connection_is_tried_again_and_not_taken_for_damage(kind, make, failure):
    class Flaky(Counted):
        failures = 2

        def read(self, size=-1):
            if self.failures:
                self.failures -= 1
                raise failure
            return super().read(size)

    assert Scheme(kind, fo=Flaky(make({"f": b"data"}).getvalue())).read("f") == b"data"


def test_archive_in_a_scheme_is_fetched_with_its_host_check(sftp, monkeypatch):
    (sftp.folder / "a.zip").write_bytes(zip_of({"f": b"data"}).getvalue())
    for scheme, policy in {"trusting": "auto_add", "strict": "reject"}.items():
        binding = registry.prepare(scheme, "sftp", sftp.options | {"host_key_policy": policy}, origin="test")
        monkeypatch.setitem(registry.bindings, scheme, binding)
    assert Scheme("zip", fo=f"trusting://{sftp.base}/a.zip").read("f") == b"data"
    with fails("UNAUTHENTICATED", "known_hosts"):
        Scheme("zip", fo=f"strict://{sftp.base}/a.zip").read("f")
    with fails("FAILED_PRECONDITION", "does not exist"):
        Scheme("zip", fo=f"trusting://{sftp.base}/absent.zip").read("f")


def test_local_archive_that_is_overwritten_gives_no_bytes_of_the_new_one(tmp_path):
    (path := tmp_path / "a.tar").write_bytes(tar_of({"f": b"old"}, "w").getvalue())
    scheme = Scheme("tar", fo=path)
    assert scheme.read("f") == b"old"
    path.write_bytes(tar_of(MEMBERS, "w").getvalue())
    with fails("ABORTED", "replaced"):
        scheme.read("f")


def test_remote_archive_that_is_replaced_during_an_outage_is_noticed(sftp):
    (sftp.folder / "a.tar").write_bytes(tar_of(MEMBERS, "w").getvalue())
    with Relay(sftp.options["port"]) as relay:
        options = sftp.options | {"port": relay.port}
        scheme = Scheme("tar", fo=f"{sftp.base}/a.tar", target_protocol="paramiko", target_options=options)
        assert scheme.read("shard-00") == MEMBERS["shard-00"]
        (sftp.folder / "a.tar").write_bytes(tar_of({"other": bytes(3 << 20)}, "w").getvalue())
        relay.cut()
        with fails("ABORTED", "replaced"):
            scheme.read("shard-09")


def test_missing_archive_at_a_signed_url_is_named_without_its_secrets(tmp_path):
    with Site(tmp_path) as site, fails("FAILED_PRECONDITION", r"does not exist: http://.*/a\.zip") as caught:
        Scheme("zip", fo=f"http://me:sesame@{site.host}/a.zip?signature=sesame").stat("f")
    assert "sesame" not in str(caught.value)
