"""SFTP on several connections, each with many requests in flight. paramiko speaks the protocol."""

import contextlib
import socket
import stat as modes
from collections.abc import Iterator, Sequence
from typing import Any

import paramiko
from paramiko.sftp import CMD_DATA, CMD_READ, CMD_STATUS, CMD_WRITE, int64

import tffs
from tffs.plugins.fsspec.factory import Factory
from tffs.plugins.fsspec.pool import InstancePool
from tffs.plugins.keywords import refuse_unknown
from tffs.plugins.network import errors
from tffs.plugins.network.file_servers import ServerPaths, exists, refuse_to_empty, replace_in_steps
from tffs.plugins.sftp.host_key import policy_of
from tffs.plugins.sftp.login import PARAMIKO_KEYWORDS, SshLogin

_CONNECTIONS = 4
_PACKET = 32 << 10  # Every server accepts requests of this size.
_LARGEST_READ = 4 << 20


class Sftp(tffs.Filesystem):
    def __init__(self, factory: Factory) -> None:
        self._login = SshLogin(factory.keywords)
        self._pool = InstancePool(
            self._connect, self.translate_error, size=_CONNECTIONS, disconnect=_SftpConnection.close
        )
        self._paths = ServerPaths([factory.keywords["host"]], self._stat)

    @staticmethod
    def check(factory: Factory) -> None:
        fsspec_keywords = ["host", "host_key_policy", "temppath", "skip_instance_cache"]
        refuse_unknown("sftp", factory.options, [*PARAMIKO_KEYWORDS, *fsspec_keywords])
        policy_of(factory.options.get("host_key_policy"))

    def __tffs_endpoint__(self, path: str) -> str | None:
        return self._login.endpoint

    def _connect(self) -> "_SftpConnection":
        return _SftpConnection(self._login.connect())

    @contextlib.contextmanager
    def _client(self) -> Iterator[Any]:
        with self._pool.borrow() as connection:
            channel = connection.sftp.get_channel()
            channel.settimeout(tffs.io_timeout())
            try:
                yield connection.sftp
            except OSError as error:
                if channel.closed or not channel.get_transport().is_active():
                    raise ConnectionResetError("the connection to the SFTP server was lost") from error
                raise

    def stat(self, path: str) -> tffs.Stat:
        return self._stat(self._paths.absolute(path))

    def _stat(self, absolute: str) -> tffs.Stat:
        with self._client() as client:
            return _stat(client.stat(absolute))

    def is_link(self, path: str) -> bool:
        path = self._paths.absolute(path)
        with self._client() as client:
            return modes.S_ISLNK(client.lstat(path).st_mode or 0)

    def __tffs_copy_mode__(self, source: str, target: str) -> None:
        source, target = self._paths.absolute(source), self._paths.absolute(target)
        with self._client() as client:
            mode = modes.S_IMODE(client.stat(source).st_mode or 0)
            if mode and mode != modes.S_IMODE(client.stat(target).st_mode or 0):
                client.chmod(target, mode)

    def listdir(self, path: str) -> list[str | tuple[str, tffs.Stat]]:
        path = self._paths.absolute(path)
        with self._client() as client:
            entries = client.listdir_attr(path)
        return [
            entry.filename if modes.S_ISLNK(entry.st_mode or 0) else (entry.filename, _stat(entry)) for entry in entries
        ]

    def read_into(self, path: str, offset: int, buffer: memoryview) -> tuple[int, tffs.Stat]:
        absolute = self._paths.absolute(path)
        try:
            return self._read_into(absolute, offset, buffer)
        except OSError as error:
            # SFTP has no code for opening a directory.
            if type(error) is OSError and (stat := self._stat(absolute)).is_dir:
                return 0, stat
            raise

    def _read_into(self, absolute: str, offset: int, buffer: memoryview) -> tuple[int, tffs.Stat]:
        with self._client() as client, _opened(client, absolute, "rb") as file:
            stat, count = _stat(file.stat()), 0
            size = 0 if stat.is_dir else min(len(buffer), stat.size - offset, _LARGEST_READ)
            spans = [(start, min(_PACKET, size - start)) for start in range(0, size, _PACKET)]
            requests = [(length, (file.handle, int64(offset + start), length)) for start, length in spans]
            for (_, length), data in zip(spans, _exchange(client, CMD_READ, requests), strict=True):
                buffer[count : count + len(data)] = data
                count += len(data)
                if len(data) < length:
                    break
            return count, _stat(file.stat()) if spans else stat  # A change during the read must show.

    def open_writer(self, path: str, append: bool) -> tffs.Writer:
        path = self._paths.absolute(path)
        with self._client() as client, _opened(client, path, "ab" if append else "wb"):
            return _SftpWriter(self, path)

    def delete(self, path: str) -> None:
        self._call("remove", path)

    def mkdir(self, path: str) -> None:
        self._call("mkdir", path)

    def rmdir(self, path: str) -> None:
        self._call("rmdir", path)

    def delete_tree(self, path: str) -> None:
        refuse_to_empty(self._paths.absolute(path))
        raise NotImplementedError

    def rename(self, source: str, target: str) -> None:
        try:
            self._call("posix_rename", source, target)
        except OSError as error:
            if "support" not in str(error).lower():
                raise
            if not exists(self.stat, target):
                self._call("rename", source, target)
            elif self._paths.absolute(source) != self._paths.absolute(target):
                replace_in_steps(source, target, lambda *paths: self._call("rename", *paths), self.delete)

    def _call(self, method: str, *paths: str) -> None:
        absolute = [self._paths.absolute(path) for path in paths]
        with self._client() as client:
            getattr(client, method)(*absolute)

    def translate_error(self, error: Exception) -> Exception:
        if isinstance(error, paramiko.AuthenticationException) and "timeout" not in str(error):
            return tffs.StatusError(tffs.Code.UNAUTHENTICATED, f"the SFTP server refused the login: {error}")
        if isinstance(error, paramiko.SSHException | paramiko.SFTPError):
            if "No authentication methods" in str(error):
                return tffs.StatusError(tffs.Code.UNAUTHENTICATED, "give a password or key_filename, or run an agent")
            if "key" in str(error) or "known_hosts" in str(error):
                return tffs.StatusError(tffs.Code.UNAUTHENTICATED, str(error))
            return ConnectionResetError(str(error))
        return errors.translate(error)


