"""The dates in HTTP headers."""

import email.utils
import functools
import time


@functools.lru_cache(maxsize=128)
def parse_date(text: str | None) -> float | None:
    """Seconds since the epoch, or None if the header is absent or is no date."""
    parts = email.utils.parsedate_tz(text or "")
    return email.utils.mktime_tz(parts) if parts else None


def seconds_to_wait(retry_after: str | None, date: str | None) -> float | None:
    """What a `Retry-After` header asks for. It is a number of seconds, or a date by the clock of the `Date` header."""
    text = (retry_after or "").strip()
    if text.isascii() and text.isdigit():
        return float(text)
    until = parse_date(text)
    return until and max(0, until - (parse_date(date) or time.time()))
