"""`az://account/container/path`: which account and credentials a URI stands for, as in tensorflow-io."""

import inspect
import os
import re
import threading
from typing import Any

from adlfs import AzureBlobFileSystem

import tffs
from tffs.plugins.azure.blobs import Blobs
from tffs.plugins.keywords import refuse_unknown
from tffs.plugins.network import event_loop
from tffs.plugins.network.sequential_reader import holding

_SUFFIX = ".blob.core.windows.net"
_DEVELOPMENT_ENDPOINT = "http://127.0.0.1:10000"
# Microsoft publishes this key. It opens only the emulator.
_DEVELOPMENT_KEY = "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw=="

_CREDENTIALS = ("connection_string", "account_key", "sas_token", "credential", "client_id")


class Azure(Blobs):
    """Keywords are those of adlfs, and `endpoint`. They beat `TF_AZURE_*`, which beats adlfs's own variables."""

    bucket_depth = 2

    def __init__(self, endpoint: str | None = None, **options: Any) -> None:
        self._endpoint = endpoint
        self._options = {name: value for name, value in options.items() if value is not None}
        self._filesystems: dict[tuple[str, str | None], Any] = {}
        self._lock = threading.Lock()

    @classmethod
    def check_options(cls, options: dict[str, Any]) -> None:
        refuse_unknown("az", options, [*inspect.signature(AzureBlobFileSystem.__init__).parameters, "endpoint"])

    def _locate(self, path: str) -> tuple[Any, str, str]:
        host, container, name = [*path.split("/", 2), "", ""][:3]
        # Anything else could send the credentials to a host of the URI's choice.
        if not re.fullmatch(r"[A-Za-z0-9-]+", account := host.removesuffix(_SUFFIX)):
            raise _invalid("the URI must be az://ACCOUNT/CONTAINER/PATH; for another cloud, set `endpoint`")
        key = account, self._connection_string(account, container)
        if key not in self._filesystems:
            with holding(self._lock):
                if key not in self._filesystems:
                    self._filesystems[key] = self._connect(*key)
        return self._filesystems[key], container, name

    def _connection_string(self, account: str, container: str) -> str | None:
        """The one way to give adlfs an endpoint, and a key that none of its variables overrides."""
        options, env = self._options, os.environ
        key, sas = options.get("account_key"), options.get("sas_token")
        endpoint = self._endpoint or options.get("account_host") or env.get("TF_AZURE_STORAGE_BLOB_ENDPOINT")
        if not options.keys() & _CREDENTIALS:
            if _is_on("TF_AZURE_USE_DEV_STORAGE"):
                key, endpoint = _DEVELOPMENT_KEY, self._endpoint or f"{_DEVELOPMENT_ENDPOINT}/{account}"
            else:
                scopes = f"{account}_{container}_", f"{account}_", ""
                sas = next(filter(None, (env.get(f"TF_AZURE_STORAGE_{scope}SAS") for scope in scopes)), None)
                key = None if sas else env.get("TF_AZURE_STORAGE_KEY")
            if not (key or sas or env.get("AZURE_STORAGE_CONNECTION_STRING")):
                key, sas = env.get("AZURE_STORAGE_ACCOUNT_KEY"), env.get("AZURE_STORAGE_SAS_TOKEN")
        if "connection_string" in options or not (key or sas or (endpoint and self._is_anonymous())):
            return None
        endpoint = endpoint or account + _SUFFIX
        if "://" not in endpoint:
            endpoint = f"{'http' if _is_on('TF_AZURE_STORAGE_USE_HTTP') else 'https'}://{endpoint}"
        fields = {"BlobEndpoint": endpoint.rstrip("/"), "AccountName": account}
        if key or sas:
            fields |= {"AccountKey": key} if key else {"SharedAccessSignature": str(sas).strip().lstrip("?")}
        if broken := [name for name, value in fields.items() if ";" in value]:
            raise _invalid(f"the {broken[0]} holds a semicolon; is it a whole connection string?")
        return ";".join(f"{name}={value.strip()}" for name, value in fields.items())

    def _is_anonymous(self) -> bool:
        """Looking for the machine's identity contacts a metadata address, so that waits until it is asked for."""
        named = ("AZURE_STORAGE_CONNECTION_STRING", "AZURE_STORAGE_CLIENT_ID")
        if self._options.keys() & _CREDENTIALS or any(map(os.environ.get, named)):
            return False
        return bool(self._options.get("anon", "AZURE_STORAGE_ANON" not in os.environ or _is_on("AZURE_STORAGE_ANON")))

    def _connect(self, account: str, connection_string: str | None) -> Any:
        options = {"account_name": account, **self._options, "anon": self._is_anonymous()}
        if connection_string:
            options["connection_string"] = connection_string
        elif options.keys() & {"credential", "client_id"} and os.environ.get("AZURE_STORAGE_CONNECTION_STRING"):
            raise _invalid("AZURE_STORAGE_CONNECTION_STRING would override the credentials that were given; unset it")
        elif endpoint := self._endpoint or os.environ.get("TF_AZURE_STORAGE_BLOB_ENDPOINT"):
            options.setdefault("account_host", endpoint.rpartition("://")[2])
        try:
            fs = AzureBlobFileSystem(**options, skip_instance_cache=True)
        except ValueError as error:
            raise _invalid(f"adlfs refuses the credentials: {error}") from None
        event_loop.keep_through_exit(fs)
        actual = self._options.get("account_name") or (None if connection_string else fs.service_client.account_name)
        if actual and actual != account:
            raise _invalid(f"the credentials are for the account {actual}, so the URI must begin az://{actual}/")
        return fs


def _is_on(variable: str) -> bool:
    return os.environ.get(variable, "").strip().lower() not in ("", "0", "f", "false", "no", "off")


def _invalid(message: str) -> tffs.StatusError:
    return tffs.StatusError(tffs.Code.INVALID_ARGUMENT, message)
