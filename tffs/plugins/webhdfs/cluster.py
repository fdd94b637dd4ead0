"""One HDFS cluster: finding the active NameNode, and a DataNode that answers."""

import contextlib
import socket
import time
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

import requests

import tffs
from tffs import Code
from tffs.plugins.network import errors
from tffs.plugins.network.transport import StreamedReply
from tffs.plugins.webhdfs.name_node import NameNode, StandbyError

_AVOID_SECONDS = 300
# After these, the request certainly changed nothing, so it can go to another server at once.
_NOT_CARRIED_OUT = (StandbyError, ConnectionRefusedError, socket.gaierror)


class Cluster:
    def __init__(self, name_nodes: Sequence[tuple[str, int]], options: dict[str, Any]) -> None:
        self._name_nodes = [NameNode(host, port, options) for host, port in name_nodes]
        self.name = ", ".join(sorted(node.name for node in self._name_nodes))
        self._active = 0
        # For the host of each DataNode that failed: its IP address, and until when it is avoided.
        self._failed: dict[str, tuple[str, float]] = {}

    def stat(self, path: str) -> tffs.Stat:
        return _stat(self.call("GET", "GETFILESTATUS", path).json()["FileStatus"])

    def listdir(self, path: str) -> list[tuple[str, tffs.Stat]]:
        statuses = self.call("GET", "LISTSTATUS", path).json()["FileStatuses"]["FileStatus"]
        return [(status["pathSuffix"], _stat(status)) for status in statuses]

    def read(self, path: str, offset: int, size: int) -> bytes:
        return self.transfer("GET", "OPEN", path, offset=offset, length=size)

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
        reply = self._ask(method, operation, path, parameters)[1]
        if reply.is_redirect:  # Its empty body would pass for that of a rename that worked.
            raise tffs.StatusError(Code.UNKNOWN, f"{operation} was answered with a redirect, perhaps to a login page")
        return reply

    def _ask(
        self, method: str, operation: str, path: str, parameters: dict[str, Any]
    ) -> tuple[NameNode, requests.Response]:
        """Ask each NameNode in turn, beginning with the one that answered last."""
        count, first = len(self._name_nodes), self._active
        failures = []
        for index in (turn % count for turn in range(first, first + count)):
            node = self._name_nodes[index]
            try:
                return node, node.call(method, operation, path, parameters)
            except Exception as error:
                if count == 1 or not errors.is_transient(error):
                    raise
                tffs.io_timeout()  # It raises if the caller gave up, which says nothing about this NameNode.
                self._active = (index + 1) % count
                # A change may have been made although its reply was lost. The retry by tffs allows for that.
                if method != "GET" and not isinstance(error, _NOT_CARRIED_OUT):
                    raise
                failures.append((node.name, error))
        reasons = "; ".join(f"{name}: {error}" for name, error in failures)
        retry_after = min(getattr(error, "retry_after", None) or 0 for _, error in failures) or None
        raise tffs.StatusError(Code.UNAVAILABLE, f"no NameNode is active ({reasons})", retry_after=retry_after)

    def transfer(self, method: str, operation: str, path: str, data: bytes | None = None, **parameters: Any) -> bytes:
        """Read or write through the DataNode that the NameNode names. If that one fails, ask for another."""
        tffs.report_progress(0)
        failures: dict[str, Exception] = {}
        while True:
            node, reply = self._ask_for_data_node(method, operation, path, parameters)
            if not reply.is_redirect:
                if data:
                    raise tffs.StatusError(Code.UNKNOWN, f"the NameNode named no DataNode (HTTP {reply.status_code})")
                return _content(reply)
            data_node = urlsplit(reply.headers["Location"])
            host = data_node.hostname or ""
            if data_node.netloc in failures:
                reasons = "; ".join(f"{name}: {error}" for name, error in failures.items())
                raise tffs.StatusError(Code.UNAVAILABLE, f"no DataNode answers ({reasons})")
            try:
                content = _content(node.follow(reply, method, path, data))
            except Exception as error:
                if isinstance(error, tffs.StatusError) or not errors.is_transient(error):
                    raise
                tffs.io_timeout()  # It raises if the caller gave up, which says nothing about this DataNode.
                self._failed[host] = _ip_address(host), time.monotonic() + _AVOID_SECONDS
                if method != "GET" and not isinstance(error, _NOT_CARRIED_OUT):
                    raise
                failures[data_node.netloc] = error
            else:
                self._failed.pop(host, None)
                return content

    def _ask_for_data_node(
        self, method: str, operation: str, path: str, parameters: dict[str, Any]
    ) -> tuple[NameNode, requests.Response]:
        """A NameNode goes on naming a dead DataNode for ten minutes, unless the request excludes it."""
        if avoided := [address for address, until in self._failed.copy().values() if until > time.monotonic()]:
            try:
                return self._ask(method, operation, path, parameters | {"excludedatanodes": ",".join(avoided)})
            except tffs.StatusError as error:
                if error.code is not Code.UNKNOWN:  # A plain IOException says that no other DataNode has the block.
                    raise
        return self._ask(method, operation, path, parameters)


def _ip_address(host: str) -> str:
    """The NameNode gives a DataNode's name and HTTP port, but finds one to exclude only by its IP address."""
    try:
        return socket.gethostbyname(host)
    except OSError:
        return host


def _content(response: requests.Response) -> bytes:
    with contextlib.closing(StreamedReply(response)) as reply:
        return b"".join(iter(reply.read_content, b""))


def _stat(status: dict[str, Any]) -> tffs.Stat:
    return tffs.Stat(
        size=status["length"],
        is_dir=status["type"] == "DIRECTORY",
        mtime=status["modificationTime"] / 1000,
        version=f"{status.get('fileId')}-{status['modificationTime']}",
    )
