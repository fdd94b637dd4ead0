"""The status code and the advice for each error of Azure's SDK."""

from azure.core.exceptions import ClientAuthenticationError, HttpResponseError

import tffs
from tffs import Code
from tffs.plugins.network import errors

_CHECK_CREDENTIALS = Code.UNAUTHENTICATED, "check the account key or the SAS, and its expiry"

# The service's own text is never shown, since it may quote a signature.
_BY_NAME = {
    "AuthenticationFailed": _CHECK_CREDENTIALS,
    "NoAuthenticationInformation": _CHECK_CREDENTIALS,
    "PublicAccessNotPermitted": (Code.PERMISSION_DENIED, "the account forbids anonymous access; set a key or a SAS"),
    # This is how Azure hides a private container from an anonymous caller.
    "ResourceNotFound": (Code.PERMISSION_DENIED, "no such public container; set a key or a SAS"),
    "ContainerNotFound": (
        Code.NOT_FOUND,
        "the container does not exist, and tffs never creates one; check its name, "
        "or create it with `az storage container create`",
    ),
    "DirectoryIsNotEmpty": (Code.FAILED_PRECONDITION, "the directory is not empty"),
    "InvalidBlockList": (Code.ABORTED, "another writer replaced the blob during the upload"),
    "InvalidBlobType": (Code.FAILED_PRECONDITION, "a blob of another type has this name; delete it first"),
}


def name_of(error: HttpResponseError) -> str:
    """Azure's name for the error, such as `BlobNotFound`."""
    code = getattr(error, "error_code", None) or ""
    return str(getattr(code, "value", code))


def invalid(message: str) -> tffs.StatusError:
    return tffs.StatusError(Code.INVALID_ARGUMENT, message)


def translate(error: Exception) -> Exception:
    if not isinstance(error, HttpResponseError):
        return errors.translate(error)
    if (status := error.status_code or 0) < 400:
        if isinstance(error, ClientAuthenticationError):
            return tffs.StatusError(Code.UNAUTHENTICATED, str(error.message))
        return ConnectionResetError(str(error.message))  # The reply began well, and its body broke off.
    if (name := name_of(error)) in _BY_NAME:
        code, advice = _BY_NAME[name]
        return tffs.StatusError(code, f"{name}: {advice}")
    return errors.for_status(status, name or error.reason or "", getattr(error.response, "headers", None))
