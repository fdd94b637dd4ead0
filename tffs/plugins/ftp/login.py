"""Logging in to an FTP server, with TLS and a check of its certificate. The keywords are fsspec's, and `verify`."""

import ftplib
import os
import socket
import ssl
from collections.abc import Mapping
from typing import Any

import tffs
from tffs.plugins.network.file_servers import warn_once

# fsspec's values of `tls` for implicit TLS. Like fsspec, tffs negotiates the version whichever one is named.
_IMPLICIT_TLS = ("tls", "sslv23", "tlsv1", "tlsv1_1", "tlsv1_2")


def check_tls_keywords(keywords: Mapping[str, Any]) -> None:
    tls, verify = keywords.get("tls"), keywords.get("verify")
    if tls and isinstance(tls, str) and tls not in _IMPLICIT_TLS:
        raise ValueError(f"tls must be False, True, or 'tls' for implicit TLS, and is {tls!r}")
    if not isinstance(verify, bool | str | os.PathLike | None) or verify == "":
        raise TypeError(f"verify must be True, False, or the path of a file or folder of CAs, and is {verify!r}")
    if verify and not tls:
        raise ValueError("verify checks the server's TLS certificate, so it needs tls=True")


class FtpLogin:
    """Makes the connections of one scheme."""

    def __init__(self, keywords: Mapping[str, Any]) -> None:
        self._keywords, self._verify = keywords, keywords.get("verify")
        self._host, self._port = keywords["host"], keywords.get("port") or 21
        self._context = _tls_context(self._verify) if keywords.get("tls") else None

    def connect(self) -> ftplib.FTP:
        try:
            return self._log_in()
        except ssl.SSLCertVerificationError as error:
            problem = f"the certificate of the FTP server {self._host}:{self._port} is not trusted"
            problem += f" ({error.verify_message})"
            if self._verify is not None:
                remedy = "verify= must name the CA that issued it, and host= a name that it lists"
                raise tffs.StatusError(tffs.Code.UNAUTHENTICATED, f"{problem}; {remedy}") from None
        warn_once(
            "tffs: %s. Connecting all the same. Pass verify=CA_FILE to check it against your CA, verify=True to refuse "
            "it, or verify=False to skip the check.",
            problem,
        )
        self._context = _tls_context(verify=False)
        return self._log_in()

    def _log_in(self) -> ftplib.FTP:
        keywords = self._keywords
        settings = {
            "timeout": keywords.get("timeout") or tffs.io_timeout(),
            "encoding": keywords.get("encoding", "utf-8"),
        }
        tls_class = _ImplicitTls if isinstance(keywords.get("tls"), str) else _ExplicitTls
        client = tls_class(context=self._context, **settings) if self._context else ftplib.FTP(**settings)
        try:
            client.connect(self._host, self._port)
            client.login(*(keywords.get(name) or "" for name in ("username", "password", "acct")))
            if isinstance(client, ftplib.FTP_TLS):
                client.prot_p()
        except BaseException:
            client.close()
            raise
        return client


class _ExplicitTls(ftplib.FTP_TLS):
    """Each data connection resumes the TLS session of the control connection, as vsftpd and others demand."""

    sock: ssl.SSLSocket

    def ntransfercmd(self, cmd: str, rest: int | str | None = None) -> tuple[socket.socket, int | None]:
        connection, size = ftplib.FTP.ntransfercmd(self, cmd, rest)
        # Without this a small last record waits for the acknowledgement of the handshake, which takes 40 ms.
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return self.context.wrap_socket(connection, server_hostname=self.host, session=self.sock.session), size


class _ImplicitTls(_ExplicitTls):
    """The server expects a TLS handshake before it sends its greeting."""

    def getresp(self) -> str:
        if type(self.sock) is socket.socket:
            self.file.close()  # type: ignore[union-attr]
            self.sock = self.context.wrap_socket(self.sock, server_hostname=self.host)
            self.file = self.sock.makefile("r", encoding=self.encoding)
        return super().getresp()


def _tls_context(verify: bool | str | os.PathLike[str] | None) -> ssl.SSLContext:
    if verify is None or verify is True:
        return ssl.create_default_context()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if verify is False:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context
    path = os.path.expanduser(verify)
    try:
        context.load_verify_locations(*((None, path) if os.path.isdir(path) else (path, None)))
    except OSError as error:
        raise ValueError(f"the CAs in {path} cannot be read: {error.strerror}") from None
    return context
