"""S3's error replies, and the status that each stands for.

None is FAILED_PRECONDITION: TensorFlow takes that for "this is a file", and tffs does not log it.
"""

from dataclasses import dataclass, field

import botocore.exceptions
import botocore.parsers

from tffs import Code, StatusError
from tffs.plugins.aws.transfer import S3Reply
from tffs.plugins.network.dates import seconds_to_wait
from tffs.plugins.network.errors import code_for_status

BAD_CREDENTIALS = frozenset(
    (
        *("ExpiredToken", "InvalidToken", "InvalidTokenId", "TokenRefreshRequired"),
        *("InvalidAccessKeyId", "SignatureDoesNotMatch"),
    )
)
_REQUEST_IDS = frozenset(("x-amz-request-id", "x-amzn-requestid"))
_OPTIONAL = ("DeleteObjects", "CopyObject", "UploadPartCopy")
"""Operations that tffs can do without. Stores that lack one often call the request invalid, and not unimplemented."""

_BY_NAME = {
    **dict.fromkeys(("NoSuchKey", "NoSuchBucket", "NoSuchUpload"), Code.NOT_FOUND),
    **dict.fromkeys((*BAD_CREDENTIALS, "RequestTimeTooSkewed"), Code.UNAUTHENTICATED),
    **dict.fromkeys(("InternalError", "SlowDown", "ServiceUnavailable", "RequestTimeout"), Code.UNAVAILABLE),
    **dict.fromkeys(("OperationAborted", "ConditionalRequestConflict", "KMS.ThrottlingException"), Code.UNAVAILABLE),
    # The body was damaged on the way, and will be sent again.
    **dict.fromkeys(("BadDigest", "IncompleteBody", "XAmzContentSHA256Mismatch"), Code.UNAVAILABLE),
    **dict.fromkeys(("XAmzContentChecksumMismatch", "ThrottlingException"), Code.UNAVAILABLE),
    **dict.fromkeys(("EntityTooLarge", "QuotaExceeded", "XMinioAdminBucketQuotaExceeded"), Code.RESOURCE_EXHAUSTED),
    **dict.fromkeys(("PreconditionFailed", "InvalidPart"), Code.ABORTED),
    "AccessDenied": Code.PERMISSION_DENIED,
    "NotImplemented": Code.UNIMPLEMENTED,
}
_BY_STATUS = {
    200: Code.UNAVAILABLE,  # A copy or a completion that failed after its reply had begun.
    # A 404 that S3 did not write, such as that of a gateway whose backend is down, says nothing about the key.
    **dict.fromkeys((404, 408, 410), Code.UNAVAILABLE),
    409: Code.UNKNOWN,  # tffs takes ABORTED to mean that the object was replaced.
}
"""Where S3 differs from other servers."""
_RIGHTS = {
    "HeadObject": "s3:GetObject, and s3:ListBucket to learn that a key is absent",
    "GetObject": "s3:GetObject, and s3:ListBucket to learn that a key is absent",
    "ListObjectsV2": "s3:ListBucket",
    "ListBuckets": "s3:ListAllMyBuckets",
    **dict.fromkeys(("PutObject", "CreateMultipartUpload", "UploadPart", "CompleteMultipartUpload"), "s3:PutObject"),
    **dict.fromkeys(("CopyObject", "UploadPartCopy"), "s3:GetObject and s3:PutObject"),
    **dict.fromkeys(("DeleteObject", "DeleteObjects"), "s3:DeleteObject"),
    "AbortMultipartUpload": "s3:AbortMultipartUpload",
    "CreateSession": "s3express:CreateSession",
}


