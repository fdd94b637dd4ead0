"""Real servers on loopback, each with what registers a scheme on it. `python -m` this file runs the SFTP or FTP one."""

import contextlib
import dataclasses
import functools
import os
import subprocess
import sys
import time
import uuid
from pathlib import Path

from tests.support.processes import CHECKOUT, free_port, missing, program, server

ACCOUNT = "devstoreaccount1"
KEY = "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw=="
USER, PASSWORD = "trainer", "open-sesame"


@dataclasses.dataclass
class Store:
    plugin: str
    options: dict
    base: str = ""
    """What follows `://` in the URI of a directory that the tests may use."""
    folder: Path | None = None
    """That directory on this machine."""

    def fresh(self):
        """The same store, in a directory of its own."""
        name = uuid.uuid4().hex[:12]
        if self.folder:
            (self.folder / name).mkdir()
        return dataclasses.replace(self, base=f"{self.base}/{name}", folder=self.folder and self.folder / name)


@dataclasses.dataclass
class Azurite:
    port: int

    @property
    def endpoint(self):
        return f"http://127.0.0.1:{self.port}/{ACCOUNT}"

    @property
    def connection_string(self):
        return f"DefaultEndpointsProtocol=http;AccountName={ACCOUNT};AccountKey={KEY};BlobEndpoint={self.endpoint}"

    @functools.cached_property
    def client(self):
        from azure.storage.blob import BlobServiceClient

        return BlobServiceClient.from_connection_string(self.connection_string)

    def new_container(self, **keywords):
        return self.client.create_container(f"c{uuid.uuid4().hex[:12]}", **keywords)

    def store(self):
        base = f"{ACCOUNT}/{self.new_container().container_name}"
        return Store("az", {"connection_string": self.connection_string}, base)


@contextlib.contextmanager
def azurite():
    port = free_port()
    flags = ["--skipApiVersionCheck", "--disableTelemetry", "--inMemoryPersistence", "--silent"]
    with server([program("azurite-blob"), "--blobHost", "127.0.0.1", "--blobPort", port, *flags], port):
        yield Azurite(port)


@contextlib.contextmanager
def file_server(protocol, folder, *without):
    """An SFTP or FTP server whose top is `folder`, and which lacks the named commands."""
    port = free_port()
    options = {"host": "127.0.0.1", "port": port, "username": USER, "password": PASSWORD}
    if protocol == "sftp":
        options |= {"allow_agent": False, "look_for_keys": False}
    command = [sys.executable, "-m", __name__, protocol, port, folder, *without]
    with server(command, port, {"PYTHONPATH": str(CHECKOUT)}):
        yield Store(protocol, options, "", folder)


def _serve_sftp(port, folder, without):
    import asyncio

    import asyncssh

    class Login(asyncssh.SSHServer):
        def password_auth_supported(self):
            return True

        def validate_password(self, username, password):
            return (username, password) == (USER, PASSWORD)

    class Files(asyncssh.SFTPServer):
        def __init__(self, channel):
            super().__init__(channel, chroot=os.fsencode(folder))

        def posix_rename(self, source, target):
            if "posix_rename" in without:
                raise asyncssh.SFTPOpUnsupported("Operation unsupported")
            return super().posix_rename(source, target)

        def write(self, file, offset, data):
            if "space" in without and offset == 1 << 16:  # One request in the middle of many.
                raise asyncssh.SFTPFailure("No space left on device")
            count = super().write(file, offset, data)
            file.flush()
            return count

    async def serve():
        key = asyncssh.generate_private_key("ssh-ed25519")
        listener = await asyncssh.listen(
            "127.0.0.1", port, server_factory=Login, server_host_keys=[key], sftp_factory=Files, gss_host=None
        )
        await listener.wait_closed()

    asyncio.run(serve())


def _serve_ftp(port, folder, without):
    import logging

    from pyftpdlib.authorizers import DummyAuthorizer
    from pyftpdlib.handlers import FTPHandler
    from pyftpdlib.servers import FTPServer

    class Handler(FTPHandler):
        authorizer = DummyAuthorizer()
        auth_failed_timeout = 0
        proto_cmds = {name: about for name, about in FTPHandler.proto_cmds.items() if name not in without}  # noqa: RUF012

    logging.basicConfig(level=logging.ERROR)
    Handler.authorizer.add_user(USER, PASSWORD, folder, perm="elradfmw")
    FTPServer(("127.0.0.1", port), Handler).serve_forever()


@contextlib.contextmanager
def hdfs(folder):
    """A NameNode and a DataNode. It also gives the NameNode's RPC port, which `hdfs://` URIs name."""
    if not (jars := CHECKOUT / ".tools/hdfs/lib").is_dir():
        missing("HDFS (scripts/install-hdfs)")
    rpc, web, data, data_web, data_ipc = (free_port() for _ in range(5))
    settings = {
        "fs.defaultFS": f"hdfs://127.0.0.1:{rpc}",
        "hadoop.tmp.dir": folder / "state",
        "dfs.namenode.http-address": f"127.0.0.1:{web}",
        "dfs.datanode.address": f"127.0.0.1:{data}",
        "dfs.datanode.http.address": f"127.0.0.1:{data_web}",
        "dfs.datanode.ipc.address": f"127.0.0.1:{data_ipc}",
        "dfs.datanode.hostname": "127.0.0.1",
        "dfs.replication": 1,
        "dfs.heartbeat.interval": 1,
        "dfs.blocksize": 8 << 20,
    }
    entries = "".join(
        f"<property><name>{key}</name><value>{value}</value></property>" for key, value in settings.items()
    )
    for name in ("core-site.xml", "hdfs-site.xml"):
        (folder / name).write_text(f"<configuration>{entries}</configuration>")
    (folder / "log4j.properties").write_text(
        "log4j.rootLogger=ERROR,out\nlog4j.appender.out=org.apache.log4j.ConsoleAppender\n"
        "log4j.appender.out.layout=org.apache.log4j.SimpleLayout\n"
    )
    for name in ("hdfs", "datanode", "static"):
        (folder / "webapps" / name).mkdir(parents=True)
    java = [program("java"), "-Xmx1g", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", f"{folder}:{jars}/*"]
    java.append("--add-opens=java.base/java.lang=ALL-UNNAMED")
    name_node = [*java, "org.apache.hadoop.hdfs.server.namenode.NameNode"]
    subprocess.run([*name_node, "-format", "-force"], check=True, capture_output=True, timeout=300)
    with server(name_node, rpc), server([*java, "org.apache.hadoop.hdfs.server.datanode.DataNode"], data_ipc):
        import getpass

        _await_data_node(web, user := getpass.getuser())
        yield Store("webhdfs", {"user": user}, f"127.0.0.1:{web}/tests"), rpc


def _await_data_node(port, user):
    import requests

    deadline = time.monotonic() + 180
    url = f"http://127.0.0.1:{port}/webhdfs/v1/tests/ready?op=CREATE&overwrite=true&user.name={user}"
    while not (reply := requests.put(url, data=b"x", timeout=60)).ok:
        assert time.monotonic() < deadline, reply.text
        time.sleep(0.5)


if __name__ == "__main__":
    {"sftp": _serve_sftp, "ftp": _serve_ftp}[sys.argv[1]](int(sys.argv[2]), sys.argv[3], sys.argv[4:])
