import sys

import pytest

from tests.deploy import index as indexes
from tests.deploy.commands import call, install_plugin, tffs


@pytest.fixture(scope="session")
def index(tmp_path_factory):
    """An index with just the public packages that a generated project needs."""
    downloads = tmp_path_factory.mktemp("downloads")
    pure_python = ["--only-binary=:all:", "--platform=any"]  # Some tests pack for another machine.
    packages = ["hatchling", "fsspec", "packaging", "requests", "tqdm"]
    call(sys.executable, "-m", "pip", "download", "--dest", downloads, *pure_python, *packages)
    with indexes.serving(tmp_path_factory.mktemp("index")) as server:
        for wheel in downloads.iterdir():
            server.add(wheel)
        yield server


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    """What `tffs new demo` makes."""
    folder = tmp_path_factory.mktemp("a project")
    tffs("new", "demo", cwd=folder)
    return folder / "demo"


@pytest.fixture
def demo(project, tmp_path):
    """The variables that give a process `demo://` as an installed plugin, with an empty store."""
    source = (project / "tffs_demo/__init__.py").read_text()
    installed = install_plugin(tmp_path / "plugin", "tffs_demo", "demo = tffs_demo:DemoStore", source)
    return installed | {"DEMO_DATABASE": str(tmp_path / "demo.sqlite")}
