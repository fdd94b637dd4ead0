"""Repeating a request of s3fs's for another key, in a tenth of the time that botocore takes to build one.

The address, the headers and the scope of the signature all come from a request that botocore has made.
"""

import functools
import hashlib
import hmac
import re
import time
from dataclasses import dataclass
from types import SimpleNamespace
from urllib.parse import quote, urlsplit

import botocore.auth

from tffs.plugins.aws.credentials import Keys
from tffs.plugins.aws.transfer import S3Request

_SCOPE = re.compile(r"AWS4-HMAC-SHA256 Credential=.*/\d{8}/([^/]+)/s3/aws4_request,")
_EMPTY_SHA256 = hashlib.sha256().hexdigest()
_UNSIGNED = ("accept-encoding", "authorization", "user-agent")  # Proxies may rewrite them.
_OF_ONE_REQUEST = (
    *("authorization", "x-amz-date", "x-amz-security-token", "x-amz-content-sha256", "amz-sdk-"),
    *("range", "content-length", "content-md5", "x-amz-checksum-", "x-amz-sdk-checksum-"),
)


@dataclass(frozen=True, slots=True)
class RequestPattern:
    """What all requests of one operation on one bucket have in common."""

    method: str
    before_key: str
    headers: dict[str, str]
    region: str | None
    """None if the requests are not signed."""

    @classmethod
    def of(cls, request: S3Request, key: str) -> "RequestPattern | None":
        """None for what only botocore can sign, such as a request to a directory bucket."""
        address, ending, region = request.url.partition("?")[0], quote(key), signing_region(request)
        if not address.endswith(ending) or (not region and "authorization" in request.headers):
            return None
        headers = {name: text for name, text in request.headers.items() if not name.startswith(_OF_ONE_REQUEST)}
        return cls(request.method, address.removesuffix(ending), headers | {"accept-encoding": "identity"}, region)


def signing_region(request: S3Request) -> str | None:
    found = _SCOPE.match(request.headers.get("authorization", ""))
    return found[1] if found else None


def sign(request: S3Request, region: str, keys: Keys, now: float) -> None:
    """A body's checksum is among the signed headers, so the body itself need not be signed."""
    url, headers, moment = urlsplit(request.url), request.headers, time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(now))
    headers["host"] = url.netloc.removesuffix(":443" if url.scheme == "https" else ":80")
    headers["x-amz-date"] = moment
    payload = headers.setdefault("x-amz-content-sha256", "UNSIGNED-PAYLOAD" if request.body else _EMPTY_SHA256)
    if keys.token:
        headers["x-amz-security-token"] = keys.token
    names = sorted(headers.keys() - _UNSIGNED)
    lines = "".join([f"{name}:{' '.join(headers[name].split())}\n" for name in names])
    query = "&".join(sorted([part if "=" in part else f"{part}=" for part in url.query.split("&") if part]))
    canonical = "\n".join((request.method, url.path or "/", query, lines, ";".join(names), payload))
    signer, timed = _Signer(keys, "s3", region), SimpleNamespace(context={"timestamp": moment})
    signature = signer.signature(signer.string_to_sign(timed, canonical), timed)
    headers["authorization"] = (
        f"AWS4-HMAC-SHA256 Credential={signer.scope(timed)}, SignedHeaders={';'.join(names)}, Signature={signature}"
    )


class _Signer(botocore.auth.S3SigV4Auth):  # type: ignore[misc]
    """Remembers the day's signing key, which botocore derives again for each request."""

    def _sign(self, key: bytes, msg: str, hex: bool = False) -> bytes | str:
        return hmac.new(key, msg.encode(), "sha256").hexdigest() if hex else _derived_key(key, msg)


@functools.lru_cache(maxsize=64)
def _derived_key(key: bytes, step: str) -> bytes:
    return hmac.new(key, step.encode(), "sha256").digest()
