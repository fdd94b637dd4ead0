"""The failures of third-party backends get the right code, and those that may pass are retried."""

import errno
import socket

import pytest
from fsspec.asyn import AsyncFileSystem
from fsspec.implementations.memory import MemoryFileSystem

import tffs
from tests.plugins.fsspec import backends
from tests.plugins.servers import Store
from tests.support.processes import free_port
from tests.support.schemes import Scheme, fails
from tffs.errors import code_of
from tffs.plugins.fsspec.errors import translate


def named(name, *arguments, base=Exception, cause=None):
    error = type(name, (base,), {})(*arguments)
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (named("SMBOSError", errno.ENOENT, "no such file", base=OSError), "NOT_FOUND"),
        (named("ResourceAlreadyExists"), "ALREADY_EXISTS"),
        (named("ConnectionLost"), "UNAVAILABLE"),
        (named("ValueError", "Failed to connect", cause=ConnectionRefusedError()), "UNAVAILABLE"),
        (named("Wrapped", cause=named("Inner", cause=socket.gaierror())), "UNAVAILABLE"),
        (OSError("AWS Error SLOW_DOWN during PutObject operation"), "UNAVAILABLE"),
        (OSError("AWS Error UNKNOWN (HTTP status 503) during HeadObject operation"), "UNAVAILABLE"),
        (type("HTTPError", (Exception,), {"status": 423})(), "UNAVAILABLE"),
        (OSError("Forbidden: b/bucket/o"), "PERMISSION_DENIED"),
        (named("Gone", base=FileNotFoundError, cause=named("NotFound")), "NOT_FOUND"),
        (OSError("the key ckpt-503 was not found in the keyring"), "UNKNOWN"),
    ],
)
def test_failure_gets_its_code(error, code):
    assert code_of(translate(error)).name == code


class QuotaError(Exception):
    pass


def test_backend_can_be_given_a_mapping_for_its_own_errors():
    failures = {"connect": 1, "info": 2}

    def fail_at_first(step):
        failures[step] -= 1
        if failures[step] >= 0:
            raise QuotaError

    class Metered(MemoryFileSystem):
        store, pseudo_dirs = {}, [""]

        def __init__(self, **options):
            super().__init__(**options)
            fail_at_first("connect")

        def info(self, path, **keywords):
            fail_at_first("info")
            return super().info(path, **keywords)

        @staticmethod
        def translate_error(error):
            return tffs.StatusError(tffs.Code.UNAVAILABLE, "over quota") if isinstance(error, QuotaError) else error

    scheme = Scheme(Metered)
    scheme.write("f", b"data")
    assert scheme.read("f") == b"data"
    assert max(failures.values()) < 0


def test_shared_asynchronous_instance_is_replaced_when_its_connection_breaks():
    built = []

    class Connected(AsyncFileSystem):
        def __init__(self, **options):
            super().__init__(**options)
            built.append(self)

        async def _info(self, path, **keywords):
            if self is built[0]:
                raise ConnectionResetError
            return {"name": path, "type": "file", "size": 7}

    assert Scheme(Connected).stat("f").size == 7
    assert len(built) == 2


def test_reset_does_not_stall_a_backend_whose_host_is_in_the_uri():
    resets = [ConnectionResetError()]

    class Server(MemoryFileSystem):
        store, pseudo_dirs = {}, [""]

        def __init__(self, host, **options):
            super().__init__(**options)

        def info(self, path, **keywords):
            if path == "/nas" and resets:
                raise resets.pop()
            return super().info(path, **keywords)

    (fs := Server("nas")).pipe_file("/data/f", b"")
    assert Scheme(fs).get_children("nas/data") == ["f"]


def without_retries_of_its_own(name, port):
    url = f"http://127.0.0.1:{port}"
    if name == "opendalfs":
        return backends.with_options(backends.s3_client(name, url, "bucket"), options={"retries": 0})
    if name == "obstore":
        return backends.with_options(backends.s3_client(name, url, "bucket"), retry_config={"max_retries": 0})
    return {
        "smb": Store("smb", {"host": "127.0.0.1", "port": port}, "share"),
        "sshfs": Store("sshfs:SSHFileSystem", {"host": "127.0.0.1", "port": port, "config": []}),
        "webdav4": Store("webdav", {"base_url": url}),
        "pyarrow": backends.s3_client("pyarrow", url, "bucket"),
    }[name]


@pytest.mark.parametrize("name", ["smb", "sshfs", "webdav4", "pyarrow", "obstore", "opendalfs"])
def test_refused_connection_is_unavailable(name):
    pytest.importorskip(name.replace("smb", "smbclient"))
    with fails("UNAVAILABLE"):
        Scheme.on(without_retries_of_its_own(name, free_port()), retries=0).stat("f")
