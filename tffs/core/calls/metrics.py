"""Counting and logging the calls made to plugins."""

import collections
import logging
from dataclasses import asdict, dataclass

from tffs.core import fork
from tffs.errors import StatusError, redact_uri

log = logging.getLogger("tffs.requests")


@dataclass(slots=True)
class _Totals:
    requests: int = 0
    bytes: int = 0
    retries: int = 0
    errors: int = 0
    seconds: float = 0.0
    most_in_flight: int = 0
    hits: int = 0
    hit_bytes: int = 0
    misses: int = 0


_totals: dict[tuple[str, str], _Totals] = {}
_in_flight: collections.defaultdict[tuple[str, str], list[None]] = collections.defaultdict(list)
"""One item for each request that has begun. Adding to a list and taking from it need no lock."""
fork.in_child(_totals.clear)
fork.in_child(_in_flight.clear)


def begin(scheme: str, operation: str) -> None:
    """A request is about to be made. `record` ends it."""
    _in_flight[scheme, operation].append(None)


def record(
    scheme: str, operation: str, path: str, size: int, seconds: float, attempt: int, error: StatusError | None
) -> None:
    totals = _totals.get((scheme, operation)) or _totals.setdefault((scheme, operation), _Totals())
    if in_flight := _in_flight[scheme, operation]:
        totals.most_in_flight = max(len(in_flight), totals.most_in_flight)
        in_flight.pop()
    totals.requests += 1
    totals.bytes += size
    totals.retries += attempt > 0
    totals.errors += error is not None
    totals.seconds += seconds
    if log.isEnabledFor(logging.DEBUG):
        outcome = f"{error.code.name} {error}" if error else "OK"
        uri = redact_uri(f"{scheme}://{path}")
        line = f"{operation} {uri} {size} B {seconds * 1e3:.1f} ms try {attempt + 1} {outcome}"
        log.debug("%s", line.replace("\n", "\\n").replace("\r", "\\r"))


def record_cache(scheme: str, hits: int = 0, hit_bytes: int = 0, misses: int = 0) -> None:
    """Count blocks that a reader found on the disk, the bytes that it took from them, and blocks that it fetched."""
    totals = _totals.get((scheme, "read")) or _totals.setdefault((scheme, "read"), _Totals())
    totals.hits += hits
    totals.hit_bytes += hit_bytes
    totals.misses += misses


def stats(*, reset: bool = False) -> dict[str, dict[str, dict[str, float]]]:
    """The `requests`, `bytes`, `retries`, `errors`, `seconds` and `most_in_flight` of this process.

    They are given by scheme and then by plugin method. The cache's `hits`, `hit_bytes` and `misses` count under `read`.
    """
    result: dict[str, dict[str, dict[str, float]]] = {}
    for (scheme, operation), totals in sorted(_totals.copy().items()):
        result.setdefault(scheme, {})[operation] = asdict(totals)
    if reset:
        _totals.clear()
    return result
