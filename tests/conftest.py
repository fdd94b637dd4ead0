"""A clean environment for every test, and the servers that tests share."""

from tests.support import environment

environment.isolate()

import pytest  # noqa: E402

from tests.support import s3_servers  # noqa: E402


@pytest.fixture(scope="session")
def moto():
    with s3_servers.moto() as server:
        yield server


@pytest.fixture(scope="session")
def minio():
    with s3_servers.minio() as server:
        yield server
