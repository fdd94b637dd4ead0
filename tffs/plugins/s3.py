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
from tffs.plugins.aws.client import Client, escape, version_of
from tffs.plugins.aws.errors import Refusal, fields_of
from tffs.plugins.aws.keywords import read as read_keywords
from tffs.plugins.aws.objects import Objects
from tffs.plugins.aws.upload import S3Upload

_NOT_IN_XML = re.compile("[\x00-\x1f\x85\u2028\ufffe\uffff]|^ | $")
_GROUP = Stat(is_dir=True)


class S3(ObjectStore):
    """A path is `bucket/key`. docs/stores/s3.md describes the keywords."""

    bucket_depth = 1

    def __init__(self, **keywords: Any) -> None:
        given = read_keywords(keywords)
        self.part_size = given.part_size or self.part_size
        self._client = Client(given)
        self._objects = Objects(self._client)

    @classmethod
    def check_options(cls, options: dict[str, Any], /) -> None:
        read_keywords(options)

    def __tffs_endpoint__(self, path: str, /) -> str:
        self._client.follow_environment()
        settings = self._client.settings
        return settings.endpoint or f"AWS in {settings.region}"

    def stat(self, path: str, /) -> Stat:
        return self._objects.stat(path)

    def read_into(self, path: str, offset: int, buffer: memoryview, /) -> tuple[int, Stat]:
        return self._objects.read_into(path, offset, buffer)

    def put(self, key: str, data: BinaryIO, /) -> Stat | None:
        reply = self._client.request("PutObject", key, data=data)
        if not (version := version_of(reply.headers.get("etag"))):
            if b"<Error" in reply.body:
                raise Refusal.parse(reply).error("PutObject", self._client.credentials)
            raise StatusError(Code.UNAVAILABLE, "PutObject got a reply with no ETag; check the endpoint")
        return Stat(size=data.seek(0, io.SEEK_END), mtime=time.time(), version=version)

    def start_upload(self, key: str, /) -> Upload:
        return S3Upload(self._client, self._objects, key)

    def copy(self, source: str, target: str, /) -> None:
        headers = {"x-amz-copy-source": f"/{escape(source)}"}
        self._client.document("CopyObject", target, "CopyObjectResult", headers=headers)

    def delete(self, path: str, /) -> None:
        self._client.request("DeleteObject", path)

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


@functools.lru_cache(maxsize=128)
def _iso_time(text: str) -> float:
    """In whole seconds, so that it agrees with `Last-Modified`."""
    return datetime.datetime.fromisoformat(f"{text}+00:00").timestamp() if text else 0.0
