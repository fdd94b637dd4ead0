"""The status code and the advice for each refusal of Cloud Storage and of its token service."""

import contextlib
import json
import re
from collections.abc import Iterator, Mapping

from google.auth.exceptions import GoogleAuthError, TransportError

import tffs
from tffs import Code
from tffs.plugins.network import errors

_DAMAGED = re.compile(r"BadDigest|Provided MD5 hash .* doesn't match")
_LONGEST_MESSAGE = 400


class RefusalError(tffs.StatusError):
    """An error reply. `status` is its HTTP status."""

    def __init__(self, status: int, body: bytes, headers: Mapping[str, str], is_anonymous: bool) -> None:
        usual = errors.for_status(status, words := _message(body), headers)
        code, message = usual.code, usual.message
        if status == 400 and _DAMAGED.search(words):
            code = Code.UNAVAILABLE  # The bytes were damaged on the way, and will be sent again.
        elif status == 400 and "requester pays" in words.lower():
            message += "; pass requester_pays=True, or the project to bill"
        elif status in (401, 403) and is_anonymous:
            message += "; no credentials were sent, so set GOOGLE_APPLICATION_CREDENTIALS or pass `token`"
        super().__init__(code, message, retry_after=usual.retry_after)
        self.status = status


@contextlib.contextmanager
def absent_is_fine() -> Iterator[None]:
    try:
        yield
    except RefusalError as error:
        if error.status != 404:
            raise


def _message(body: bytes) -> str:
    """Most errors come as JSON, those of downloads as plain text, and those of uploads in parts as XML."""
    text = body.decode(errors="replace")
    with contextlib.suppress(ValueError, KeyError, TypeError):
        text = str(json.loads(text)["error"]["message"])
    return " ".join(re.sub(r"<[^<>]*>", " ", text).split())[:_LONGEST_MESSAGE].rstrip(".")


def translate(error: Exception) -> Exception:
    if isinstance(error, UnicodeEncodeError):
        return tffs.StatusError(Code.INVALID_ARGUMENT, "a name in Cloud Storage must be valid UTF-8")
    if isinstance(error, GoogleAuthError) and not errors.has_untrusted_certificate(error):
        # The credentials of a virtual machine report an unreachable metadata server only through the cause.
        is_outage = error.retryable or TransportError in (type(error), type(error.__cause__))
        code = Code.UNAVAILABLE if is_outage else Code.UNAUTHENTICATED
        return tffs.StatusError(code, f"cannot get a token: {error.args[0] if error.args else error!r}")
    return errors.translate(error)
