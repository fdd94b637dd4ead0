"""From `tffs new`, through `tffs check` and each format, to a process that has nothing else."""

import importlib.util
import json
import shutil
import signal
import sqlite3
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.deploy import index as indexes
from tests.deploy.commands import PROGRAMS, call, empty_environment, pip_install, site_of, tensorflow_environment, tffs
from tests.support.processes import CHECKOUT, missing, program, tensorflow_io_python

ROUND_TRIP = """
with tf.io.TFRecordWriter("demo://data/a.tfrecord") as writer:
    for record in (b"one", b"two"):
        writer.write(record)
assert list(tf.data.TFRecordDataset(tf.io.gfile.glob("demo://data/*")).as_numpy_iterator()) == [b"one", b"two"]
"""
FIRST_USE = "import tffs.schemes.available; tffs.schemes.available.available()['demo'].operations.store"


@pytest.fixture(scope="module")
def packed(project, index, tmp_path_factory):
    """Each result, moved from where it was made."""
    made, moved = tmp_path_factory.mktemp("made"), tmp_path_factory.mktemp("moved") / "it's é $here"
    for format in ("wheel", "bundle", "so"):
        tffs("pack", project, "--format", format, "-o", made / format, env=index.env)
    return made.rename(moved)


@pytest.fixture
def store(tmp_path):
    return {"DEMO_DATABASE": str(tmp_path / "store.sqlite")}


def stored(store):
    return dict(sqlite3.connect(store["DEMO_DATABASE"]).execute("SELECT key, data FROM chunks WHERE start = 0"))


def edited_copy(packed, folder, **changes):
    shutil.copytree(packed / "so", folder)
    file = folder / "manifest.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))
    return folder / "libtffs_demo.so"


def test_generated_project_passes_its_own_tests_before_it_is_installed(project):
    assert int(call(sys.executable, "-m", "pytest", "-q", cwd=project).stdout.split(" passed")[0].split()[-1]) >= 150


def test_generated_plugin_passes_tffs_check(demo):
    """The project's own tests have run the whole suite. Here the plugin is installed, and its store is a file."""
    cases = "writes or freshness or threads or process"
    results = json.loads(tffs("check", "demo://scratch", "--driver", "abi", "-k", cases, "--json", env=demo).stdout)
    assert sum(result["outcome"] == "passed" for result in results["results"]) >= 50


@pytest.mark.parametrize("format", ["wheel", "bundle", "so"])
def test_manifest_names_the_schemes_and_the_target(packed, format):
    manifest = json.loads((packed / format / "manifest.json").read_text())
    assert (manifest["format_version"], manifest["format"], manifest["schemes"]) == (1, format, ["demo"])
    assert manifest["python"] == (None if format == "wheel" else sysconfig.get_python_version())
    assert sorted(manifest["contents"]) == sorted(path.name for path in (packed / format).iterdir())


def test_wheels_give_the_scheme_and_the_readme_runs(packed, project, index, store, tmp_path):
    python = tensorflow_environment(tmp_path)
    pip_install(python, *(packed / "wheel").glob("*.whl"), env=index.env)
    readme_code = (project / "README.md").read_text().split("```python")[1].split("```")[0]
    call(python, "-c", readme_code + ROUND_TRIP, env=store)
    assert stored(store)["notes/hello.txt"] == b"Hello"
    assert "fsspec" in index.asked
    assert not [name for name in index.asked if name.startswith("tffs")]


def test_bundle_installs_with_no_index(packed, index, store, tmp_path):
    python = tensorflow_environment(tmp_path)
    with indexes.serving(tmp_path) as nothing:
        pip_install(python, "--no-deps", "-r", packed / "bundle/requirements.txt", env=nothing.env)
    assert not nothing.asked
    call(python, "-c", "import tensorflow as tf, tffs.auto" + ROUND_TRIP, env=store)
    assert "data/a.tfrecord" in stored(store)


def test_bundle_with_a_changed_wheel_does_not_install(packed, tmp_path):
    bundle = shutil.copytree(packed / "bundle", tmp_path / "bundle")
    with next(bundle.glob("wheels/tffs_demo*")).open("ab") as file:
        file.write(b"\0")
    result = pip_install(empty_environment(tmp_path / "env"), "--no-deps", "-r", bundle / "requirements.txt", code=1)
    assert "DO NOT MATCH THE HASHES" in result.stderr


@pytest.fixture(scope="module")
def base_install(packed, tmp_path_factory):
    """tffs from a wheel, with no extra, no TensorFlow and no pip."""
    python = empty_environment(tmp_path_factory.mktemp("base"))
    pip_install(python, "-r", packed / "bundle/requirements.txt")
    return python


