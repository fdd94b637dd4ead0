"""Calling s3fs: one `S3FileSystem` for each process and each set of keys, with a transport under it.

s3fs and botocore build, sign and parse every request, and follow a bucket to its region. Once botocore has built a hot
request, libcurl repeats it for other keys on the caller's thread. A reply to such a repeat that is not a plain success
is handed to botocore, which goes on as if it had made the request.
"""

import asyncio
import base64
import contextvars
import dataclasses
import functools
import hashlib
import importlib
import importlib.util
import io
import logging
import os
import re
import time
import zlib
from types import SimpleNamespace
from typing import Any, BinaryIO
from urllib.parse import quote, urlsplit

import botocore.exceptions
import s3fs
from aiobotocore.awsrequest import AioAWSResponse
from botocore.config import Config

from tffs import Code, StatusError
from tffs.plugins.aws import errors, signing
from tffs.plugins.aws.aiohttp_transport import AiohttpTransport
from tffs.plugins.aws.buckets import cannot_stand_for_a_bucket, split_path
from tffs.plugins.aws.credentials import CredentialChain, Keys
from tffs.plugins.aws.errors import Refusal
from tffs.plugins.aws.keywords import S3Keywords
from tffs.plugins.aws.settings import AwsSettings, environment
from tffs.plugins.aws.signing import RequestPattern
from tffs.plugins.aws.transfer import LONGEST_DOCUMENT, Download, RequestBody, S3Reply, S3Request
from tffs.plugins.blocking import on_loop
from tffs.plugins.network.dates import parse_date

_HOT = ("HeadObject", "GetObject", "PutObject", "UploadPart")
_RESULTS = {
    "ListObjectsV2": b"ListBucketResult",
    "ListBuckets": b"ListAllMyBucketsResult",
    "CopyObject": b"CopyObjectResult",
    "DeleteObjects": b"DeleteResult",
    "CreateMultipartUpload": b"InitiateMultipartUploadResult",
    "CompleteMultipartUpload": b"CompleteMultipartUploadResult",
}
"""botocore takes any XML with status 200 for a success, so a proxy's login page would be an empty listing."""
_AWS_HOST = re.compile(r"https?://s3([.-][a-z0-9-]+)?\.amazonaws\.com(\.cn)?")
_UNSIGNED_PAYLOAD = Config(s3={"payload_signing_enabled": False})
_MOST_CORRECTIONS = 3


@dataclasses.dataclass(slots=True)
class _S3Call:
    """One operation, with what the transport needs and botocore does not know of."""

    operation: str
    bucket: str
    key: str
    parameters: dict[str, Any]
    headers: dict[str, str]
    body: RequestBody | None
    download: Download | None
    keys: Keys = None
    reply: S3Reply | None = None
    is_new: bool = False
    """Whether botocore had built no such request when the call began."""
    is_handed_back: bool = False
    """Whether `reply` came to a repeat, and waits for botocore to ask for it."""


_current_call: contextvars.ContextVar[_S3Call] = contextvars.ContextVar("current_call")


def _is_safe_to_log(record: logging.LogRecord) -> bool:
    """At DEBUG these libraries log session tokens, signatures and encryption keys."""
    return record.levelno > logging.DEBUG or _current_call.get(None) is None


for _name in ("s3fs", "botocore.auth", "botocore.endpoint", "botocore.parsers"):
    logging.getLogger(_name).addFilter(_is_safe_to_log)


