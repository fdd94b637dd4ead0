"""`http://` and `https://`, read-only. Only GET is sent, since many servers and all presigned URLs refuse HEAD.

`stat` probes a URL: it follows the redirects and asks for the first few bytes. Opening the file keeps what that probe
found, and the ranges that follow go straight to the redirect's target. A hub is then asked once for each file, and a
file stays on one mirror.
"""

import collections
import contextlib
import dataclasses
import re
import time
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import urlsplit

import tffs
from tffs.plugins.network import errors, index_page
from tffs.plugins.network.dates import parse_date
from tffs.plugins.network.sequential_reader import SequentialReader
from tffs.plugins.network.transport import StreamedReply
from tffs.plugins.network.web_client import Route, WebClient

_RANGE = re.compile(r"bytes[ =](?:(?P<start>\d+)-(?P<last>\d+)|\*)/(?P<size>\d+|\*)")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[\t -~\x80-\xff]*")
_MOST_REMEMBERED = 4096
_PROBE_SIZE = 512
_SETTLED_SECONDS = 2


@dataclasses.dataclass(frozen=True)
class _Probe:
    """What one look at a URL found."""

    route: Route
    stat: tffs.Stat
    has_ranges: bool = False
    first_bytes: bytes | None = None
    """None unless the file's date is old enough to show the next change. A date counts only whole seconds."""

    def may_be(self, stat: tffs.Stat) -> bool:
        """Whether `stat` could be this same content, under the ETag that another server of a CDN gives it."""
        return self.first_bytes is not None and (stat.size, stat.mtime) == (self.stat.size, self.stat.mtime)


class _Recent:
    """Probes by path. The one that was used longest ago makes room."""

    def __init__(self) -> None:
        self._probes: collections.OrderedDict[str, _Probe] = collections.OrderedDict()

    def get(self, path: str) -> _Probe | None:
        with contextlib.suppress(KeyError):
            self._probes.move_to_end(path)
        return self._probes.get(path)

    def store(self, path: str, probe: _Probe) -> None:
        self._probes[path] = probe
        if len(self._probes) > _MOST_REMEMBERED:
            self._probes.popitem(last=False)


class Http(tffs.Filesystem):
    raw_paths = True
    _scheme = "http"

    def __init__(self, headers: Mapping[str, str] | None = None, ca_file: str | None = None) -> None:
        self._headers = dict(headers or {})
        self._client = WebClient(self._headers, ca_file)
        # Kept apart, so that a `stat` that is sent to another mirror does not move a file that is open.
        self._last_seen, self._opened = _Recent(), _Recent()

    @classmethod
    def check_options(cls, options: dict[str, Any]) -> None:
        if not isinstance(headers := options.get("headers") or {}, Mapping):
            raise TypeError(f"headers must be a mapping, not {type(headers).__name__}")
        for name, value in headers.items():
            if not (isinstance(value, str) and _HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(value)):
                raise ValueError(f"the header {name!r} needs a plain name, and one line of text as its value")

    def __tffs_endpoint__(self, path: str) -> str:
        """The path names the host. A header can select other content at the same URL."""
        return f"{self._scheme} {sorted(self._headers.items())}"

    def stat(self, path: str) -> tffs.Stat:
        probe = self._probe(path, self._last_seen.get(path))
        self._last_seen.store(path, probe)
        return probe.stat

    def open_reader(self, path: str) -> tffs.Reader:
        probe = self._last_seen.get(path) or self._probe(path)
        self._opened.store(path, probe)
        if probe.has_ranges:
            raise NotImplementedError  # tffs then reads ahead, through `read_into`.
        seen = probe.stat

        def download() -> StreamedReply:
            nonlocal seen
            reply, _ = self._get(path, probe)
            stat = _stat(reply, seen.size if reply.length is None else reply.length)
            try:
                seen = self._identify(path, probe, stat)
            except BaseException:
                reply.close()
                raise
            return reply

        return SequentialReader(download, lambda: seen)

    def read_into(self, path: str, offset: int, buffer: memoryview) -> tuple[int, tffs.Stat]:
        probes = self._opened if self._opened.get(path) else self._last_seen
        known = probes.get(path)
        tffs.report_progress(0)
        reply, route = self._get(path, known, range(offset, offset + len(buffer)))
        with contextlib.closing(reply):
            if known and route.url != known.route.url:
                known = dataclasses.replace(known, route=route)
                probes.store(path, known)
            start, end, size = _span(reply) if reply.status != 200 else (0, reply.length, reply.length)
            if reply.status == 416:
                return 0, self._probe(path, known, via=known).stat
            if start > offset:
                raise tffs.StatusError(tffs.Code.DATA_LOSS, f"asked for bytes from {offset}, and got them from {start}")
            if size is None:
                stat = self._probe(path, known, via=known).stat
            else:
                stat = self._identify(path, known, _stat(reply, size))
            while start < offset and (skipped := len(reply.read_content(offset - start))):
                start += skipped
            return _fill(buffer[: max(0, (stat.size if end is None else end) - offset)], reply.read_content), stat

    def listdir(self, path: str) -> set[str]:
        reply, route = self._get(path)
        with contextlib.closing(reply):
            return index_page.entries(route.url, iter(reply.read_in_time, b""))

    def translate_error(self, error: Exception) -> Exception:
        return errors.translate(error)

    def _identify(self, path: str, known: _Probe | None, stat: tffs.Stat) -> tffs.Stat:
        """The version that a reply came from. If only its ETag is new, the file's first bytes decide."""
        if known and stat != known.stat and known.may_be(stat):  # noqa: SIM102
            if self._probe(path, known, via=known).stat == known.stat:
                return known.stat
        return stat

    def _probe(self, path: str, earlier: _Probe | None = None, via: _Probe | None = None) -> _Probe:
        """Look at a URL. A file keeps its `earlier` version while its length, date and first bytes are the same."""
        reply, route = self._get(path, via, range(_PROBE_SIZE))
        with contextlib.closing(reply):
            if _is_index(reply, route):
                return _Probe(route, tffs.Stat(is_dir=True))
            _, end, size = _span(reply) if reply.status != 200 else (0, reply.length, reply.length)
            head = _first_bytes(reply, end) if reply.status != 416 else b""
            if reply.status == 200 and size is None:
                size = len(head) + _length(reply)
        has_ranges = reply.status != 200 and bool(size)
        if size is None:
            reply, route = self._get(path, via)
            with contextlib.closing(reply):
                size = _length(reply)
        probe = _Probe(route, _stat(reply, size), has_ranges, head if _is_settled(reply) else None)
        if earlier and earlier.may_be(probe.stat) and earlier.first_bytes == head:
            return dataclasses.replace(probe, stat=earlier.stat)
        return probe

    def _get(self, path: str, via: _Probe | None = None, span: range | None = None) -> tuple[StreamedReply, Route]:
        """Ask where an earlier probe was redirected to. If that target has expired or failed, ask the URL itself."""
        if via and via.route.url != via.route.named_url:
            try:
                return self._get_from(via.route, span)
            except (tffs.StatusError, OSError) as error:
                if getattr(error, "retry_after", None):
                    raise
        return self._get_from(Route.of(f"{self._scheme}://{path}"), span)

    def _get_from(self, route: Route, span: range | None) -> tuple[StreamedReply, Route]:
        headers = {"Range": f"bytes={span.start}-{span.stop - 1}"} if span else {}
        reply, route = self._client.get(route, headers)
        if reply.status not in ((200, 206, 416) if span else (200,)):
            reply.close()
            raise errors.for_status(reply.status, reply.reason, reply.headers)
        return reply, route


