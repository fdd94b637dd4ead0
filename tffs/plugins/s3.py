"""Amazon S3, and the stores that speak its protocol."""

import datetime
import functools
import importlib
import io
import re
import time
from collections.abc import Sequence
from typing import Any, BinaryIO
from urllib.parse import unquote_plus
from xml.etree.ElementTree import Element
from xml.sax.saxutils import escape as escape_xml

from tffs import Code, ObjectStore, Page, Stat, StatusError, Upload
from tffs.plugins.aws.client import Client, escape, http_time, version_of
from tffs.plugins.aws.errors import Refusal, S3Error, fields_of
from tffs.plugins.aws.keywords import read as read_keywords
from tffs.plugins.aws.settings import Settings
from tffs.plugins.aws.upload import S3Upload
from tffs.plugins.aws.wire import Reply

_CONTENT_RANGE = re.compile(r"bytes (\d+)-(\d+)/(\d+)")
_NOT_IN_XML = re.compile("[\x00-\x1f\x85\u2028\ufffe\uffff]|^ | $")
_IMPOSSIBLE_KEY = ("KeyTooLongError", "XMinioInvalidObjectName")
_REQUEST_IDS = frozenset(("x-amz-request-id", "x-amzn-requestid"))
_GROUP = Stat(is_dir=True)


class S3(ObjectStore):
    """A path is `bucket/key`. docs/s3.md describes the keywords."""

    bucket_depth = 1

    def __init__(self, **keywords: Any) -> None:
        self._client = Client(Settings(read_keywords(keywords)))
        self._denials_are_real_until = 0.0

    @classmethod
    def check_options(cls, options: dict[str, Any], /) -> None:
        read_keywords(options)

    def stat(self, path: str, /) -> Stat:
        try:
            with self._client.request("HeadObject", path) as reply:
                return _stat(reply, _length(reply))
        except S3Error as error:
            refusal = error.refusal
            is_from_s3 = not _REQUEST_IDS.isdisjoint(refusal.headers)
            if refusal.name in _IMPOSSIBLE_KEY or (refusal.status == 404 and is_from_s3):
                raise FileNotFoundError("no such key") from None
            is_known_denial = refusal.status == 403 and time.monotonic() < self._denials_are_real_until
            if refusal.name or is_known_denial or refusal.status not in (301, 307, 400, 403, 404):
                raise
        return self._stat_by_get(path)

    def _stat_by_get(self, path: str) -> Stat:
        """The reply to a HEAD has no body to say what is wrong, such as that a token has expired."""
        try:
            if stat := self._get(path, 0, memoryview(bytearray(1)))[1]:
                return stat
        except S3Error as error:
            if error.code is Code.PERMISSION_DENIED:  # A user with narrow rights meets many, and need not ask twice.
                self._denials_are_real_until = time.monotonic() + 60
            raise
        with self._client.request("GetObject", path) as reply:  # An empty object has no range.
            return _stat(reply, _length(reply))

    def read_into(self, path: str, offset: int, buffer: memoryview, /) -> tuple[int, Stat]:
        count, stat = self._get(path, offset, buffer)
        if stat is None:
            stat = self.stat(path)
            if offset < stat.size:
                raise StatusError(Code.UNAVAILABLE, "the store refused a range that lies within the object")
        return count, stat

    def _get(self, path: str, offset: int, buffer: memoryview) -> tuple[int, Stat | None]:
        """No `Stat` means that the range begins past the end, where S3 does not name the version."""
        wanted = {"range": f"bytes={offset}-{offset + len(buffer) - 1}"}
        try:
            reply = self._client.request("GetObject", path, headers=wanted)
        except S3Error as error:
            if error.refusal.status == 416:
                return 0, None
            if error.refusal.name in _IMPOSSIBLE_KEY:
                raise FileNotFoundError("no such key") from None
            raise
        with reply:
            start, end, size = _extent(reply)
            if start > offset or end <= offset < size:
                raise StatusError(Code.UNAVAILABLE, "the store answered with another range than was asked for")
            if offset >= size:
                return 0, _stat(reply, size)
            while start < offset:  # The server ignored the range.
                start += _receive(reply, buffer[: offset - start])
            return _receive(reply, buffer[: end - offset]), _stat(reply, size)

    def put(self, key: str, data: BinaryIO, /) -> Stat | None:
        with self._client.request("PutObject", key, data=data) as reply:
            body = reply.read()
        if not (version := version_of(reply.headers.get("etag"))):
            if b"<Error" in body:
                raise Refusal.parse(200, reply.headers, body).error("PutObject", self._client.credentials)
            raise StatusError(Code.UNAVAILABLE, "PutObject got a reply with no ETag; check the endpoint")
        return Stat(size=data.seek(0, io.SEEK_END), mtime=time.time(), version=version)

    def start_upload(self, key: str, /) -> Upload:
        return S3Upload(self._client, key, self.stat)

    def copy(self, source: str, target: str, /) -> None:
        headers = {"x-amz-copy-source": f"/{escape(source)}"}
        self._client.document("CopyObject", target, "CopyObjectResult", headers=headers)

    def delete(self, path: str, /) -> None:
        with self._client.request("DeleteObject", path) as reply:
            reply.read()

    def delete_many(self, keys: Sequence[str], /) -> list[tuple[str, Exception]]:
        bucket = keys[0].partition("/")[0]
        unfit = ValueError("XML cannot carry this key unchanged")
        remaining: dict[str, Exception] = {path: unfit for path in keys if _NOT_IN_XML.search(path.partition("/")[2])}
        batch = [path.partition("/")[2] for path in keys if path not in remaining]
        if batch:
            objects = "".join(f"<Object><Key>{escape_xml(key)}</Key></Object>" for key in batch)
            data = io.BytesIO(f"<Delete><Quiet>true</Quiet>{objects}</Delete>".encode())
            result = self._client.document("DeleteObjects", bucket, "DeleteResult", {"delete": ""}, data=data)
            for fields in map(fields_of, result.iterfind("{*}Error")):
                error = Refusal(200, fields).error("DeleteObjects", self._client.credentials)
                blamed = [fields["Key"]] if fields.get("Key") in batch else batch
                remaining |= {f"{bucket}/{key}": error for key in blamed}
        return list(remaining.items())

    def list_page(self, prefix: str, delimited: bool, token: str | None, limit: int, /) -> Page:
        bucket, slash, start = prefix.partition("/")
        if not slash:
            # s3fs takes longer to import than all the rest, and most jobs never come here.
            names = importlib.import_module("tffs.plugins.aws.buckets").bucket_names(self._client)
            return Page(entries=[(f"{name}/", _GROUP) for name in sorted(names) if name.startswith(prefix)])
        query = {"list-type": "2", "prefix": start, "max-keys": str(limit), "encoding-type": "url"}
        if delimited:
            query["delimiter"] = "/"
        if token:
            query["continuation-token"] = token
        return _page(bucket, self._client.document("ListObjectsV2", bucket, "ListBucketResult", query))


