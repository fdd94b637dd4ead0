"""Turning a scheme's failures into the exceptions that Python's own file functions raise."""

import contextlib
import errno
from collections.abc import Iterator, Sequence
from typing import Any

from tffs.errors import Code, StatusError, as_status, cause_of, redact_uri

ABSENT = (FileNotFoundError, NotADirectoryError)
"""The errors that mean that nothing is at a path. The second is raised for a path below a file."""

_MOST_NAMED = 20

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


def os_error(failure: StatusError, place: object) -> OSError:
    """The fitting `OSError`. It keeps the code, which a plugin that wraps this scheme then reports as its own."""
    number = failure.errno or _BY_CODE.get(failure.code, errno.EIO)
    error: Any = OSError(number, failure.message, redact_uri(str(place)))
    error.tffs_code = failure.code
    return error  # type: ignore[no-any-return]


@contextlib.contextmanager
def as_os_errors(uri: str) -> Iterator[None]:
    """Raise the block's failure as the fitting `OSError`, or as `NotImplementedError` for a missing ability."""
    try:
        yield
    except Exception as error:
        failure = as_status(error, cause_of(error))
        if failure.code is Code.UNIMPLEMENTED:
            raise NotImplementedError(f"{failure}: {redact_uri(uri)!r}") from error
        raise os_error(failure, uri) from error


def changed(place: object, what: str) -> OSError:
    return os_error(StatusError(Code.ABORTED, what), place)


def describe(error: OSError) -> str:
    return f"{error.filename}: {cause_of(error)}" if error.filename else cause_of(error)


def amended(error: OSError, more: str) -> OSError:
    """The same failure, with more words."""
    longer = OSError(error.errno, f"{cause_of(error)}; {more}", error.filename)
    longer.__dict__.update(error.__dict__)
    return longer


def raise_all(problems: Sequence[OSError]) -> None:
    """Raise the first problem, if there is one. Its message names the others, and its `problems` holds them all."""
    if len(problems) == 1:
        raise problems[0]
    if problems:
        first, *others = problems
        named = "; ".join([*map(describe, others[:_MOST_NAMED]), *["..."] * (len(others) > _MOST_NAMED)])
        error: Any = amended(first, f"and {len(others):,} more failed ({named})")
        error.problems = problems
        raise error from first
