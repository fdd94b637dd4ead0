"""Kept connections to one host. libcurl speaks HTTP and TLS on them, directly or through a proxy."""

import collections
import contextlib
import datetime
import os
import socket
import struct
import threading
from collections.abc import Mapping, Sequence
from typing import Any, cast
from urllib.parse import SplitResult, unquote_to_bytes, urlsplit

import pycurl

from tffs import Code, StatusError
from tffs.plugins.aws.transfer import Destination, Payload, Reply, Transfer
from tffs.plugins.process import ThisProcess

_MOST_KEPT = 64
_TCP_NOTSENT_LOWAT = getattr(socket, "TCP_NOTSENT_LOWAT", 25)  # Conda builds Python without the name for this option.
_MOST_UNSENT = 256 << 10
_OPTIONS: dict[int, Any] = {
    pycurl.NOSIGNAL: True,
    pycurl.NOPROGRESS: False,
    pycurl.PATH_AS_IS: True,  # A key may hold `/../`.
    pycurl.HTTP_VERSION: pycurl.CURL_HTTP_VERSION_1_1,
    pycurl.MAXCONNECTS: 1,
    pycurl.MAXAGE_CONN: 10,  # S3 closes an idle connection after about 20 s, and some routers forget one silently.
    pycurl.DNS_CACHE_TIMEOUT: 0,  # A new connection should be free to reach another of the store's servers.
    pycurl.BUFFERSIZE: 128 << 10,
    pycurl.UPLOAD_BUFFERSIZE: 512 << 10,
    pycurl.NOPROXY: "",  # The settings have applied NO_PROXY already.
}
_NO_CHECKS: dict[int, Any] = {
    **dict.fromkeys((pycurl.SSL_VERIFYPEER, pycurl.SSL_VERIFYHOST), 0),
    **dict.fromkeys((pycurl.PROXY_SSL_VERIFYPEER, pycurl.PROXY_SSL_VERIFYHOST), 0),
}
_HEADERS = [b"accept:", b"expect:", b"user-agent: tffs"]  # A header with no value turns off libcurl's own.
_NOT_TLS = ("wrong version number", "record layer failure")  # What OpenSSL says of a reply in plain HTTP.
_NO_CONNECTION = (
    pycurl.E_COULDNT_RESOLVE_PROXY,
    pycurl.E_COULDNT_RESOLVE_HOST,
    pycurl.E_COULDNT_CONNECT,
    pycurl.E_OPERATION_TIMEDOUT,
    pycurl.E_SSL_CONNECT_ERROR,
)


class _UntrustedError(StatusError):
    """The CAs that were tried do not vouch for the certificate."""


class _Pin(datetime.tzinfo):
    """Keeps an object alive until `release`, even while Python exits.

    The garbage collector cannot see the references that a `datetime.time` holds, so it never frees this cycle.
    """

    def __init__(self, held: object) -> None:
        self._cycle: object = held, datetime.time(tzinfo=self)

    def release(self) -> None:
        self._cycle = None


class _Connection:
    """A libcurl handle, which keeps one connection open between requests.

    Only the process that made it may free it. In a forked child libcurl would send TLS's goodbye on the parent's
    socket, and wait for resolver threads that the child does not have.
    """

    def __init__(self) -> None:
        self.process = ThisProcess()
        self.curl = pycurl.Curl()
        self._pin = _Pin(self.curl)  # type: ignore[abstract]

    def __del__(self) -> None:
        if self.process.is_current:
            self._pin.release()


class _LastRequest(threading.local):
    timed_out = False


