"""What `tffs pack` collects, what it refuses, and what it leaves behind."""

import json
import os
import signal
import sys
from pathlib import Path

import pytest

from tests.deploy import index as indexes
from tests.deploy.commands import Background
from tffs.cli import main
from tffs.deploy import output
from tffs.schemes import manifest


@pytest.fixture
def pack(index, tmp_path, monkeypatch, capsys):
    """Run the command in `tmp_path`, and return its exit code and all that it said."""
    for name, value in index.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)

    def pack(*arguments):
        code = main(["pack", *map(str, arguments)])
        assert not [name for name in index.asked if name.startswith("tffs")]
        return code, "".join(capsys.readouterr())

    return pack


def tree(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_bundle_follows_the_markers_and_platform_of_its_target_and_leaves_tensorflow_out(pack, index, tmp_path):
    needs = ["backport; python_version < '3.11'", "modern; python_version >= '3.11'", "tensorflow", "tffs-sdk"]
    index.add(indexes.wheel(tmp_path, "client", requires=[*needs, "armed; platform_machine == 'aarch64'"]))
    for name in ("backport", "modern", "tensorflow"):
        index.add(indexes.wheel(tmp_path, name))
    index.add(indexes.wheel(tmp_path, "tomli", version="2.0"))
    for tag in ("cp310-cp310-manylinux2014_aarch64", "cp310-cp310-manylinux2014_x86_64"):
        index.add(indexes.wheel(tmp_path, "armed", tag=tag))
    project = indexes.project(tmp_path / "project", requires=["client", "tensorflow-cpu>=2.16", "tffs-sdk"])

    target = ["--python-version", "3.10", "--platform", "manylinux_2_28_aarch64"]
    code, said = pack(project, "--format", "bundle", "-o", "out", *target)
    assert code == 0, said
    wheels = {path.name.split("-")[0]: path.name for path in tmp_path.glob("out/wheels/*")}
    for_requests = {"requests", "certifi", "charset_normalizer", "idna", "urllib3"}
    for_tffs = {"tffs_sdk", "fsspec", "packaging", "tomli", "tqdm", *for_requests}
    assert set(wheels) == {"armed", "backport", "client", "quick", *for_tffs}
    assert wheels["armed"].endswith("aarch64.whl")
    assert "tensorflow-cpu" not in index.asked
    assert (tmp_path / "out/requirements.txt").read_text().count("--hash=sha256:") == len(wheels)
    packed = json.loads((tmp_path / "out/manifest.json").read_text())
    assert (packed["python"], packed["platform"]) == ("3.10", "linux-aarch64")
    assert "was not loaded" in said


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        ({"entry_points": ""}, "declares no scheme"),
        ({"entry_points": "my_store = quick:Store"}, "a scheme is a letter"),
        ({"name": "tffs"}, "cannot be named tffs"),
        ({"python": "<3"}, "requires Python <3"),
        ({"requires": ["tffs"]}, "unrelated package"),
        ({"requires": ["confused"]}, "unrelated-package"),
        ({"requires": ["tffs-sdk>=99"]}, "requires tffs-sdk>=99"),
        ({"requires": ["absent"]}, "absent"),
        ({"entry_points": "quick = quick:Store", "source": "import pytest"}, "No module named 'pytest'"),
        ({"entry_points": "quick = quick:Store", "source": "class Store: pass"}, "must be a subclass"),
    ],
)
def test_faulty_project_is_refused_with_the_cause_and_nothing_is_written(pack, index, tmp_path, contents, words):
    index.add(indexes.wheel(tmp_path, "confused", requires=["tffs"]))
    code, said = pack(indexes.project(tmp_path / "project", **contents), "--format", "bundle", "-o", "deep/out")
    assert code == 1
    assert words in said
    assert not (tmp_path / "deep").exists()


