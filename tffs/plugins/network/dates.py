"""The dates in HTTP headers."""

import email.utils


def parse_date(text: str | None) -> float | None:
    """Seconds since the epoch, or None if the header is absent or is no date."""
    parts = email.utils.parsedate_tz(text or "")
    return email.utils.mktime_tz(parts) if parts else None
