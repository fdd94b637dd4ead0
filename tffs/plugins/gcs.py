"""Google Cloud Storage as `gcs://bucket/name`.

gcsfs finds the credentials and the endpoint, and holds the session. Its file methods are not used: they list a whole
folder to learn that it exists, cannot tell which version they read, and speak gRPC, which does not survive a fork.
"""

# The base class does not show that a method may be an `async def`.
# mypy: disable-error-code="override"

import io
import json
import re
import uuid
from typing import Any, BinaryIO

import aiohttp
from gcsfs.core import GCSFileSystem

import tffs
from tffs import Code
from tffs.plugins.blocking import blocks_off_loop
from tffs.plugins.gcp import errors
from tffs.plugins.gcp.folders import Folders
from tffs.plugins.gcp.objects import Object, stat_of
from tffs.plugins.gcp.service import JSON_API, Service, escaped
from tffs.plugins.gcp.upload import MultipartUpload
from tffs.plugins.network.async_body import ReportingBody
from tffs.plugins.network.checksum import content_md5
from tffs.plugins.network.dates import parse_date

_CONTENT_RANGE = re.compile(r"bytes (?P<start>\d+)-\d+/(?P<size>\d+)")
_LISTED_FIELDS = "items(name,size,updated,generation),prefixes,nextPageToken"
_FOLDERS = "folders:"
"""How a token begins once a listing has gone through the objects, and goes on with the folders."""


@blocks_off_loop
class Gcs(tffs.ObjectStore):
    """The options are the keywords of `gcsfs.GCSFileSystem`."""

    bucket_depth = 1

    def __init__(self, **options: Any) -> None:
        own = {"asynchronous": True, "loop": None, "skip_instance_cache": True}
        self._service = Service(GCSFileSystem(**options | own))
        self._folders = Folders(self._service)
        self._downloads_name_generation = True

    def __tffs_endpoint__(self, path: str) -> str:
        return self._service.endpoint

    async def stat(self, path: str) -> tffs.Stat:
        return stat_of(await self._service.json("GET", Object.at(path).path))

    async def read_into(self, path: str, offset: int, buffer: memoryview) -> tuple[int, tffs.Stat]:
        """Each reply names its generation. An emulator's may not, so there the object is looked at before and after."""
        before = None if self._downloads_name_generation else await self.stat(path)
        while True:
            count, stat = await self._download(path, offset, buffer)
            if stat:
                return count, stat
            stat = await self.stat(path)
            if stat == before or (not count and offset >= stat.size):
                return count, stat
            before = stat

    async def _download(self, path: str, offset: int, buffer: memoryview) -> tuple[int, tffs.Stat | None]:
        # Unless gzip is accepted, the service decompresses an object that is stored so, and ignores the range.
        headers = {"Range": f"bytes={offset}-{offset + len(buffer) - 1}", "Accept-Encoding": "gzip"}
        tffs.report_progress(0)
        request = self._service.request(
            "GET", f"download/{Object.at(path).path}", {"alt": "media"}, headers=headers, auto_decompress=False
        )
        try:
            async with request as reply:
                stat = _stat_of_download(reply)
                self._downloads_name_generation = bool(stat)
                return await _receive(reply, offset, buffer), stat
        except errors.RefusalError as error:
            if error.status != 416:
                raise
            return 0, None

    async def list_page(self, prefix: str, delimited: bool, token: str | None, limit: int) -> tffs.Page:
        if "/" not in prefix:
            return await self._list_buckets(prefix, token)
        start = Object.at(prefix)
        if token and token.startswith(_FOLDERS):
            page = await self._folders.list_page(start, token.removeprefix(_FOLDERS) or None, limit)
            return tffs.Page(entries=page.entries, token=page.token and _FOLDERS + page.token)
        has_folders = await self._folders.exist_around(start)
        query = {"prefix": start.name, "pageToken": token, "maxResults": limit, "fields": _LISTED_FIELDS}
        if delimited:
            query |= {"delimiter": "/", "includeFoldersAsPrefixes": "true" if has_folders else None}
        try:
            found = await self._service.json("GET", f"{start.bucket_path}/o", query)
        except errors.RefusalError as error:
            if error.status == 404:
                raise FileNotFoundError("the bucket does not exist, and tffs never creates one") from error
            raise
        entries = {f"{start.bucket}/{name}": tffs.Stat(is_dir=True) for name in found.get("prefixes", ())}
        entries |= {f"{start.bucket}/{item['name']}": stat_of(item) for item in found.get("items", ())}
        next_token = found.get("nextPageToken")
        if has_folders and not next_token:
            if not delimited:
                next_token = _FOLDERS
            elif not (entries or token) and start.name.endswith("/"):  # An empty folder does not list itself.
                entries = dict((await self._folders.list_page(start, None, 1)).entries)
        return tffs.Page(entries=sorted(entries.items()), token=next_token)

    async def _list_buckets(self, prefix: str, token: str | None) -> tffs.Page:
        found = await self._service.json("GET", JSON_API, {"project": self._service.project, "pageToken": token})
        names = sorted(item["name"] for item in found.get("items", ()) if item["name"].startswith(prefix))
        entries = [(f"{name}/", tffs.Stat(is_dir=True)) for name in names]
        return tffs.Page(entries=entries, token=found.get("nextPageToken"))

    async def put(self, key: str, data: BinaryIO) -> tffs.Stat:
        target, boundary = Object.at(key), uuid.uuid4().hex
        escaped(target.name)  # It raises for a name that is not UTF-8, which JSON would let pass.
        resource = json.dumps({"name": target.name, "md5Hash": await content_md5(data)})
        head = f"--{boundary}\r\nContent-Type: application/json\r\n\r\n{resource}\r\n"
        head += f"--{boundary}\r\nContent-Type: application/octet-stream\r\n\r\n"
        body = ReportingBody(io.BytesIO(head.encode()), data, io.BytesIO(f"\r\n--{boundary}--".encode()))
        path, headers = f"upload/{target.bucket_path}/o", {"Content-Type": f"multipart/related; boundary={boundary}"}
        tffs.report_progress(0)
        return stat_of(await self._service.json("POST", path, {"uploadType": "multipart"}, headers=headers, data=body))

    async def start_upload(self, key: str) -> MultipartUpload:
        await (upload := MultipartUpload(self._service, Object.at(key))).start()
        return upload

    async def delete(self, path: str) -> None:
        place = Object.at(path)
        if path.endswith("/") and await self._folders.exist_around(place):
            with errors.absent_is_fine():  # Most folders have no marker.
                await self._service.json("DELETE", place.path)
            await self._folders.delete(place)
        else:
            await self._service.json("DELETE", place.path)

    async def copy(self, source: str, target: str) -> None:
        """Between locations or storage classes, the service copies a large object in several steps."""
        new = Object.at(target)
        path = f"{Object.at(source).path}/rewriteTo/b/{escaped(new.bucket)}/o/{escaped(new.name)}"
        step: dict[str, Any] = {}
        while not step.get("done"):
            query, headers = {"rewriteToken": step.get("rewriteToken")}, {"Content-Type": "application/json"}
            step = await self._service.json("POST", path, query, headers=headers, is_slow=True)

    async def __tffs_close__(self) -> None:
        await self._service.close()

    def translate_error(self, error: Exception) -> Exception:
        return errors.translate(error)


