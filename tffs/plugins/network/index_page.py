"""The entries of a directory, from the index page that Apache, nginx or `python -m http.server` writes for it."""

import codecs
import html.parser
import re
from collections.abc import Iterable
from urllib.parse import quote, unquote, urljoin, urlsplit

import tffs

_LARGEST_PAGE = 64 << 20
_MOST_ENTRIES = 1_000_000
_LONGEST_UNPARSED = 8 << 20


def entries(url: str, page: Iterable[bytes]) -> set[str]:
    """The names directly below `url` that the page links to. Memory stays bounded whatever the server sends."""
    links, size = _Links(url), 0
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    for piece in page:
        size += len(piece)
        links.feed(decoder.decode(piece))
        if size > _LARGEST_PAGE or len(links.names) > _MOST_ENTRIES or len(links.rawdata) > _LONGEST_UNPARSED:
            limits = (
                f"{_LARGEST_PAGE >> 20} MiB, {_MOST_ENTRIES:,} entries, or {_LONGEST_UNPARSED >> 20} MiB in one tag"
            )
            raise tffs.StatusError(tffs.Code.RESOURCE_EXHAUSTED, f"the index page has more than {limits}")
    return links.names


class _Links(html.parser.HTMLParser):
    def __init__(self, url: str) -> None:
        super().__init__()
        self._url, self._here = url, urlsplit(url)
        self.names: set[str] = set()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag != "a" or not (target := dict(attrs).get("href")):
            return
        link = urlsplit(urljoin(self._url, target))
        parent, _, name = unquote(link.path).rstrip("/").rpartition("/")
        if link.netloc == self._here.netloc and not link.query and f"{parent}/" == unquote(self._here.path or "/"):
            # A name must make a URL when it is joined to its directory.
            self.names.add(re.sub(r"[?#]|%(?=[0-9A-Fa-f]{2})", lambda match: quote(match[0]), name))
