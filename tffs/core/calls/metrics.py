"""Counting and logging the calls made to plugins."""

import logging
from dataclasses import asdict, dataclass

from tffs.core import fork
from tffs.errors import StatusError, redact

log = logging.getLogger("tffs.requests")


@dataclass(slots=True)
class _Totals:
    requests: int = 0
    bytes: int = 0
    retries: int = 0
    errors: int = 0
    seconds: float = 0.0


_totals: dict[tuple[str, str], _Totals] = {}
fork.in_child(_totals.clear)


def record(
    scheme: str, operation: str, path: str, size: int, seconds: float, attempt: int, error: StatusError | None
) -> None:
    totals = _totals.get((scheme, operation)) or _totals.setdefault((scheme, operation), _Totals())
    totals.requests += 1
    totals.bytes += size
    totals.retries += attempt > 0
    totals.errors += error is not None
    totals.seconds += seconds
    if log.isEnabledFor(logging.DEBUG):
        outcome = f"{error.code.name} {error}" if error else "OK"
        line = f"{operation} {redact(f'{scheme}://{path}')} {size} B {seconds * 1e3:.1f} ms try {attempt + 1} {outcome}"
        log.debug("%s", line.replace("\n", "\\n").replace("\r", "\\r"))


def stats(*, reset: bool = False) -> dict[str, dict[str, dict[str, float]]]:
    """The `requests`, `bytes`, `retries`, `errors` and `seconds` of this process, by scheme and plugin method."""
    result: dict[str, dict[str, dict[str, float]]] = {}
    for (scheme, operation), totals in sorted(_totals.copy().items()):
        result.setdefault(scheme, {})[operation] = asdict(totals)
    if reset:
        _totals.clear()
    return result
