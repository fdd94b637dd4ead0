"""Other people's backends and servers: checkpoints on each, and with `make backends` the whole compliance suite."""

import contextlib
import io
import json
import multiprocessing
import os
import re
import subprocess
import sys
import uuid

import pytest

from tests.plugins.fsspec import backends
from tests.plugins.servers import Store
from tests.plugins.vsftpd import vsftpd
from tests.support.processes import CHECKOUT, run_python
from tests.support.schemes import Scheme, fails, noise, write_config
from tffs.plugins.fsspec import for_protocol

SERVERS = {
    "smb": backends.samba,
    "sshfs": lambda folder: backends.openssh(),
    "webdav": backends.webdav,
    "gcs": lambda folder: backends.gcs_emulator(),
    "seaweedfs": backends.seaweedfs,
    "vsftpd": vsftpd,
}
S3_CLIENTS = ["pyarrow", "obstore", "opendalfs", "dir"]
if sys.version_info < (3, 12):
    S3_CLIENTS.remove("opendalfs")
NAMES = [*SERVERS, *S3_CLIENTS]

# The fault is in the library or the server. docs/stores/fsspec.md gives each reason.
KNOWN_FAILURES = {
    "smb": ["glob_backslash_makes_a_star_literal"],
    "webdav": ["reader_beside_an_overwrite_by_rename_sees_the_old_file_or_the_new"],
    "obstore": ["forked_child_can_read"],
    "opendalfs": ["forked_child_can_read"],
    "seaweedfs": ["large_file_may_be_flushed_continued_and_appended_to"],
}


@pytest.fixture(scope="module")
def store_of(request, tmp_path_factory):
    """Gives a store by its name, and starts its server if that is not yet running."""
    stores = {}
    with contextlib.ExitStack() as running:

        def start(name):
            if name in SERVERS:
                return running.enter_context(SERVERS[name](tmp_path_factory.mktemp(name)))
            minio = request.getfixturevalue("minio")
            return backends.s3_client(name, minio.url, minio.new_bucket())

        yield lambda name: stores.get(name) or stores.setdefault(name, start(name))


@pytest.fixture(scope="module")
def trips(store_of, tmp_path_factory):
    """One TensorFlow process visits every backend. It also has gcsfs serve gs://."""
    stores = {name: store_of(name) for name in NAMES}
    stores["gs"] = Store("gcs", stores["gcs"].options, f"{stores['gcs'].base}/gs")
    config = write_config(tmp_path_factory.mktemp("trips") / "tffs.toml", stores)
    result = run_python(
        "import runpy; runpy.run_module('tests.plugins.fsspec.checkpoint_trip', run_name='__main__', alter_sys=True)",
        json.dumps({name: f"{name}://{store.base}" for name, store in stores.items()}),
        env={"TFFS_CONFIG": config, "TF_USE_MODULAR_FILESYSTEM": "TRUE", "HOME": os.path.dirname(config)},
        timeout=550,
        check=False,
    )
    assert result.stdout, result.stderr
    return json.loads(result.stdout) | {"stderr": result.stderr, "status": result.returncode}


@pytest.mark.parametrize("name", [*NAMES, "gs"])
def test_two_checkpoints_are_saved_restored_and_removed(trips, name):
    files = [f"ckpt-{step}.{kind}" for step in (1, 2) for kind in ("data-00000-of-00001", "index")]
    assert trips[name] == {"restored": [[1.0], [2.0]], "names": ["checkpoint", *files], "is_left": False}


def test_file_left_open_on_arrow_is_reported_since_arrow_shuts_down_first(trips):
    assert re.findall(r"(\w+)://\S+/unclosed", trips["stderr"]) == ["pyarrow"], trips["stderr"]
    assert trips["status"] == 120


@pytest.mark.parametrize("name", [name for name in NAMES if name != "pyarrow"])
def test_file_left_open_at_exit_is_published_where_its_uri_says(trips, store_of, name):
    store = store_of(name)
    assert Scheme.on(store).read("unclosed") == b"last words"
    assert not store.folder or (store.folder / "unclosed").read_bytes() == b"last words"


@pytest.mark.parametrize("name", ["pyarrow", "opendalfs", "dir"])
def test_deleting_a_tree_removes_the_markers_of_other_tools(minio, name):
    if name not in S3_CLIENTS:
        pytest.skip("it needs a newer Python")
    bucket, top = minio.new_bucket(), "top/" if name == "dir" else ""
    for key in ("kept", "tree/", "tree/a", "tree/empty/", "tree/full/", "tree/full/b"):
        minio.client.put_object(Bucket=bucket, Key=top + key, Body=b"")
    Scheme.on(backends.s3_client(name, minio.url, bucket)).delete_recursively("tree")
    keys = [entry["Key"] for entry in minio.client.list_objects_v2(Bucket=bucket)["Contents"]]
    assert [key for key in keys if key != top] == [f"{top}kept"]


def test_obstore_says_that_it_cannot_delete_the_marker_of_another_tool(minio):
    bucket = minio.new_bucket()
    minio.client.put_object(Bucket=bucket, Key="tree/", Body=b"")
    with fails("UNIMPLEMENTED", "rmdir"):
        Scheme.on(backends.s3_client("obstore", minio.url, bucket)).delete_recursively("tree")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("name", [name for name in S3_CLIENTS if name in ("obstore", "opendalfs")])
def test_client_that_would_hang_after_a_fork_is_refused_there(store_of, name):
    scheme = Scheme.on(store_of(name))
    scheme.write("forked", b"data")

    def read_in_child():
        with fails("FAILED_PRECONDITION", "spawn"):
            scheme.read("forked")

    child = multiprocessing.get_context("fork").Process(target=read_in_child)
    child.start()
    child.join(20)
    child.kill()
    assert child.exitcode == 0
    assert scheme.read("forked") == b"data"


