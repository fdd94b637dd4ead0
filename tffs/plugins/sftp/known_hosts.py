"""The keys that `known_hosts` files list for a host.

paramiko's own reader knows no patterns, fails on `@revoked` and `@cert-authority`, and keeps one key of each type.
"""

import contextlib
import fnmatch
from collections.abc import Iterable
from dataclasses import dataclass

import paramiko

_USABLE_TYPES = ("ssh-ed25519", "ecdsa-sha2-", "ssh-rsa")


@dataclass(frozen=True)
class KnownHost:
    key_type: str
    key: str
    """In base64."""
    is_revoked: bool
    place: str
    """The file and the line."""


def entries_for(name: str, paths: Iterable[str]) -> list[KnownHost]:
    """`name` is `host`, or `[host]:port`. Like ssh, skip a file that cannot be read and a line that makes no sense."""
    entries = []
    for path in paths:
        with contextlib.suppress(OSError), open(path, encoding="utf-8", errors="replace") as file:
            for number, line in enumerate(file, 1):
                fields = [] if line.lstrip().startswith("#") else line.split()
                if is_revoked := fields[:1] == ["@revoked"]:
                    del fields[0]
                if len(fields) >= 3 and fields[1].startswith(_USABLE_TYPES) and _matches(name.lower(), fields[0]):
                    entries.append(KnownHost(fields[1], fields[2], is_revoked, f"{path}:{number}"))
    return entries


def _matches(name: str, hosts: str) -> bool:
    if hosts.startswith("|1|"):
        try:
            return bool(paramiko.HostKeys.hash_host(name, hosts) == hosts)
        except (AssertionError, ValueError):
            return False
    patterns = hosts.lower().replace("[", "[[]").split(",")  # Only `*` and `?` are wildcards.
    matching = [pattern for pattern in patterns if fnmatch.fnmatchcase(name, pattern.removeprefix("!"))]
    return bool(matching) and not any(pattern.startswith("!") for pattern in matching)
