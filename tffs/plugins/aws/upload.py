"""One multipart upload to S3."""

import hashlib
import io
import time
from collections.abc import Callable
from typing import BinaryIO
from xml.sax.saxutils import escape as escape_xml

from tffs import Code, Stat, StatusError
from tffs.plugins.aws.client import Client, escape, version_of
from tffs.plugins.aws.errors import S3Error, fields_of


class S3Upload:
    def __init__(self, client: Client, path: str, stat: Callable[[str], Stat]) -> None:
        self._client, self._path, self._stat = client, path, stat
        started = client.document("CreateMultipartUpload", path, "InitiateMultipartUploadResult", {"uploads": ""})
        self._query = {"uploadId": fields_of(started)["UploadId"]}
        self._parts: dict[int, tuple[str, int]] = {}

    def put_part(self, index: int, data: BinaryIO, /) -> None:
        with self._client.request("UploadPart", self._path, self._part_query(index), data=data) as reply:
            reply.read()
        self._note(index, reply.headers.get("etag"), data.seek(0, io.SEEK_END))

    def copy_part(self, index: int, source: str, offset: int, size: int, version: str | None, /) -> None:
        headers = {
            "x-amz-copy-source": f"/{escape(source)}",
            "x-amz-copy-source-range": f"bytes={offset}-{offset + size - 1}",
        }
        if version:
            headers["x-amz-copy-source-if-match"] = f'"{version}"'
        result = self._client.document("UploadPartCopy", self._path, "CopyPartResult", self._part_query(index), headers)
        self._note(index, fields_of(result).get("ETag"), size)

    def complete(self, count: int, /) -> Stat:
        etags, sizes = zip(*(self._parts[index] for index in range(count)), strict=True)
        parts = "".join(
            f'<Part><PartNumber>{number}</PartNumber><ETag>"{escape_xml(etag)}"</ETag></Part>'
            for number, etag in enumerate(etags, 1)
        )
        data = io.BytesIO(f"<CompleteMultipartUpload>{parts}</CompleteMultipartUpload>".encode())
        try:
            result = self._client.document(
                "CompleteMultipartUpload", self._path, "CompleteMultipartUploadResult", self._query, data=data
            )
        except S3Error as error:
            # If the reply to an earlier attempt was lost, the upload is gone because it has become the object.
            if error.refusal.name == "NoSuchUpload":
                stat = self._stat(self._path)
                if stat.size == sum(sizes) and stat.version == _etag_of_whole(etags):
                    return stat
            raise
        if version := version_of(fields_of(result).get("ETag")):
            return Stat(size=sum(sizes), mtime=time.time(), version=version)
        return self._stat(self._path)

    def abort(self) -> None:
        with self._client.request("AbortMultipartUpload", self._path, self._query) as reply:
            reply.read()

    def _part_query(self, index: int) -> dict[str, str]:
        return self._query | {"partNumber": str(index + 1)}

    def _note(self, index: int, etag: str | None, size: int) -> None:
        if not (version := version_of(etag)):
            raise StatusError(Code.UNAVAILABLE, "the store gave no ETag for a part")
        self._parts[index] = version, size


def _etag_of_whole(etags: tuple[str, ...]) -> str:
    try:
        digest = hashlib.md5(bytes.fromhex("".join(etags)), usedforsecurity=False)
    except ValueError:
        return ""
    return f"{digest.hexdigest()}-{len(etags)}"
