"""The status code and the advice for each error of Azure's SDK."""

from azure.core.exceptions import ClientAuthenticationError, HttpResponseError

import tffs
from tffs import Code
from tffs.plugins.network import errors

_SET_CREDENTIALS = "set a key or a SAS, or pass anon=False to use this machine's identity"

# The service's own text is never shown, since it may quote a signature.
_BY_NAME = {
    "AuthenticationFailed": (Code.UNAUTHENTICATED, "check the account key or the SAS, and its expiry"),
    "NoAuthenticationInformation": (Code.UNAUTHENTICATED, f"the request had no valid credentials; {_SET_CREDENTIALS}"),
    "PublicAccessNotPermitted": (Code.PERMISSION_DENIED, f"the account forbids anonymous access; {_SET_CREDENTIALS}"),
    # This is how Azure hides a private container from an anonymous caller.
    "ResourceNotFound": (Code.PERMISSION_DENIED, f"no such public container; {_SET_CREDENTIALS}"),
    "Md5Mismatch": (Code.UNAVAILABLE, "the bytes were damaged on the way"),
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


def is_about_credentials(error: HttpResponseError) -> bool:
    return error.status_code in (401, 403) or name_of(error) in ("PublicAccessNotPermitted", "ResourceNotFound")


def invalid(message: str) -> tffs.StatusError:
    return tffs.StatusError(Code.INVALID_ARGUMENT, message)


def translate(error: Exception) -> Exception:
    if not isinstance(error, HttpResponseError):
        return errors.translate(error)
    status = error.status_code or 0
    if isinstance(error, ClientAuthenticationError) and not hasattr(error, "error_code"):  # From the token service.
        if errors.has_untrusted_certificate(error) or errors.is_transient(error):
            return errors.translate(error)
        return tffs.StatusError(Code.UNAUTHENTICATED, str(error.message))
    if status < 400:
        return ConnectionResetError(str(error.message))  # The reply began well, and its body broke off.
    if (name := name_of(error)) in _BY_NAME:
        code, advice = _BY_NAME[name]
        return tffs.StatusError(code, f"{name}: {advice}")
    return errors.for_status(status, name or error.reason or "", getattr(error.response, "headers", None))
