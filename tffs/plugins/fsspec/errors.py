"""Recognising the failures of third-party fsspec backends, most of which raise exceptions of their own.

The rules go from the surest sign to the weakest: the exception's class, its errno, the name of its class, its cause,
and last its text, which is all that a client written in C++ or Rust gives. Only S3's own code for a missing
bucket lets a text decide that a file is absent.
"""

import re

import tffs
from tffs import Code
from tffs.plugins.network import errors as network_errors
from tffs.plugins.network.errors import is_transient

_PLAIN = (FileExistsError, PermissionError, IsADirectoryError, NotADirectoryError, NotImplementedError)

_BY_CLASS_NAME: dict[str, type[OSError]] = {
    **dict.fromkeys(("NotFound", "NotFoundError", "ResourceNotFound", "SFTPNoSuchFile"), FileNotFoundError),
    **dict.fromkeys(("AlreadyExists", "AlreadyExistsError", "ResourceAlreadyExists"), FileExistsError),
    **dict.fromkeys(("PermissionDenied", "PermissionDeniedError", "SFTPPermissionDenied"), PermissionError),
    **dict.fromkeys(("AccessDenied", "LogonFailure", "SMBAuthenticationError"), PermissionError),
    **dict.fromkeys(("NetworkError", "RemoteProtocolError", "BadGatewayError", "RateLimited"), ConnectionError),
    **dict.fromkeys(("ConnectionLost", "ChannelOpenError", "SFTPConnectionLost", "SFTPNoConnection"), ConnectionError),
    **dict.fromkeys(("SMBConnectionClosed", "EndpointConnectionError"), ConnectionError),
    "TimeoutException": TimeoutError,
}

_OUTAGE = re.compile(
    r"connection (refused|reset|closed|lost|aborted)|broken pipe|error sending request|timed out|\(temporary\)"
    r"|service[ _]?unavailable|slow_?down|too many requests|NETWORK_CONNECTION|status( code)?:? (429|50[0234])\b",
    re.IGNORECASE,
)
_DENIAL = re.compile(r"^Forbidden: |ACCESS_DENIED|AccessDenied|403 Forbidden")
_NO_BUCKET = re.compile(r'<Code>NoSuchBucket<|code: "NoSuchBucket"|AWS Error NO_SUCH_BUCKET ')


class MissingBucketError(FileNotFoundError):
    pass


def translate(error: Exception) -> Exception:
    """An exception that tffs knows, or `error` itself if nothing is recognised."""
    if isinstance(error, tffs.StatusError):
        return as_built_in(error)
    if isinstance(error, MissingBucketError):
        return error
    if isinstance(error, FileNotFoundError):
        # Some backends call any failure "not found", a 503 included.
        cause = _translated_cause(error)
        return (
            cause if isinstance(cause, tffs.StatusError | ConnectionError | TimeoutError | PermissionError) else error
        )
    if isinstance(error, _PLAIN):
        return error
    if (known := network_errors.translate(error)) is not error or is_transient(error):
        return as_built_in(known)
    # Given an errno, OSError chooses its own subclass. A library's subclass of OSError does not.
    if isinstance(error, OSError) and type(known := OSError(error.errno, str(error))) is not OSError:
        return known
    if _NO_BUCKET.search(str(error)):
        return MissingBucketError("the bucket does not exist")
    description = f"{type(error).__name__}: {error}"
    for kind in type(error).__mro__:
        if kind.__name__ in _BY_CLASS_NAME:
            return _BY_CLASS_NAME[kind.__name__](description)
    if (cause := _translated_cause(error)) and is_transient(cause):
        return tffs.StatusError(Code.UNAVAILABLE, description)
    if _DENIAL.search(str(error)):
        return PermissionError(description)
    if _OUTAGE.search(str(error)):
        return tffs.StatusError(Code.UNAVAILABLE, description)
    return error


def as_built_in(error: Exception) -> Exception:
    """The adapter catches `FileNotFoundError` and `FileExistsError`, so those two codes must take that form."""
    if isinstance(error, tffs.StatusError) and error.code is Code.NOT_FOUND:
        return FileNotFoundError(error.message)
    if isinstance(error, tffs.StatusError) and error.code is Code.ALREADY_EXISTS:
        return FileExistsError(error.message)
    return error


def _translated_cause(error: Exception) -> Exception | None:
    return translate(error.__cause__) if isinstance(error.__cause__, Exception) else None
