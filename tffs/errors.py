"""TensorFlow's status codes, and the code and words that each Python exception stands for."""

import enum
import errno
import re
import socket


class Code(enum.IntEnum):
    """The status codes of TensorFlow's C API."""

    OK = 0
    CANCELLED = 1
    UNKNOWN = 2
    INVALID_ARGUMENT = 3
    DEADLINE_EXCEEDED = 4
    NOT_FOUND = 5
    ALREADY_EXISTS = 6
    PERMISSION_DENIED = 7
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    ABORTED = 10
    OUT_OF_RANGE = 11
    UNIMPLEMENTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14
    DATA_LOSS = 15
    UNAUTHENTICATED = 16


class StatusError(Exception):
    """A failure with an exact code. UNAVAILABLE and DEADLINE_EXCEEDED are retried, not before `retry_after` seconds."""

    errno: int | None = None
    """The operating system's number for the failure, where the code stands for several. tffs sets it."""

    def __init__(self, code: Code, message: str, *, retry_after: float | None = None) -> None:
        super().__init__(code, message)
        self.code = Code(code)
        self.message = message
        self.retry_after = retry_after

    def __str__(self) -> str:
        return self.message


class RegistrationError(RuntimeError):
    """A scheme could not be registered. The message gives the cause and the remedy."""


class CommandError(Exception):
    """A command cannot go on. The message gives the cause and the remedy, and is shown without a traceback."""


TRANSIENT = frozenset({Code.UNAVAILABLE, Code.DEADLINE_EXCEEDED})

_BY_CLASS: tuple[tuple[type[BaseException], Code], ...] = (
    (FileNotFoundError, Code.NOT_FOUND),
    (FileExistsError, Code.ALREADY_EXISTS),
    (PermissionError, Code.PERMISSION_DENIED),
    (IsADirectoryError, Code.FAILED_PRECONDITION),
    (NotADirectoryError, Code.FAILED_PRECONDITION),
    (TimeoutError, Code.DEADLINE_EXCEEDED),
    (ConnectionError, Code.UNAVAILABLE),
    (InterruptedError, Code.UNAVAILABLE),
    (socket.gaierror, Code.UNAVAILABLE),
    (NotImplementedError, Code.UNIMPLEMENTED),
    (MemoryError, Code.RESOURCE_EXHAUSTED),
    (KeyboardInterrupt, Code.CANCELLED),
)

_BY_ERRNO = {
    errno.EINVAL: Code.INVALID_ARGUMENT,
    errno.ENAMETOOLONG: Code.INVALID_ARGUMENT,
    errno.EROFS: Code.PERMISSION_DENIED,
    errno.EOPNOTSUPP: Code.UNIMPLEMENTED,
    errno.EXDEV: Code.UNIMPLEMENTED,
    **dict.fromkeys((errno.ENOTEMPTY, errno.ELOOP, errno.EBUSY), Code.FAILED_PRECONDITION),
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EMFILE, errno.ENFILE), Code.RESOURCE_EXHAUSTED),
    **dict.fromkeys((errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTUNREACH, errno.EAGAIN), Code.UNAVAILABLE),
}

_BROAD_CODES = Code.FAILED_PRECONDITION, Code.INVALID_ARGUMENT, Code.RESOURCE_EXHAUSTED
_ERRNO_BY_CLASS: dict[type, int] = {IsADirectoryError: errno.EISDIR, NotADirectoryError: errno.ENOTDIR}

_WORD = re.compile(r"\S+")
_LOGIN = re.compile(r"[^/:\[]+:(?!\d*/)[^@]*@(?:[^/]*@)?")  # What follows the colon is no port, so it may hold a slash.


def code_of(error: BaseException) -> Code:
    """The code for an exception. It is never OK or OUT_OF_RANGE, which TensorFlow takes for a clean end."""
    if isinstance(error, StatusError):
        return Code.UNKNOWN if error.code in (Code.OK, Code.OUT_OF_RANGE) else error.code
    if isinstance(exact := getattr(error, "tffs_code", None), Code):  # It comes from another scheme of tffs.
        return exact
    for kind, code in _BY_CLASS:
        if isinstance(error, kind):
            return code
    if isinstance(error, OSError) and isinstance(error.errno, int):
        return _BY_ERRNO.get(error.errno, Code.UNKNOWN)
    return Code.UNKNOWN


def as_status(error: BaseException, message: str) -> StatusError:
    """An exception in other words, with its code and its errno."""
    status = StatusError(code_of(error), message)
    if status.code in _BROAD_CODES and isinstance(error, StatusError | OSError):
        status.errno = _ERRNO_BY_CLASS.get(type(error), error.errno)
    return status


def cause_of(error: BaseException, *uris: str) -> str:
    """An exception in words, without secrets. Those of `uris` are found even where they hold a space."""
    try:
        text = str(error)
    except Exception:
        text = ""
    if isinstance(error, OSError) and isinstance(error.strerror, str) and error.strerror:
        text = error.strerror
    elif not isinstance(error, StatusError):
        text = f"{type(error).__name__}: {text}" if text else type(error).__name__
    for uri in uris:
        if redact_uri(uri) != uri:
            path, shown = uri.partition("://")[2], redact_uri(uri).partition("://")[2]
            text = text.replace(path, shown)
            if query := uri.partition("?")[2]:
                text = text.replace(f"?{query}", "?***")
    return redact(text)


def redact(text: str) -> str:
    """Hide the query and the password of every URL in a text. A URL is taken to end at the next space."""

    def hide(word: re.Match[str]) -> str:
        uri = word[0].rstrip(":,)'\"")
        return redact_uri(uri) + word[0][len(uri) :]

    return _WORD.sub(hide, text)


def redact_uri(uri: str) -> str:
    """Hide the query and the password of one URI, whatever characters they hold. Do this before it joins other text."""
    if "?" not in uri and "@" not in uri:
        return uri
    start, _, query = uri.partition("?")
    has_query = "=" in query or bool(query and ("http://" in start or "https://" in start))
    first, *others = uri.split("://")
    pieces = [first]
    for rest in others:
        login = rest[: rest.partition("/")[0].rfind("@") + 1]
        if found := _LOGIN.match(rest):
            login = found[0]
        elif ":" not in login and not pieces[-1].endswith(("http", "https")):
            login = ""
        if "?" in login and has_query:  # Nobody can tell where the password ends and the query begins.
            pieces.append("***")
            break
        pieces.append(f"***@{rest[len(login) :]}" if login else rest)
    start, mark, query = "://".join(pieces).partition("?")
    return start + mark + ("***" if has_query and mark else query)
