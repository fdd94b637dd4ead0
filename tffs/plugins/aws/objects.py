"""Reading an object's size, version and ranges, and checking that a reply holds what was asked for."""

import re
import time

from tffs import Code, Stat, StatusError
from tffs.plugins.aws.client import S3Client
from tffs.plugins.aws.errors import S3Error
from tffs.plugins.aws.transfer import Download, S3Reply
from tffs.plugins.network.dates import parse_date

_CONTENT_RANGE = re.compile(r"bytes (\d+)-(\d+)/(\d+)")
_IMPOSSIBLE_KEY = ("KeyTooLongError", "XMinioInvalidObjectName")
_NOTHING = slice(0, 0)


class ObjectReader:
    def __init__(self, client: S3Client) -> None:
        self._client = client
        self._denials_are_real_until = 0.0

    async def stat(self, path: str) -> Stat:
        try:
            return _stat(await self._request_as_stored("HeadObject", path, {}))
        except S3Error as error:
            refusal = error.refusal
            if refusal.is_missing_key or error.code is Code.NOT_FOUND or refusal.name in _IMPOSSIBLE_KEY:
                raise FileNotFoundError("no such key") from None
            is_known_denial = refusal.status == 403 and time.monotonic() < self._denials_are_real_until
            if refusal.name or is_known_denial or refusal.status not in (301, 307, 400, 403, 404):
                raise
        return await self._stat_by_get(path)

    async def read_into(self, path: str, offset: int, buffer: memoryview) -> tuple[int, Stat]:
        """If the reply breaks off, the count is of the bytes that had come, and tffs asks for the rest."""
        count, stat = await self._get(path, offset, buffer)
        if stat is None:
            stat = await self.stat(path)
            if offset < stat.size:
                raise StatusError(Code.UNAVAILABLE, "the store refused a range that lies within the object")
        return count, stat

    async def _stat_by_get(self, path: str) -> Stat:
        """The reply to a HEAD has no body to say what is wrong, such as that a token has expired."""
        byte = memoryview(bytearray(1))
        try:
            if stat := (await self._get(path, 0, byte))[1]:
                return stat
        except S3Error as error:
            if error.code is Code.PERMISSION_DENIED:  # A user with narrow rights meets many, and need not ask twice.
                self._denials_are_real_until = time.monotonic() + 60
            raise
        # The object is empty, so it has no range.
        return _stat(await self._request_as_stored("GetObject", path, {}, Download(byte, lambda _: _NOTHING)))

    async def _get(self, path: str, offset: int, buffer: memoryview) -> tuple[int, Stat | None]:
        """No `Stat` means that the range begins past the end, where S3 does not name the version."""

        def select(reply: S3Reply) -> slice:
            if _is_decompressed(reply):
                return _NOTHING
            start, end, size = _extent(reply)
            # A server that ignores the range starts at 0.
            return slice(offset - start, min(end, last + 1) - start) if start <= offset < min(end, size) else _NOTHING

        last = offset + len(buffer) - 1
        wanted = {"range": f"bytes={offset}-{last}"}
        try:
            reply = await self._request_as_stored("GetObject", path, wanted, Download(buffer, select))
        except S3Error as error:
            if error.refusal.status == 416:
                return 0, None
            if error.refusal.name in _IMPOSSIBLE_KEY:
                raise FileNotFoundError("no such key") from None
            raise
        start, end, size = _extent(reply)
        if start > offset or end <= offset < size:
            raise StatusError(Code.UNAVAILABLE, "the store answered with another range than was asked for")
        if offset < size and not reply.received:
            raise ConnectionError("the reply was cut short")
        return reply.received, _stat(reply)

    async def _request_as_stored(
        self, operation: str, path: str, headers: dict[str, str], download: Download | None = None
    ) -> S3Reply:
        """Google Cloud Storage and R2 decompress an object that is stored as gzip, unless the request accepts gzip.

        Only such an object is asked for in that way, because a gateway might compress any other.
        """
        _, reply = await self._client.call(operation, path, download=download, headers=headers)
        if not _is_decompressed(reply):
            return reply
        accepting = headers | {"accept-encoding": "gzip"}
        _, reply = await self._client.call(operation, path, download=download, headers=accepting)
        was_compressed_on_the_way = reply.headers.get("etag", "").startswith("W/")
        if _is_decompressed(reply) or was_compressed_on_the_way:
            raise StatusError(Code.UNKNOWN, "the store does not give the size of the object, or its bytes as stored")
        return reply


def version_of(etag: str | None) -> str | None:
    """Stores quote an ETag in some replies and not in others."""
    return (etag or "").removeprefix("W/").strip('"') or None


def _is_decompressed(reply: S3Reply) -> bool:
    """Whether the reply may be an object that the store unpacks as it sends it, with no length and no ranges."""
    headers = reply.headers
    if headers.get("x-goog-stored-content-encoding") == "gzip" and headers.get("content-encoding") != "gzip":
        return True
    return reply.status == 200 and "content-length" not in headers and ("etag" in headers or "last-modified" in headers)


def _extent(reply: S3Reply) -> tuple[int, int, int]:
    """Where the body begins and ends in the object, and the object's size."""
    length = reply.headers.get("content-length", "")
    if reply.status != 206:
        if not length.isdecimal():
            raise StatusError(Code.UNAVAILABLE, "the store did not give the size of the object")
        return 0, int(length), int(length)
    if found := _CONTENT_RANGE.fullmatch(reply.headers.get("content-range", "")):
        return int(found[1]), min(int(found[2]) + 1, int(found[3])), int(found[3])
    if length == "0":  # Some stores answer so for an empty object.
        return 0, 0, 0
    raise StatusError(Code.UNAVAILABLE, "the store did not say which range it sent")


def _stat(reply: S3Reply) -> Stat:
    version, mtime = version_of(reply.headers.get("etag")), parse_date(reply.headers.get("last-modified"))
    if not version and not mtime:  # Such as the login page of a proxy.
        raise StatusError(Code.UNAVAILABLE, "the reply is not an object of S3's; check the endpoint")
    return Stat(size=_extent(reply)[2], mtime=float(mtime or 0), version=version)