class S3Client:
    def __init__(self, keywords: S3Keywords) -> None:
        self._has_reached_store = False
        self._clock_error = 0.0
        self._libcurl: Any = None
        if keywords.transport != "s3fs" and importlib.util.find_spec("pycurl"):
            self._libcurl = importlib.import_module("tffs.plugins.aws.libcurl_transport")
        self._configure(AwsSettings(keywords))

    def _configure(self, settings: AwsSettings) -> None:
        self.credentials = CredentialChain(settings, self._send_to_token_service)
        self._peer = functools.cache(settings.peer)
        self._filesystems: dict[tuple[AwsSettings, Keys], Any] = {}
        self._aiohttp: AiohttpTransport | None = None
        self._curl_by_origin: dict[str, Any] = {}
        self._patterns: dict[tuple[str, str], tuple[RequestPattern, Any]] = {}
        self._moved_buckets: set[str] = set()
        self._sends_crc32 = settings.sends_crc32
        # Last, because other threads take these as the sign that the rest is new too.
        self._settings, self._pid = settings, os.getpid()

    def settings(self) -> AwsSettings:
        """It takes up a corrected variable. Once settings have worked they stay, so no job changes stores midway."""
        if not self._has_reached_store and environment() != self._settings.environment:
            try:
                self._configure(AwsSettings(self._settings.keywords))
            except (ValueError, botocore.exceptions.BotoCoreError) as error:
                raise StatusError(Code.INVALID_ARGUMENT, str(error)) from None
        elif self._pid != os.getpid():  # The connections and the event loop are the parent's.
            self._configure(self._settings)
        return self._settings

    async def call(
        self,
        operation: str,
        path: str,
        data: BinaryIO | None = None,
        download: Download | None = None,
        headers: dict[str, str] | None = None,
        **parameters: Any,
    ) -> tuple[dict[str, Any], S3Reply]:
        """Call an operation of S3's API. Return botocore's result, which a repeat leaves empty, and the reply.

        A refusal raises `S3Error`. The call is made again only to correct its credentials, date or checksum.
        """
        endpoint = self.settings().endpoint
        bucket, key = split_path(path) if path else ("", "")
        if bucket.endswith(".mrap") and not endpoint:  # botocore would look for an ordinary bucket of that name.
            raise cannot_stand_for_a_bucket(bucket)
        if not key and not operation.startswith(("List", "DeleteObjects")):  # It would create or delete the bucket.
            raise StatusError(Code.INVALID_ARGUMENT, f"{operation} needs a key, and {bucket} is a bucket")
        body = RequestBody(data, data.seek(0, io.SEEK_END)) if data else None
        corrections = 0
        while True:
            checksum = _checksum(body.file, self._sends_crc32) if body else {}
            call = _S3Call(operation, bucket, key, parameters, checksum | (headers or {}), body, download)
            if (result := self._repeat(call)) is None and (result := await on_loop(self._call_s3fs(call))) is None:
                continue
            # tffs looks at a path before it changes it, so this also comes before any write to another key.
            if "\\" in key and call.reply and call.reply.headers.get("server", "").startswith("SeaweedFS"):
                raise StatusError(Code.INVALID_ARGUMENT, "SeaweedFS would take the backslash in this key for a slash")
            if not isinstance(result, Refusal):
                assert call.reply
                self._has_reached_store = True
                return result, call.reply
            self._has_reached_store |= result.is_missing_key
            corrections += 1
            if corrections > _MOST_CORRECTIONS or not await self._correct(result, call):
                raise result.error(self.credentials, self._settings.keywords.may_need_requester_pays)

    def _repeat(self, call: _S3Call) -> dict[str, Any] | Refusal | None:
        """Make a hot request as botocore last made it. None leaves the call to s3fs, with the reply if there is one."""
        known = self._patterns.get((call.operation, call.bucket))
        call.is_new = not known
        if not known or not self.credentials.are_current or asyncio._get_running_loop():
            return None
        (pattern, transport), keys = known, self.credentials.keys
        if bool(keys) != bool(pattern.region):
            return None
        url = pattern.before_key + quote(call.key)
        if call.operation == "UploadPart":
            url += f"?partNumber={call.parameters['PartNumber']}&uploadId={quote(call.parameters['UploadId'], '')}"
        request = S3Request(pattern.method, url, pattern.headers | call.headers, call.body, call.download)
        if pattern.region:
            signing.sign(request, pattern.region, keys, time.time() - self._clock_error)
        call.keys, call.reply = keys, (reply := transport.exchange(request))
        if reply and not reply.body and (reply.status < 300 or reply.status in (403, 404)):
            return {} if reply.status < 300 else Refusal(call.operation, reply.status, {}, reply.headers)
        call.is_handed_back = bool(reply)
        return None

    async def _call_s3fs(self, call: _S3Call) -> dict[str, Any] | Refusal | None:
        await self.credentials.update()
        if call.is_new and (call.operation, call.bucket) in self._patterns:
            return None  # Of many calls that began at once, only the first needs botocore.
        keys = self.credentials.keys
        if call.operation == "ListBuckets" and not keys:
            raise StatusError(Code.PERMISSION_DENIED, f"buckets cannot be listed with {self.credentials}")
        call.keys = call.keys if call.is_handed_back else keys
        parameters = {"Bucket": call.bucket, "Key": call.key, **call.parameters}
        if call.body:
            call.body.file.seek(0)
            parameters["Body"] = call.body.file
        token = _current_call.set(call)
        try:
            filesystem = await self._filesystem_for(keys)
            result: dict[str, Any] = await filesystem._call_s3(botocore.xform_name(call.operation), **parameters)
        except Exception as error:
            return errors.refusal_behind(error, call.operation, call.reply)
        finally:
            _current_call.reset(token)
            call.download = None  # s3fs's errors form cycles that lead here, and would keep the caller's buffer alive.
        assert call.reply
        if _RESULTS.get(call.operation, b"") not in call.reply.body[:1000]:
            raise errors.foreign_reply(call.operation)
        return result

    async def _filesystem_for(self, keys: Keys) -> Any:
        filesystems, settings = self._filesystems, self._settings
        if not (filesystem := filesystems.get((settings, keys))):
            identity = dict(zip(("key", "secret", "token"), keys or (None,) * 3, strict=False), anon=not keys)
            filesystem = s3fs.S3FileSystem(
                **identity, **settings.for_s3fs(), asynchronous=True, skip_instance_cache=True
            )
            filesystem.retries = 1  # It counts attempts.
            events = (await filesystem.set_session()).meta.events
            events.register_last("before-endpoint-resolution.s3", self._follow_moved_bucket)
            events.register("before-sign.s3", self._add_headers)
            events.register("before-send.s3", self._send)
            filesystems.clear()  # The keys that it had have been replaced.
            filesystems[settings, keys] = filesystem
        return filesystem

    async def _correct(self, refusal: Refusal, call: _S3Call) -> bool:
        """Mend what the refusal blames, if that is in our hands."""
        if refusal.name in errors.BAD_CREDENTIALS or (refusal.status == 403 and not call.keys):
            return await on_loop(self.credentials.renew(call.keys))
        if refusal.name == "RequestTimeTooSkewed" and (now := parse_date(refusal.headers.get("date"))):
            self._clock_error = time.time() - now
            return True
        if "x-amz-checksum-crc32" in call.headers and refusal.is_about_checksums:
            self._sends_crc32 = False
            return True
        return False

    # The rest handles botocore's events.

    def _follow_moved_bucket(self, builtins: dict[str, Any], **_: Any) -> None:
        """Jobs name AWS itself in S3_ENDPOINT, and a bucket in another region must still be reachable."""
        has_moved = (
            builtins["AWS::Region"] != self._settings.region or _current_call.get().bucket in self._moved_buckets
        )
        if has_moved and _AWS_HOST.fullmatch(self._settings.endpoint or ""):
            builtins["SDK::Endpoint"] = None

    def _add_headers(self, request: Any, operation_name: str, **_: Any) -> None:
        if operation_name != (call := _current_call.get()).operation:
            return
        if operation_name == "DeleteObjects":  # It must have a checksum, and older stores know only MD5.
            del request.headers["x-amz-checksum-crc32"], request.headers["x-amz-sdk-checksum-algorithm"]
            call.headers = _checksum(io.BytesIO(request.body), is_crc32=False)
        for name in call.headers.keys() - {"accept-encoding"}:  # Proxies rewrite that one, so it is not signed.
            request.headers[name] = call.headers[name]
        if call.body and not self._settings.signs_payloads:  # The signature covers its checksum.
            request.context["client_config"] = _UNSIGNED_PAYLOAD

    async def _send(self, request: Any, event_name: str, **_: Any) -> Any:
        """Within a call, botocore may also open a session on a directory bucket, or ask for a bucket's region."""
        call, outgoing = _current_call.get(), _outgoing(request)
        if event_name.endswith(".HeadBucket"):  # Only its headers count. After a redirect botocore would ask for ever.
            return _incoming(request, S3Reply(200, (await self._carry(outgoing)).headers))
        if not event_name.endswith(f".{call.operation}"):
            return _incoming(request, await self._carry(outgoing))
        if not call.is_handed_back:
            outgoing.headers["accept-encoding"] = call.headers.get("accept-encoding", "identity")
            outgoing = dataclasses.replace(outgoing, body=call.body or outgoing.body, download=call.download)
            call.reply = await self._carry(outgoing, call if call.operation in _HOT else None)
        assert call.reply
        call.is_handed_back = False
        if call.reply.status == 301:
            self._moved_buckets.add(call.bucket)
        return _incoming(request, call.reply)

    async def _send_to_token_service(self, request: Any, **_: Any) -> Any:
        return _incoming(request, await self._carry(_outgoing(request), is_store=False))

    async def _carry(self, request: S3Request, hot: _S3Call | None = None, is_store: bool = True) -> S3Reply:
        url = urlsplit(request.url)
        peer = self._peer(f"{url.scheme}://{url.netloc}", is_store)
        # botocore signs by the machine's clock. A session on a directory bucket has other keys, and another scope.
        if self._clock_error and is_store and (region := signing.signing_region(request)):
            signing.sign(request, region, self.credentials.keys, time.time() - self._clock_error)
        # Before Python 3.11, asyncio cannot speak TLS inside the TLS of a proxy.
        if self._libcurl and (hot or (peer.proxy and peer.proxy.scheme == "https")):
            if not (transport := self._curl_by_origin.get(peer.origin)):
                transport = self._curl_by_origin[peer.origin] = self._libcurl.CurlTransport(peer)
            if hot and not self._settings.signs_payloads and (pattern := RequestPattern.of(request, hot.key)):
                self._patterns[hot.operation, hot.bucket] = pattern, transport
            reply: S3Reply | None = await _on_thread(transport.exchange, request, 0 if hot else LONGEST_DOCUMENT)
            if reply:
                return reply
        self._aiohttp = self._aiohttp or AiohttpTransport()
        return await self._aiohttp.exchange(peer, request)


