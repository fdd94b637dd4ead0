"""Every way to name an fsspec backend, and URLs that go through the tffs scheme of their name."""

import io
import tarfile
import uuid
import zipfile

import fsspec
import pytest
from fsspec.implementations.local import LocalFileSystem
from fsspec.implementations.memory import MemoryFileSystem
from fsspec.implementations.zip import ZipFileSystem

import tffs
from tests.support.schemes import Scheme, fails
from tffs.plugins import fsspec as adapter
from tffs.schemes import registry


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


@pytest.fixture
def depot(tmp_path, monkeypatch):
    """The scheme depot://, which only tffs knows, mounted on a folder that holds archives."""
    (tmp_path / "a.zip").write_bytes(inner := zipped({"train/a": b"A"}))
    (tmp_path / "outer.zip").write_bytes(zipped({"inner.zip": inner}))
    (tmp_path / "train").mkdir()
    (tmp_path / "train/a").write_bytes(b"A")
    with tarfile.open(tmp_path / "a.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "train", "train")
    binding = registry.prepare("depot", "local", {"root": str(tmp_path)}, origin="test")
    monkeypatch.setitem(registry.bindings, "depot", binding)
    return tmp_path


@pytest.mark.parametrize(
    "plugin",
    [MemoryFileSystem, lambda: MemoryFileSystem(), "fsspec.implementations.memory:MemoryFileSystem"],
    ids=["class", "factory", "module:name"],
)
def test_filesystem_can_be_named_by_its_class_or_a_factory(plugin):
    Scheme(plugin).write(name := uuid.uuid4().hex, b"data")
    assert MemoryFileSystem().cat_file(name) == b"data"


def test_module_and_name_can_be_a_plugin_of_tffs():
    scheme = Scheme("tffs.plugins.memory:Memory")
    scheme.write("f", b"data")
    assert scheme.read("f") == b"data"


@pytest.mark.parametrize(
    ("plugin", "error", "words"),
    [
        ("no_such_module:Store", tffs.RegistrationError, "does not import.*no_such_module"),
        ("fsspec:Nothing", tffs.RegistrationError, "does not import.*Nothing"),
        ("s3://bucket/data", ValueError, "give the path as root"),
        ("zpi::s3://bucket/a.zip", tffs.RegistrationError, "did you mean 'zip'"),
        ("zip::", ValueError, "must end with"),
        ("zip::lake://a.zip", ValueError, "itself"),
    ],
)
def test_wrong_name_is_refused_at_once(plugin, error, words):
    with pytest.raises(error, match=words):
        Scheme(plugin)


@pytest.mark.parametrize(
    ("chain", "path"),
    [
        ("zip::depot://a.zip", "train/a"),
        ("zip://train::depot://a.zip", "a"),
        ("tar::depot://a.tar.gz", "train/a"),
        ("zip::zip://inner.zip::depot://outer.zip", "train/a"),
        ("zip::simplecache::depot://a.zip", "train/a"),
        ("simplecache::zip://train::depot://a.zip", "a"),
        ("simplecache::depot://train", "a"),
        ("dir::depot://train", "a"),
        ("zip::file://{folder}/a.zip", "train/a"),
        ("zip::{folder}/a.zip", "train/a"),
        ("simplecache::file://{folder}/train", "a"),
    ],
)
def test_chain_reaches_its_store(depot, chain, path):
    assert Scheme(chain.format(folder=depot)).read(path) == b"A"


def test_root_lies_inside_the_folder_of_a_chain(depot):
    assert Scheme("simplecache::depot://", root="train").get_children("") == ["a"]


def test_archive_at_a_url_is_fetched_with_the_settings_of_its_scheme(moto, monkeypatch):
    moto.client.put_object(Bucket=(bucket := moto.new_bucket()), Key="a.zip", Body=zipped({"a": b"A"}))
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    binding = registry.prepare("s3", None, {"endpoint_url": moto.url}, origin="test")
    monkeypatch.setitem(registry.bindings, "s3", binding)
    assert Scheme("zip", fo=f"s3://{bucket}/a.zip").read("a") == b"A"


def test_fsspec_keeps_a_link_that_has_settings_of_its_own(moto, monkeypatch):
    moto.client.put_object(Bucket=(bucket := moto.new_bucket()), Key="a.zip", Body=zipped({"a": b"A"}))
    monkeypatch.setitem(registry.bindings, "s3", registry.prepare("s3", "memory", {}, origin="test"))
    settings = {"endpoint_url": moto.url}
    assert Scheme("zip", fo=f"s3://{bucket}/a.zip", target_options=settings).read("a") == b"A"
    assert Scheme(f"zip::s3://{bucket}/a.zip", s3=settings).read("a") == b"A"


def test_archive_in_the_memory_of_fsspec_is_found():
    fsspec.filesystem("memory").pipe_file(name := uuid.uuid4().hex, zipped({"a": b"A"}))
    assert Scheme("zip", fo=f"memory://{name}").read("a") == b"A"


def test_subclass_is_used_in_place_of_the_plugin_for_its_base(tmp_path):
    class Guarded(LocalFileSystem):
        def _open(self, path, mode="rb", **keywords):
            if mode != "rb":
                raise PermissionError("this mount is read-only")
            return super()._open(path, mode, **keywords)

    (tmp_path / "f").write_text("precious")
    scheme = Scheme(Guarded(), str(tmp_path))
    with fails("PERMISSION_DENIED", "read-only"):
        scheme.write("f", b"lost")
    assert scheme.read("f") == b"precious"


def test_subclass_of_an_archive_is_used(depot):
    opened = []

    class Logged(ZipFileSystem):
        def _open(self, path, **keywords):
            opened.append(path)
            return super()._open(path, **keywords)

    assert Scheme(Logged, fo="depot://a.zip").read("train/a") == b"A"
    assert set(opened) == {"train/a"}


@pytest.mark.parametrize(
    ("options", "kind"),
    [({}, "SFTPFileSystem"), ({"key_filename": "k"}, "SFTPFileSystem"), ({"client_keys": ["k"]}, "SSHFileSystem")],
)
def test_installing_sshfs_takes_only_the_registrations_that_use_its_keywords(options, kind):
    pytest.importorskip("sshfs")
    (factory,) = adapter.for_protocol("sftp", {"host": "127.0.0.1", **options}).args
    assert factory.kind.__name__ == kind