class _SftpConnection:
    def __init__(self, ssh: Any) -> None:
        self._ssh, self._transport = ssh, ssh.get_transport()
        try:
            self.sftp = ssh.open_sftp()
        except BaseException:
            ssh.close()
            raise
        with contextlib.suppress(AttributeError, OSError):  # The way through a proxy is no TCP socket.
            self._transport.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # paramiko calls this method at exit, before tffs has published the files that were left open.
        self._transport.stop_thread = lambda: None

    def close(self) -> None:
        del self._transport.stop_thread
        self._ssh.close()


class _SftpWriter:
    """It opens the file for each write, so it can go on over a new connection."""

    def __init__(self, sftp: Sftp, absolute: str) -> None:
        self._sftp, self._path = sftp, absolute

    def write_at(self, offset: int, data: memoryview) -> int:
        with self._sftp._client() as client, _opened(client, self._path, "r+b") as file:
            if file.stat().st_size < offset:  # Writing on would leave a hole of zeros.
                raise tffs.StatusError(tffs.Code.ABORTED, "another writer cut the file short")
            packets = {offset + i: bytes(data[i : i + _PACKET]) for i in range(0, len(data), _PACKET)}
            _exchange(client, CMD_WRITE, [(len(each), (file.handle, int64(at), each)) for at, each in packets.items()])
        return len(data)

    def flush(self, durable: bool) -> None:
        """The server has acknowledged every byte."""

    def close(self) -> None:
        """Nothing is held open."""


@contextlib.contextmanager
def _opened(client: Any, path: str, mode: str) -> Iterator[Any]:
    """paramiko's own `close` hides errors, and a server may report a full disk only then."""
    file = client.open(path, mode, 0)
    file._closed = True
    try:
        yield file
    except TimeoutError:
        raise  # The connection is dropped, and waiting for it again would use up the deadline.
    except BaseException:
        with contextlib.suppress(Exception):
            client._request(paramiko.sftp.CMD_CLOSE, file.handle)
        raise
    client._request(paramiko.sftp.CMD_CLOSE, file.handle)


class _Replies:
    """Collects the replies to a batch of requests, which paramiko hands to `_async_response`."""

    def __init__(self) -> None:
        self.sizes: dict[int, int] = {}
        """By request number, the bytes of content that the request moves."""
        self.arrived: dict[int, tuple[int, Any]] = {}

    def _async_response(self, kind: int, message: Any, number: int) -> None:
        self.arrived[number] = kind, message
        tffs.report_progress(self.sizes[number])


def _exchange(client: Any, command: int, requests: Sequence[tuple[int, tuple[Any, ...]]]) -> list[bytes]:
    """Send all the requests, each given as its size and its arguments, and then check every reply.

    paramiko's own pipelining loses errors, and starts threads.
    """
    replies, channel = _Replies(), client.get_channel()
    tffs.report_progress(0)
    for size, arguments in requests:
        replies.sizes[client._async_request(replies, command, *arguments)] = size
        while channel.recv_ready():  # On a slow link the sending takes long, and early replies show the progress.
            client._read_response()
    while len(replies.arrived) < len(requests):
        channel.settimeout(tffs.io_timeout())
        client._read_response()
    results = []
    for kind, message in (replies.arrived[number] for number in replies.sizes):
        if kind == CMD_STATUS:
            with contextlib.suppress(EOFError):
                client._convert_status(message)
        results.append(message.get_string() if kind == CMD_DATA else b"")
    return results


def _stat(found: Any) -> tffs.Stat:
    is_dir = modes.S_ISDIR(found.st_mode or 0)
    return tffs.Stat(size=0 if is_dir else found.st_size or 0, is_dir=is_dir, mtime=found.st_mtime or 0)
