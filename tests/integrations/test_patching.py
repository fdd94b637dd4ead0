"""The rules for every patch, and the switch that turns them off."""

import inspect
import os
import subprocess
import sys
import types
from pathlib import Path

import pytest

import tffs
from tests.support.processes import CHECKOUT
from tffs.integrations import import_hook, patching

JOB = Path(__file__).with_name("programs") / "careless_job.py"

DECLARED = list(patching.patches)


def run_job(folder, *launcher, **env):
    words = [*launcher, sys.executable, JOB]
    return subprocess.run(words, cwd=folder, env=os.environ | env, capture_output=True, text=True, check=True)


@pytest.mark.every_version
def test_a_job_gets_the_patches(tmp_path):
    result = run_job(tmp_path, sys.executable, "-m", "tffs", "run", "--")
    assert result.stdout.split() == ["UnavailableError", "UnavailableError", "refused"]
    assert "cannot patch" not in result.stderr


def test_one_variable_turns_the_patches_off(tmp_path):
    result = run_job(tmp_path, TFFS_PATCHES="off")
    assert result.stdout.split()[::2] == ["False", "written"]
    assert "local folder" not in result.stderr


@pytest.mark.every_version
def test_ctrl_c_arrives_through_the_patches(tmp_path):
    words = [sys.executable, JOB.with_name("interrupted_job.py")]
    result = subprocess.run(words, env=os.environ | {"TMPDIR": str(tmp_path)}, capture_output=True, text=True)
    assert result.stdout.split() == ["listdir", "lines", "poller", "download"], result.stderr
    assert list(tmp_path.glob("tffs-*")) == []


def test_a_wrong_value_of_the_variable_is_refused(monkeypatch):
    monkeypatch.setenv("TFFS_PATCHES", "of")
    with pytest.raises(tffs.RegistrationError, match="TFFS_PATCHES must be on or off"):
        tffs.register("memory")


@pytest.fixture
def library(monkeypatch):
    """A module whose `load` is about to be patched."""

    def load(path, mode="r", *, strict=False):
        return path, mode, strict

    monkeypatch.setitem(sys.modules, "library", module := types.ModuleType("library"))
    monkeypatch.setattr(patching, "patches", [])
    monkeypatch.setattr(patching, "schemes", {"lake"})
    module.load = load
    return module


def apply(name, parameter, **keywords):
    patching.intercept("library", name, parameter, **keywords)(lambda call: call.proceed(path="local"))
    patching.apply_on_import()


def test_a_patch_reaches_earlier_imports_and_acts_only_on_our_schemes(library):
    load, signature = library.load, inspect.signature(library.load)
    apply("load", "path")
    assert load(mode="w", path="lake://a", strict=True) == ("local", "w", True)
    for other in ("gs://a", "lake", "/lake://a", None):
        assert load(other) == (other, "r", False)
    assert inspect.signature(load) == signature
    with pytest.raises(TypeError, match="missing 1 required"):
        load()


@pytest.mark.parametrize(("name", "parameter"), [("load", "filepath"), ("read", "path")])
def test_a_patch_that_no_longer_fits_warns_once_and_changes_nothing(library, name, parameter):
    with pytest.warns(RuntimeWarning, match=f"cannot patch library.{name}") as caught:
        apply(name, parameter)
    assert len(caught) == 1
    assert library.load("lake://a")[0] == "lake://a"


@pytest.mark.every_version
def test_a_module_that_has_moved_gives_one_warning_and_nothing_is_imported_to_find_out(library, tmp_path, monkeypatch):
    (tmp_path / "moving/inner").mkdir(parents=True)
    for name in ("__init__", "inner/__init__", "inner/kept"):
        (tmp_path / f"moving/{name}.py").write_text("__version__ = '2.10.0rc1'")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(import_hook._watcher, "actions", {})
    for module, name, since in [("kept", "a", ()), ("gone", "b", ()), ("gone", "c", (2, 9)), ("future", "d", (2, 11))]:
        patching.intercept(f"moving.inner.{module}", name, "path", since=since)(print)
    patching.apply_on_import()
    with pytest.warns(RuntimeWarning, match=r"patch moving.inner.gone.b, moving.inner.gone.c \(no such") as caught:
        import moving  # noqa: F401
    del sys.modules["moving"]
    assert len(caught) == 1 and "moving.inner" not in sys.modules


@pytest.mark.every_version
def test_an_attribute_that_was_renamed_gives_one_warning(library):
    apply("load", "path.name")
    with pytest.warns(RuntimeWarning, match="has no attribute 'name'") as caught:
        assert [library.load("lake://a")[0] for _ in range(2)] == ["lake://a"] * 2
    assert len(caught) == 1


@pytest.mark.every_version
@pytest.mark.filterwarnings("error")
def test_a_version_that_needs_no_patch_gives_no_warning(library):
    library.__version__ = "3.5.0"
    apply("load", "path", reads=("verbose",), since=(3, 6))
    assert library.load("lake://a")[0] == "lake://a"


def test_the_docs_list_every_patch():
    table = (CHECKOUT / "docs/design/patches.md").read_text().partition("## Patches of other libraries")[2]
    assert [patch.name for patch in DECLARED if f"`{patch.name}`" not in table] == []
