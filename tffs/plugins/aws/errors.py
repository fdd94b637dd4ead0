"""S3's error replies, and the status that each stands for.

None is FAILED_PRECONDITION: TensorFlow takes that for "this is a file", and tffs does not log it.
"""

from dataclasses import dataclass, field
from xml.etree import ElementTree

from tffs import Code, StatusError
from tffs.plugins.aws.transfer import Reply
from tffs.plugins.network.dates import seconds_to_wait

BAD_CREDENTIALS = frozenset(
    (
        *("ExpiredToken", "InvalidToken", "InvalidTokenId", "TokenRefreshRequired"),
        *("InvalidAccessKeyId", "SignatureDoesNotMatch"),
    )
)
_REQUEST_IDS = frozenset(("x-amz-request-id", "x-amzn-requestid"))
_WRONG_REGION = ("IllegalLocationConstraintException", "AuthorizationHeaderMalformed", "PermanentRedirect")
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
    400: Code.INVALID_ARGUMENT,
    **dict.fromkeys((401, 407), Code.UNAUTHENTICATED),
    403: Code.PERMISSION_DENIED,
    # A 404 that S3 did not write, such as that of a gateway whose backend is down, says nothing about the key.
    **dict.fromkeys((404, 408, 429, 499), Code.UNAVAILABLE),
    **dict.fromkeys((405, 501), Code.UNIMPLEMENTED),
    412: Code.ABORTED,
    **dict.fromkeys((413, 507), Code.RESOURCE_EXHAUSTED),
}
_RIGHTS = {
    "HeadObject": "s3:GetObject, and s3:ListBucket to learn that a key is absent",
    "GetObject": "s3:GetObject, and s3:ListBucket to learn that a key is absent",
    "ListObjectsV2": "s3:ListBucket",
    "ListBuckets": "s3:ListAllMyBuckets",
    **dict.fromkeys(("PutObject", "CreateMultipartUpload", "UploadPart", "CompleteMultipartUpload"), "s3:PutObject"),
    **dict.fromkeys(("CopyObject", "UploadPartCopy"), "s3:GetObject and s3:PutObject"),
    **dict.fromkeys(("DeleteObject", "DeleteObjects"), "s3:DeleteObject"),
    "AbortMultipartUpload": "s3:AbortMultipartUpload",
}


@dataclass(frozen=True)
class Refusal:
    """One error reply."""

    status: int
    fields: dict[str, str]
    """Those of its `<Error>`. Only `Code` and `Message` are shown, since others repeat the session token."""
    headers: dict[str, str] = field(default_factory=dict)
    was_resent: bool = False

    @classmethod
    def parse(cls, reply: Reply) -> "Refusal":
        try:
            fields = fields_of(ElementTree.fromstring(reply.body.lstrip()))
        except ElementTree.ParseError:
            fields = {}
        if name := reply.headers.get("x-minio-error-code"):
            fields.setdefault("Code", name)
        return cls(reply.status, fields, reply.headers, reply.was_resent)

    @property
    def name(self) -> str:
        return self.fields.get("Code", "")

    @property
    def region(self) -> str | None:
        """Where the bucket is, if that may be the reason."""
        if self.status in (301, 307, 400):
            return self.headers.get("x-amz-bucket-region") or self.fields.get("Region")
        return None

    @property
    def is_missing_key(self) -> bool:
        """The reply to a HEAD has no body to name the error, but its request ID shows that S3 wrote it."""
        is_from_s3 = not _REQUEST_IDS.isdisjoint(self.headers)
        return self.status == 404 and (self.name == "NoSuchKey" or (is_from_s3 and not self.name))

    @property
    def blames_region(self) -> bool:
        return self.status == 301 or self.name in _WRONG_REGION

    def error(self, operation: str, who: object) -> "S3Error":
        fallback = Code.UNAVAILABLE if self.status >= 500 else Code.UNKNOWN
        code = _BY_NAME.get(self.name) or _BY_STATUS.get(self.status, fallback)
        if code is Code.NOT_FOUND and self.status not in (200, 404):
            code = fallback
        if code is Code.INVALID_ARGUMENT and operation in _OPTIONAL:
            code = Code.UNIMPLEMENTED
        message = f"{operation} got HTTP {self.status} {self.name}".rstrip()
        if words := " ".join(self.fields.get("Message", "").split())[:400].rstrip("."):
            message += f" ({words})"
        if code in (Code.PERMISSION_DENIED, Code.UNAUTHENTICATED):
            message += f" for {who}"
        if code is Code.PERMISSION_DENIED and self.name in ("", "AccessDenied"):
            message += f"; it needs {_RIGHTS[operation]}"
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


def tag_of(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]


def fields_of(element: ElementTree.Element) -> dict[str, str]:
    return {child.tag.rpartition("}")[2]: child.text or "" for child in element}
