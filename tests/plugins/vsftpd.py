"""Debian's vsftpd on loopback, with TLS. `scripts/install-vsftpd` installs it."""

import contextlib
import os
from pathlib import Path

import pytest

from tests.plugins.servers import Store
from tests.support import certificates
from tests.support.processes import free_port, program, server


class _Store(Store):
    def fresh(self):
        store = super().fresh()
        store.folder.chmod(0o777)  # The server works as another user.
        return store


@contextlib.contextmanager
def vsftpd(folder, **changes):
    """A server that keeps its files and certificates in `folder`. The store's options name its CA.

    It keeps the default TLS rules: each data connection must be encrypted, and resume the control connection's
    session. `changes` are further lines of vsftpd.conf.
    """
    if os.geteuid() != 0:
        pytest.skip("vsftpd confines its users to a folder only when root starts it")
    binary, port, issued = Path(program("vsftpd")), free_port(), certificates.issue(folder)
    for name in ("files", "empty"):
        (folder / name).mkdir()
    settings = {
        "listen": "YES",
        "listen_address": "127.0.0.1",
        "listen_port": port,
        "background": "NO",
        "secure_chroot_dir": folder / "empty",
        "seccomp_sandbox": "NO",  # Its list of system calls is too short for some versions of glibc.
        "ssl_enable": "YES",
        "ssl_ciphers": "HIGH",  # The default for TLS 1.2 needs an RSA certificate.
        "rsa_cert_file": issued.certificate,
        "rsa_private_key_file": issued.key,
        # The anonymous user gets the rights and the TLS rules of a local one, so that no account has to be created.
        "anonymous_enable": "YES",
        "ftp_username": "daemon",  # The user nobody has no home directory, which vsftpd demands.
        "anon_root": folder / "files",
        "write_enable": "YES",
        "anon_upload_enable": "YES",
        "anon_mkdir_write_enable": "YES",
        "anon_other_write_enable": "YES",
        "anon_world_readable_only": "NO",
        "allow_anon_ssl": "YES",
        "force_anon_logins_ssl": "YES",
        "force_anon_data_ssl": "YES",
    } | changes
    (config := folder / "vsftpd.conf").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    with server([binary, config], port, {"LD_LIBRARY_PATH": str(binary.parents[1] / "lib")}):
        options = {"host": "127.0.0.1", "port": port, "tls": True, "verify": issued.ca_file}
        yield _Store("ftp", options, "", folder / "files").fresh()  # vsftpd refuses a top that is writable.
