"""The status code for an HTTP status, and for the failures of common network libraries."""

import errno
import socket
import ssl
from collections.abc import Mapping

import tffs
from tffs import Code
from tffs.plugins.network import trust
from tffs.plugins.network.dates import seconds_to_wait

_BY_STATUS = {
    400: Code.INVALID_ARGUMENT,
    401: Code.UNAUTHENTICATED,
    403: Code.PERMISSION_DENIED,
    404: Code.NOT_FOUND,
    405: Code.UNIMPLEMENTED,
    407: Code.UNAUTHENTICATED,
    408: Code.DEADLINE_EXCEEDED,
    409: Code.ABORTED,
    410: Code.NOT_FOUND,
    412: Code.ABORTED,
    413: Code.RESOURCE_EXHAUSTED,
    414: Code.INVALID_ARGUMENT,
    423: Code.UNAVAILABLE,  # WebDAV locks a file while it stores it, so a repeat can meet the first attempt.
    429: Code.UNAVAILABLE,
    499: Code.UNAVAILABLE,  # A gateway gave up on the request.
    501: Code.UNIMPLEMENTED,
    507: Code.RESOURCE_EXHAUSTED,
}

# By name, since none of these libraries need be installed.
_BROKEN_CONNECTION = {
    *("EOFError", "IncompleteRead", "BadStatusLine", "SSLEOFError", "SSLZeroReturnError"),  # The standard library.
    *("ConnectionError", "ChunkedEncodingError", "ProtocolError"),  # requests and urllib3.
    *("ClientConnectionError", "ClientPayloadError"),  # aiohttp.
    *("ServiceRequestError", "ServiceResponseError", "IncompleteReadError"),  # Azure.
    *("HTTPClientError", "NoValidConnectionsError"),  # botocore and paramiko.
}
_BROKEN_SSH = ("Server connection dropped", "Socket is closed")  # paramiko has no class for these.
_TIMED_OUT = {"TimeoutError", "Timeout", "ReadTimeoutError"}


def code_for_status(status: int) -> Code:
    return _BY_STATUS.get(status, Code.UNAVAILABLE if status >= 500 else Code.UNKNOWN)


def for_status(status: int, detail: str = "", headers: Mapping[str, str] | None = None) -> tffs.StatusError:
    """The error for a reply. From its `headers` it learns how long the server wants tffs to wait."""
    wait = seconds_to_wait(headers.get("Retry-After"), headers.get("Date")) if headers else None
    return tffs.StatusError(code_for_status(status), f"HTTP {status} {detail}".rstrip(), retry_after=wait)


def is_transient(error: Exception) -> bool:
    """Whether the same request might work later, or at another server."""
    if isinstance(error := translate(error), tffs.StatusError):
        return error.code in (Code.UNAVAILABLE, Code.DEADLINE_EXCEEDED)
    is_unreachable = isinstance(error, OSError) and error.errno in (errno.ENETUNREACH, errno.EHOSTUNREACH)
    return is_unreachable or isinstance(error, ConnectionError | TimeoutError | socket.gaierror)


def translate(error: Exception) -> Exception:
    """An exception that tffs knows, if `error` is a failure of the network. Otherwise `error` itself."""
    if isinstance(error, tffs.StatusError):
        return error
    if has_untrusted_certificate(error):  # Trying again would not help.
        return tffs.StatusError(Code.UNAUTHENTICATED, f"the certificate is not trusted ({error}); {trust.REMEDY}")
    if isinstance(error, ConnectionError | TimeoutError):
        return error
    kinds = {kind.__name__ for kind in type(error).__mro__}
    if kinds & (_TIMED_OUT | _BROKEN_CONNECTION) or str(error).startswith(_BROKEN_SSH):
        code = Code.DEADLINE_EXCEEDED if kinds & _TIMED_OUT else Code.UNAVAILABLE
        return tffs.StatusError(code, f"{type(error).__name__}: {error}".removesuffix(": "))
    for holder in (error, getattr(error, "response", None)):
        for name in ("status", "status_code", "code"):
            if isinstance(status := getattr(holder, name, None), int) and 400 <= status < 600:
                headers = getattr(holder, "headers", None)
                return for_status(status, str(error), headers if isinstance(headers, Mapping) else None)
    return error


def has_untrusted_certificate(error: BaseException | None) -> bool:
    seen = set()  # A chain of causes can be a circle.
    while error and id(error) not in seen and not isinstance(error, ssl.SSLCertVerificationError):
        seen.add(id(error))
        error = error.__cause__ or error.__context__
    return isinstance(error, ssl.SSLCertVerificationError)
