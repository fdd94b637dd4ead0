"""Each commit has a version of its own, however its source arrives."""

import shutil
import sys

import pytest
from packaging.version import Version

from tests.deploy.commands import call
from tests.support.processes import CHECKOUT
from tffs.deploy import version

FILES = ("pyproject.toml", "README.md", "LICENSE", ".gitattributes", ".git_archival.json", "tffs/py.typed")


def git(folder, *arguments, **options):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    return call("git", *identity, *arguments, cwd=folder, **options).stdout.strip()


def commit(folder, moment="2031-05-06T09:08:09+02:00"):
    git(folder, "commit", "--allow-empty", "-m", "Change", env={"GIT_COMMITTER_DATE": moment})


def built(source, *options):
    """The version of the wheel that `source` builds."""
    folder = source.with_name(f"{source.name}-dist")
    call(CHECKOUT / "scripts/uv", "build", "--python", sys.executable, "--clear", "--out-dir", folder, *options, source)
    (wheel,) = folder.glob("*.whl")
    return wheel.name.split("-")[1]


@pytest.fixture
def clone(tmp_path):
    """The build's settings in a repository of two commits and no tag."""
    (folder := tmp_path / "clone").joinpath("tffs").mkdir(parents=True)
    for name in FILES:
        shutil.copy(CHECKOUT / name, folder / name)
    git(folder, "init")
    git(folder, "add", ".")
    commit(folder, "2031-01-01T00:00:00+00:00")
    commit(folder)
    return folder


def test_worktree_sdist_shallow_clone_and_archive_all_name_the_commit(clone, tmp_path):
    name = git(clone, "rev-parse", "HEAD")[:7]
    git(clone, "tag", "v9.0")
    git(clone, "worktree", "add", tmp_path / "worktree")
    git(tmp_path, "clone", "--depth=1", clone.as_uri(), "shallow")
    git(clone, "archive", "--output", tmp_path / "source.zip", "HEAD")
    shutil.unpack_archive(tmp_path / "source.zip", tmp_path / "archive")
    assert built(tmp_path / "worktree") == f"0.2.20310506070809.2+g{name}"  # The wheel is built from the sdist.
    assert built(tmp_path / "shallow", "--wheel") == f"0.2.20310506070809.1+g{name}"
    assert built(tmp_path / "archive", "--wheel") == f"0.2.20310506070809.0+g{name}"


def test_plain_copy_of_the_source_still_builds(clone):
    shutil.rmtree(clone / ".git")
    assert built(clone, "--wheel") == "0.2.0"


def test_editable_install_follows_commits_and_edits(clone, monkeypatch):
    monkeypatch.setattr(version, "_CHECKOUT", clone)
    versions = [version.running()]
    assert versions == [built(clone, "--wheel")]
    commit(clone)  # In the same second, as after a rebase.
    versions.append(version.running())
    for text in ("one", "two"):
        (clone / "tffs/py.typed").write_text(text)
        versions.append(version.running())
    assert Version("0.1.0") < Version(versions[0]) < Version(versions[1]) and len(set(versions)) == 4
