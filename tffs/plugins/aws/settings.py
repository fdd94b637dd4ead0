"""How to set up s3fs: from the keywords, then TensorFlow's old variables, then the settings of the AWS SDKs."""

import contextlib
import functools
import os
import ssl
from typing import Any
from urllib.parse import SplitResult, urlsplit

import aiobotocore.session
import botocore.configprovider
import botocore.handlers
import botocore.loaders
import botocore.utils
import certifi

from tffs import Code, StatusError
from tffs.plugins.aws.keywords import S3Keywords, check_endpoint, check_region, client_certificate
from tffs.plugins.aws.transfer import S3Peer
from tffs.plugins.keywords import flag
from tffs.plugins.network import trust

_VARIABLES = ("AWS_", "S3_", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "REQUESTS_CA_", "CURL_CA_", "SSL_CERT_")
_shared_loader = functools.cache(botocore.loaders.create_loader)  # Reading S3's API takes a tenth of a second.


def _variable(name: str) -> str | None:
    """An empty variable is not set. Docker's `--env-file` leaves quotes in a value."""
    return os.environ.get(name, "").strip().strip("\"'") or None


def environment() -> dict[str, str]:
    """The variables that settings and credentials come from."""
    return {name: value for name, value in os.environ.items() if name.upper().startswith(_VARIABLES)}


def _flag_variable(name: str) -> bool:
    return flag(name, _variable(name) or True)


def new_session(profile: str | None) -> Any:
    session = aiobotocore.session.AioSession(profile=profile)
    session.register_component("data_loader", _shared_loader(session.get_config_variable("data_path")))
    return session


