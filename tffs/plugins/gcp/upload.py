"""Uploading an object in parts, through Cloud Storage's XML API. The JSON API takes pieces only one after the other."""

import io
import uuid
from typing import Any, BinaryIO
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import tffs
from tffs.plugins.blocking import blocks_off_loop
from tffs.plugins.gcp.errors import RefusalError, absent_is_fine
from tffs.plugins.gcp.objects import Object, stat_of
from tffs.plugins.gcp.service import Service, escaped
from tffs.plugins.network.async_body import ReportingBody
from tffs.plugins.network.checksum import content_md5
from tffs.plugins.network.dates import parse_date

_MARK = "tffs-upload"
"""The name of metadata by which an upload knows its own object."""


@blocks_off_loop
class MultipartUpload:
    def __init__(self, service: Service, target: Object) -> None:
        self._service, self._target = service, target
        self._path = f"{escaped(target.bucket)}/{escaped(target.name)}"
        self._mark, self._id = uuid.uuid4().hex, ""
        self._etags: dict[int, str] = {}
        self._sizes: dict[int, int] = {}

    async def start(self) -> None:
        headers = {"Content-Type": "application/octet-stream", f"x-goog-meta-{_MARK}": self._mark}
        try:
            async with self._service.request("POST", self._path, {"uploads": ""}, headers=headers) as reply:
                self._id = ElementTree.fromstring(await reply.read()).findtext("{*}UploadId") or ""
        except RefusalError as error:
            # An emulator may lack this API, and a role its rights. One request then sends the file, or says why not.
            if error.status not in (400, 403, 404, 405, 501):
                raise
        if not self._id:
            raise NotImplementedError

    async def put_part(self, index: int, data: BinaryIO) -> None:
        headers, body = {"Content-MD5": await content_md5(data)}, ReportingBody(data)
        tffs.report_progress(0)
        async with self._request("PUT", {"partNumber": index + 1}, headers=headers, data=body) as reply:
            self._etags[index], self._sizes[index] = reply.headers["ETag"], data.seek(0, io.SEEK_END)

    async def complete(self, count: int) -> tffs.Stat | None:
        parts = "".join(
            f"<Part><PartNumber>{index + 1}</PartNumber><ETag>{escape(self._etags[index])}</ETag></Part>"
            for index in range(count)
        )
        body, headers = f"<CompleteMultipartUpload>{parts}</CompleteMultipartUpload>", {"Content-Type": "text/xml"}
        try:
            async with self._request("POST", {}, headers=headers, data=body, is_slow=True) as reply:
                if ElementTree.fromstring(await reply.read()).tag.endswith("Error"):
                    raise ConnectionResetError("the store failed to join the parts")
        except RefusalError as error:
            if error.status != 404:
                raise
            # An earlier attempt may have ended the upload, and its reply was lost.
            resource = await self._service.json("GET", self._target.path)
            if resource.get("metadata", {}).get(_MARK) != self._mark:
                raise
            return stat_of(resource)
        generation, size = reply.headers.get("x-goog-generation"), sum(self._sizes[index] for index in range(count))
        mtime = parse_date(reply.headers.get("Date")) or 0
        return tffs.Stat(size=size, mtime=mtime, version=generation) if generation else None

    async def abort(self) -> None:
        with absent_is_fine():
            await self._service.json("DELETE", self._path, {"uploadId": self._id})

    def _request(self, method: str, query: dict[str, Any], **keywords: Any) -> Any:
        return self._service.request(method, self._path, query | {"uploadId": self._id}, **keywords)
