"""FTP on several connections, through ftplib, because fsspec's class reports any failure as "not found"."""

import contextlib
import ftplib
import re
import socket
import ssl
import struct
from collections.abc import Iterable, Iterator
from functools import partial

import tffs
from tffs import Code
from tffs.plugins.fsspec.factory import Factory
from tffs.plugins.fsspec.pool import InstancePool
from tffs.plugins.fsspec.stat import stat_of
from tffs.plugins.ftp.login import FtpLogin, check_tls_keywords
from tffs.plugins.network import errors
from tffs.plugins.network.file_servers import Appender, ServerPaths, refuse_to_empty, replace_in_steps
from tffs.plugins.network.sequential_reader import ForwardOnly, SequentialReader

_CONNECTIONS = 4
_STEP = 256 << 10
# FTP has one code, 550, for all of these.
_ABSENT = re.compile(r"no such|not found|not exist|n't exist|not a directory|cannot find", re.IGNORECASE)
_DENIED = re.compile(r"denied|privilege|permission|not permitted", re.IGNORECASE)
# One space comes before the name. Any more belong to it.
_LONG_LINE = re.compile(r"(?P<kind>\S)\S{9,} +(?:\S+ +){2,3}?(?P<size>\d+) +\D\S* +\d+ +[\d:]+ (?P<name>.+)")

Facts = dict[str, str]


class _BrokenLinkError(FileNotFoundError):
    """The name exists, but what it points at does not."""


