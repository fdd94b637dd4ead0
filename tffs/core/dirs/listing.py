"""Listing flat keys, and reading them as the entries of a directory."""

import functools
import itertools
import logging
from collections.abc import Iterable

from tffs.base import Page, Stat
from tffs.core import paths
from tffs.core.calls.backend import Backend
from tffs.core.calls.progress import restart_deadline
from tffs.core.calls.results import checked_stat
from tffs.core.dirs.store import DIRECTORY, Listing
from tffs.errors import Code, StatusError

log = logging.getLogger("tffs")

PAGE = 1000
_MOST_FRUITLESS_PAGES = 10_000
HADOOP_MARKER = "_$folder$"

Keys = list[tuple[str, Stat]]

Tree = tuple[dict[str, Stat], list[str], list[str]]
"""By relative path: the files and directories, the keys that no path can name, and the keys that lie below a file."""


def list_keys(backend: Backend, prefix: str, *, delimited: bool = False, limit: int | None = None) -> tuple[Keys, bool]:
    """The keys that start with `prefix`, and whether that is all of them. It may stop once it has `limit`."""
    began, is_paged = backend.observer.before_listing(), backend.defines("list_page")
    keys, is_whole = _pages(backend, prefix, delimited, limit) if is_paged else _scan(backend, prefix, limit)
    for key, stat in keys:
        checked_stat(stat)
        # Deleting a tree trusts this list.
        if not isinstance(key, str) or not key.startswith(prefix):
            raise StatusError(Code.INTERNAL, f"the plugin listed {key!r}, which does not start with {prefix!r}")
    backend.observer.after_listing(began, prefix, keys, is_whole=is_whole, is_deep=not (delimited and is_paged))
    return keys, is_whole


def _pages(backend: Backend, prefix: str, delimited: bool, limit: int | None) -> tuple[Keys, bool]:
    def fetch(token: str | None) -> Page:
        size = min(limit or PAGE, PAGE)
        page: Page = backend.request("list", prefix, backend.plugin.list_page, prefix, delimited, token, size)
        return page

    page = fetch(None)
    keys, tokens, fruitless_pages = dict(page.entries), set(), 0
    while page.token and (limit is None or len(keys) < limit):
        if page.token in tokens or fruitless_pages >= _MOST_FRUITLESS_PAGES:
            raise StatusError(Code.INTERNAL, "the store repeats the pages of a listing, which would never end")
        tokens.add(page.token)
        page, known = fetch(page.token), len(keys)
        keys.update(page.entries)
        # An empty page is normal where many keys were deleted. One with only known keys hardly is.
        fruitless_pages = 0 if len(keys) > known else fruitless_pages + (100 if page.entries else 1)
    return list(keys.items()), not page.token


def _scan(backend: Backend, prefix: str, limit: int | None) -> tuple[Keys, bool]:
    def collect() -> Keys:
        keys = []
        for entry in itertools.islice(backend.plugin.scan(prefix), limit):
            keys.append(entry)
            restart_deadline()
        return keys

    keys = backend.request("scan", prefix, collect)
    return keys, len(keys) != limit


def is_marker(key: str, stat: Stat) -> bool:
    return key.endswith("/") or (
        key.endswith(HADOOP_MARKER) and not stat.size and not key.endswith(f"/{HADOOP_MARKER}")
    )


def entries(prefix: str, keys: Iterable[tuple[str, Stat]]) -> Listing:
    """The directory that `prefix` stands for. Where a name is both, a key with content wins over a prefix."""
    files: dict[str, Stat] = {}
    directories = set()
    for key, stat in keys:
        name, slash, _ = key[len(prefix) :].partition("/")
        if not slash and name and is_marker(key, stat):
            name, slash = name.removesuffix(HADOOP_MARKER), "/"
        if name in paths.UNREACHABLE:
            if key != prefix:
                warn_once(prefix + name + slash)
        elif slash:
            directories.add(name)
        else:
            files[name] = stat
    listing: Listing = dict(files)
    listing.update((name, DIRECTORY) for name in directories if name not in files or not files[name].size)
    return listing


def tree(prefix: str, keys: Keys) -> Tree:
    """All that `entries` would lead to, level by level, and the keys that it would leave out."""
    files: dict[str, Stat] = {}
    directories: set[str] = set()
    unnameable: list[str] = []
    named: list[str] = []
    for key, stat in keys:
        if key == prefix:
            continue
        rest, is_directory = key[len(prefix) :], is_marker(key, stat)
        path = rest.removesuffix("/" if key.endswith("/") else HADOOP_MARKER) if is_directory else rest
        usable = "/".join(itertools.takewhile(paths.is_name, path.split("/")))
        (named if path and usable == path else unnameable).append(rest)
        if usable == path and not is_directory:
            files[path] = stat
            usable = paths.parent(path)
        while usable and usable not in directories:
            directories.add(usable)
            usable = paths.parent(usable)
    found = files | {path: DIRECTORY for path in directories if path not in files or not files[path].size}
    if not (in_the_way := {path for path in directories if found[path] is not DIRECTORY}):
        return found, unnameable, []

    def is_hidden(path: str) -> bool:
        return not in_the_way.isdisjoint(paths.ancestors(path))

    return {path: found[path] for path in found if not is_hidden(path)}, unnameable, list(filter(is_hidden, named))


def at_depth(prefix: str, keys: Keys, depth: int) -> list[str]:
    """The relative paths of `depth` names that `entries` would lead to, level by level."""
    listing = entries(prefix, keys)
    if depth == 1:
        return list(listing)
    below: dict[str, Keys] = {}
    for key, stat in keys:
        name, slash, _ = key[len(prefix) :].partition("/")
        if slash and listing.get(name) is DIRECTORY:
            below.setdefault(name, []).append((key, stat))
    return [f"{name}/{rest}" for name, own in below.items() for rest in at_depth(f"{prefix}{name}/", own, depth - 1)]


@functools.lru_cache(maxsize=256)
def warn_once(unreachable: str, why: str = "no path can name") -> None:
    """TensorBoard lists the same directories every few seconds."""
    log.warning("tffs: %s the keys that start with %r, so listings leave them out", why, unreachable)
