"""`http://` and `https://`, read-only. Only GET is sent, since many servers and all presigned URLs refuse HEAD."""

import contextlib
import email.utils
import html.parser
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote, urljoin, urlsplit

import tffs
from tffs.plugins.network import errors
from tffs.plugins.network.http_client import Client, Reply
from tffs.plugins.network.sequential_reader import SequentialReader

_RANGE = re.compile(r"bytes[ =](?:(?P<start>\d+)-(?P<last>\d+)|\*)/(?P<size>\d+|\*)")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[\t -~\x80-\xff]*")
_STEP = 1 << 20
_MOST_REMEMBERED = 4096


class Http(tffs.Filesystem):
    raw_paths = True
    _scheme = "http"

    def __init__(self, headers: Mapping[str, str] | None = None, ca_file: str | None = None) -> None:
        self._client = Client(headers or {}, ca_file)
        # For a path that was asked about and not yet opened: its Stat if the server ignores Range, or else None.
        self._probed: dict[str, tffs.Stat | None] = {}

    @classmethod
    def check_options(cls, options: dict[str, Any]) -> None:
        if not isinstance(headers := options.get("headers") or {}, Mapping):
            raise TypeError(f"headers must be a mapping, not {type(headers).__name__}")
        for name, value in headers.items():
            if not (isinstance(value, str) and _HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(value)):
                raise ValueError(f"the header {name!r} needs a plain name, and one line of text as its value")

    def stat(self, path: str) -> tffs.Stat:
        stat, has_ranges = self._probe(path)
        if len(self._probed) >= _MOST_REMEMBERED:
            self._probed.clear()
        self._probed[path] = None if has_ranges else stat
        return stat

    def _probe(self, path: str) -> tuple[tffs.Stat, bool]:
        with self._get(path, 0, 1) as reply:
            if _is_index(reply):
                return tffs.Stat(is_dir=True), False
            if reply.status == 200:
                return _stat(reply, _length(reply)), False
            if (size := _span(reply)[2]) is not None:
                return _stat(reply, size), size > 0
        with self._get(path) as reply:
            return _stat(reply, _length(reply)), False

    def open_reader(self, path: str) -> tffs.Reader:
        try:
            known = self._probed.pop(path)
        except KeyError:
            stat, has_ranges = self._probe(path)
            known = None if has_ranges else stat
        if known is None:
            raise NotImplementedError
        seen = known

        def download() -> Reply:
            nonlocal seen
            reply = self._request(path, {})
            seen = _stat(reply, seen.size if reply.length is None else reply.length)
            return reply

        return SequentialReader(download, lambda: seen)

    def read_into(self, path: str, offset: int, buffer: memoryview) -> tuple[int, tffs.Stat]:
        with self._get(path, offset, len(buffer)) as reply:
            start, end, size = _span(reply) if reply.status != 200 else (0, reply.length, reply.length)
            if reply.status == 416:
                return 0, self._probe(path)[0]
            stat = self._probe(path)[0] if size is None else _stat(reply, size)
            if start > offset:
                raise tffs.StatusError(tffs.Code.DATA_LOSS, f"asked for bytes from {offset}, and got them from {start}")
            while start < offset and (skipped := len(reply.read(min(_STEP, offset - start)))):
                start += skipped
            wanted, count = buffer[: max(0, (stat.size if end is None else end) - offset)], 0
            while count < len(wanted):
                if not (more := reply.read_into(wanted[count:])):
                    raise ConnectionResetError("the reply ended early")
                count += more
            return count, stat

    def listdir(self, path: str) -> set[str]:
        """The entries that an index page links to, as Apache, nginx and `python -m http.server` write it."""
        with self._get(path) as reply:
            page = b"".join(iter(lambda: reply.read(_STEP), b""))
        links = _Links()
        links.feed(page.decode(errors="replace"))
        here = urlsplit(reply.url)
        names = set()
        for link in (urlsplit(urljoin(reply.url, target)) for target in links.targets):
            parent, _, name = unquote(link.path).rstrip("/").rpartition("/")
            if link.netloc == here.netloc and not link.query and f"{parent}/" == unquote(here.path or "/"):
                # A name must make a URL when it is joined to its directory.
                names.add(re.sub(r"[?#]|%(?=[0-9A-Fa-f]{2})", lambda match: quote(match[0]), name))
        return names

    def translate_error(self, error: Exception) -> Exception:
        return errors.translate(error)

    def _get(self, path: str, offset: int = 0, size: int | None = None) -> contextlib.closing[Reply]:
        headers = {} if size is None else {"Range": f"bytes={offset}-{offset + size - 1}"}
        return contextlib.closing(self._request(path, headers))

    def _request(self, path: str, headers: dict[str, str]) -> Reply:
        reply = self._client.get(f"{self._scheme}://{path}", headers)
        if reply.status not in ((200, 206, 416) if headers else (200,)):
            reply.close()
            raise errors.for_status(reply.status, reply.reason)
        return reply


class Https(Http):
    _scheme = "https"


class _Links(html.parser.HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.targets: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.targets += (value for name, value in attrs if tag == "a" and name == "href" and value)


def _is_index(reply: Reply) -> bool:
    url = urlsplit(reply.url)
    return url.path[-1:] in "/" and not url.query and reply.headers.get_content_type() == "text/html"


def _span(reply: Reply) -> tuple[int, int | None, int | None]:
    """Where a partial reply starts and ends, and the size of the whole if the server knows it."""
    if not (match := _RANGE.fullmatch(reply.headers.get("Content-Range", "").strip())):
        if reply.status == 416:
            return 0, None, None
        raise tffs.StatusError(tffs.Code.DATA_LOSS, "the server sent part of the file without saying which")
    end = int(match["last"]) + 1 if match["last"] else None
    return int(match["start"] or 0), end, None if match["size"] == "*" else int(match["size"])


def _length(reply: Reply) -> int:
    """`GFile.read` trusts the size, so where the server gives none the bytes are counted."""
    if reply.length is not None:
        return reply.length
    scrap = memoryview(bytearray(_STEP))
    return sum(iter(lambda: reply.read_into(scrap), 0))


def _stat(reply: Reply, size: int) -> tffs.Stat:
    modified = email.utils.parsedate_tz(reply.headers.get("Last-Modified", ""))
    return tffs.Stat(size=size, mtime=email.utils.mktime_tz(modified) if modified else 0, version=reply.headers["ETag"])
