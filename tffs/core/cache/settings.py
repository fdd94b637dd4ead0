"""Which prefixes are cached, and how: from `tffs.cache`, the config file and the environment."""

import math
import os
import re
import time
from dataclasses import dataclass, field
from typing import Any

from tffs.core import paths
from tffs.errors import RegistrationError, redact_uri

KEYWORDS = ("prefix", "directory", "max_size", "ttl", "prefetch")

_PREFIX = re.compile(r"(?P<scheme>[A-Za-z][A-Za-z0-9.]+)://(?P<path>.*)")
_SIZE = re.compile(r"(?P<number>[0-9]{1,20}(?:\.[0-9]{1,20})?)\s*(?:(?P<unit>[KMGTP])(?P<binary>I)?)?B?")
_SMALLEST_SIZE = 8192


@dataclass(frozen=True)
class CacheSettings:
    """How the files at or below one prefix are cached."""

    scheme: str
    prefix: str
    """The whole URI, as it was written."""
    directory: str
    max_size: int | None
    ttl: float | None
    prefetch: bool
    began_ns: int = field(default_factory=time.time_ns, compare=False)
    """When the job asked for this cache. Data that nobody has used since may be evicted."""


_by_source: dict[str, tuple[CacheSettings, ...]] = {"environment": (), "config": (), "call": ()}

in_force: tuple[CacheSettings, ...] = ()
"""Where two name the same prefix, the later one counts. Each change makes a new tuple."""


def cache(
    prefix: str,
    /,
    directory: str | os.PathLike[str] | None = None,
    max_size: int | str | None = None,
    ttl: float | None = None,
    prefetch: bool = True,
) -> None:
    """Keep what is read at or below the URI `prefix` on a local disk, for later epochs and other processes.

    `directory` defaults to `TFFS_CACHE_DIR`, or else the user's cache folder. `max_size` is bytes, or text such as
    "200GB"; without it a fifth of the disk stays free. A process asks for a file's version once, or again after `ttl`
    seconds. With `prefetch`, the files that the job will probably open next are fetched in the background.
    """
    new = checked(prefix, directory, max_size, ttl, prefetch)
    replace("call", [*(old for old in _by_source["call"] if old.prefix != prefix), new])


def replace(source: str, new: list[CacheSettings]) -> None:
    """Set all that one source asks for. Settings that were already in force keep what the process has learned."""
    global in_force
    before = {settings: settings for settings in _by_source[source]}
    _by_source[source] = tuple(before.get(settings, settings) for settings in new)
    in_force = tuple(settings for group in _by_source.values() for settings in group)


def read_environment() -> None:
    prefixes = [text.strip() for text in _variable("TFFS_CACHE").split(",")]
    try:
        replace("environment", [checked(prefix) for prefix in prefixes if prefix])
    except ValueError as error:
        raise RegistrationError(f"TFFS_CACHE must be URI prefixes, separated by commas: {error}") from None


def checked(
    prefix: Any, directory: Any = None, max_size: Any = None, ttl: Any = None, prefetch: Any = True
) -> CacheSettings:
    if not isinstance(prefix, str):
        raise TypeError(f"the prefix must be a string, not {type(prefix).__name__}")
    if not (match := _PREFIX.fullmatch(prefix)) or "://" in match["path"].partition("?")[0]:
        raise ValueError(f"the prefix must be one URI, such as s3://bucket/images, and is {redact_uri(prefix)!r}")
    if "*" in prefix:
        above = paths.parent(prefix.partition("*")[0])
        raise ValueError(f"the prefix is a directory or a file, not a pattern; use {redact_uri(above + '/')!r}")
    if ttl is not None and (isinstance(ttl, bool) or not isinstance(ttl, int | float) or not 0 <= ttl <= math.inf):
        raise ValueError(f"ttl must be a number of seconds, 0 or more, not {ttl!r}")
    if not isinstance(prefetch, bool):
        raise TypeError(f"prefetch must be true or false, not {prefetch!r}")
    size = None if max_size is None else size_in_bytes(max_size)
    return CacheSettings(match["scheme"], prefix, directory_for(directory), size, ttl, prefetch)


def directory_for(given: Any) -> str:
    """An absolute path, since the job may change its working directory."""
    if given is None:
        home = _variable("XDG_CACHE_HOME") or "~/.cache"
        given = _variable("TFFS_CACHE_DIR") or os.path.join(home, "tffs")
    if not isinstance(given, str | os.PathLike):
        raise TypeError(f"directory must be a path, not {type(given).__name__}")
    if not (path := os.fsdecode(given)).strip() or "://" in path or "\0" in path:
        raise ValueError(f"the cache's directory must be a path on this machine, and is {redact_uri(path)!r}")
    return os.path.abspath(os.path.expanduser(path))


def size_in_bytes(given: Any) -> int:
    if isinstance(given, str) and (match := _SIZE.fullmatch(given.strip().upper())):
        power = "KMGTP".index(match["unit"]) + 1 if match["unit"] else 0
        size: int = round(float(match["number"]) * (1024 if match["binary"] else 1000) ** power)
    elif isinstance(given, int | float) and not isinstance(given, bool) and math.isfinite(given):
        size = int(given)
    else:
        raise ValueError(f'max_size must be a number of bytes, or text such as "200GB" or "1.5 TiB", not {given!r}')
    if size < _SMALLEST_SIZE:
        raise ValueError(f'max_size is {size} bytes, which is too small to hold a file; give a unit, as in "200GB"')
    return size


def _variable(name: str) -> str:
    """Docker's `--env-file` leaves quotes in a value."""
    return os.environ.get(name, "").strip().strip("\"'")