def _length(reply: Reply) -> int:
    if not (length := reply.headers.get("content-length", "")).isdecimal():
        raise StatusError(Code.UNAVAILABLE, "the store did not give the size of the object")
    return int(length)


def _extent(reply: Reply) -> tuple[int, int, int]:
    """Where the body begins and ends in the object, and the object's size."""
    if reply.status != 206:
        return 0, _length(reply), _length(reply)
    if found := _CONTENT_RANGE.fullmatch(reply.headers.get("content-range", "")):
        return int(found[1]), min(int(found[2]) + 1, int(found[3])), int(found[3])
    if reply.headers.get("content-length") == "0":  # Some stores answer so for an empty object.
        return 0, 0, 0
    raise StatusError(Code.UNAVAILABLE, "the store did not say which range it sent")


def _stat(reply: Reply, size: int) -> Stat:
    version, mtime = version_of(reply.headers.get("etag")), http_time(reply.headers.get("last-modified"))
    if not version and not mtime:  # Such as the login page of a proxy.
        raise StatusError(Code.UNAVAILABLE, "the reply is not an object of S3's; check the endpoint")
    return Stat(size=size, mtime=mtime, version=version)


def _receive(reply: Reply, buffer: memoryview) -> int:
    """Fill `buffer`. If the reply breaks off, what has come is kept, and tffs asks for the rest."""
    filled = 0
    try:
        while filled < len(buffer):
            if not (count := reply.read_into(buffer[filled:])):
                raise ConnectionError("the reply was cut short")
            filled += count
    except (ConnectionError, TimeoutError):
        if not filled:
            raise
    return filled


def _page(bucket: str, root: Element) -> Page:
    space = root.tag.removesuffix("ListBucketResult")
    decode = unquote_plus if root.findtext(f"{space}EncodingType") == "url" else str
    key, size, etag, modified = (space + name for name in ("Key", "Size", "ETag", "LastModified"))
    entries = [
        (
            f"{bucket}/{decode(item.findtext(key, ''))}",
            Stat(
                size=int(item.findtext(size, "")),
                mtime=_iso_time(item.findtext(modified, "")[:19]),
                version=version_of(item.findtext(etag)),
            ),
        )
        for item in root.findall(f"{space}Contents")
    ]
    for group in root.findall(f"{space}CommonPrefixes"):
        entries += [(f"{bucket}/{decode(item.text or '')}", _GROUP) for item in group.findall(f"{space}Prefix")]
    entries.sort(key=lambda entry: entry[0])
    if root.findtext(f"{space}IsTruncated", "").lower() != "true":
        return Page(entries=entries)
    if not (token := root.findtext(f"{space}NextContinuationToken")):
        raise StatusError(Code.UNIMPLEMENTED, "the store cut the listing short, and does not support ListObjectsV2")
    return Page(entries=entries, token=token)


@functools.lru_cache(maxsize=1024)
def _iso_time(text: str) -> float:
    """In whole seconds, so that it agrees with `Last-Modified`."""
    return datetime.datetime.fromisoformat(f"{text}+00:00").timestamp() if text else 0.0
