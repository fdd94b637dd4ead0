"""Other people's fsspec backends, and further servers for tffs's own plugins, each on a real server on loopback."""

import contextlib
import dataclasses
import getpass
import os
import pwd
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

from tests.plugins.servers import PASSWORD, Store
from tests.support.environment import SAFE
from tests.support.processes import free_port, program, server
from tests.support.s3_servers import S3Server

_KEY, _SECRET = SAFE["AWS_ACCESS_KEY_ID"], SAFE["AWS_SECRET_ACCESS_KEY"]


@contextlib.contextmanager
def samba(folder):
    port, user = free_port(), getpass.getuser()
    for name in ("share", "state"):
        (folder / name).mkdir()
    places = ("private dir", "lock directory", "state directory", "cache directory", "pid directory", "binddns dir")
    lines = [
        *("[global]", "interfaces = 127.0.0.1", "bind interfaces only = yes", f"smb ports = {port}"),
        *(f"{place} = {folder}/state" for place in places),
        *(f"ncalrpc dir = {folder}/state/rpc", f"log file = {folder}/log", "load printers = no"),
        *("[share]", f"path = {folder}/share", "read only = no", "case sensitive = yes", "mangled names = no"),
    ]
    (config := folder / "smb.conf").write_text("\n".join(lines))
    add_user = [program("pdbedit"), "--configfile", config, "--password-from-stdin", "--create", "--user", user]
    subprocess.run(add_user, input=f"{PASSWORD}\n{PASSWORD}\n", text=True, check=True, capture_output=True)
    # smbd ends its whole process group when it stops, and takes a socket on stdin for a client.
    command = ["setsid", "sh", "-c", 'exec "$@" </dev/null', "sh", program("smbd"), "--foreground"]
    with server([*command, "--no-process-group", "--configfile", config], port) as process:
        options = {"host": "127.0.0.1", "port": port, "username": user, "password": PASSWORD}
        try:
            yield Store("smb", options, "share", folder / "share")
        finally:
            process.terminate()  # Unlike a kill, this also ends its helpers.
            process.wait(60)


@contextlib.contextmanager
def openssh():
    """sshfs on a server that allows only SFTP. It runs without root, for which it would need an account of its own."""
    import asyncssh

    user = pwd.getpwnam("daemon") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
    port = free_port()
    with tempfile.TemporaryDirectory(dir="/tmp") as name:  # That user cannot enter pytest's folders.
        folder = Path(name)
        shutil.copytree(Path(program("sshd")).parents[1], folder / "openssh", symlinks=True)
        for key_name in ("host", "user"):
            key = asyncssh.generate_private_key("ssh-ed25519")
            key.write_private_key(folder / key_name)
            key.write_public_key(folder / f"{key_name}.pub")
        (folder / "host").chmod(0o600)
        for path in (folder, folder / "host"):
            os.chown(path, user.pw_uid, user.pw_gid)
        settings = [f"ListenAddress=127.0.0.1:{port}", f"AuthorizedKeysFile={folder}/user.pub", "StrictModes=no"]
        settings += ["PidFile=none", "Subsystem=sftp internal-sftp", "ForceCommand=internal-sftp"]
        command = [folder / "openssh/bin/sshd", "-De", "-f", os.devnull, "-h", folder / "host"]
        if os.geteuid() == 0:
            command = ["setpriv", "--reuid", user.pw_uid, "--regid", user.pw_gid, "--clear-groups", *command]
        with server([*command, *(f"-o{setting}" for setting in settings)], port):
            options = {"host": "127.0.0.1", "port": port, "username": user.pw_name, "client_keys": [f"{folder}/user"]}
            yield Store("sshfs:SSHFileSystem", options | {"config": []}, name.lstrip("/"), folder)


@contextlib.contextmanager
def webdav(folder):
    port = free_port()
    command = [program("rclone"), "--config", os.devnull, "serve", "webdav", folder, "--addr", f"127.0.0.1:{port}"]
    with server([*command, "--no-unicode-normalization"], port):
        yield Store("webdav", {"base_url": f"http://127.0.0.1:{port}"}, "", folder)


@contextlib.contextmanager
def gcs_emulator():
    port = free_port()
    # It serves one request at a time and lets only five connections wait, so others would take seconds to connect.
    start = "import runpy, socketserver as s; s.TCPServer.request_queue_size = 256; "
    start += "runpy.run_module('gcp_storage_emulator', run_name='__main__')"
    command = [sys.executable, "-c", start, "start", "--host", "127.0.0.1", "--port", port]
    with server([*command, "--in-memory", "--quiet", "--default-bucket", "bucket"], port):
        yield Store("gcs", {"token": "anon", "project": "tests", "endpoint_url": f"http://127.0.0.1:{port}"}, "bucket")


@contextlib.contextmanager
def seaweedfs(folder):
    """tffs's own S3 plugin on SeaweedFS, which keeps real directories behind its keys."""
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    flags = [f"-{name}={port}" for name, port in ports.items()]
    flags += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.port.iceberg=0", "-master.telemetry=false"]
    flags += ["-master.volumeSizeLimitMB=256", "-volume.max=100", "-volume.minFreeSpace=0"]
    with server([program("weed"), "server", "-s3", f"-dir={folder}", *flags], ports["s3.port"]):
        started = S3Server(ports["s3.port"])
        _await_answer(f"http://127.0.0.1:{ports['master.port']}/dir/assign")
        yield Store("s3", {"endpoint_url": started.url}, started.new_bucket())


def _await_answer(url):
    deadline = time.monotonic() + 120
    while True:
        try:
            return urllib.request.urlopen(url, timeout=60).close()
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)


def arrow_on_s3(endpoint):
    import pyarrow.fs
    from fsspec.implementations.arrow import ArrowFSWrapper

    s3 = pyarrow.fs.S3FileSystem(endpoint_override=endpoint, access_key=_KEY, secret_key=_SECRET, region="us-east-1")
    return ArrowFSWrapper(s3)


def s3_client(name, url, bucket):
    """One of the third-party clients of S3, for a bucket at `url`."""
    settings = {"endpoint": url, "access_key_id": _KEY, "secret_access_key": _SECRET, "region": "us-east-1"}
    obstore = {"protocol": "s3", "config": settings, "client_options": {"allow_http": True}}
    directory = {"path": f"{bucket}/top", "target_protocol": "s3", "target_options": {"endpoint_url": url}}
    return {
        "pyarrow": Store(f"{__name__}:arrow_on_s3", {"endpoint": url}, bucket),
        "obstore": Store("obstore.fsspec:FsspecStore", obstore, bucket),
        "opendalfs": Store("opendalfs:OpendalFileSystem", {"scheme": "s3", "bucket": bucket, **settings}),
        "dir": Store("dir", directory),
    }[name]


def with_options(store, **options):
    return dataclasses.replace(store, options=store.options | options)
