"""SFTP checks host keys and reads the config file as ssh does. `~` is an empty folder that the tests fill."""

import asyncio
import os
import shlex
import sys
import threading
from pathlib import Path

import asyncssh
import paramiko
import pytest

from tests.plugins.web import Relay
from tests.support.schemes import Scheme, fails
from tffs.plugins.network.file_servers import warn_once

KINDS = {"ed25519": "ssh-ed25519", "ecdsa": "ecdsa-sha2-nistp256", "rsa": "ssh-rsa", "other": "ssh-ed25519"}
KEYS = {name: asyncssh.generate_private_key(kind) for name, kind in KINDS.items()}
USER_KEY = asyncssh.generate_private_key("ssh-ed25519")
PUBLIC = {name: key.export_public_key().decode().strip() for name, key in KEYS.items()}
PIPE = Path(__file__).with_name("pipe.py")


class Server:
    """It has the file `f`, and notes who tries to log in."""

    def __init__(self, folder, key_names):
        self.logins, self._connections, self._loop = [], [], asyncio.new_event_loop()
        (folder / "f").write_bytes(b"data")
        self._listener = self._loop.run_until_complete(self._listen(folder, key_names))
        self.port = self._listener.get_port()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    async def _listen(self, folder, key_names):
        logins, connections = self.logins, self._connections

        class Login(asyncssh.SSHServer):
            def connection_made(self, connection):
                connections.append(connection)

            def begin_auth(self, username):
                logins.append(username)
                return True

            def password_auth_supported(self):
                return True

            def validate_password(self, username, password):
                return password == "sesame"

        return await asyncssh.listen(
            "127.0.0.1",
            0,
            server_factory=Login,
            server_host_keys=[KEYS[name] for name in key_names],
            authorized_client_keys=asyncssh.import_authorized_keys(USER_KEY.export_public_key().decode()),
            sftp_factory=lambda channel: asyncssh.SFTPServer(channel, chroot=os.fsencode(folder)),
            gss_host=None,
            config=None,
        )

    def stop(self):
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result(60)
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _close(self):
        self._listener.close()
        for connection in self._connections:
            connection.abort()
        for task in (tasks := asyncio.all_tasks() - {asyncio.current_task()}):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


@pytest.fixture
def start(tmp_path):
    started = []
    yield lambda *key_names: started.append(Server(tmp_path, key_names)) or started[-1]
    for server in started:
        server.stop()


@pytest.fixture
def server(start):
    return start("ed25519", "ecdsa", "rsa")


@pytest.fixture
def write(home, server):
    """Write a file in `~/.ssh`, with the server's port, its name and the public keys put in."""

    def write(name, text):
        (path := home / ".ssh" / name).parent.mkdir(parents=True, exist_ok=True)
        host = f"[127.0.0.1]:{server.port}"
        path.write_text(text.format(port=server.port, host=host, hashed=paramiko.HostKeys.hash_host(host), **PUBLIC))

    return write


@pytest.fixture
def warnings(caplog):
    warn_once.cache_clear()
    return lambda: [record.getMessage() for record in caplog.records if record.name == "tffs"]


def scheme(server, **keywords):
    login = {"host": "127.0.0.1", "port": server.port, "username": "me", "password": "sesame", "retries": 0}
    return Scheme("sftp", **login | keywords)


@pytest.mark.parametrize(
    "known_hosts",
    [
        pytest.param("{host} {ed25519}", id="plain"),
        pytest.param("{hashed} {ed25519}", id="hashed"),
        pytest.param("{host} {ecdsa}", id="second-type"),
        pytest.param("{host} {rsa}", id="rsa"),
        pytest.param("{host} {other}\n{host} {ed25519}", id="two-of-one-type"),
        pytest.param("nas,[127.0.?.*]:{port}\t{ed25519} a comment\r\n", id="pattern"),
        pytest.param("127.0.0.1 {ed25519}", id="without-port"),
        pytest.param("# é\n@cert-authority * {other}\n|1|x {other}\nnonsense\n{host} {ed25519}", id="odd-lines"),
    ],
)
def test_known_host_connects_without_a_warning(server, write, warnings, known_hosts):
    write("known_hosts", known_hosts)
    assert scheme(server, host_key_policy="reject").read("f") == scheme(server).read("f") == b"data"
    assert warnings() == []


@pytest.mark.parametrize("policy", [None, "auto_add"])
@pytest.mark.parametrize("name", ["{host}", "{hashed}", "*"])
def test_changed_key_is_refused_before_the_login(server, write, name, policy):
    write("known_hosts", f"elsewhere {{ed25519}}\n{name} {{other}}")
    with fails("UNAUTHENTICATED", r"has changed.*known_hosts:2.*ssh-keygen -R"):
        scheme(server, host_key_policy=policy).read("f")
    assert server.logins == []


