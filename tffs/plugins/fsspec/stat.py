"""One `Stat` from the many shapes of fsspec's `info`."""

import contextlib
import datetime
import email.utils
from collections.abc import Mapping
from typing import Any

import tffs

_TIMES = (
    *("mtime", "LastModified", "last_modified", "modified", "updated", "modificationTime", "timeModified"),
    *("modify", "created"),
)
_VERSIONS = (
    "ETag",
    "etag",
    "e_tag",
    "generation",
    "content_hash",
    "sha",
    "md5",
    "checksum",
    "blob_id",
    "xet_hash",
    "version",
)
_LATEST_SECOND = 1e11  # The year 5138. A larger number counts something finer than seconds.


def stat_of(info: Mapping[str, Any]) -> tffs.Stat:
    is_dir = info.get("type") in ("directory", "dir")
    version = next((str(info[name]).strip('"') for name in _VERSIONS if info.get(name)), None)
    mtime = next((seconds for name in _TIMES if (seconds := _seconds(info.get(name)))), 0.0)
    return tffs.Stat(size=0 if is_dir else int(info.get("size") or 0), is_dir=is_dir, mtime=mtime, version=version)


def has_size(info: Mapping[str, Any]) -> bool:
    return info.get("type") in ("directory", "dir") or (info.get("size") is not None and int(info["size"]) >= 0)


def is_link(info: Mapping[str, Any]) -> bool:
    return info.get("type") in ("link", "symlink") or bool(info.get("islink"))


def _seconds(value: Any) -> float:
    if isinstance(value, str):
        value = _parse(value)
    if isinstance(value, datetime.datetime):
        return (value if value.tzinfo else value.replace(tzinfo=datetime.timezone.utc)).timestamp()
    if not isinstance(value, int | float):
        return 0.0
    while _LATEST_SECOND < value < float("inf"):
        value /= 1000
    return float(value)


def _parse(text: str) -> datetime.datetime | float | None:
    whole, _, fraction = text.partition(".")
    with contextlib.suppress(ValueError):
        if len(whole) == 14 and whole.isdigit():  # FTP's form.
            moment = datetime.datetime.strptime(whole, "%Y%m%d%H%M%S")
            return moment + datetime.timedelta(seconds=float(f"0.{fraction}"))
        return float(text)
    with contextlib.suppress(ValueError):
        return datetime.datetime.fromisoformat(text.replace("Z", "+00:00"))
    with contextlib.suppress(ValueError):
        return email.utils.parsedate_to_datetime(text)
    return None
