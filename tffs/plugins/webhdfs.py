"""`webhdfs://namenode:9870/path`: HDFS through its REST API.

fsspec's class sets up the session and its authentication. Its file methods are not used: `mv` onto a file silently does
nothing, appending crashes, and no request has a timeout.
"""

import inspect
import re
import uuid
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any
from urllib.parse import quote, urlsplit

import requests
from fsspec.implementations.webhdfs import WebHDFS

import tffs
from tffs import Code
from tffs.plugins.keywords import refuse_unknown
from tffs.plugins.network import errors
from tffs.plugins.network.host_names import Appender, ServerPaths, refuse_to_empty, replace_in_steps

_DEFAULT_PORT = 9870
_API = "/webhdfs/v1"

_BY_EXCEPTION = {
    "FileNotFoundException": Code.NOT_FOUND,
    "FileAlreadyExistsException": Code.ALREADY_EXISTS,
    "AccessControlException": Code.PERMISSION_DENIED,
    **dict.fromkeys(("SecurityException", "InvalidToken"), Code.UNAUTHENTICATED),
    **dict.fromkeys(("IllegalArgumentException", "InvalidPathException"), Code.INVALID_ARGUMENT),
    **dict.fromkeys(("ParentNotDirectoryException", "PathIsNotEmptyDirectoryException"), Code.FAILED_PRECONDITION),
    **dict.fromkeys(("DSQuotaExceededException", "NSQuotaExceededException"), Code.RESOURCE_EXHAUSTED),
    **dict.fromkeys(("StandbyException", "SafeModeException", "RetriableException"), Code.UNAVAILABLE),
    # The lease of a request that failed has not yet been given back.
    **dict.fromkeys(("AlreadyBeingCreatedException", "RecoveryInProgressException"), Code.UNAVAILABLE),
}


class WebHdfs(tffs.Filesystem):
    """With `host`, every URI goes to that NameNode, and may name it or one of its `aliases`."""

    def __init__(
        self, host: str | None = None, port: int = _DEFAULT_PORT, aliases: Sequence[str] = (), **options: Any
    ) -> None:
        self._port, self._options = int(port), options
        self._nodes: dict[str, _NameNode] = {}
        self._only = _NameNode(host, self._port, options) if host else None
        if host and self._only:
            self._paths = ServerPaths([host, "default", *aliases], self._only.stat)

    @classmethod
    def check_options(cls, options: dict[str, Any]) -> None:
        refuse_unknown("webhdfs", options, [*inspect.signature(WebHDFS.__init__).parameters, "aliases"])
        if isinstance(options.get("aliases"), str):
            raise TypeError("aliases must be a list of names")

    def stat(self, path: str) -> tffs.Stat:
        node, path = self._locate(path)
        return node.stat(path)

    def listdir(self, path: str) -> Iterator[tuple[str, tffs.Stat]]:
        node, path = self._locate(path)
        for status in node.call("GET", "LISTSTATUS", path).json()["FileStatuses"]["FileStatus"]:
            yield status["pathSuffix"], _stat(status)

    def read(self, path: str, offset: int, size: int) -> bytes:
        node, path = self._locate(path)
        try:
            return node.transfer("GET", "OPEN", path, offset=offset, length=size).content
        except tffs.StatusError as error:
            if error.code is Code.UNKNOWN and offset >= node.stat(path).size:  # HDFS takes that for an error.
                return b""
            raise

    def open_writer(self, path: str, append: bool) -> tffs.Writer:
        node, path = self._locate(path)
        if not (append and node.exists(path)):
            node.transfer("PUT", "CREATE", path, b"", overwrite="false" if append else "true")
        return Appender(lambda: node.stat(path).size, partial(node.append, path))

    def mkdir(self, path: str) -> None:
        node, path = self._locate(path)
        node.change("PUT", "MKDIRS", path)

    def delete(self, path: str) -> None:
        node, path = self._locate(path)
        node.delete(path)

    rmdir = delete

    def delete_tree(self, path: str) -> None:
        node, path = self._locate(path)
        refuse_to_empty(path)
        node.change("DELETE", "DELETE", path, recursive="true")

    def rename(self, source: str, target: str) -> None:
        (node, source), (other, target) = self._locate(source), self._locate(target)
        if node is not other:
            raise NotImplementedError("HDFS cannot rename from one NameNode to another")
        if source == target:
            return
        reply = node.call("PUT", "RENAME", source, destination=target, renameoptions="OVERWRITE")
        if reply.content and not reply.json()["boolean"]:  # A gateway such as HttpFS ignores the option.
            node.stat(source)
            if not node.exists(target):
                raise tffs.StatusError(Code.FAILED_PRECONDITION, "HDFS refused the rename, and gave no reason")
            replace_in_steps(source, target, node.move, node.delete)

    def translate_error(self, error: Exception) -> Exception:
        return errors.translate(error)

    def _locate(self, path: str) -> tuple["_NameNode", str]:
        if self._only:
            node, path = self._only, self._paths.absolute(path)
        else:
            authority, _, rest = path.partition("/")
            if not (match := re.fullmatch(r"([\w.-]+|\[[\da-fA-F:]+\])(?::(\d+))?", authority)):
                raise tffs.StatusError(Code.INVALID_ARGUMENT, "the URI must begin with the NameNode's host and port")
            host, port = match[1], int(match[2] or self._port)
            if (key := f"{host}:{port}") not in self._nodes:
                self._nodes.setdefault(key, _NameNode(host, port, self._options))
            node, path = self._nodes[key], f"/{rest}"
        if ":" in path:
            problem = "a name in HDFS cannot hold a colon; if it is the NameNode, list its host in `aliases`"
            raise tffs.StatusError(Code.INVALID_ARGUMENT, problem)
        return node, path


