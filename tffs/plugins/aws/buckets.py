"""The kinds of bucket that a path can name."""

import re

from tffs import Code, StatusError

_NAME = re.compile(r"[A-Za-z0-9._:-]{1,255}")
_ACCESS_POINT = re.compile(
    r"(arn:[a-z-]+:s3[a-z-]*:[a-z0-9-]*:\d{12}:(?:outpost:[\w-]+:)?accesspoint[/:][^/]+)/?(.*)", re.S
)


def split_path(path: str) -> tuple[str, str]:
    """The bucket and the key. s3fs's own method would cut `?versionId=` off a key."""
    try:
        path.encode()
    except UnicodeEncodeError:
        raise StatusError(Code.INVALID_ARGUMENT, "an S3 key must be valid UTF-8") from None
    if found := _ACCESS_POINT.match(path):
        return found[1], found[2]
    bucket, _, key = path.partition("/")
    if bucket.startswith("arn:"):
        raise cannot_stand_for_a_bucket(bucket)
    if not _NAME.fullmatch(bucket):
        raise StatusError(Code.INVALID_ARGUMENT, f"{bucket!r} is not the name of a bucket")
    return bucket, key


def cannot_stand_for_a_bucket(name: str) -> StatusError:
    example = "arn:aws:s3:REGION:ACCOUNT:accesspoint/NAME"
    return StatusError(Code.UNIMPLEMENTED, f"{name} cannot stand for a bucket; name an access point as {example}")


def copy_source(path: str) -> dict[str, str]:
    return dict(zip(("Bucket", "Key"), split_path(path), strict=True))


def is_directory_bucket(bucket: str) -> bool:
    """Whether it is one of S3 Express, or an access point to one."""
    return bucket.endswith(("--x-s3", "--xa-s3"))