gcs = Gcs
"""The name that the entry point uses."""


def _stat_of_download(reply: aiohttp.ClientResponse) -> tffs.Stat | None:
    headers = reply.headers
    sent = headers.get("Content-Encoding", "identity")
    if (stored := headers.get("x-goog-stored-content-encoding", sent)) != sent:
        problem = f"the object is stored as {stored} and arrived as {sent}; a proxy may have changed Accept-Encoding"
        raise tffs.StatusError(Code.DATA_LOSS, problem)
    span = _CONTENT_RANGE.fullmatch(headers.get("Content-Range", ""))
    size = span["size"] if span else headers.get("x-goog-stored-content-length")
    if size is None or "x-goog-generation" not in headers:
        return None
    mtime = parse_date(headers.get("Last-Modified")) or 0
    return tffs.Stat(size=int(size), mtime=mtime, version=headers["x-goog-generation"])


async def _receive(reply: aiohttp.ClientResponse, offset: int, buffer: memoryview) -> int:
    span = _CONTENT_RANGE.fullmatch(reply.headers.get("Content-Range", ""))
    position = 0 if reply.status == 200 else int(span["start"]) if span else offset
    if position > offset:
        raise tffs.StatusError(Code.DATA_LOSS, f"asked for bytes from {offset}, and got them from {position}")
    while position < offset and (skipped := len(await reply.content.read(offset - position))):
        position += skipped  # The range was ignored.
        tffs.report_progress(skipped)
    count = 0
    while count < len(buffer) and (data := await reply.content.read(len(buffer) - count)):
        buffer[count : count + len(data)] = data
        count += len(data)
        tffs.report_progress(len(data))
    return count
