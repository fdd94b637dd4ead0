"""Credentials that get their tokens from Microsoft Entra ID."""

import asyncio
import inspect
import os
from typing import Any

from azure.core.pipeline.transport import AioHttpTransport

from tffs.plugins.fsspec.exit import keep_loop_working_at_exit
from tffs.plugins.network import trust

_POD_VARIABLES = ("AZURE_CLIENT_ID", "AZURE_TENANT_ID", "AZURE_FEDERATED_TOKEN_FILE")


def pod_identity() -> Any:
    """The workload identity that Kubernetes has given this pod, or None. Finding it asks no metadata address."""
    if not all(map(os.environ.get, _POD_VARIABLES)):
        return None
    from azure.identity.aio import WorkloadIdentityCredential

    return WorkloadIdentityCredential(transport=_TrustingTransport(), retry_total=0)


def prepare_credential(fs: Any) -> None:
    """Make the credential of an adlfs filesystem fit for use on tffs's event loop, behind a company's CA."""
    if fs.sync_credential and trust.named_bundle():  # adlfs has made it, and passes on no TLS setting.
        from azure.identity.aio import ClientSecretCredential, DefaultAzureCredential

        if fs.client_id:
            login = fs.tenant_id, fs.client_id, fs.client_secret
            fs.credential = ClientSecretCredential(*login, transport=_TrustingTransport())
        else:
            fs.credential = DefaultAzureCredential(**{"transport": _TrustingTransport()} | fs.kwargs)
        fs.do_connect()
    elif not fs.sync_credential and inspect.iscoroutinefunction(getattr(fs.credential, "get_token", None)):
        keep_loop_working_at_exit(fs.loop)
        fs.credential = _SharedCredential(fs.credential, fs.loop)
        fs.do_connect()


class _TrustingTransport(AioHttpTransport):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self._tls = trust.tls_context()

    async def send(self, request: Any, **keywords: Any) -> Any:
        return await super().send(request, ssl=self._tls, **keywords)


class _SharedCredential:
    """The user may also use their credential with adlfs, and its connections work only on the loop that made them."""

    def __init__(self, credential: Any, loop: asyncio.AbstractEventLoop) -> None:
        self._credential, self._loop = credential, loop

    async def get_token(self, *scopes: str, **keywords: Any) -> Any:
        asking = asyncio.run_coroutine_threadsafe(self._credential.get_token(*scopes, **keywords), self._loop)
        return await asyncio.wrap_future(asking)
