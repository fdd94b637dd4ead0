"""Opening an SSH connection from a scheme's keywords, which are paramiko's, and the settings in `~/.ssh/config`."""

import functools
import inspect
import os
import socket
import subprocess
import threading
from collections.abc import Mapping
from typing import Any

import paramiko

import tffs
from tffs.plugins.sftp import config
from tffs.plugins.sftp.host_key import HostKeyCheck, policy_of

PARAMIKO_KEYWORDS = inspect.signature(paramiko.SSHClient.connect).parameters.keys() - {"self", "hostname"}
_TIMEOUTS = ("timeout", "banner_timeout", "auth_timeout", "channel_timeout")


class SshLogin:
    """Makes the connections of one scheme. It reads the files anew for each, so that mending them takes effect."""

    def __init__(self, keywords: Mapping[str, Any]) -> None:
        self._host, self._policy = keywords["host"], policy_of(keywords.get("host_key_policy"))
        self._given = {name: value for name, value in keywords.items() if name in PARAMIKO_KEYWORDS}
        self._first_keys: dict[str, str] = {}

    @functools.cached_property
    def endpoint(self) -> str | None:
        """The server and the account, or None if they lie behind the user's own socket."""
        settings = config.settings_for(self._host, self._given.get("port"), self._given.get("username"))
        named = [settings.get(name) for name in ("hostname", "port", "user", "proxycommand", "proxyjump")]
        return None if self._given.get("sock") else repr(named)

    def connect(self) -> Any:
        """A `paramiko.SSHClient` that has logged in."""
        settings = config.settings_for(self._host, self._given.get("port"), self._given.get("username"))
        check = HostKeyCheck(settings, self._policy, self._first_keys)

        def new_transport(*arguments: Any, **keywords: Any) -> Any:
            transport = (self._given.get("transport_factory") or paramiko.Transport)(*arguments, **keywords)
            check.prefer_known_types(transport)
            return transport

        client = paramiko.SSHClient()
        client.set_missing_host_key_policy(check)
        try:
            client.connect(settings["hostname"], **self._arguments(settings) | {"transport_factory": new_transport})
        except BaseException as error:
            client.close()
            if isinstance(error, FileNotFoundError | NotADirectoryError):  # This must not make the data look missing.
                problem = f"the SFTP login needs a file that does not exist: {error.filename}"
                raise tffs.StatusError(tffs.Code.UNKNOWN, problem) from error
            raise
        return client

    def _arguments(self, settings: dict[str, Any]) -> dict[str, Any]:
        arguments: dict[str, Any] = dict.fromkeys(_TIMEOUTS, tffs.io_timeout()) | self._given
        arguments |= {"port": settings["port"], "username": settings.get("user")}
        if not arguments.get("key_filename") and not arguments.get("pkey") and arguments.get("look_for_keys", True):
            arguments["key_filename"] = list(filter(os.path.isfile, settings.get("identityfile", [])))
        if not arguments.get("sock") and (command := config.proxy_command(settings)):
            arguments["sock"] = _start_proxy(command)
        return arguments


def _start_proxy(command: list[str]) -> socket.socket:
    """A socket to the command's input and output. The command ends when the socket is closed.

    paramiko's `ProxyCommand` would not notice that the command has died.
    """
    ours, theirs = socket.socketpair()
    with theirs:
        # In a session of its own it outlives a Ctrl-C, after which the program may still save a checkpoint.
        process = subprocess.Popen(command, stdin=theirs.fileno(), stdout=theirs.fileno(), start_new_session=True)
    threading.Thread(target=process.wait, name="tffs-ssh-proxy", daemon=True).start()
    return ours