@pytest.mark.parametrize(
    ("pyproject", "arguments", "words"),
    [
        (None, [], "has no pyproject.toml"),
        ("[project", [], "is not valid"),
        ("[build-system]\nrequires = ['tffs_SDK']", [], "build-system.requires"),
        ("", ["--python-version", "3.12"], "only with --format bundle"),
        ("", ["--format", "bundle", "--python-version", "3.9"], "3.10 or later"),
        ("", ["--format", "bundle", "--platform", "win_amd64"], "a wheel tag like"),
        ("", ["--format", "so"], "needs a C compiler"),
    ],
)
def test_wrong_use_is_refused(pack, tmp_path, monkeypatch, pyproject, arguments, words):
    monkeypatch.setenv("CC", "no-such-compiler")
    if pyproject is not None:
        (tmp_path / "pyproject.toml").write_text(pyproject)
    code, said = pack(".", "-o", "out", *arguments)
    assert code == 1
    assert words in said
    assert not (tmp_path / "out").exists()


def test_plugin_may_import_the_tensorflow_that_it_does_not_carry(pack, tmp_path, monkeypatch):
    (tmp_path / "host").mkdir()
    (tmp_path / "host/tensorflow.py").write_text("from tffs.plugins.memory import Memory")
    monkeypatch.syspath_prepend(tmp_path / "host")
    source = "from tensorflow import Memory"
    code, said = pack(
        indexes.project(tmp_path / "project", entry_points="quick = quick:Memory", source=source), "-o", "out"
    )
    assert code == 0, said


def test_manifest_of_the_first_release_is_still_read_and_unknown_keys_are_ignored():
    text = """{"format_version": 1, "format": "wheel", "name": "tffs-demo", "version": "0.1.0", "schemes": ["demo"],
        "tffs": "0.1.0", "python": null, "platform": null, "contents": ["manifest.json"], "added_later": true}"""
    packed = manifest.parse(text, "here")
    packed.check()
    assert packed.schemes == ["demo"]


def test_only_an_earlier_result_of_the_same_kind_is_replaced(pack, tmp_path):
    out, first = tmp_path / "out", indexes.project(tmp_path / "first")
    assert pack(first, "-o", out)[0] == 0
    before = tree(out)
    assert pack(first, "-o", out, "--format", "bundle")[0] == 1
    assert pack(indexes.project(tmp_path / "other", "other"), "-o", out)[0] == 1
    assert tree(out) == before

    second = indexes.project(tmp_path / "second", entry_points="renamed = tffs.plugins.memory:Memory")
    (out / "notes.txt").write_text("mine")
    assert "name a new or empty folder" in pack(second, "-o", out)[1]
    (out / "notes.txt").unlink()
    assert pack(second, "-o", out)[0] == 0
    assert tree(out).keys() == before.keys()
    assert json.loads((out / "manifest.json").read_text())["schemes"] == ["renamed"]


@pytest.mark.parametrize("failing", range(4))
def test_failure_while_publishing_restores_the_earlier_result(tmp_path, monkeypatch, failing):
    for folder in ("new", "out"):
        (tmp_path / folder).mkdir()
        for name in "ab":
            (tmp_path / folder / name).write_text(folder)
    before, calls = tree(tmp_path), iter(range(99))

    def rename(source, target):
        if next(calls) == failing:
            raise OSError("no space")
        os.rename(source, target)

    monkeypatch.setattr(Path, "rename", rename)
    with pytest.raises(OSError, match="no space"):
        output.publish(tmp_path / "new", tmp_path / "out", list((tmp_path / "out").iterdir()))
    assert tree(tmp_path) == before


def test_terminated_pack_leaves_nothing(index, tmp_path):
    source = "import os, pathlib, time\npathlib.Path(os.environ['LOADING']).touch()\ntime.sleep(300)"
    project = indexes.project(tmp_path / "project", entry_points="quick = quick:Store", source=source)
    (scratch := tmp_path / "scratch").mkdir()
    env = index.env | {"TMPDIR": str(scratch), "LOADING": str(tmp_path / "loading")}
    with Background(sys.executable, "-m", "tffs", "pack", project, "-o", tmp_path / "out", env=env) as command:
        command.until((tmp_path / "loading").exists)
        command.process.terminate()
        assert command.process.wait(120) == 128 + signal.SIGTERM
    assert not (tmp_path / "out").exists()
    assert not list(scratch.iterdir())
