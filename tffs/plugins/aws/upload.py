"""One multipart upload to S3."""

import hashlib
import io
import itertools
import time
import zlib
from typing import BinaryIO, NamedTuple
from xml.sax.saxutils import escape as escape_xml

from tffs import Code, Stat, StatusError
from tffs.plugins.aws.client import Client, escape, version_of
from tffs.plugins.aws.errors import S3Error, fields_of
from tffs.plugins.aws.objects import Objects
from tffs.plugins.network.dates import parse_date

_SAMPLE = 64 << 10
_MOST_SAMPLES = 8
_CLOCK_TOLERANCE = 2.0


class _Part(NamedTuple):
    etag: str
    size: int
    crc_of_end: int | None
    """The CRC32 of its last `_SAMPLE` bytes, or None if the store copied the part."""


class S3Upload:
    def __init__(self, client: Client, objects: Objects, path: str) -> None:
        self._client, self._objects, self._path = client, objects, path
        reply = client.request("CreateMultipartUpload", path, {"uploads": ""})
        started = client.parse("CreateMultipartUpload", reply, "InitiateMultipartUploadResult")
        self._query = {"uploadId": fields_of(started)["UploadId"]}
        self._started_at = parse_date(reply.headers.get("date")) or time.time()
        self._parts: dict[int, _Part] = {}
        self._may_have_completed = False

    def put_part(self, index: int, data: BinaryIO, /) -> None:
        reply = self._client.request("UploadPart", self._path, self._part_query(index), data=data)
        size = data.seek(0, io.SEEK_END)
        data.seek(max(0, size - _SAMPLE))
        self._parts[index] = _Part(_etag(reply.headers.get("etag")), size, zlib.crc32(data.read()))

    def copy_part(self, index: int, source: str, offset: int, size: int, version: str | None, /) -> None:
        headers = {
            "x-amz-copy-source": f"/{escape(source)}",
            "x-amz-copy-source-range": f"bytes={offset}-{offset + size - 1}",
        }
        if version:
            headers["x-amz-copy-source-if-match"] = f'"{version}"'
        reply = self._client.request("UploadPartCopy", self._path, self._part_query(index), headers)
        if not reply.body and "etag" in reply.headers:
            raise NotImplementedError("the store took UploadPartCopy for the upload of an empty part")
        result = self._client.parse("UploadPartCopy", reply, "CopyPartResult")
        self._parts[index] = _Part(_etag(fields_of(result).get("ETag")), size, None)

    def complete(self, count: int, /) -> Stat | None:
        parts = [self._parts[index] for index in range(count)]
        listed = "".join(
            f'<Part><PartNumber>{number}</PartNumber><ETag>"{escape_xml(part.etag)}"</ETag></Part>'
            for number, part in enumerate(parts, 1)
        )
        data = io.BytesIO(f"<CompleteMultipartUpload>{listed}</CompleteMultipartUpload>".encode())
        is_repeat, self._may_have_completed = self._may_have_completed, True
        try:
            result = self._client.document(
                "CompleteMultipartUpload", self._path, "CompleteMultipartUploadResult", self._query, data=data
            )
        except S3Error as error:
            # If the reply to an earlier attempt was lost, the upload is gone because it has become the object.
            if error.refusal.name == "NoSuchUpload":
                self._may_have_completed = is_repeat or error.refusal.was_resent
                if self._is_made_of(parts, stat := self._objects.stat(self._path)):
                    return stat
            raise
        if version := version_of(fields_of(result).get("ETag")):
            return Stat(size=sum(part.size for part in parts), mtime=time.time(), version=version)
        return None

    def abort(self) -> None:
        self._client.request("AbortMultipartUpload", self._path, self._query)

    def _part_query(self, index: int) -> dict[str, str]:
        return self._query | {"partNumber": str(index + 1)}

    def _is_made_of(self, parts: list[_Part], stat: Stat) -> bool:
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
        return all(self._ends_as_sent(part, end) for part, end in sent[:: len(sent) // _MOST_SAMPLES + 1] + sent[-1:])

    def _ends_as_sent(self, part: _Part, end: int) -> bool:
        sample = memoryview(bytearray(min(part.size, _SAMPLE)))
        if self._objects.read_into(self._path, end - len(sample), sample)[0] < len(sample):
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
