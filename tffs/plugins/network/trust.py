"""Whom TLS trusts. One variable names a company's certificate authority for every scheme and its token service."""

import os
import ssl

import certifi

import tffs

_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")

REMEDY = "if a private CA issued it, name the CA's PEM file in REQUESTS_CA_BUNDLE"


def named_bundle() -> str | None:
    """The file of authorities that the environment names. Each library by itself reads only some of the variables."""
    return next(filter(os.path.isfile, (os.environ.get(name, "") for name in _VARIABLES)), None)


def tls_context(ca_file: str | None = None) -> ssl.SSLContext:
    """Trust `ca_file` alone, or else the system's authorities together with the named bundle or certifi's.

    Loading them takes longer than a handshake, so keep the result.
    """
    bundle = ca_file or named_bundle() or certifi.where()
    try:
        context = ssl.create_default_context(cafile=bundle)
    except OSError as error:  # A missing certificate must not make the user's data look missing.
        raise tffs.StatusError(tffs.Code.UNKNOWN, f"ca_file {bundle}: {error}") from error
    if not ca_file:
        context.load_default_certs()
    return context
