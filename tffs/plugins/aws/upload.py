"""One multipart upload to S3."""

import functools
import hashlib
import io
import itertools
import time
import zlib
from typing import Any, BinaryIO, NamedTuple

from tffs import Code, Stat, StatusError
from tffs.plugins.aws.buckets import copy_source
from tffs.plugins.aws.client import S3Client
from tffs.plugins.aws.errors import S3Error
from tffs.plugins.aws.objects import ObjectReader, version_of
from tffs.plugins.blocking import blocks_off_loop, inline
from tffs.plugins.network.dates import parse_date

_SAMPLE = 64 << 10
_MOST_SAMPLES = 8
_CLOCK_TOLERANCE = 2.0


class _StoredPart(NamedTuple):
    etag: str
    size: int
    crc_of_end: int | None
    """The CRC32 of its last `_SAMPLE` bytes, or None if the store copied the part."""


@blocks_off_loop
class S3Upload:
    def __init__(self, client: S3Client, objects: ObjectReader, path: str, upload_id: str, date: str | None) -> None:
        self._objects, self._path = objects, path
        self._call = functools.partial(client.call, path=path, UploadId=upload_id)
        self._started_at = parse_date(date) or time.time()
        self._parts: dict[int, _StoredPart] = {}
        self._may_have_completed = False

    @inline
    async def put_part(self, index: int, data: BinaryIO, /) -> None:
        _, reply = await self._call("UploadPart", data=data, PartNumber=index + 1)
        size = data.seek(0, io.SEEK_END)
        data.seek(max(0, size - _SAMPLE))
        self._parts[index] = _StoredPart(_etag(reply.headers.get("etag")), size, zlib.crc32(data.read()))

    async def copy_part(self, index: int, source: str, offset: int, size: int, version: str | None, /) -> None:
        what: dict[str, Any] = {
            "CopySource": copy_source(source),
            "CopySourceRange": f"bytes={offset}-{offset + size - 1}",
        }
        if version:
            what["CopySourceIfMatch"] = f'"{version}"'
        result, reply = await self._call("UploadPartCopy", PartNumber=index + 1, **what)
        if not reply.body and "etag" in reply.headers:
            raise NotImplementedError("the store took UploadPartCopy for the upload of an empty part")
        self._parts[index] = _StoredPart(_etag(result.get("CopyPartResult", {}).get("ETag")), size, None)

    async def complete(self, count: int, /) -> Stat | None:
        parts = [self._parts[index] for index in range(count)]
        listed = [{"PartNumber": number, "ETag": f'"{part.etag}"'} for number, part in enumerate(parts, 1)]
        is_repeat, self._may_have_completed = self._may_have_completed, True
        try:
            result, _ = await self._call("CompleteMultipartUpload", MultipartUpload={"Parts": listed})
        except S3Error as error:
            # If the reply to an earlier attempt was lost, the upload is gone because it has become the object.
            if error.refusal.name == "NoSuchUpload":
                self._may_have_completed = is_repeat
                if await self._is_made_of(parts, stat := await self._objects.stat(self._path)):
                    return stat
            raise
        if version := version_of(result.get("ETag")):
            return Stat(size=sum(part.size for part in parts), mtime=time.time(), version=version)
        return None

    async def abort(self) -> None:
        await self._call("AbortMultipartUpload")

    async def _is_made_of(self, parts: list[_StoredPart], stat: Stat) -> bool:
        """Whether the object that `stat` describes is this upload.

        On AWS its ETag proves that. Where ETags are opaque, a completion must have gone unanswered, the object must
        be no older than the upload, and samples of it must hold what was sent.
        """
        if stat.size != sum(part.size for part in parts):
            return False
        if stat.version == _etag_of_whole([part.etag for part in parts]):
            return True
        if not self._may_have_completed or stat.mtime < self._started_at - _CLOCK_TOLERANCE:
            return False
        ends = itertools.accumulate(part.size for part in parts)
        sent = [(part, end) for part, end in zip(parts, ends, strict=True) if part.crc_of_end is not None]
        samples = sent[:: len(sent) // _MOST_SAMPLES + 1] + sent[-1:]
        return all([await self._ends_as_sent(part, end) for part, end in samples])

    async def _ends_as_sent(self, part: _StoredPart, end: int) -> bool:
        sample = memoryview(bytearray(min(part.size, _SAMPLE)))
        if (await self._objects.read_into(self._path, end - len(sample), sample))[0] < len(sample):
            raise ConnectionError("the reply was cut short")
        return zlib.crc32(sample) == part.crc_of_end


def _etag(text: str | None) -> str:
    if not (etag := version_of(text)):
        raise StatusError(Code.UNAVAILABLE, "the store gave no ETag for a part")
    return etag


def _etag_of_whole(etags: list[str]) -> str:
    try:
        digest = hashlib.md5(bytes.fromhex("".join(etags)), usedforsecurity=False)
    except ValueError:
        return ""
    return f"{digest.hexdigest()}-{len(etags)}"
