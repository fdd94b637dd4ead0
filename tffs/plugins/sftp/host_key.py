"""Deciding whether the key that a server shows is the right one, before any password is sent."""

import os
import shlex
from typing import Any, NoReturn

import paramiko

import tffs
from tffs.plugins.network.file_servers import warn_once
from tffs.plugins.sftp import known_hosts

_POLICIES = {"auto_add": paramiko.AutoAddPolicy, "reject": paramiko.RejectPolicy, "warning": paramiko.WarningPolicy}


def policy_of(given: Any) -> Any:
    """The paramiko policy for unknown hosts that the keyword `host_key_policy` names, or None."""
    policy = _POLICIES.get(given, given) if isinstance(given, str) else given
    if isinstance(policy, type) and issubclass(policy, paramiko.MissingHostKeyPolicy):
        return policy()
    if policy is None or isinstance(policy, paramiko.MissingHostKeyPolicy):
        return policy
    raise ValueError(f"host_key_policy must be {', '.join(map(repr, _POLICIES))} or a paramiko policy, not {given!r}")


class HostKeyCheck:
    """A paramiko policy for one connection. paramiko is told of no known hosts, so it asks about every key."""

    def __init__(self, settings: dict[str, Any], policy: Any, first_keys: dict[str, str]) -> None:
        """`first_keys` holds the key that each unknown host showed first, and is shared by a scheme's connections."""
        self._policy, self._first_keys = policy, first_keys
        self._is_strict = settings.get("stricthostkeychecking", "").lower() in ("yes", "true")
        self._host = settings.get("hostkeyalias") or settings["hostname"]
        has_port = settings["port"] != 22 and "hostkeyalias" not in settings
        self._name = f"[{self._host}]:{settings['port']}" if has_port else self._host
        user_files = settings.get("userknownhostsfile", "~/.ssh/known_hosts ~/.ssh/known_hosts2")
        system_files = settings.get("globalknownhostsfile", "/etc/ssh/ssh_known_hosts /etc/ssh/ssh_known_hosts2")
        self._files = [os.path.expanduser(path) for path in shlex.split(f"{user_files} {system_files}")]
        self._entries = known_hosts.entries_for(self._name, self._files)

    def prefer_known_types(self, transport: Any) -> None:
        """A server has keys of several types, and shows the first that the client asks for."""
        known = {entry.key_type for entry in self._entries if not entry.is_revoked}
        known |= {"rsa-sha2-512", "rsa-sha2-256"} if "ssh-rsa" in known else set()
        options = transport.get_security_options()
        options.key_types = sorted(options.key_types, key=lambda key_type: key_type not in known)

    def missing_host_key(self, client: Any, hostname: str, key: Any) -> None:
        text, shown = key.get_base64(), f"{key.get_name()} {key.fingerprint}"
        known = [entry for entry in self._entries if not entry.is_revoked]
        # Like ssh, accept a host that is listed only without its port, if the key is the same.
        entries = self._entries if known else self._entries + known_hosts.entries_for(self._host, self._files)
        matching = [entry for entry in entries if entry.key == text]
        if revoked := [entry for entry in matching if entry.is_revoked]:
            _refuse(f"the host key of {self._name} ({shown}) is revoked in {revoked[0].place}")
        if matching:
            return
        if known:
            _refuse(
                f"the host key of {self._name} has changed: it is {shown}, and {known[0].place} lists another. Someone "
                f"may be intercepting the connection. If the change is expected, run ssh-keygen -R "
                f"{shlex.quote(self._name)}"
            )
        if isinstance(self._policy, paramiko.RejectPolicy) or (self._is_strict and not self._policy):
            _refuse(f"{self._name} ({shown}) is not in known_hosts; connect once with ssh to check and add its key")
        if self._policy:
            self._policy.missing_host_key(client, hostname, key)
        elif self._first_keys.setdefault(self._name, text) != text:
            _refuse(f"the host key of {self._name} has changed since this scheme first connected: it is now {shown}")
        else:
            warn_once(
                "tffs: the SFTP server %s is not in known_hosts, so its key (%s) is not checked. Connect once with ssh "
                'to add it, or pass host_key_policy="reject" to refuse unknown hosts.',
                self._name,
                shown,
            )


def _refuse(problem: str) -> NoReturn:
    raise tffs.StatusError(tffs.Code.UNAUTHENTICATED, problem)