def test_base_install_from_a_wheel_can_make_pack_and_run(base_install, packed, index, tmp_path):
    tffs("new", "other", python=base_install, cwd=tmp_path)
    tffs("pack", "other", "-o", "out", python=base_install, cwd=tmp_path, env=index.env)
    (again,) = tmp_path.glob("out/tffs_sdk-*.whl")
    assert again.read_bytes() == next(packed.glob("wheel/tffs_sdk-*.whl")).read_bytes()
    assert tffs("run", "--", "echo", "hello", python=base_install).stdout == "hello\n"
    assert not [name for name in index.asked if name.startswith("tffs")]


def test_base_install_says_what_it_lacks(base_install):
    checks = json.loads(tffs("doctor", "--json", python=base_install, code=1).stdout)["checks"]
    (fault,) = [check for check in checks if check["status"] == "fault"]
    assert fault["check"] == "tensorflow"
    assert "pip install" in fault["remedy"]
    (extras,) = [check for check in checks if "tffs-sdk[" in check["message"]]
    assert extras["status"] == "ok" and "tffs-sdk[s3] for s3:// s3a://" in extras["message"]
    assert "warning" not in {check["status"] for check in checks}
    assert tffs("ls", "s3://bucket", python=base_install, code=1).stderr.count("tffs-sdk[s3]") == 1
    (line,) = [line for line in tffs("schemes", python=base_install).stdout.splitlines() if line.startswith("s3://")]
    assert "tffs-sdk[s3]" in line


@pytest.mark.parametrize(
    ("change", "words"),
    [({"python": "3.9"}, "packed for Python 3.9"), ({"format_version": 2}, "has format version 2")],
)
def test_installed_plugin_that_was_packed_for_something_else_says_so(base_install, store, change, words):
    (file,) = site_of(base_install).glob("tffs_demo-*/tffs-manifest.json")
    original = file.read_text()
    call(base_install, "-c", FIRST_USE, env=store)
    file.write_text(json.dumps(json.loads(original) | change))
    try:
        assert words in call(base_install, "-c", FIRST_USE, env=store, code=1).stderr
    finally:
        file.write_text(original)


def test_library_loads_where_there_is_only_tensorflow(packed, store, tmp_path):
    assert [path.name for path in (packed / "so").glob("*.so")] == ["libtffs_demo.so"]
    code = (PROGRAMS / "only_tensorflow.py").read_text()
    documented = (CHECKOUT / "docs/guides/ship-a-scheme.md").read_text().split("```python")[1].split("```")[0]
    (tmp_path / "dist").symlink_to(packed)
    library = packed / "so/libtffs_demo.so"
    call(tensorflow_environment(tmp_path), "-c", code + documented, library, env=store, cwd=tmp_path)
    assert {"data/a.tfrecord", "notes/hello.txt"} <= stored(store).keys()


def test_library_is_served_by_a_tffs_that_is_already_imported_and_takes_its_config(packed, tmp_path):
    database, config = tmp_path / "configured.sqlite", tmp_path / "tffs.toml"
    config.write_text(f"[schemes.demo]\ndatabase = '{database}'\n")
    code = "import sys, tffs, tensorflow as tf; tf.experimental.register_filesystem_plugin(sys.argv[1])"
    call(sys.executable, "-c", code + ROUND_TRIP, packed / "so/libtffs_demo.so", env={"TFFS_CONFIG": str(config)})
    assert "data/a.tfrecord" in stored({"DEMO_DATABASE": database})


@pytest.mark.parametrize(("installed", "is_newer"), [("0.1.0", False), ("0.10.0", True)])
def test_library_says_when_its_own_tffs_hides_a_newer_one(packed, tmp_path, installed, is_newer):
    python = empty_environment(tmp_path)
    (info := site_of(python) / f"tffs_sdk-{installed}.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: tffs-sdk\nVersion: {installed}\n")
    code = "import ctypes, sys; ctypes.CDLL(sys.argv[1]).TF_InitPlugin(ctypes.create_string_buffer(64))"
    errors = call(python, "-c", code, packed / "so/libtffs_demo.so").stderr
    assert "TF_SetStatus" in errors  # Without TensorFlow, loading goes no further.
    assert (f"although {installed} is installed" in errors) == is_newer