class Host:
    """One server, perhaps behind a proxy. It takes no lock, so it is safe under garbage collection.

    `authorities` are the files and folders of CAs to trust, or None to check no certificate. They are tried one after
    another, because every connection has to parse the whole of a file, but only what it needs of a folder.
    """

    def __init__(
        self, url: str, authorities: Sequence[str] | None, client_certificate: Sequence[str], proxy: str | None
    ) -> None:
        self._url = self._description = url
        options = _OPTIONS | {pycurl.SOCKOPTFUNCTION: _configure_socket, pycurl.PROXY: ""}
        options |= zip((pycurl.SSLCERT, pycurl.SSLKEY), map(os.fsencode, client_certificate), strict=False)
        if proxy:
            parsed = _parse_proxy(proxy)
            address = parsed.netloc.rpartition("@")[2]
            self._description += f" through the proxy {address}"
            options |= _proxy_options(parsed, address)
        trusts = [_trust_options(path) for path in authorities] if authorities else [_NO_CHECKS]
        self._options_to_try = [options | trust for trust in trusts]
        self._kept: collections.deque[_Connection] = collections.deque(maxlen=_MOST_KEPT)
        self._last_request = _LastRequest()

    def exchange(
        self,
        method: str,
        target: str,
        headers: Mapping[str, str],
        payload: Payload | None = None,
        destination: Destination | None = None,
    ) -> Reply:
        """Send one request and receive its reply, whatever the status."""
        # libcurl takes `name;` for a header whose value is empty.
        lines = [(f"{name}: {value}" if value.strip() else f"{name};").encode() for name, value in headers.items()]
        request = {
            pycurl.URL: self._url + target,
            pycurl.CUSTOMREQUEST: method,
            pycurl.NOBODY: method == "HEAD",
            pycurl.HTTPHEADER: lines + _HEADERS,
        }
        *others, last = candidates = self._options_to_try
        for options in others:
            with contextlib.suppress(_UntrustedError):
                return self._perform(options, request, payload, destination)
            self._options_to_try = candidates = [*candidates[1:], options]
        return self._perform(last, request, payload, destination)

    def _perform(
        self, options: dict[int, Any], request: dict[int, Any], payload: Payload | None, destination: Destination | None
    ) -> Reply:
        transfer = Transfer(payload, destination)
        callbacks = {
            pycurl.CONNECTTIMEOUT_MS: int(transfer.patience * 1000) + 1,
            pycurl.HEADERFUNCTION: transfer.header_lines.append,
            pycurl.WRITEFUNCTION: transfer.write,
            pycurl.XFERINFOFUNCTION: transfer.check,
        }
        if payload:
            callbacks |= {pycurl.UPLOAD: True, pycurl.INFILESIZE_LARGE: payload.size}
            callbacks |= {pycurl.READFUNCTION: transfer.read, pycurl.SEEKFUNCTION: transfer.seek}
        connection = self._take()
        curl, setopt = connection.curl, connection.curl.setopt
        for option, value in (options | request | callbacks).items():
            setopt(option, value)
        try:
            curl.perform()
        except pycurl.error as error:
            self._last_request.timed_out = transfer.timed_out
            code, reason = cast("tuple[int, str]", error.args)
            transfer.fail(self._failure(code, reason, curl.getinfo(pycurl.HTTP_CONNECTCODE)))
            curl.close()
        else:
            curl.reset()  # This drops the callbacks, and keeps the connection if it is still good.
            self._kept.append(connection)
        return transfer.finish()

    def _take(self) -> _Connection:
        # A request that crawled or stalled is retried on this thread. Another kept connection could be as bad.
        if self._last_request.timed_out:
            self._last_request.timed_out = False
            return _Connection()
        with contextlib.suppress(IndexError):
            while True:
                if (connection := self._kept.pop()).process.is_current:
                    return connection
        return _Connection()

    def _failure(self, code: int, reason: str, tunnel_status: int) -> Exception:
        where = self._description
        if code in (pycurl.E_PEER_FAILED_VERIFICATION, pycurl.E_SSL_CACERT_BADFILE):
            remedy = "if a private CA issued it, name the CA's file in AWS_CA_BUNDLE"
            message = f"the certificate of {where} is not trusted ({reason}); {remedy}"
            return _UntrustedError(Code.UNAUTHENTICATED, message)
        if code == pycurl.E_SSL_CERTPROBLEM or "certificate required" in reason:
            return StatusError(Code.UNAUTHENTICATED, f"{where} needs a valid client certificate ({reason})")
        if code == pycurl.E_SSL_CONNECT_ERROR and any(words in reason for words in _NOT_TLS):
            remedy = "begin the endpoint with http://, or set S3_USE_HTTPS=0"
            return StatusError(Code.INVALID_ARGUMENT, f"{where} does not speak TLS; {remedy}")
        if code == pycurl.E_URL_MALFORMAT:
            return StatusError(Code.INVALID_ARGUMENT, f"cannot connect to {where}: {reason}")
        if code in _NO_CONNECTION or tunnel_status >= 300:
            status = Code.UNAUTHENTICATED if tunnel_status in (403, 407) else Code.UNAVAILABLE
            return StatusError(status, f"cannot connect to {where}: {reason}")
        return ConnectionError(f"the connection broke: {reason}")


def _configure_socket(descriptor: int, _purpose: int) -> int:
    opened = socket.socket(fileno=descriptor)
    with contextlib.suppress(OSError):
        opened.set_inheritable(False)
        # Closing drops what is unsent. The kernel could otherwise deliver it minutes later, over a newer write.
        opened.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        # The kernel would take megabytes at once, and an upload on a slow link would seem to finish and then stall.
        opened.setsockopt(socket.IPPROTO_TCP, _TCP_NOTSENT_LOWAT, _MOST_UNSENT)
    opened.detach()
    return pycurl.SOCKOPT_OK


def _trust_options(path: str) -> dict[int, Any]:
    # None removes libcurl's default, which would be trusted as well.
    file, folder = (None, os.fsencode(path)) if os.path.isdir(path) else (os.fsencode(path), None)
    return {pycurl.CAINFO: file, pycurl.PROXY_CAINFO: file, pycurl.CAPATH: folder, pycurl.PROXY_CAPATH: folder}


def _parse_proxy(text: str) -> SplitResult:
    with contextlib.suppress(ValueError):  # Its message could show the password.
        url = urlsplit(text if "://" in text else f"http://{text}")
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return url
    raise ValueError("the proxy (HTTP_PROXY, HTTPS_PROXY) must look like http://host:port or https://host:port")


def _proxy_options(url: SplitResult, address: str) -> dict[int, Any]:
    """The password stays out of the URL, which libcurl may quote in an error."""
    options: dict[int, Any] = {pycurl.PROXY: f"{url.scheme}://{address}".encode()}
    options[pycurl.PROXYPORT] = url.port or (443 if url.scheme == "https" else 80)
    if url.username is not None:
        options[pycurl.PROXYUSERNAME] = unquote_to_bytes(url.username)
        options[pycurl.PROXYPASSWORD] = unquote_to_bytes(url.password or "")
    return options
