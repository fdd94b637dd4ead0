"""Turning a scheme's failures into the exceptions that Python's own file functions raise."""

import contextlib
import errno
from collections.abc import Iterator

from tffs.errors import Code, cause_of, code_of, redact_uri

ABSENT = (FileNotFoundError, NotADirectoryError)
"""The errors that mean that nothing is at a path. The second is raised for a path below a file."""

_BY_CODE = {
    Code.NOT_FOUND: errno.ENOENT,
    Code.ALREADY_EXISTS: errno.EEXIST,
    Code.PERMISSION_DENIED: errno.EACCES,
    Code.UNAUTHENTICATED: errno.EACCES,
    Code.UNAVAILABLE: errno.ECONNABORTED,
    Code.DEADLINE_EXCEEDED: errno.ETIMEDOUT,
    Code.INVALID_ARGUMENT: errno.EINVAL,
    Code.RESOURCE_EXHAUSTED: errno.ENOSPC,
    Code.ABORTED: errno.ESTALE,
    Code.CANCELLED: errno.ECANCELED,
}

# FAILED_PRECONDITION stands for all of these, so only the message tells them apart. The first match counts.
_BY_WORDS = {
    "cannot start": errno.EIO,
    "not empty": errno.ENOTEMPTY,
    "is a directory": errno.EISDIR,
    "not a directory": errno.ENOTDIR,
}


def errno_of(code: int, message: str) -> int:
    """The operating system's number for a failure with this status code and message."""
    if code == Code.FAILED_PRECONDITION:
        return next((number for words, number in _BY_WORDS.items() if words in message.lower()), errno.EIO)
    return _BY_CODE.get(Code(code), errno.EIO)


@contextlib.contextmanager
def as_os_errors(uri: str) -> Iterator[None]:
    """Raise the block's failure as the fitting `OSError`, or as `NotImplementedError` for a missing ability."""
    try:
        yield
    except Exception as error:
        code, cause = code_of(error), cause_of(error)
        if code is Code.UNIMPLEMENTED:
            raise NotImplementedError(f"{cause}: {redact_uri(uri)!r}") from error
        raise OSError(errno_of(code, cause), cause, redact_uri(uri)) from error