@pytest.mark.parametrize("name", S3_CLIENTS)
def test_empty_bucket_is_told_from_a_missing_one(minio, name):
    Scheme.on(backends.s3_client(name, minio.url, minio.new_bucket())).recursively_create_dir("logs")
    with fails("NOT_FOUND"):
        Scheme.on(backends.s3_client(name, minio.url, "missing")).recursively_create_dir("logs")


@pytest.mark.parametrize("name", ["smb", "sshfs", "webdav", "gcs", *S3_CLIENTS])
def test_reader_never_joins_two_versions(store_of, name):
    scheme, path = Scheme.on(store_of(name)), uuid.uuid4().hex
    scheme.write(path, noise(3 << 20))
    reader, buffer = scheme.open(path), memoryview(bytearray(10))
    reader.fill(0, buffer)
    scheme.write(path, noise(4 << 20, seed=1))
    with fails("ABORTED"):
        reader.fill(3 << 20, buffer)
        reader.fill(3 << 20, buffer)
    reader.cleanup()


@pytest.mark.parametrize(
    ("name", "path"), [("smb", "a\\..\\b"), ("smb", "a:stream"), ("webdav", "a%41"), ("dir", "a?versionId=7")]
)
def test_name_that_the_backend_would_take_for_another_is_refused(store_of, name, path):
    with fails("INVALID_ARGUMENT", "for another"):
        Scheme.on(store_of(name)).write(path, b"lost")


@pytest.mark.parametrize(("name", "path", "other"), [("seaweedfs", "a\\b", "a/b")])
def test_name_that_the_server_would_take_for_another_leaves_that_one_alone(store_of, name, path, other):
    scheme = Scheme.on(store_of(name))
    scheme.write(other, b"kept")
    for use in (scheme.read, scheme.delete_file, lambda path: scheme.write(path, b"lost")):
        with fails("INVALID_ARGUMENT", "for a"):
            use(path)
    assert scheme.read(other) == b"kept"


def test_repeated_rename_on_webdav_keeps_its_target(store_of):
    plugin = for_protocol("webdav", store_of("webdav").options)()
    plugin.write("new", io.BytesIO(b"kept"))
    plugin.rename("new", "renamed")
    with pytest.raises(FileNotFoundError):
        plugin.rename("new", "renamed")
    assert plugin.read("renamed", 0, 4) == b"kept"


@pytest.mark.parametrize("moved", ["from/b", "from/b/file"])
def test_rename_on_rclone_hides_nothing_that_has_the_old_name(store_of, moved):
    scheme, top, name = Scheme.on(store_of("webdav")), uuid.uuid4().hex, moved.rpartition("/")[2]
    for folder in ("from/b", "to"):
        scheme.recursively_create_dir(f"{top}/{folder}")
    scheme.write(f"{top}/from/b/file", b"moved")
    scheme.write(f"{top}/to/{name}", b"kept")
    scheme.rename_file(f"{top}/{moved}", f"{top}/to/new")
    assert sorted(scheme.get_children(f"{top}/to")) == [name, "new"]
    assert scheme.read(f"{top}/to/{name}") == b"kept"
    assert scheme.read(f"{top}/to/new" + "from/b/file".removeprefix(moved)) == b"moved"
    assert name not in scheme.get_children(f"{top}/{moved}".rpartition("/")[0])


def test_reply_that_webdav_cuts_to_the_length_of_the_replaced_file_is_not_taken_for_the_file(store_of, monkeypatch):
    from webdav4.fsspec import WebdavFile

    scheme, name = Scheme.on(store_of("webdav")), uuid.uuid4().hex
    scheme.write(name, b"old")

    def replace_and_cut(file, length):
        """What rclone answers when a move lands between its look at the file and its opening of it."""
        monkeypatch.undo()
        assert file.read(length) == b"old"
        file.fs.pipe_file(file.path, b"new and longer")
        return b"new"

    monkeypatch.setattr(WebdavFile, "read", replace_and_cut)
    assert scheme.read(name) == b"new and longer"


def test_directory_on_seaweedfs_outlives_what_was_made_with_it(store_of):
    scheme, top = Scheme.on(store_of("seaweedfs")), uuid.uuid4().hex
    names = [f"{number:03}" for number in range(100)]  # The server loses a marker in only a few of its races.
    for name in names:
        scheme.recursively_create_dir(f"{top}/old/{name}/inner")
    scheme.rename_file(f"{top}/old", f"{top}/new")
    for name in names:
        scheme.delete_dir(f"{top}/new/{name}/inner")
    assert [scheme.get_children(f"{top}/new/{name}") for name in names] == [[]] * len(names)


@pytest.mark.backends
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("name", NAMES)
def test_backend_complies(store_of, tmp_path, name):
    store = store_of(name)
    result = subprocess.run(
        [sys.executable, "-m", "tffs", "check", f"lake://{store.base}", "--json", "--timeout", "240"],
        env=os.environ | {"TFFS_CONFIG": write_config(tmp_path / "tffs.toml", {"lake": store})},
        cwd=CHECKOUT,
        capture_output=True,
        text=True,
    )
    assert result.stdout, result.stderr
    results = json.loads(result.stdout)["results"]
    failures = {each["case"]: each["message"] for each in results if each["outcome"] == "failed"}
    passed = sum(each["outcome"] == "passed" for each in results)
    print(f"{name}: {passed} of {len(results)} passed, and {len(failures)} failed: {failures}")
    assert {case: why for case, why in failures.items() if case not in KNOWN_FAILURES.get(name, ())} == {}
    assert passed >= 280