async def _on_thread(function: Any, *arguments: Any) -> Any:
    """As `asyncio.to_thread`. Even if it is cancelled it waits for the function, which may be using a buffer."""
    work = asyncio.ensure_future(asyncio.to_thread(function, *arguments))
    try:
        await asyncio.wait([work])  # Since Python 3.14, `shield` would print the failure of cancelled work.
    except asyncio.CancelledError:
        await asyncio.gather(work, return_exceptions=True)
        raise
    return work.result()


def _checksum(file: BinaryIO, is_crc32: bool) -> dict[str, str]:
    file.seek(0)
    pieces = iter(functools.partial(file.read, 1 << 20), b"")
    if is_crc32:
        crc = functools.reduce(lambda so_far, piece: zlib.crc32(piece, so_far), pieces, 0)
        checksum = base64.b64encode(crc.to_bytes(4, "big")).decode()
        return {"x-amz-checksum-crc32": checksum, "x-amz-sdk-checksum-algorithm": "CRC32"}
    md5 = hashlib.md5(usedforsecurity=False)
    for piece in pieces:
        md5.update(piece)
    return {"content-md5": base64.b64encode(md5.digest()).decode()}


def _outgoing(prepared: Any) -> S3Request:
    """One of botocore's requests, for a transport. Only a body that is a document comes with it."""
    headers = {
        name.lower(): text.decode() if isinstance(text, bytes) else text for name, text in prepared.headers.items()
    }
    headers.pop("expect", None)  # Waiting for the server's leave to send would cost a round trip.
    document = prepared.body.encode() if isinstance(prepared.body, str) else prepared.body
    body = RequestBody(io.BytesIO(document), len(document), False) if isinstance(document, bytes) else None
    return S3Request(prepared.method, prepared.url, {"accept-encoding": "identity"} | headers, body)


def _incoming(prepared: Any, reply: S3Reply) -> Any:
    """A transport's reply, for botocore. S3 sends white space while it works, which XML does not allow at its start."""

    async def read() -> bytes:
        return reply.body.lstrip()

    raw_headers = [(name.encode(), text.encode(errors="replace")) for name, text in reply.headers.items()]
    return AioAWSResponse(
        prepared.url, reply.status, reply.headers, SimpleNamespace(read=read, raw_headers=raw_headers)
    )
