"""Amazon S3, and the stores that speak its protocol, on s3fs.

Each method is one call of S3's API, with an explicit bucket and key. s3fs's methods on paths will not do for a plugin:
they expand `*` and `[` in a name, cut `?versionId=` off it, and may create or delete a bucket.

The methods are `async def`, so tffs runs them on its event loop, which lasts until the last file is published.
"""
# mypy: disable-error-code="override"

import datetime
import functools
import io
import re
import time
from collections.abc import Sequence
from typing import Any, BinaryIO

from tffs import Code, ObjectStore, Page, Stat, StatusError
from tffs.plugins.aws.buckets import copy_source, is_directory_bucket, split_path
from tffs.plugins.aws.client import S3Client
from tffs.plugins.aws.errors import Refusal
from tffs.plugins.aws.keywords import read as read_keywords
from tffs.plugins.aws.objects import ObjectReader, version_of
from tffs.plugins.aws.upload import S3Upload
from tffs.plugins.blocking import blocks_off_loop, inline

_NOT_IN_XML = re.compile("[\x00-\x1f\x85\u2028\ufffe\uffff]|^ | $")
_GROUP = Stat(is_dir=True)


@blocks_off_loop
class S3(ObjectStore):
    """A path is `bucket/key`, and an access point's ARN may stand for the bucket. See docs/stores/s3.md."""

    bucket_depth = 1

    def __init__(self, **keywords: Any) -> None:
        given = read_keywords(keywords)
        self.part_size = given.part_size or self.part_size
        self._client = S3Client(given)
        self._objects = ObjectReader(self._client)

    @classmethod
    def check_options(cls, options: dict[str, Any], /) -> None:
        read_keywords(options)

    def __tffs_endpoint__(self, path: str, /) -> str:
        settings = self._client.settings()
        return settings.endpoint or f"AWS in {settings.region}"

    @inline
    async def stat(self, path: str, /) -> Stat:
        if _is_access_point(path):
            raise FileNotFoundError("no such key")
        return await self._objects.stat(path)

    @inline
    async def read_into(self, path: str, offset: int, buffer: memoryview, /) -> tuple[int, Stat]:
        if _is_access_point(path):
            raise FileNotFoundError("no such key")
        return await self._objects.read_into(path, offset, buffer)

    @inline
    async def put(self, key: str, data: BinaryIO, /) -> Stat | None:
        if key.endswith("/") and _is_access_point(key):
            return None
        _, reply = await self._client.call("PutObject", key, data)
        if not (version := version_of(reply.headers.get("etag"))):
            raise StatusError(Code.UNAVAILABLE, "PutObject got a reply with no ETag; check the endpoint")
        return Stat(size=data.seek(0, io.SEEK_END), mtime=time.time(), version=version)

    async def start_upload(self, key: str, /) -> S3Upload:
        result, reply = await self._client.call("CreateMultipartUpload", key)
        return S3Upload(self._client, self._objects, key, result["UploadId"], reply.headers.get("date"))

    async def copy(self, source: str, target: str, /) -> None:
        await self._client.call("CopyObject", target, CopySource=copy_source(source))

    async def delete(self, path: str, /) -> None:
        if not _is_access_point(path):
            await self._client.call("DeleteObject", path)

    async def delete_many(self, keys: Sequence[str], /) -> list[tuple[str, Exception]]:
        bucket, paths = split_path(keys[0])[0], {split_path(path)[1]: path for path in keys}
        unfit = ValueError("XML cannot carry this key unchanged")
        remaining: dict[str, Exception] = {key: unfit for key in paths if _NOT_IN_XML.search(key)}
        if batch := [key for key in paths if key not in remaining]:
            request = {"Quiet": True, "Objects": [{"Key": key} for key in batch]}
            result, _ = await self._client.call("DeleteObjects", bucket, Delete=request)
            for fields in result.get("Errors", ()):
                error = Refusal("DeleteObjects", 200, fields).error(self._client.credentials)
                remaining |= dict.fromkeys([fields["Key"]] if fields.get("Key") in paths else batch, error)
        return [(paths[key], error) for key, error in remaining.items()]

    async def list_page(self, prefix: str, delimited: bool, token: str | None, limit: int, /) -> Page:
        if "/" not in prefix:
            result, _ = await self._client.call("ListBuckets", "")
            names = sorted(bucket["Name"] for bucket in result.get("Buckets", ()))
            return Page(entries=[(f"{name}/", _GROUP) for name in names if name.startswith(prefix)])
        bucket, start = split_path(prefix)
        # A directory bucket takes only a prefix that ends in a slash, so it lists more than is wanted.
        asked = start[: start.rfind("/") + 1] if is_directory_bucket(bucket) else start
        query: dict[str, Any] = {"Prefix": asked, "MaxKeys": limit}
        query |= ({"Delimiter": "/"} if delimited else {}) | ({"ContinuationToken": token} if token else {})
        result, _ = await self._client.call("ListObjectsV2", bucket, **query)
        found = {item["Key"]: _listed(item) for item in result.get("Contents", ())}
        found |= {group["Prefix"]: _GROUP for group in result.get("CommonPrefixes", ())}
        if not token and _is_access_point(prefix):
            found[""] = Stat()
        if result.get("IsTruncated") and not result.get("NextContinuationToken"):
            raise StatusError(Code.UNIMPLEMENTED, "the store cut the listing short, and does not support ListObjectsV2")
        entries = [(f"{bucket}/{key}", found[key]) for key in sorted(found) if key.startswith(start)]
        return Page(entries=entries, token=result["NextContinuationToken"] if result.get("IsTruncated") else None)


def _is_access_point(path: str) -> bool:
    """Its ARN holds a slash, so tffs sees a directory. Listings give it a marker, which is never stored."""
    return path.startswith("arn:") and "/" in (parts := split_path(path))[0] and not parts[1]


def _listed(item: dict[str, Any]) -> Stat:
    mtime = _whole_seconds(item.get("LastModified", "")[:19])
    return Stat(size=item["Size"], mtime=mtime, version=version_of(item.get("ETag")))


@functools.lru_cache(maxsize=128)
def _whole_seconds(iso_time: str) -> float:
    """Without the fraction, so that it agrees with `Last-Modified`."""
    return datetime.datetime.fromisoformat(f"{iso_time}+00:00").timestamp() if iso_time else 0.0