class AwsSettings:
    """What the keywords, the environment and the AWS config file say at one moment."""

    def __init__(self, keywords: S3Keywords) -> None:
        self.keywords = keywords
        self.environment = environment()
        self.session = session = new_session(keywords.profile)
        # Parsing its dates would be two thirds of the work of a listing.
        session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=str)
        # Ceph has buckets such as `tenant:data`.
        session.unregister("before-parameter-build.s3", botocore.handlers.validate_bucket_name)
        self._s3 = (session.get_config_variable("s3") or {}) | dict(keywords.config_kwargs.get("s3") or {})
        self.region: str = (
            keywords.region_name
            or _variable("AWS_REGION")
            or _variable("S3_REGION")
            or session.get_config_variable("region")
            or "us-east-1"
        )
        check_region("AWS_REGION (or S3_REGION, AWS_DEFAULT_REGION, the profile's region)", self.region)
        self._uses_tls = _flag_variable("S3_USE_HTTPS") if keywords.use_ssl is None else keywords.use_ssl
        self.endpoint = self._endpoint()
        self.signs_payloads = flag("payload_signing_enabled", self._s3.get("payload_signing_enabled", False))
        self.sends_crc32 = str(self._sdk_setting("request_checksum_calculation")).lower() != "when_required"

    def _sdk_setting(self, name: str) -> Any:
        return self.keywords.config_kwargs.get(name, self.session.get_config_variable(name))

    def _endpoint(self) -> str | None:
        name, endpoint = "S3_ENDPOINT", self.keywords.endpoint_url or _variable("S3_ENDPOINT")
        if not endpoint and not self.session.get_config_variable("ignore_configured_endpoint_urls"):
            name = "AWS_ENDPOINT_URL (or endpoint_url in the AWS config file)"
            config = self.session.full_config, self.session.get_scoped_config()
            endpoint = botocore.configprovider.ConfiguredEndpointProvider(*config, "s3").provide()
        if not endpoint:
            return None
        check_endpoint(name, endpoint)
        return (endpoint if "://" in endpoint else f"{'https' if self._uses_tls else 'http'}://{endpoint}").rstrip("/")

    def for_s3fs(self) -> dict[str, Any]:
        """The keywords of `S3FileSystem`, but for the credentials."""
        s3 = (
            {"us_east_1_regional_endpoint": "regional"}
            | self._s3
            | {"payload_signing_enabled": self.signs_payloads or None}
        )
        s3["addressing_style"] = self.keywords.addressing_style or s3.get("addressing_style") or "auto"
        variants = {name: self._sdk_setting(name) for name in ("use_fips_endpoint", "use_dualstack_endpoint")}
        if self.endpoint:  # These choose among AWS's addresses, and botocore refuses them beside a given one.
            variants = dict.fromkeys(variants, False)
            s3 |= {"use_accelerate_endpoint": False, "use_dualstack_endpoint": False}
        return {
            # fsspec would add its configuration for these, which the keywords have taken in already.
            **dict.fromkeys(("username", "password", "requester_pays", "cache_regions")),
            "session": self.session,
            "endpoint_url": self.endpoint,
            "use_ssl": self._uses_tls,
            "client_kwargs": {"region_name": self.region, "verify": False},  # `peer` decides whom TLS trusts.
            "s3_additional_kwargs": self.keywords.parameters(),
            "config_kwargs": {
                **variants,
                "s3": s3,
                "retries": {"mode": "standard", "total_max_attempts": 1},  # tffs has the one budget.
                # botocore would put a checksum after the body, in an encoding that many stores keep as content.
                "request_checksum_calculation": "when_required",
                "response_checksum_validation": "when_required",
                "ignore_configured_endpoint_urls": True,
                "parameter_validation": False,
                "proxies": {},
                "user_agent": "tffs",
            },
        }

    def peer(self, origin: str, is_store: bool = True) -> S3Peer:
        """A token service may be public where the store is private, so it gets more CAs and no other keyword."""
        config = self.keywords.config_kwargs if is_store else {}
        proxies = botocore.utils.get_environ_proxies(origin) if config.get("proxies") is None else config["proxies"]
        proxy = proxies.get(origin.partition(":")[0])
        try:
            # A proxy may speak TLS even if the store does not.
            named = self._named_authorities() if origin.startswith("https:") else []
            # tensorflow-io trusts the system's CAs, and boto3 those of certifi.
            system = ssl.get_default_verify_paths()
            usual = list(filter(None, (trust.named_bundle(), system.capath, system.cafile, certifi.where())))
            if not is_store:
                authorities = [*filter(os.path.exists, named), *usual]
            elif origin.startswith("https:") and not self._verifies():
                authorities = []
            else:
                authorities = [_readable("the CA bundle", path) for path in named[:1]] or usual
            certificate = tuple(_readable("the client certificate", path) for path in client_certificate(config))
            return S3Peer(
                origin, tuple(dict.fromkeys(authorities)), certificate, _parse_proxy(proxy) if proxy else None
            )
        except ValueError as error:
            raise StatusError(Code.INVALID_ARGUMENT, str(error)) from None

    def _verifies(self) -> bool:
        return _flag_variable("S3_VERIFY_SSL") if self.keywords.verify is None else bool(self.keywords.verify)

    def _named_authorities(self) -> list[str]:
        """The files and folders of CAs that the user has named. For the store, the first is the only one."""
        named = self.keywords.verify, _variable("S3_CA_FILE"), _variable("S3_CA_PATH")
        named += self.session.get_config_variable("ca_bundle"), _variable("REQUESTS_CA_BUNDLE")  # type: ignore[assignment]
        return [path for path in named if path and isinstance(path, str)]


def _readable(description: str, path: str) -> str:
    try:
        os.close(os.open(path, os.O_RDONLY))
    except OSError as error:  # As FileNotFoundError it would make the user's data look missing.
        raise ValueError(f"{description} {path} cannot be read: {error.strerror}") from None
    return os.path.abspath(path)


def _parse_proxy(text: str) -> SplitResult:
    with contextlib.suppress(ValueError):  # Its message could show the password.
        url = urlsplit(text if "://" in text else f"http://{text}")
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return url
    raise ValueError("the proxy (HTTP_PROXY, HTTPS_PROXY) must look like http://host:port or https://host:port")
