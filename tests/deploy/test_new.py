"""The names and folders that `tffs new` takes."""

import runpy
import sys

import pytest

import tffs
from tffs.cli import main

tomllib = pytest.importorskip("tomllib" if sys.version_info >= (3, 11) else "tomli")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", ["xy", "class", "My.Store2", "odd..", "tffs", "json"])
def test_any_valid_scheme_gives_a_project_whose_entry_point_is_its_plugin(tmp_path, name):
    assert main(["new", name]) == 0
    project = tomllib.loads((tmp_path / name / "pyproject.toml").read_text())["project"]
    module, plugin = project["entry-points"]["tffs.schemes"][name].split(":")
    assert issubclass(runpy.run_path(tmp_path / name / module / "__init__.py")[plugin], tffs.ObjectStore)
    assert project["name"] not in ("tffs", "tffs-sdk")
    assert project["dependencies"][0].startswith("tffs-sdk>=")


@pytest.mark.parametrize(
    "name", ["", "x", "a-b", "a_b", "1a", "../a", "a/b", "a://", "é", "a\n", "file", "gs", "s3", "SDK"]
)
def test_bad_name_is_refused(tmp_path, capsys, name):
    assert main(["new", name]) == 1
    assert capsys.readouterr().err.startswith("tffs new: ")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("path", ["demo", "demo/.hidden"])
def test_what_is_in_the_way_is_left_alone(tmp_path, capsys, path):
    (tmp_path / path).parent.mkdir(exist_ok=True)
    (tmp_path / path).write_text("mine")
    assert main(["new", "demo"]) == 1
    assert "not an empty folder" in capsys.readouterr().err
    assert [file.read_text() for file in tmp_path.rglob("*") if file.is_file()] == ["mine"]


def test_empty_folder_is_filled(tmp_path):
    (tmp_path / "demo").mkdir()
    assert main(["new", "demo"]) == 0
    names = sorted(path.name for path in (tmp_path / "demo").iterdir())
    assert names == [".github", ".gitignore", "README.md", "pyproject.toml", "tests", "tffs_demo", "vendor"]
