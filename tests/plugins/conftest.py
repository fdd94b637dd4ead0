"""The servers that the backends' tests share."""

import pytest

from tests.plugins import servers
from tests.plugins.vsftpd import vsftpd
from tests.plugins.web import Site


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """An empty home directory and no SSH agent, so that no test reads the developer's `~/.ssh` or uses their keys."""
    monkeypatch.setenv("HOME", str(folder := tmp_path_factory.mktemp("home")))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    return folder


@pytest.fixture(scope="session")
def azurite():
    with servers.azurite() as server:
        yield server


@pytest.fixture(scope="session")
def sftp_server(tmp_path_factory):
    with servers.file_server("sftp", tmp_path_factory.mktemp("sftp")) as store:
        yield store


@pytest.fixture(scope="session")
def ftp_server(tmp_path_factory):
    with servers.file_server("ftp", tmp_path_factory.mktemp("ftp")) as store:
        yield store


@pytest.fixture(scope="session")
def ftps_server(tmp_path_factory):
    with vsftpd(tmp_path_factory.mktemp("vsftpd")) as store:
        yield store


@pytest.fixture(scope="session")
def hdfs_cluster(tmp_path_factory):
    with servers.hdfs(tmp_path_factory.mktemp("hdfs")) as cluster:
        yield cluster


@pytest.fixture
def sftp(sftp_server):
    return sftp_server.fresh()


@pytest.fixture
def ftp(ftp_server):
    return ftp_server.fresh()


@pytest.fixture
def ftps(ftps_server):
    return ftps_server.fresh()


@pytest.fixture
def az(azurite):
    return azurite.store()


@pytest.fixture
def webhdfs(hdfs_cluster):
    return hdfs_cluster[0].fresh()


@pytest.fixture
def site(tmp_path):
    (tmp_path / "site").mkdir()
    with Site(tmp_path / "site") as running:
        yield running
