"""What `~/.ssh/config` says about a host. paramiko parses it, and this adds `Include` and the ways to a proxy."""

import glob
import os
import re
import shlex
from collections.abc import Iterator
from typing import Any

import paramiko

from tffs.plugins.network.file_servers import warn_once

_SETTING = re.compile(r"\s*(\w+)[\s=]+(.*)")
_DEEPEST_INCLUDE = 16  # OpenSSH's limit.
_PLAIN_NAME = re.compile(r"\w[\w.:@+-]*")


def settings_for(host: str, port: int | None, user: str | None) -> dict[str, Any]:
    """The settings under their names in lower case. `port` and `user` win over the file, as on ssh's command line."""
    given = [f"Port {int(port)}"] if port else []
    given += [f"User {user}"] if user and _PLAIN_NAME.fullmatch(user) else []
    path = os.path.expanduser("~/.ssh/config")
    try:
        lines = [*given, *_lines(path, "Host *", 0)]
        settings = dict(paramiko.SSHConfig.from_file(lines).lookup(host))
        settings["port"] = int(settings.get("port", 22))
    except (OSError, ValueError, ImportError, paramiko.SSHException) as error:
        warn_once("tffs: %s is ignored, because it cannot be read: %s", path, str(error))
        settings = {"hostname": host, "port": port or 22}
    return settings | ({"user": user} if user else {})


def _lines(path: str, section: str, depth: int) -> Iterator[str]:
    """The lines of a config file, with those of the files that it includes. `section` is the current Host line."""
    if depth > _DEEPEST_INCLUDE:
        raise ValueError("its files include each other without end")
    if not os.path.isfile(path):
        return
    with open(path, encoding="utf-8", errors="replace") as file:
        for line in file:
            line = line if '"' in line or "'" in line else re.sub(r"\s#.*", "", line)  # paramiko would keep a comment.
            keyword, value = (match[1].lower(), match[2]) if (match := _SETTING.match(line)) else ("", "")
            if keyword == "include":
                for pattern in shlex.split(value):
                    pattern = os.path.join(glob.escape(os.path.expanduser("~/.ssh")), os.path.expanduser(pattern))
                    for included in sorted(glob.glob(pattern)):
                        yield from _lines(included, section, depth + 1)
                        yield section
            else:
                section = line if keyword in ("host", "match") else section
                yield line


def proxy_command(settings: dict[str, Any]) -> list[str] | None:
    """The command whose input and output lead to the server, if the settings ask for one."""
    if command := settings.get("proxycommand"):
        # paramiko has already put these names into the command, which a shell will read.
        for name in (settings["hostname"], settings.get("user")):
            if name and not _PLAIN_NAME.fullmatch(name):
                raise ValueError(f"{name!r} has characters that are not safe in a ProxyCommand")
        return ["/bin/sh", "-c", command]
    if (jumps := settings.get("proxyjump", "none")).lower() == "none":
        return None
    earlier, _, last = jumps.rpartition(",")
    target = f"[{settings['hostname']}]:{settings['port']}"
    through = ["-J", earlier] if earlier else []
    return ["ssh", "-o", "BatchMode=yes", *through, "-W", target, f"ssh://{last.removeprefix('ssh://')}"]
