"""One request to S3: addressed, signed, and made again only to correct its region, credentials, date or checksum."""

import base64
import functools
import hashlib
import hmac
import io
import re
import time
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import BinaryIO
from urllib.parse import quote, urlsplit
from xml.etree import ElementTree

import botocore.auth
import botocore.exceptions

from tffs import Code, StatusError
from tffs.plugins.aws.connections import Host
from tffs.plugins.aws.credentials import Credentials, Keys
from tffs.plugins.aws.errors import BAD_CREDENTIALS, Refusal, tag_of
from tffs.plugins.aws.keywords import REGION, Keywords
from tffs.plugins.aws.settings import Settings, environment
from tffs.plugins.aws.transfer import Destination, Payload, Reply
from tffs.plugins.network.dates import parse_date

_METHODS = {
    **dict.fromkeys(("HeadObject", "HeadBucket"), "HEAD"),
    **dict.fromkeys(("GetObject", "ListObjectsV2"), "GET"),
    **dict.fromkeys(("PutObject", "CopyObject", "UploadPart", "UploadPartCopy"), "PUT"),
    **dict.fromkeys(("CreateMultipartUpload", "CompleteMultipartUpload", "DeleteObjects"), "POST"),
    **dict.fromkeys(("DeleteObject", "AbortMultipartUpload"), "DELETE"),
}
_BUCKET = re.compile(r"[A-Za-z0-9._:-]{1,255}")
_EMPTY_SHA256 = hashlib.sha256().hexdigest()
_PIECE = 1 << 20
_MOST_CORRECTIONS = 3
_NOTHING: Mapping[str, str] = {}


@dataclass(frozen=True, slots=True)
class _Route:
    region: str
    host: Host
    authority: str
    path: str


def _pieces(payload: Payload) -> Iterator[bytes]:
    payload.file.seek(0)
    return iter(functools.partial(payload.file.read, _PIECE), b"")


def _digest(payload: Payload, algorithm: str) -> bytes:
    if algorithm == "crc32":
        crc = 0
        for piece in _pieces(payload):
            crc = zlib.crc32(piece, crc)
        return crc.to_bytes(4, "big")
    total = hashlib.new(algorithm, usedforsecurity=False)
    for piece in _pieces(payload):
        total.update(piece)
    return total.digest()


class _Signer(botocore.auth.S3SigV4Auth):  # type: ignore[misc]
    """Remembers the day's signing key, which botocore derives again for each request."""

    def _sign(self, key: bytes, msg: str, hex: bool = False) -> bytes | str:
        return hmac.new(key, msg.encode(), "sha256").hexdigest() if hex else _derived_key(key, msg)


@functools.lru_cache(maxsize=64)
def _derived_key(key: bytes, step: str) -> bytes:
    return hmac.new(key, step.encode(), "sha256").digest()


