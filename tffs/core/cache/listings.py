"""The names that listings gave a job, and which of them it will probably open.

A worker often reads only its own shard of a listing: every nth name, or a run of names, in order or shuffled. So its
share is taken to be the least that explains its latest opens: the names from the lowest of them to the highest, at the
widest even spacing that meets them all. After opens at 9, 1 and 21, that is 1, 5, 9, 13, 17 and 21. The share is then
continued a little, for a job that reads in order. A job that reads everything soon shows a spacing of 1.
"""

import bisect
import collections
import contextlib
import itertools
import math
import zlib
from collections.abc import Callable, Iterator

_PAGE = 64
_LATEST_OPENS = 16
_LONGEST_SEARCH = 4096
_MOST_NAMES, _MOST_LISTINGS = 4_000_000, 1024
_LISTING_WEIGHT = 50
"""A listing takes the memory of this many names."""
_TAKEN = 2


class PackedNames:
    """Sorted names, compressed in pages. They have so much in common that each takes about ten bytes."""

    def __init__(self, names: list[str]) -> None:
        self._firsts, self._last = names[::_PAGE], names[-1]
        self._pages = [
            zlib.compress("\0".join(names[start : start + _PAGE]).encode(errors="surrogatepass"), 1)
            for start in range(0, len(names), _PAGE)
        ]

    def __iter__(self) -> Iterator[str]:
        return itertools.chain.from_iterable(map(self._page, range(len(self._pages))))

    def __getitem__(self, position: int) -> str:
        return self._page(position // _PAGE)[position % _PAGE]

    def position_of(self, name: str) -> int | None:
        if not self._firsts[0] <= name <= self._last:
            return None
        page = self._page(number := bisect.bisect_right(self._firsts, name) - 1)
        return number * _PAGE + page.index(name) if name in page else None

    def _page(self, number: int) -> list[str]:
        return zlib.decompress(self._pages[number]).decode(errors="surrogatepass").split("\0")


class Listing:
    """Each of its files is expected at most once. Threads may race on that, which costs a look at the disk."""

    def __init__(self, names: list[str], is_large: Callable[[str], bool]) -> None:
        self.names = PackedNames(names)
        self._kinds = bytearray(map(is_large, names))
        """For each file, whether it is large, or else `_TAKEN` once it has been opened or expected."""
        self._latest: collections.deque[int] = collections.deque(maxlen=_LATEST_OPENS)

    def expect_after(self, opened: int, is_large: bool, count: int, ahead: int) -> list[str]:
        """Note an open, and return up to `count` files like it. They lie up to `ahead` steps past the highest open."""
        self._kinds[opened] = _TAKEN
        self._latest.append(opened)
        latest = tuple(self._latest)
        if not (step := math.gcd(*(position - opened for position in latest))):
            step = ahead = 1
        end = min(max(latest) + ahead * step + 1, len(self._kinds))
        expected: list[str] = []
        for run in (range(opened, end, step)[:_LONGEST_SEARCH], range(min(latest), opened, step)[-_LONGEST_SEARCH:]):
            kinds, found = self._kinds[run.start : run.stop : step], -1
            while len(expected) < count and (found := kinds.find(is_large, found + 1)) >= 0:
                self._kinds[run[found]] = _TAKEN
                expected.append(self.names[run[found]])
        return expected


class Listings:
    """Those that a job makes before it reads count as one, since it may walk a tree and then read across it."""

    def __init__(self, is_large: Callable[[str], bool]) -> None:
        self._is_large = is_large
        self._unread: dict[tuple[str, str, int], PackedNames] = {}
        self._merged: collections.deque[Listing] = collections.deque(maxlen=_MOST_LISTINGS)
        self._count = 0

    def add(self, paths: list[str]) -> None:
        if names := sorted(path for path in paths if "\0" not in path):
            if self._count > _MOST_NAMES:
                self._unread.clear()
                self._merged.clear()
                self._count = 0
            self._count += len(names) + _LISTING_WEIGHT
            self._unread[names[0], names[-1], len(names)] = PackedNames(names)  # A repeat takes the first one's place.

    def find(self, path: str) -> tuple[Listing, int] | None:
        """The latest listing that named `path`, and its position there."""
        names: set[str] = set()
        with contextlib.suppress(KeyError):
            while self._unread:
                names.update(self._unread.popitem()[1])
        if names:
            self._merged.appendleft(Listing(sorted(names), self._is_large))
        for listing in tuple(self._merged):
            if (position := listing.names.position_of(path)) is not None:
                return listing, position
        return None