class Https(Http):
    _scheme = "https"


def _is_index(reply: StreamedReply, route: Route) -> bool:
    url, media_type = urlsplit(route.url), reply.headers.get("Content-Type", "").partition(";")[0]
    return url.path[-1:] in "/" and not url.query and media_type.strip().lower() == "text/html"


def _span(reply: StreamedReply) -> tuple[int, int | None, int | None]:
    """Where a partial reply starts and ends, and the size of the whole if the server knows it."""
    if not (match := _RANGE.fullmatch(reply.headers.get("Content-Range", "").strip())):
        if reply.status == 416:
            return 0, None, None
        raise tffs.StatusError(tffs.Code.DATA_LOSS, "the server sent part of the file without saying which")
    end = int(match["last"]) + 1 if match["last"] else None
    return int(match["start"] or 0), end, None if match["size"] == "*" else int(match["size"])


def _fill(buffer: memoryview, read: Callable[[int], bytes]) -> int:
    count = 0
    while count < len(buffer):
        if not (data := read(len(buffer) - count)):
            raise ConnectionResetError("the reply ended early")
        buffer[count : count + len(data)] = data
        count += len(data)
    return count


def _first_bytes(reply: StreamedReply, length: int | None) -> bytes:
    head = b""
    while len(head) < _PROBE_SIZE and (more := reply.read_in_time(_PROBE_SIZE - len(head))):
        head += more
    if len(head) < min(length or 0, _PROBE_SIZE):
        raise ConnectionResetError("the reply ended early")
    return head


def _length(reply: StreamedReply) -> int:
    """`GFile.read` trusts the size, so where the server gives none the bytes are counted."""
    return sum(map(len, iter(reply.read_content, b""))) if reply.length is None else reply.length


def _stat(reply: StreamedReply, size: int) -> tffs.Stat:
    modified = parse_date(reply.headers.get("Last-Modified"))
    return tffs.Stat(size=size, mtime=modified or 0, version=reply.headers.get("ETag"))


def _is_settled(reply: StreamedReply) -> bool:
    modified = parse_date(reply.headers.get("Last-Modified"))
    now = parse_date(reply.headers.get("Date")) or time.time()
    return bool(modified and now - modified >= _SETTLED_SECONDS)
