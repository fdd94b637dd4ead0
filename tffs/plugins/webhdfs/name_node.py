"""Requests to one NameNode and to the DataNodes that it names, and the errors that they answer with."""

import io
import re
import uuid
from functools import partial
from typing import Any
from urllib.parse import quote, urlsplit

import requests
from fsspec.implementations.webhdfs import WebHDFS

import tffs
from tffs import Code
from tffs.plugins.network import errors
from tffs.plugins.network.transport import Transport, plain_errors

_API = "/webhdfs/v1"
_STANDBY = ("StandbyException", "ObserverRetryOnActiveException")

_BY_EXCEPTION = {
    "FileNotFoundException": Code.NOT_FOUND,
    "FileAlreadyExistsException": Code.ALREADY_EXISTS,
    "AccessControlException": Code.PERMISSION_DENIED,
    **dict.fromkeys(("SecurityException", "InvalidToken"), Code.UNAUTHENTICATED),
    **dict.fromkeys(("IllegalArgumentException", "InvalidPathException"), Code.INVALID_ARGUMENT),
    **dict.fromkeys(("ParentNotDirectoryException", "PathIsNotEmptyDirectoryException"), Code.FAILED_PRECONDITION),
    **dict.fromkeys(("DSQuotaExceededException", "NSQuotaExceededException"), Code.RESOURCE_EXHAUSTED),
    **dict.fromkeys((*_STANDBY, "SafeModeException", "RetriableException"), Code.UNAVAILABLE),
    # The lease of a request that failed has not yet been given back.
    **dict.fromkeys(("AlreadyBeingCreatedException", "RecoveryInProgressException"), Code.UNAVAILABLE),
}


class StandbyError(tffs.StatusError):
    """The NameNode is not the active one, and has changed nothing."""


class NameNode:
    def __init__(self, host: str, port: int, options: dict[str, Any]) -> None:
        self.name = f"{host}:{port}"
        self._fs = WebHDFS(host, port, **options, skip_instance_cache=True)
        self._quirks: dict[str, bool] = {}
        for prefix in ("http://", "https://"):
            self._fs.session.mount(prefix, Transport())

    def call(self, method: str, operation: str, path: str, parameters: dict[str, Any]) -> requests.Response:
        url = self._fs._apply_proxy(self._fs.url + quote(path))
        parameters = {"op": operation, **parameters, **self._fs.pars}
        return self._send(method, url, params=parameters, is_download=operation == "OPEN")

    def follow(self, redirect: requests.Response, method: str, path: str, data: bytes | None) -> requests.Response:
        """Send the request on to the DataNode that `redirect` names."""
        location = self._fs._apply_proxy(redirect.headers["Location"])
        # A DataNode finds its token in the URL. The password is for the NameNode, or the gateway in front of both.
        auth = None if urlsplit(location).hostname == urlsplit(redirect.url).hostname else lambda request: request
        # The NameNode's spelling of the path may be that of another file: it composes accents.
        address, _, query = location.partition("?")
        if _API in address:
            base = address.partition(_API)[0] + _API
            is_twice = "%" in path and self._unescapes_twice(base, query, auth)
            location = f"{base}{quote(path.replace('%', '%25') if is_twice else path)}?{query}"
        reply = self._send(method, location, is_download=method == "GET", data=data and _Upload(data), auth=auth)
        if reply.is_redirect:
            raise tffs.StatusError(Code.UNKNOWN, "the DataNode answered with another redirect")
        return reply

    def _unescapes_twice(self, base: str, query: str, auth: Any) -> bool:
        """Hadoop 2.7's DataNode would write `a%41` over `aA`. Its error for a missing file shows if it does."""
        if base not in self._quirks:
            name, seen = uuid.uuid4().hex, ""
            query = re.sub(r"\bop=\w+", "op=OPEN", query)
            try:
                self._send("GET", f"{base}/{name}%2541?{query}", auth=auth)
            except (FileNotFoundError, tffs.StatusError) as error:
                seen = str(error)
            if name not in seen:
                raise tffs.StatusError(
                    Code.INVALID_ARGUMENT, f"cannot tell how the DataNode reads `%` in a name: {seen}"
                )
            self._quirks[base] = f"{name}A" in seen
        return self._quirks[base]

    def _send(self, method: str, url: str, is_download: bool = False, **keywords: Any) -> requests.Response:
        """The body of a download is left for the caller to read."""
        headers = {"Content-Type": "application/octet-stream"} if "data" in keywords else {}
        if is_download:
            headers["Accept-Encoding"] = "identity"
        with plain_errors():
            send = partial(self._fs.session.request, allow_redirects=False, stream=is_download)
            reply: requests.Response = send(method, url, headers=headers, **keywords)
            if not reply.ok:
                raise _failure(reply)
        return reply


class _Upload(io.BytesIO):
    """A request's body that reports its progress as it is sent."""

    def read(self, size: int | None = -1, /) -> bytes:
        data = super().read(size)
        tffs.report_progress(len(data))
        return data


def _failure(reply: requests.Response) -> Exception:
    try:
        remote = reply.json()["RemoteException"]
        name, message = remote["exception"], (remote["message"] or "").partition("\n")[0]
    except (ValueError, KeyError, TypeError):
        if reply.status_code == 404:  # Only HDFS itself can say that a file is absent.
            return tffs.StatusError(Code.UNKNOWN, "HTTP 404: this host and port do not serve WebHDFS")
        return errors.for_status(reply.status_code, reply.reason, reply.headers)
    if name in ("SecurityException", "InvalidToken") and "StandbyException" in message:  # It cannot check a token.
        name = "StandbyException"
    if name == "RemoteException":  # A DataNode passes on the NameNode's error as text.
        name = next((known for known in _BY_EXCEPTION if known in remote["message"]), name)
    if (code := _BY_EXCEPTION.get(name, Code.UNKNOWN)) is Code.NOT_FOUND:
        return FileNotFoundError(message)
    return (StandbyError if name in _STANDBY else tffs.StatusError)(code, f"{name}: {message}")
