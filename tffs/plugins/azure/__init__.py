"""Which account and credentials a URI stands for.

`Azure` serves tensorflow-io's `az://account/container/path`. `HadoopAzure` serves `abfs[s]://` and `wasb[s]://`, whose
URIs are like `abfss://container@account.dfs.core.windows.net/path`.
"""

import inspect
import os
import re
from typing import Any

from adlfs import AzureBlobFileSystem

from tffs.plugins.azure.blobs import CONTAINER_AT_ACCOUNT, Blobs
from tffs.plugins.azure.client import Account
from tffs.plugins.azure.errors import invalid
from tffs.plugins.azure.identity import pod_identity
from tffs.plugins.fsspec.exit import keep_open_at_exit
from tffs.plugins.keywords import is_false, refuse_unknown

_PUBLIC_CLOUD = "core.windows.net"
_SUFFIX = f".blob.{_PUBLIC_CLOUD}"
_DEVELOPMENT_ENDPOINT = "http://127.0.0.1:10000"
# Microsoft publishes this key. It opens only the emulator.
_DEVELOPMENT_KEY = "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw=="

_CREDENTIALS = ("connection_string", "account_key", "sas_token", "credential", "client_id")
_KEYWORDS = {*inspect.signature(AzureBlobFileSystem.__init__).parameters, "endpoint"} - {"self", "kwargs"}


class Azure(Blobs):
    """Keywords are those of adlfs, and `endpoint`. They beat `TF_AZURE_*`, which beats adlfs's own variables."""

    bucket_depth = 2

    def __init__(self, endpoint: str | None = None, **options: Any) -> None:
        self._endpoint = endpoint
        self._options = {name: value for name, value in options.items() if value is not None}
        self._accounts: dict[tuple[str, str | None], Account] = {}

    @classmethod
    def check_options(cls, options: dict[str, Any]) -> None:
        refuse_unknown("az", options, _KEYWORDS)

    def _locate(self, path: str) -> tuple[Account, str, str]:
        host, container, name = [*path.split("/", 2), "", ""][:3]
        if "@" in host:
            raise invalid("az:// URIs are az://ACCOUNT/CONTAINER/PATH; write abfss:// for CONTAINER@ACCOUNT")
        # Anything else could send the credentials to a host of the URI's choice.
        if not re.fullmatch(r"[A-Za-z0-9-]+", account := host.removesuffix(_SUFFIX)):
            raise invalid("the URI must be az://ACCOUNT/CONTAINER/PATH; for another cloud, set `endpoint`")
        return self._account_for(account, container), container, name

    async def __tffs_close__(self) -> None:  # type: ignore[override]
        for account in self._accounts.values():
            await account.close()

    def _account_for(self, name: str, container: str) -> Account:
        key = name, self._connection_string(name, container)
        return self._accounts.get(key) or self._accounts.setdefault(key, self._connect(*key))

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
            raise invalid(f"the {broken[0]} holds a semicolon; is it a whole connection string?")
        return ";".join(f"{name}={value.strip()}" for name, value in fields.items())

    def _is_anonymous(self) -> bool:
        """Looking for the machine's identity contacts a metadata address, so that waits until it is asked for."""
        named = ("AZURE_STORAGE_CONNECTION_STRING", "AZURE_STORAGE_CLIENT_ID")
        if self._options.keys() & _CREDENTIALS or any(map(os.environ.get, named)):
            return False
        return bool(self._options.get("anon", "AZURE_STORAGE_ANON" not in os.environ or _is_on("AZURE_STORAGE_ANON")))

    def _connect(self, account: str, connection_string: str | None) -> Account:
        options = {"account_name": account, **self._options, "anon": self._is_anonymous()}
        if connection_string:
            options["connection_string"] = connection_string
        elif options.keys() & {"credential", "client_id"} and os.environ.get("AZURE_STORAGE_CONNECTION_STRING"):
            raise invalid("AZURE_STORAGE_CONNECTION_STRING would override the credentials that were given; unset it")
        elif endpoint := self._endpoint or os.environ.get("TF_AZURE_STORAGE_BLOB_ENDPOINT"):
            options.setdefault("account_host", endpoint.rpartition("://")[2])
        fs = _filesystem(options)
        actual = self._options.get("account_name") or (None if connection_string else fs.service_client.account_name)
        if actual and actual != account:
            raise invalid(f"the credentials are for the account {actual}, and the URI names {account}")
        has_secret = re.search("AccountKey=|SharedAccessSignature=", connection_string or "")
        has_said_anonymous = "anon" in self._options or "AZURE_STORAGE_ANON" in os.environ
        return Account(fs, pod_identity() if options["anon"] and not (has_secret or has_said_anonymous) else None)


class HadoopAzure(Azure):
    """`container@account.dfs.core.windows.net/path` finds its credentials as `az://account/container/path` does.

    A path without an account, `container/path`, is fsspec's form. adlfs alone then chooses the account and credentials.
    """

    bucket_depth = 1

    @classmethod
    def check_options(cls, options: dict[str, Any]) -> None:
        """Any keyword passes, as in adlfs, which hands those that it does not know to `DefaultAzureCredential`."""

    def _locate(self, path: str) -> tuple[Account, str, str]:
        authority, _, name = path.partition("/")
        if "@" not in authority:
            if ("", None) not in self._accounts:
                self._accounts.setdefault(("", None), self._connect_as_adlfs())
            return self._accounts["", None], authority, name
        if not (match := CONTAINER_AT_ACCOUNT.fullmatch(authority)):
            raise invalid("the URI must be SCHEME://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH")
        # Credentials never go to a host of the URI's choice, so another cloud's must be in the settings.
        if match["cloud"] not in (None, _PUBLIC_CLOUD) and not self._has_endpoint():
            raise invalid(f"for an account outside {_PUBLIC_CLOUD}, set `endpoint` to the URL of its blob service")
        return self._account_for(match["account"], match["container"]), match["container"], name

    def _has_endpoint(self) -> bool:
        in_options = self._endpoint or self._options.keys() & {"account_host", "connection_string"}
        return bool(in_options or os.environ.get("TF_AZURE_STORAGE_BLOB_ENDPOINT"))

    def _connect_as_adlfs(self) -> Account:
        if self._endpoint:
            raise invalid("with `endpoint`, the URI must name the account, as in SCHEME://CONTAINER@ACCOUNT/PATH")
        names = "account_name", "connection_string"
        if not any(name in self._options or os.environ.get(f"AZURE_STORAGE_{name.upper()}") for name in names):
            raise invalid("no account is named; write SCHEME://CONTAINER@ACCOUNT/PATH, or set `account_name`")
        return Account(_filesystem(self._options))


def _filesystem(options: dict[str, Any]) -> Any:
    try:
        fs = AzureBlobFileSystem(**options | {"skip_instance_cache": True})
    except ValueError as error:
        raise invalid(f"adlfs refuses the credentials: {error}") from None
    keep_open_at_exit(fs)
    return fs


def _is_on(variable: str) -> bool:
    return not is_false(os.environ.get(variable, "").strip() or "off")
