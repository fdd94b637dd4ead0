"""The part of an fsspec filesystem that names and lists, for a scheme and for the local side of a copy."""

import datetime
from collections.abc import Iterable, Iterator
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem
from fsspec.utils import stringify_path

from tffs.base import Stat
from tffs.core.calls import tasks
from tffs.core.dirs.listing import warn_once
from tffs.files.locations import Location, locate, on_scheme
from tffs.files.os_errors import ABSENT
from tffs.files.tree import LeftOutError, UnnameableKeyError, walk
from tffs.files.view import patterns

_HINTS = frozenset(
    {"batch_size", "block_size", "blocksize", "buffering", "cache_options", "cache_type", "callback", "chunksize"}
    | {"concurrency", "default_block_size", "default_cache_type", "detail", "fill_cache", "invalidate_cache"}
    | {"listings_expiry_time", "loop", "max_concurrency", "max_gap", "max_paths", "on_error", "onerror", "refresh"}
    | {"auto_mkdir", "size", "timeout", "use_listings_cache"}
)
"""Keywords with which callers tune other filesystems. None changes a result, so all are accepted and unused."""


class ListingFileSystem(AbstractFileSystem):  # type: ignore[misc]
    """fsspec's own `exists`, `isdir`, `isfile` and `walk` take any failure for absence. Here an outage raises."""

    protocol: str
    cachable = False

    @classmethod
    def _strip_protocol(cls, path: Any) -> Any:
        if isinstance(path, list):
            return [cls._strip_protocol(each) for each in path]
        path = stringify_path(path)
        if path.startswith(start := f"{cls.protocol}:/"):  # pathlib leaves one slash of the two.
            path = path.removeprefix(start).removeprefix("/")
        return path.rstrip("/") or path[:1]

    def _at(self, path: Any) -> Location:
        return on_scheme(f"{self.protocol}://{self._strip_protocol(path)}")

    def info(self, path: Any, **options: Any) -> dict[str, Any]:
        refuse_keywords(options)
        return _details(self._strip_protocol(path), self._at(path).stat())

    def ls(self, path: Any, detail: bool = True, **options: Any) -> list[Any]:
        refuse_keywords(options)
        path = self._strip_protocol(path)
        try:
            listing = self._at(path).children()
            entries = [_details(patterns.child_name(path, name), stat) for name, stat in listing.items()]
        except NotADirectoryError:
            entries = [self.info(path)]
        return entries if detail else [entry["name"] for entry in entries]

    def walk(
        self, path: Any, maxdepth: int | None = None, topdown: bool = True, on_error: Any = None, **options: Any
    ) -> Iterator[Any]:
        walked: Iterator[Any] = super().walk(path, maxdepth, topdown, on_error or _raise_unless_absent, **options)
        return walked

    def find(
        self, path: Any, maxdepth: int | None = None, withdirs: bool = False, detail: bool = False, **options: Any
    ) -> Any:
        """`glob` and `du` go by this. Keys that belong to no tree go to `left_out`, if that is given."""
        left_out, on_error = options.pop("left_out", {}), options.get("on_error")
        refuse_keywords(options)
        if maxdepth is not None and maxdepth < 1:
            raise ValueError("maxdepth must be at least 1")
        top, found = self._at(path := self._strip_protocol(path)), {}
        if (stat := top.find()) and (path or not stat.is_dir):
            found[path] = stat
        if stat and stat.is_dir:
            tree = walk(top, maxdepth)
            found |= {patterns.child_name(path, name): stat for name, stat in tree.entries.items()}
            for name, problem in tree.problems.items():
                if isinstance(problem, LeftOutError):
                    left_out[patterns.child_name(path, name)] = problem
                    is_unnameable = isinstance(problem, UnnameableKeyError)
                    warn_once(problem.filename, "no path can name" if is_unnameable else "a file hides")
                elif callable(on_error):
                    on_error(problem)
                elif on_error != "omit":
                    raise problem
        details = {name: _details(name, stat) for name, stat in sorted(found.items()) if withdirs or not stat.is_dir}
        return details if detail else list(details)

    def du(
        self, path: Any, total: bool = True, maxdepth: int | None = None, withdirs: bool = False, **more: Any
    ) -> Any:
        sizes = {name: info["size"] for name, info in self.find(path, maxdepth, withdirs, True, **more).items()}
        return sum(sizes.values()) if total else sizes

    def sizes(self, paths: Iterable[Any]) -> list[int]:
        return tasks.each(self.size, paths)

    def exists(self, path: Any, **options: Any) -> bool:
        refuse_keywords(options)
        return self._at(path).find() is not None

    def isdir(self, path: Any) -> bool:
        stat = self._at(path).find()
        return stat is not None and stat.is_dir

    def isfile(self, path: Any) -> bool:
        stat = self._at(path).find()
        return stat is not None and not stat.is_dir

    def modified(self, path: Any) -> datetime.datetime:
        return datetime.datetime.fromtimestamp(self._at(path).stat().mtime, datetime.timezone.utc)


class ThisMachine(ListingFileSystem):
    """The local side of `get` and `put`."""

    protocol = "file"

    @classmethod
    def _strip_protocol(cls, path: Any) -> Any:
        if isinstance(path, list):
            return [cls._strip_protocol(each) for each in path]
        if not (text := stringify_path(path)).startswith("local:") and not locate(text or ".").is_local:
            raise ValueError(f"{locate(text)} is a URI, where a local path is needed; tffs.sync copies between schemes")
        return LocalFileSystem._strip_protocol(text)

    def _at(self, path: Any) -> Location:
        return locate(self._strip_protocol(path))


def refuse_keywords(options: dict[str, Any]) -> None:
    """False and None ask for what tffs does anyway, but for `overwrite`, where True does."""
    asked = [name for name, value in options.items() if (value is False if name == "overwrite" else value)]
    if unknown := [name for name in asked if name not in _HINTS]:
        raise NotImplementedError(f"tffs.filesystem cannot honour {', '.join(unknown)}, so it does not go on without")


def _details(name: str, stat: Stat) -> dict[str, Any]:
    kind = "directory" if stat.is_dir else "file"
    return {"name": name, "size": stat.size, "type": kind, "mtime": stat.mtime, "version": stat.version}


def _raise_unless_absent(error: OSError) -> None:
    if not isinstance(error, ABSENT):
        raise error