class Ftp(tffs.Filesystem):
    def __init__(self, factory: Factory) -> None:
        self._login = FtpLogin(factory.keywords)
        self._pool = InstancePool(
            self._login.connect,
            self.translate_error,
            size=_CONNECTIONS,
            disconnect=ftplib.FTP.close,
            spoils=_may_leave_a_reply_unread,
        )
        self._paths = ServerPaths([factory.keywords["host"]], self._stat)
        self._has_ranges: bool | None = None
        self._has_mlst = True
        self._endpoint = repr([factory.keywords.get(name) for name in ("host", "port", "username", "acct")])

    @staticmethod
    def check(factory: Factory) -> None:
        check_tls_keywords(factory.keywords)

    def __tffs_endpoint__(self, path: str) -> str:
        return self._endpoint

    @contextlib.contextmanager
    def _client(self) -> Iterator[ftplib.FTP]:
        with self._pool.borrow() as client:
            client.timeout = tffs.io_timeout()
            client.sock.settimeout(client.timeout)
            yield client

    def _absolute(self, path: str) -> str:
        if re.search(r"[\r\n\0]", path):
            raise tffs.StatusError(Code.INVALID_ARGUMENT, "a name in FTP cannot hold a line break")
        return self._paths.absolute(path)

    def stat(self, path: str) -> tffs.Stat:
        return self._stat(self._absolute(path))

    def _stat(self, absolute: str) -> tffs.Stat:
        if absolute == "/":
            with self._client():
                return tffs.Stat(is_dir=True)
        facts = self._ask_mlst(absolute) if self._has_mlst else None
        if not facts or _is_link(facts):
            facts = self._ask_older_commands(absolute) or self._listed(absolute)
        if _is_link(facts):  # The size that a listing gives for a link is that of the target's name.
            if self._has_size_command():
                raise _BrokenLinkError("it is a link that leads nowhere")
            raise NotImplementedError("it is a link, and the FTP server has no SIZE command to follow it with")
        return _stat(facts)

    def _ask_mlst(self, absolute: str) -> Facts | None:
        """None if the server has no MLST, or does not say why it failed."""
        try:
            with self._client() as client:
                line = client.sendcmd(f"MLST {absolute}").split("\n")[1]
        except ftplib.error_perm as error:
            if _is_unknown_command(error):
                self._has_mlst = False
            elif (known := self.translate_error(error)) is not error:
                raise known from None
            return None
        return dict(fact.partition("=")[::2] for fact in line.lstrip().partition(" ")[0].lower().split(";"))

    def _ask_older_commands(self, absolute: str) -> Facts | None:
        """CWD, SIZE and MDTM follow links, but do not say why they fail. The result is then None."""
        with self._client() as client:
            if _try_command(client, f"CWD {absolute}"):
                return {"type": "dir"}
            client.voidcmd("TYPE I")
            if size := _try_command(client, f"SIZE {absolute}"):
                modified = _try_command(client, f"MDTM {absolute}") or ""
                return {"type": "file", "size": size[4:].strip(), "modify": modified[4:].strip()}
        return None

    def _has_size_command(self) -> bool:
        with self._client() as client:
            try:
                client.sendcmd("SIZE /")
            except ftplib.error_perm as error:
                return not _is_unknown_command(error)
        return True

    def _listed(self, absolute: str) -> Facts:
        """What the parent's listing says, which settles whether the path exists."""
        parent, _, name = absolute.rpartition("/")
        try:
            entries = self._list(parent or "/")
        except ftplib.error_perm:
            # Another client may have made the parent since the refusal, so only a second one counts.
            entries = self._list(parent or "/") if self._stat(parent or "/").is_dir else {}
        if name not in entries:
            raise FileNotFoundError("no such file or directory")
        return entries[name]

    def _list(self, absolute: str) -> dict[str, Facts]:
        entries: Iterable[tuple[str, Facts]]
        with self._client() as client:
            try:
                entries = list(client.mlsd(absolute))
            except ftplib.error_perm as error:
                if not _is_unknown_command(error):
                    raise
                lines = _long_listing(client, absolute)
                if not all(lines):
                    raise NotImplementedError("the server has no MLSD, and does not list as Unix does") from None
                entries = [_entry(line) for line in lines if line]
        return {name: facts for name, facts in entries if facts.get("type", "").lower() not in ("cdir", "pdir")}

    def listdir(self, path: str) -> Iterator[str | tuple[str, tffs.Stat]]:
        for name, facts in self._list(self._absolute(path)).items():
            yield name if _is_link(facts) else (name, _stat(facts))

    def open_reader(self, path: str) -> tffs.Reader:
        if self._has_ranges is None:
            with self._client() as client:
                client.voidcmd("TYPE I")
                try:
                    self._has_ranges = client.sendcmd("REST 0").startswith("3")
                except ftplib.error_perm:
                    self._has_ranges = False
        if self._has_ranges:
            raise NotImplementedError
        absolute = self._absolute(path)
        return SequentialReader(lambda: _Download(self._login.connect(), absolute), partial(self._stat, absolute))

    def read(self, path: str, offset: int, size: int) -> bytes:
        absolute, data = self._absolute(path), bytearray()
        try:
            with self._client() as client:
                client.voidcmd("TYPE I")
                with client.transfercmd(f"RETR {absolute}", offset or None) as connection:
                    tffs.report_progress(0)
                    while len(data) < size and (more := connection.recv(min(_STEP, size - len(data)))):
                        data += more
                        tffs.report_progress(len(more))
                        connection.settimeout(tffs.io_timeout())
                    if len(data) < size:
                        _finish(connection)
                # Hanging up early makes the server report a failure, which matters only if bytes are missing.
                with contextlib.suppress(*((ftplib.error_temp, ftplib.error_perm) if len(data) == size else ())):
                    client.voidresp()
        except ftplib.error_perm:
            if offset < self._stat(absolute).size:
                raise
        return bytes(data)

    def open_writer(self, path: str, append: bool) -> tffs.Writer:
        absolute = self._absolute(path)
        self._send(f"{'APPE' if append else 'STOR'} {absolute}", memoryview(b""))
        return Appender(lambda: self._stat(absolute).size, partial(self._send, f"APPE {absolute}"))

    def _send(self, command: str, data: memoryview) -> None:
        with self._client() as client:
            client.voidcmd("TYPE I")
            with client.transfercmd(command) as connection:
                try:
                    tffs.report_progress(0)
                    while data:
                        connection.settimeout(tffs.io_timeout())
                        data = data[(count := connection.send(data[:_STEP])) :]
                        tffs.report_progress(count)
                    _finish(connection)
                except BaseException:
                    # Drop what the kernel has not sent yet, or it could reach the file during the next attempt.
                    with contextlib.suppress(OSError):
                        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                    raise
            client.voidresp()

    def delete(self, path: str) -> None:
        self._call("delete", path)

    def mkdir(self, path: str) -> None:
        absolute = self._absolute(path)
        with self._client() as client:
            client.mkd(absolute)

    def rmdir(self, path: str) -> None:
        self._call("rmd", path)

    def is_link(self, path: str) -> bool:
        """MLST may follow links, and only the older LIST is sure to show them."""
        absolute = self._absolute(path)
        try:
            if not self._stat(absolute).is_dir:
                return False  # A link to a file is deleted and renamed as a file is.
        except _BrokenLinkError:
            return True
        parent, _, name = absolute.rpartition("/")
        return (name, True) in self._links(parent or "/")

    def __tffs_links__(self, directory: str) -> list[tuple[str, bool]]:
        return self._links(self._absolute(directory))

    def _links(self, absolute: str) -> list[tuple[str, bool]]:
        with self._client() as client:
            entries = [_entry(line) for line in _long_listing(client, absolute) if line]
        return [(name, _is_link(facts)) for name, facts in entries]

    def delete_tree(self, path: str) -> None:
        refuse_to_empty(self._absolute(path))
        raise NotImplementedError

    def rename(self, source: str, target: str) -> None:
        if self._absolute(source) == self._absolute(target):
            return
        try:
            self._call("rename", source, target)
        except ftplib.error_perm as error:
            if "exist" not in str(error) or _ABSENT.search(str(error)):
                raise
            replace_in_steps(source, target, partial(self._call, "rename"), self.delete)

    def _call(self, method: str, *paths: str) -> None:
        """Remove or rename the first path."""
        absolute = [self._absolute(path) for path in paths]
        try:
            with self._client() as client:
                getattr(client, method)(*absolute)
        except ftplib.error_perm as error:
            # A refusal need not give its reason. After a lost reply, tffs must learn that the change was already made.
            if self.translate_error(error) is error and not self._exists(absolute[0]):
                raise FileNotFoundError("no such file or directory") from error
            raise

    def _exists(self, absolute: str) -> bool:
        try:
            self._stat(absolute)
        except FileNotFoundError as error:
            return isinstance(error, _BrokenLinkError)
        return True

    def translate_error(self, error: Exception) -> Exception:
        if type(error) is ssl.SSLError:  # A server that is ending the session may say so in plain text.
            return ConnectionResetError(f"the TLS connection to the FTP server broke: {error}")
        if isinstance(error, UnicodeDecodeError):
            problem = f"the FTP server sent a name that is not in {error.encoding}; pass its own as encoding="
            return tffs.StatusError(Code.UNKNOWN, problem)
        if not isinstance(error, ftplib.Error):
            return errors.translate(error)
        text = f"the FTP server said: {error}"
        if str(error).startswith(("452", "552")):
            return tffs.StatusError(Code.RESOURCE_EXHAUSTED, text)
        # A passing failure, replies that are out of step, or a TLS session that could not be resumed.
        if not isinstance(error, ftplib.error_perm) or str(error).startswith(("522", "500 OOPS")):
            return ConnectionResetError(text)
        if str(error).startswith("530"):
            return tffs.StatusError(Code.UNAUTHENTICATED, text)
        if _is_unknown_command(error):
            return NotImplementedError(text)
        words = re.sub(r"/\S*", "", str(error))  # The reply may quote the path.
        if _DENIED.search(words):
            return PermissionError(text)
        return FileNotFoundError(text) if _ABSENT.search(words) else error