def test_key_of_another_type_does_not_pass_for_an_unknown_host(start, write):
    write("known_hosts", "* {ed25519}")
    with fails("UNAUTHENTICATED", "has changed"):
        scheme(start("ecdsa")).read("f")


def test_line_that_is_commented_out_counts_for_none_of_its_hosts(server, write):
    write("known_hosts", "#nas,{host} {ed25519}\n{host} {other}")
    with fails("UNAUTHENTICATED", "has changed"):
        scheme(server).read("f")


def test_revoked_key_is_refused(server, write):
    write("known_hosts", "{host} {ed25519}\n@revoked * {ed25519}")
    with fails("UNAUTHENTICATED", "revoked"):
        scheme(server).read("f")


def test_unknown_host_connects_with_one_warning_and_nothing_is_written(server, warnings, home):
    assert scheme(server).read("f") == scheme(server).read("f") == b"data"
    (warning,) = warnings()
    assert "not in known_hosts" in warning
    assert KEYS["ed25519"].get_fingerprint() in warning
    assert not any(home.iterdir())


def test_unknown_host_must_keep_the_key_that_it_first_showed(start):
    with Relay(start("ed25519").port) as relay:
        files = scheme(relay, retries=3)
        assert files.read("f") == b"data"
        relay.target = start("other").port
        relay.cut()
        with fails("UNAUTHENTICATED", "has changed"):
            files.read("f")


def test_unknown_host_is_refused_when_asked(server, write):
    write("known_hosts", "[127.*,!{host} {ed25519}")
    for policy in ("reject", paramiko.RejectPolicy, paramiko.RejectPolicy()):
        with fails("UNAUTHENTICATED", "not in known_hosts"):
            scheme(server, host_key_policy=policy).read("f")
    write("config", "StrictHostKeyChecking yes")
    with fails("UNAUTHENTICATED", "not in known_hosts"):
        scheme(server).read("f")
    assert server.logins == []
    with pytest.raises(ValueError, match="'rejekt'"):
        scheme(server, host_key_policy="rejekt")


def test_alias_gets_its_host_port_user_key_and_known_hosts_from_the_config(server, write, home):
    write("config", "Include hosts/*\nStrictHostKeyChecking yes\nHost *\n  User nobody\n  IdentityFile ~/absent")
    write(
        "hosts/lab",
        "Host nas\n  HostName 127.0.0.1\n  Port={port} # Not 22.\n  User trainer\n  IdentityFile ~/key\n"
        "  UserKnownHostsFile ~/.ssh/lab_hosts\n  HostKeyAlias storage\nHost other\n  Port 1",
    )
    USER_KEY.write_private_key(home / "key")
    with fails("UNAUTHENTICATED", "storage .* not in known_hosts"):
        Scheme("sftp", host="nas").read("f")
    write("lab_hosts", "storage {ed25519}")
    assert Scheme("sftp", host="nas").read("f") == b"data"
    assert set(server.logins) == {"trainer"}


def test_keywords_win_over_the_config(server, write):
    write("config", "Port 1\nUser nobody")
    assert scheme(server).read("f") == b"data"
    assert set(server.logins) == {"me"}


def test_config_that_cannot_be_read_is_ignored_with_one_warning(server, write, warnings):
    write("config", "Include config")
    assert scheme(server, host_key_policy="auto_add").read("f") == b"data"
    (warning,) = warnings()
    assert ".ssh/config is ignored" in warning


def test_proxy_command_carries_the_connection_and_gets_only_plain_names(server, write, home):
    write("config", f"ProxyCommand echo %h %r >> ~/asked; {shlex.join([sys.executable, str(PIPE)])} %p")
    assert scheme(server, host="behind.invalid").read("f") == b"data"
    with fails("UNKNOWN", "not safe"):
        scheme(server, host="a;b").read("f")
    assert set((home / "asked").read_text().splitlines()) == {"behind.invalid me"}


def test_proxy_jump_runs_ssh(server, write, home, monkeypatch):
    """A script stands in for ssh, which would read the real `~/.ssh` whatever `HOME` says."""
    pipe = shlex.join([sys.executable, str(PIPE), str(server.port)])
    (home / "ssh").write_text(f'#!/bin/sh\necho "$@" > ~/asked\nexec {pipe}')
    (home / "ssh").chmod(0o755)
    monkeypatch.setenv("PATH", str(home))
    write("config", "ProxyJump first,me@second:2200")
    assert scheme(server, host="behind.invalid").read("f") == b"data"
    expected = f"-o BatchMode=yes -J first -W [behind.invalid]:{server.port} ssh://me@second:2200\n"
    assert (home / "asked").read_text() == expected