class _NameNode:
    def __init__(self, host: str, port: int, options: dict[str, Any]) -> None:
        self._fs = WebHDFS(host, port, **options, skip_instance_cache=True)
        self._quirks: dict[str, bool] = {}
        for prefix in ("http://", "https://"):
            self._fs.session.mount(prefix, requests.adapters.HTTPAdapter(pool_maxsize=64))

    def stat(self, path: str) -> tffs.Stat:
        return _stat(self.call("GET", "GETFILESTATUS", path).json()["FileStatus"])

    def exists(self, path: str) -> bool:
        try:
            self.stat(path)
        except FileNotFoundError:
            return False
        return True

    def append(self, path: str, data: memoryview) -> None:
        self.transfer("POST", "APPEND", path, bytes(data))

    def move(self, source: str, target: str) -> None:
        self.change("PUT", "RENAME", source, destination=target)

    def delete(self, path: str) -> None:
        self.change("DELETE", "DELETE", path, recursive="false")

    def change(self, method: str, operation: str, path: str, **parameters: Any) -> None:
        if not self.call(method, operation, path, **parameters).json()["boolean"]:
            self.stat(path)
            raise tffs.StatusError(Code.FAILED_PRECONDITION, f"HDFS refused {operation}, and gave no reason")

    def call(self, method: str, operation: str, path: str, **parameters: Any) -> requests.Response:
        url = self._fs._apply_proxy(self._fs.url + quote(path))
        return self._send(method, url, params={"op": operation, **parameters, **self._fs.pars})

    def transfer(
        self, method: str, operation: str, path: str, data: bytes | None = None, **parameters: Any
    ) -> requests.Response:
        """The NameNode says which DataNode has, or takes, the bytes."""
        reply = self.call(method, operation, path, **parameters)
        if not reply.is_redirect:
            if data:
                raise tffs.StatusError(Code.UNKNOWN, f"the NameNode named no DataNode (HTTP {reply.status_code})")
            return reply
        location = self._fs._apply_proxy(reply.headers["Location"])
        # A DataNode finds its token in the URL. The password is for the NameNode, or the gateway in front of both.
        auth = None if urlsplit(location).hostname == urlsplit(reply.url).hostname else lambda request: request
        # The NameNode's spelling of the path may be that of another file: it composes accents.
        address, _, query = location.partition("?")
        if _API in address:
            base = address.partition(_API)[0] + _API
            is_twice = "%" in path and self._unescapes_twice(base, query, auth)
            location = f"{base}{quote(path.replace('%', '%25') if is_twice else path)}?{query}"
        reply = self._send(method, location, data=data, auth=auth, headers={"Content-Type": "application/octet-stream"})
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

    def _send(self, method: str, url: str, **keywords: Any) -> requests.Response:
        reply: requests.Response = self._fs.session.request(
            method, url, allow_redirects=False, timeout=tffs.io_timeout(), **keywords
        )
        if not reply.ok:
            raise _failure(reply)
        return reply


def _failure(reply: requests.Response) -> Exception:
    try:
        remote = reply.json()["RemoteException"]
        name, message = remote["exception"], (remote["message"] or "").partition("\n")[0]
    except (ValueError, KeyError, TypeError):
        if reply.status_code == 404:  # Only HDFS itself can say that a file is absent.
            return tffs.StatusError(Code.UNKNOWN, "HTTP 404: this host and port do not serve WebHDFS")
        return errors.for_status(reply.status_code, reply.reason)
    if name == "RemoteException":  # A DataNode passes on the NameNode's error as text.
        name = next((known for known in _BY_EXCEPTION if known in remote["message"]), name)
    if (code := _BY_EXCEPTION.get(name, Code.UNKNOWN)) is Code.NOT_FOUND:
        return FileNotFoundError(message)
    return tffs.StatusError(code, f"{name}: {message}")


def _stat(status: dict[str, Any]) -> tffs.Stat:
    return tffs.Stat(
        size=status["length"],
        is_dir=status["type"] == "DIRECTORY",
        mtime=status["modificationTime"] / 1000,
        version=f"{status.get('fileId')}-{status['modificationTime']}",
    )
