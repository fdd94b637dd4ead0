"""A clean environment for every test, the order of the tests, and the servers that they share."""

from tests.support import environment

environment.isolate()

import gc  # noqa: E402
import os  # noqa: E402

import pytest  # noqa: E402

from tests.support import s3_servers  # noqa: E402
from tests.support.roomy_disk import sitecustomize  # noqa: E402

# The files that start servers or many interpreters, roughly the slowest first. They get the marker `slow`.
SLOW = (
    "tests/plugins/test_compliance.py",
    "tests/plugins/aws/test_compliance.py",
    "tests/deploy/",
    "tests/released/",
    "tests/host/",
    "tests/integrations/",
    "tests/plugins/aws/",
    "tests/testing/",
    "tests/docs/",
    "tests/files/",
    "tests/plugins/",
    "tests/core/cache/test_s3.py",
    "tests/core/cache/test_processes.py",
    "tests/core/test_layer.py",
    "tests/core/test_plugin_lifetime.py",
    "tests/core/test_watching.py",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Slow files go first. One that began last would keep a worker busy long after the others had finished."""

    def rank(item):
        return next((index for index, start in enumerate(SLOW) if item.nodeid.startswith(start)), len(SLOW))

    items.sort(key=rank)
    for item in items:
        if rank(item) < len(SLOW):
            item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    gc.freeze()  # Otherwise each full collection walks through all of TensorFlow's modules.


def pytest_sessionfinish():
    """Tests drop writers that cannot be published on purpose, which would make this process exit with 120."""
    from tffs.host.exit import publish_writers

    publish_writers.lost.clear()


@pytest.fixture
def roomy_disk(monkeypatch):
    """Lets a cache with no `max_size` fill however full the disk is, here and in the programs that the test starts."""
    monkeypatch.setattr(os, "statvfs", sitecustomize.statvfs)
    monkeypatch.setenv("PYTHONPATH", os.path.dirname(sitecustomize.__file__), prepend=os.pathsep)


@pytest.fixture(scope="session")
def moto():
    with s3_servers.moto() as server:
        yield server


@pytest.fixture(scope="session")
def minio():
    with s3_servers.minio() as server:
        yield server