class Client:
    def __init__(self, keywords: Keywords) -> None:
        self._has_reached_store = False
        self._clock_error = 0.0
        self._configure(keywords)

    def _configure(self, keywords: Keywords) -> None:
        settings = Settings(keywords)
        self.credentials = Credentials(settings)
        self._hosts: dict[str, Host] = {}
        self._routes: dict[str, _Route] = {}
        self._sends_crc32 = settings.sends_crc32
        self.settings = settings  # Last, because other threads take it as the sign that the rest is new too.

    def follow_environment(self) -> None:
        """Take up a corrected variable. Once settings have worked they stay, so that no job changes stores midway."""
        if not self._has_reached_store and environment() != self.settings.environment:
            try:
                self._configure(self.settings.keywords)
            except (ValueError, botocore.exceptions.BotoCoreError) as error:
                raise StatusError(Code.INVALID_ARGUMENT, str(error)) from None

    def request(
        self,
        operation: str,
        path: str,
        query: Mapping[str, str] = _NOTHING,
        headers: Mapping[str, str] = _NOTHING,
        data: BinaryIO | None = None,
        destination: Destination | None = None,
    ) -> Reply:
        """Return a successful reply, or raise `S3Error`."""
        bucket, _, key = path.partition("/")
        if not key and operation not in ("ListObjectsV2", "DeleteObjects"):  # It would create or delete the bucket.
            raise StatusError(Code.INVALID_ARGUMENT, f"{operation} needs a key, and {bucket} is a bucket")
        self.follow_environment()
        payload = Payload(data, data.seek(0, io.SEEK_END), _METHODS[operation] == "PUT") if data else None
        corrections = 0
        while True:
            route, keys = self._routes.get(bucket) or self._route(bucket), self.credentials.current()
            sent = {**headers, **self._integrity(operation, payload)} if payload else headers
            reply = self._send(operation, route, keys, key, query, sent, payload, destination)
            # tffs looks at a path before it changes it, so this also comes before any write to another key.
            if "\\" in key and reply.headers.get("server", "").startswith("SeaweedFS"):
                raise StatusError(Code.INVALID_ARGUMENT, "SeaweedFS would take the backslash in this key for a slash")
            if reply.status < 300:
                self._has_reached_store = True
                return reply
            refusal = Refusal.parse(reply)
            if refusal.is_missing_key:
                self._has_reached_store = True
            corrections += 1
            if corrections > _MOST_CORRECTIONS or not self._correct(refusal, bucket, route, keys, sent):
                raise refusal.error(operation, self.credentials)

    def _send(
        self,
        operation: str,
        route: _Route,
        keys: Keys,
        key: str = "",
        query: Mapping[str, str] = _NOTHING,
        headers: Mapping[str, str] = _NOTHING,
        payload: Payload | None = None,
        destination: Destination | None = None,
    ) -> Reply:
        method = _METHODS[operation]
        target = f"{route.path}/{escape(key)}" if key else route.path or "/"
        parameters = "&".join([f"{name}={escape(value, '')}" for name, value in sorted(query.items())])
        sent = {"host": route.authority, **self.settings.headers[operation], **headers}
        encoding = sent.pop("accept-encoding", "identity")  # Proxies rewrite this header, so it is not signed.
        if keys:
            self._sign(method, target, parameters, sent, payload, route.region, keys)
        sent["accept-encoding"] = encoding
        if not payload and method in ("PUT", "POST"):
            sent["content-length"] = "0"
        return route.host.exchange(method, f"{target}?{parameters}" if query else target, sent, payload, destination)

    def document(
        self,
        operation: str,
        path: str,
        expected: str,
        query: Mapping[str, str] = _NOTHING,
        headers: Mapping[str, str] = _NOTHING,
        data: BinaryIO | None = None,
    ) -> ElementTree.Element:
        return self.parse(operation, self.request(operation, path, query, headers, data), expected)

    def parse(self, operation: str, reply: Reply, expected: str) -> ElementTree.Element:
        """The XML of a reply. Its status does not show success: only a whole document of the expected kind does."""
        try:
            root = ElementTree.fromstring(reply.body.lstrip())
        except ElementTree.ParseError:
            root = ElementTree.Element("")
        if tag_of(root) == "Error":
            raise Refusal.parse(reply).error(operation, self.credentials)
        if tag_of(root) != expected:
            raise StatusError(Code.UNAVAILABLE, f"{operation} got a reply that is not S3's; check the endpoint")
        return root

    def _route(self, bucket: str, region: str | None = None) -> _Route:
        if not _BUCKET.fullmatch(bucket):
            raise StatusError(Code.INVALID_ARGUMENT, f"{bucket!r} is not the name of a bucket")
        settings = self.settings
        url = urlsplit(settings.url_of(bucket, region))
        region = region or settings.region
        authority = url.netloc.removesuffix(":443" if url.scheme == "https" else ":80")
        origin = f"{url.scheme}://{authority}"
        if not (host := self._hosts.get(origin)):
            try:
                host = Host(
                    origin, settings.authorities_for(origin), settings.client_certificate, settings.proxy_for(origin)
                )
            except ValueError as error:
                raise StatusError(Code.INVALID_ARGUMENT, str(error)) from None
        route = self._routes[bucket] = _Route(region, self._hosts.setdefault(origin, host), authority, escape(url.path))
        return route

    def _integrity(self, operation: str, body: Payload) -> dict[str, str]:
        if operation == "CompleteMultipartUpload":  # There a checksum would be that of the object.
            return {"content-type": "application/xml"}
        if self._sends_crc32 and operation != "DeleteObjects":
            checksum = base64.b64encode(_digest(body, "crc32")).decode()
            return {"x-amz-checksum-crc32": checksum, "x-amz-sdk-checksum-algorithm": "CRC32"}
        return {"content-md5": base64.b64encode(_digest(body, "md5")).decode()}

    def _sign(
        self, method: str, path: str, query: str, headers: dict[str, str], body: Payload | None, region: str, keys: Keys
    ) -> None:
        """botocore signs a canonical request that is built here: its own way is slower, and logs the token."""
        if not body:
            payload = _EMPTY_SHA256
        elif method == "POST" or self.settings.signs_payloads:
            payload = _digest(body, "sha256").hex()
        else:
            payload = "UNSIGNED-PAYLOAD"  # The signature covers its checksum.
        now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(time.time() - self._clock_error))
        headers["x-amz-content-sha256"], headers["x-amz-date"] = payload, now
        if keys.token:
            headers["x-amz-security-token"] = keys.token
        names = sorted(headers)
        lines = "".join([f"{name}:{' '.join(headers[name].split())}\n" for name in names])
        signer, request = _Signer(keys, "s3", region), SimpleNamespace(context={"timestamp": now})
        canonical = "\n".join((method, path, query, lines, ";".join(names), payload))
        signature = signer.signature(signer.string_to_sign(request, canonical), request)
        headers["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={signer.scope(request)}, SignedHeaders={';'.join(names)}, "
            f"Signature={signature}"
        )

    def _correct(self, refusal: Refusal, bucket: str, route: _Route, keys: Keys, sent: Mapping[str, str]) -> bool:
        """Mend what the refusal blames, if that is in our hands. A `Location` is never followed to another host."""
        region = refusal.region
        if not region and refusal.blames_region:  # S3 names the region in any reply to HeadBucket, even in a refusal.
            region = self._send("HeadBucket", route, keys).headers.get("x-amz-bucket-region")
        if region and REGION.fullmatch(region) and self._route(bucket, region) != route:
            return True
        if refusal.name in BAD_CREDENTIALS or (refusal.status == 403 and not keys):
            return self.credentials.renew(keys)
        if refusal.name == "RequestTimeTooSkewed" and (now := parse_date(refusal.headers.get("date"))):
            self._clock_error = time.time() - now
            return True
        if "x-amz-checksum-crc32" in sent and _is_about_checksums(refusal):
            self._sends_crc32 = False
            return True
        return False


def _is_about_checksums(refusal: Refusal) -> bool:
    """Whether the store does not know CRC32, as opposed to finding it wrong."""
    if refusal.name in ("BadDigest", "XAmzContentChecksumMismatch"):
        return False
    is_invalid = refusal.name in ("InvalidArgument", "InvalidRequest") or "checksum" in str(refusal.fields).lower()
    return refusal.status == 501 or (refusal.status == 400 and is_invalid)


def escape(text: str, safe: str = "/") -> str:
    try:
        return quote(text, safe)
    except UnicodeEncodeError:
        raise StatusError(Code.INVALID_ARGUMENT, "an S3 key must be valid UTF-8") from None


def version_of(etag: str | None) -> str | None:
    """Stores quote an ETag in some replies and not in others."""
    return (etag or "").removeprefix("W/").strip('"') or None