def test_bundle_upgrades_the_tffs_of_an_earlier_one_whose_plugin_goes_on_working(packed, index, tmp_path):
    if subprocess.run(["git", "archive", "--output", tmp_path / "old.zip", "d38c287"], cwd=CHECKOUT).returncode:
        missing("the history of the repository")
    packer, target = (empty_environment(tmp_path / name) for name in ("packer", "target"))
    pip_install(packer, tmp_path / "old.zip", env=index.env)
    tffs("new", "earlier", python=packer, cwd=tmp_path)
    tffs("pack", "earlier", "--format", "bundle", "-o", "bundle", python=packer, cwd=tmp_path, env=index.env)
    options = {"python": target, "env": {"EARLIER_DATABASE": str(tmp_path / "store.sqlite")}}
    (tmp_path / "note").write_text("kept")

    pip_install(target, "--no-deps", "-r", tmp_path / "bundle/requirements.txt")
    assert tffs("--version", **options).stdout == "tffs 0.1.0\n"
    tffs("cp", tmp_path / "note", "earlier://notes/a", **options)

    pip_install(target, "--no-deps", "-r", packed / "bundle/requirements.txt")
    assert (
        tffs("--version", **options).stdout.split()[1]
        == json.loads((packed / "bundle/manifest.json").read_text())["tffs"]
    )
    assert (site_of(target) / "tffs/base.py").read_text() == (CHECKOUT / "tffs/base.py").read_text()
    assert tffs("cat", "earlier://notes/a", **options).stdout == "kept"


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    wheel = Path(importlib.util.find_spec("tensorflow").origin).parent
    executable = tmp_path_factory.mktemp("host") / "host"
    libraries = ["-l:libtensorflow_cc.so.2", "-l:libtensorflow_framework.so.2", f"-L{wheel}", f"-Wl,-rpath,{wheel}"]
    source = Path(__file__).with_name("host.c")
    call(program("cc"), source, "-o", executable, f"-I{wheel}/include", "-pthread", *libraries)
    return executable


def test_c_program_does_io_from_several_threads_and_its_open_file_is_published_at_exit(host, packed, store):
    result = call(host, packed / "so/libtffs_demo.so", "demo://c", env=store | {"PATH": "", "LC_ALL": "C"})
    assert result.stdout == "100 files\n"
    files = stored(store)
    assert sorted(files) == ["c/left-open", *(f"c/é-{thread}-0" for thread in range(4))]
    assert files["c/left-open"] == b"last words"
    assert files["c/é-3-0"] == bytes((i + 3) % 256 for i in range(70000))


def test_c_program_still_ends_on_ctrl_c(host, packed, store):
    call(host, packed / "so/libtffs_demo.so", "demo://c", "interrupt", env=store, code=-signal.SIGINT)


@pytest.mark.parametrize(
    ("changes", "env", "words"),
    [
        ({"format_version": 2}, {}, "has format version 2"),
        ({"python": "3.9"}, {}, "packed for Python 3.9"),
        ({"platform": "linux-riscv64"}, {}, "on linux-riscv64"),
        ({"schemes": None}, {}, "is damaged"),
        ({"schemes": ["lost"]}, {}, "the package for lost:// is missing"),
        ({}, {"PYTHONHOME": "/nowhere"}, "unset PYTHONHOME"),
        ({}, {"TFFS_LIBPYTHON": "/nowhere/libpython.so"}, "set TFFS_LIBPYTHON"),
        ({}, {"TFFS_LIBPYTHON": "libm.so.6"}, "set TFFS_LIBPYTHON"),
        ({}, {"TFFS_CONFIG": "/nowhere/tffs.toml"}, "/nowhere/tffs.toml"),
    ],
)
def test_library_that_cannot_load_says_why_and_the_host_lives(host, packed, tmp_path, changes, env, words):
    errors = call(host, edited_copy(packed, tmp_path / "so", **changes), "demo://c", env=env, code=3).stderr
    assert any(line.startswith("tffs: cannot load") and words in line for line in errors.splitlines()), errors


def test_library_without_its_folder_says_so(host, packed, tmp_path):
    alone = shutil.copy(packed / "so/libtffs_demo.so", tmp_path)
    assert "copy the whole folder" in call(host, alone, "demo://c", code=3).stderr


def test_library_in_another_python_says_so(packed):
    code = "import ctypes, sys; ctypes.CDLL(sys.argv[1]).TF_InitPlugin(ctypes.create_string_buffer(64))"
    errors = call(tensorflow_io_python(), "-c", code, packed / "so/libtffs_demo.so").stderr
    assert f"packed for Python {sysconfig.get_python_version()}, and this is Python 3.10." in errors