@dataclass(frozen=True)
class Refusal:
    """One error reply."""

    operation: str
    status: int
    fields: dict[str, str]
    """Those of its `<Error>`. Only `Code` and `Message` are shown, since others repeat the session token."""
    headers: dict[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.fields.get("Code") or self.headers.get("x-minio-error-code", "")

    @property
    def is_missing_key(self) -> bool:
        """The reply to a HEAD has no body to name the error, but its request ID shows that S3 wrote it."""
        is_from_s3 = not _REQUEST_IDS.isdisjoint(self.headers)
        return self.status == 404 and (self.name == "NoSuchKey" or (is_from_s3 and not self.name))

    @property
    def is_about_checksums(self) -> bool:
        """Whether the store does not know CRC32, as opposed to finding it wrong."""
        if self.name in ("BadDigest", "XAmzContentChecksumMismatch"):
            return False
        is_invalid = self.name in ("InvalidArgument", "InvalidRequest") or "checksum" in str(self.fields).lower()
        return self.status == 501 or (self.status == 400 and is_invalid)

    def error(self, who: object, may_need_requester_pays: bool = False) -> "S3Error":
        code = _BY_NAME.get(self.name) or _BY_STATUS.get(self.status) or code_for_status(self.status)
        if code is Code.NOT_FOUND and self.status not in (200, 404):
            code = Code.UNAVAILABLE if self.status >= 500 else Code.UNKNOWN
        if code is Code.INVALID_ARGUMENT and self.operation in _OPTIONAL:
            code = Code.UNIMPLEMENTED
        message = f"{self.operation} got HTTP {self.status} {self.name}".rstrip()
        if words := " ".join((self.fields.get("Message") or "").split())[:400].rstrip("."):
            message += f" ({words})"
        if code in (Code.PERMISSION_DENIED, Code.UNAUTHENTICATED):
            message += f" for {who}"
        if code is Code.PERMISSION_DENIED and self.name in ("", "AccessDenied"):
            message += f"; it needs {_RIGHTS[self.operation]}"
            if may_need_requester_pays:  # S3's refusal does not say whether that is the reason.
                message += ". A Requester Pays bucket also needs requester_pays=True"
        elif self.status == 404 and not self.name:
            message += ", but not from S3; check the endpoint"
        elif 300 <= self.status < 400:
            message += "; set the region or the endpoint of the bucket"
        return S3Error(code, message, self)


class S3Error(StatusError):
    def __init__(self, code: Code, message: str, refusal: Refusal) -> None:
        wait = seconds_to_wait(refusal.headers.get("retry-after"), refusal.headers.get("date"))
        super().__init__(code, message, retry_after=wait)
        self.refusal = refusal


def refusal_behind(error: Exception, operation: str, reply: S3Reply | None) -> Refusal:
    """The reply behind an error from s3fs, whose own classes cannot tell enough apart. With no reply, it raises."""
    if isinstance(cause := error.__cause__, botocore.exceptions.ClientError):
        metadata, fields = cause.response["ResponseMetadata"], cause.response.get("Error") or {}
        # botocore turns an error with status 200 into 500, and makes up a code and a message where there are none.
        is_late = reply and reply.status == 200 and cause.operation_name == operation
        status, is_made_up = 200 if is_late else metadata["HTTPStatusCode"], str(fields.get("Code")).isdigit()
        return Refusal(cause.operation_name, status, {} if is_made_up else fields, dict(metadata["HTTPHeaders"]))
    if isinstance(error, botocore.exceptions.MissingDependencyException):  # As for a Multi-Region Access Point.
        raise StatusError(Code.UNIMPLEMENTED, str(error)) from None
    if isinstance(error, botocore.exceptions.BotoCoreError):  # Such as settings for which AWS has no address.
        raise StatusError(Code.INVALID_ARGUMENT, str(error)) from None
    if reply and isinstance(error, botocore.parsers.ResponseParserError | KeyError):
        raise foreign_reply(operation) from None
    raise error


def foreign_reply(operation: str) -> StatusError:
    return StatusError(Code.UNAVAILABLE, f"{operation} got a reply that is not S3's; check the endpoint")