class _Download(ForwardOnly):
    """A file on a server without REST. It keeps a connection busy, so it has its own."""

    def __init__(self, client: ftplib.FTP, absolute: str) -> None:
        self._client, self._ended = client, False
        client.voidcmd("TYPE I")
        self._connection = client.transfercmd(f"RETR {absolute}")

    def read(self, size: int) -> bytes:
        if self._ended:
            return b""
        self._connection.settimeout(tffs.io_timeout())
        if not (data := bytes(self._connection.recv(size))):
            _finish(self._connection)
            self._client.voidresp()
            self._ended = True
        return data

    def close(self) -> None:
        self._connection.close()
        self._client.close()


def _may_leave_a_reply_unread(error: BaseException) -> bool:
    """Only a refusal surely ends its command. After any other error, each later command could get the wrong reply."""
    return not isinstance(error, ftplib.error_perm)


def _is_unknown_command(error: ftplib.Error) -> bool:
    return str(error).startswith(("500", "502", "504")) and "OOPS" not in str(error)  # vsftpd's word for a crash.


def _try_command(client: ftplib.FTP, command: str) -> str | None:
    """The server's reply, or None if it refuses."""
    try:
        return client.sendcmd(command)
    except ftplib.error_perm:
        return None


def _finish(connection: socket.socket) -> None:
    """Close TLS in order, which tells the server that the transfer was not cut short."""
    if isinstance(connection, ssl.SSLSocket):
        connection.unwrap()


def _long_listing(client: ftplib.FTP, absolute: str) -> list[re.Match[str] | None]:
    lines: list[str] = []
    client.cwd(absolute)  # LIST may take its argument for a pattern.
    reply = client.retrlines("LIST -a", lines.append)
    if "failed to open directory" in reply:  # vsftpd sends an empty listing, with the code for success.
        raise PermissionError(f"the FTP server said: {reply}")
    return [_LONG_LINE.fullmatch(line) for line in lines if line and not line.startswith("total ")]


def _entry(line: re.Match[str]) -> tuple[str, Facts]:
    kind = {"d": "dir", "l": "link"}.get(line["kind"], "file")
    name = line["name"].partition(" -> ")[0] if kind == "link" else line["name"]
    return name, {"type": kind, "size": line["size"]}


def _is_link(facts: Facts) -> bool:
    return "link" in facts.get("type", "").lower()


def _stat(facts: Facts) -> tffs.Stat:
    is_dir = facts.get("type", "").lower() in ("dir", "cdir", "pdir")
    return stat_of(facts | {"type": "directory" if is_dir else "file"})
