"""`webhdfs://namenode:9870/path`: HDFS through its REST API.

fsspec's class sets up the session and its authentication. Its file methods are not used: `mv` onto a file silently does
nothing, appending crashes, and no request has a timeout.
"""

import inspect
import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from fsspec.implementations.webhdfs import WebHDFS

import tffs
from tffs import Code
from tffs.plugins.keywords import refuse_unknown
from tffs.plugins.network import errors
from tffs.plugins.network.file_servers import Appender, ServerPaths, exists, refuse_to_empty, replace_in_steps
from tffs.plugins.webhdfs.cluster import Cluster

_DEFAULT_PORT = 9870
_AUTHORITY = re.compile(r"(?P<host>[\w.-]+|\[[\da-fA-F:]+\])(?::(?P<port>\d+))?")


class WebHdfs(tffs.Filesystem):
    """With `host`, every URI goes to that cluster, and may name a NameNode or one of the `aliases`.

    `host` is one NameNode, or a list of the active and standby ones. Each may have a port of its own, as in `nn2:9871`.
    """

    def __init__(
        self,
        host: str | Sequence[str] | None = None,
        port: int = _DEFAULT_PORT,
        aliases: Sequence[str] = (),
        **options: Any,
    ) -> None:
        self._port, self._options = int(port), options
        self._clusters: dict[tuple[str, int], Cluster] = {}
        self._only: Cluster | None = None
        if host:
            addresses = [self._address(name) for name in ([host] if isinstance(host, str) else host)]
            self._only = Cluster(addresses, options)
            self._paths = ServerPaths([*(name for name, _ in addresses), "default", *aliases], self._only.stat)

    @classmethod
    def check_options(cls, options: dict[str, Any]) -> None:
        known = {*inspect.signature(WebHDFS.__init__).parameters, "aliases"} - {"self", "kwargs"}
        refuse_unknown("webhdfs", options, known)
        if isinstance(options.get("aliases"), str):
            raise TypeError("aliases must be a list of names")
        if host := options.get("host"):
            for name in host if isinstance(host, list | tuple) else [host]:
                if not (isinstance(name, str) and _AUTHORITY.fullmatch(name)):
                    raise ValueError(f"host must be NAME, NAME:PORT or a list of them, and {name!r} is none of these")

    def __tffs_endpoint__(self, path: str) -> str:
        return self._only.name if self._only else f"the URI's host, by default on port {self._port}"

    def stat(self, path: str) -> tffs.Stat:
        cluster, path = self._locate(path)
        return cluster.stat(path)

    def listdir(self, path: str) -> list[tuple[str, tffs.Stat]]:
        cluster, path = self._locate(path)
        return cluster.listdir(path)

    def read(self, path: str, offset: int, size: int) -> bytes:
        cluster, path = self._locate(path)
        try:
            return cluster.read(path, offset, size)
        except tffs.StatusError as error:
            if error.code is Code.UNKNOWN and offset >= cluster.stat(path).size:  # HDFS takes that for an error.
                return b""
            raise

    def open_writer(self, path: str, append: bool) -> tffs.Writer:
        cluster, path = self._locate(path)
        if not (append and exists(cluster.stat, path)):
            cluster.transfer("PUT", "CREATE", path, b"", overwrite="false" if append else "true")
        return Appender(lambda: cluster.stat(path).size, partial(cluster.append, path))

    def mkdir(self, path: str) -> None:
        cluster, path = self._locate(path)
        cluster.change("PUT", "MKDIRS", path)

    def delete(self, path: str) -> None:
        cluster, path = self._locate(path)
        cluster.delete(path)

    rmdir = delete

    def delete_tree(self, path: str) -> None:
        cluster, path = self._locate(path)
        refuse_to_empty(path)
        cluster.change("DELETE", "DELETE", path, recursive="true")

    def rename(self, source: str, target: str) -> None:
        (cluster, source), (other, target) = self._locate(source), self._locate(target)
        if cluster is not other:
            raise NotImplementedError("HDFS cannot rename from one NameNode to another")
        if source == target:
            return
        reply = cluster.call("PUT", "RENAME", source, destination=target, renameoptions="OVERWRITE")
        if reply.content and not reply.json()["boolean"]:  # A gateway such as HttpFS ignores the option.
            cluster.stat(source)
            if not exists(cluster.stat, target):
                raise tffs.StatusError(Code.FAILED_PRECONDITION, "HDFS refused the rename, and gave no reason")
            replace_in_steps(source, target, cluster.move, cluster.delete)

    def translate_error(self, error: Exception) -> Exception:
        return errors.translate(error)

    def _address(self, authority: str) -> tuple[str, int]:
        match = _AUTHORITY.fullmatch(authority)
        return (match["host"], int(match["port"] or self._port)) if match else (authority, self._port)

    def _locate(self, path: str) -> tuple[Cluster, str]:
        if self._only:
            cluster, path = self._only, self._paths.absolute(path)
        else:
            authority, _, rest = path.partition("/")
            if not _AUTHORITY.fullmatch(authority):
                raise tffs.StatusError(Code.INVALID_ARGUMENT, "the URI must begin with the NameNode's host and port")
            if (address := self._address(authority)) not in self._clusters:
                self._clusters.setdefault(address, Cluster([address], self._options))
            cluster, path = self._clusters[address], f"/{rest}"
        if ":" in path:
            problem = "a name in HDFS cannot hold a colon; if it is the NameNode, list its host in `aliases`"
            raise tffs.StatusError(Code.INVALID_ARGUMENT, problem)
        return cluster, path
