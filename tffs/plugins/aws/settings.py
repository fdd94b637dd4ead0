"""Where and how to reach S3: from the keywords, then TensorFlow's old variables, then the settings of the AWS SDKs."""

import base64
import email.utils
import hashlib
import os
import re
import ssl
from typing import Any
from urllib.parse import urlsplit

import botocore.configprovider
import botocore.httpsession
import botocore.regions
import botocore.session
import botocore.utils

from tffs.plugins.aws.keywords import OPERATIONS, Keywords, check_endpoint, check_region, client_certificate
from tffs.plugins.keywords import flag

_HOST_LABEL = re.compile(r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]")
_VARIABLES = ("AWS_", "S3_", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "REQUESTS_CA_BUNDLE", "SSL_CERT_")
_METADATA = ("x-amz-meta-", "content-", "cache-control", "expires")


def _variable(name: str) -> str | None:
    """An empty variable is not set. Docker's `--env-file` leaves quotes in a value."""
    return os.environ.get(name, "").strip().strip("\"'") or None


def environment() -> dict[str, str]:
    """The variables that settings and credentials come from."""
    return {name: value for name, value in os.environ.items() if name.upper().startswith(_VARIABLES)}


def _flag_variable(name: str) -> bool:
    return flag(name, _variable(name) or True)


class Settings:
    """What the keywords, the environment and the AWS config file say at one moment."""

    def __init__(self, keywords: Keywords) -> None:
        self.keywords = keywords
        self.environment = environment()
        self.session = session = botocore.session.Session(profile=keywords.profile)
        self._s3 = (session.get_config_variable("s3") or {}) | dict(keywords.config_kwargs.get("s3") or {})
        self.region: str = (
            keywords.region_name
            or _variable("AWS_REGION")
            or _variable("S3_REGION")
            or session.get_config_variable("region")
            or "us-east-1"
        )
        check_region("AWS_REGION (or S3_REGION, AWS_DEFAULT_REGION, the profile's region)", self.region)
        self._scheme = "https" if self._uses_tls() else "http"
        self.endpoint = self._endpoint()
        self.addressing_style: str = keywords.addressing_style or self._s3.get("addressing_style") or "auto"
        self.signs_payloads = flag("payload_signing_enabled", self._s3.get("payload_signing_enabled", False))
        self.sends_crc32 = str(self._sdk_setting("request_checksum_calculation")).lower() != "when_required"
        self.headers = _headers_by_operation(session, keywords.parameters())

    def _sdk_setting(self, name: str) -> Any:
        return self.keywords.config_kwargs.get(name, self.session.get_config_variable(name))

    def _uses_tls(self) -> bool:
        return _flag_variable("S3_USE_HTTPS") if self.keywords.use_ssl is None else self.keywords.use_ssl

    def _endpoint(self) -> str | None:
        name, endpoint = "S3_ENDPOINT", self.keywords.endpoint_url or _variable("S3_ENDPOINT")
        if not endpoint and not self.session.get_config_variable("ignore_configured_endpoint_urls"):
            name = "AWS_ENDPOINT_URL (or endpoint_url in the AWS config file)"
            config = self.session.full_config, self.session.get_scoped_config()
            endpoint = botocore.configprovider.ConfiguredEndpointProvider(*config, "s3").provide()
        if not endpoint:
            return None
        check_endpoint(name, endpoint)
        return (endpoint if "://" in endpoint else f"{self._scheme}://{endpoint}").rstrip("/")

    def url_of(self, bucket: str, region: str | None = None) -> str:
        """What goes before `/key`. `region` is where the store said that the bucket is."""
        url = urlsplit(self.endpoint or self._aws_endpoint(region or self.region))
        host, is_aws = url.netloc, self.endpoint is None
        # Jobs name AWS itself in S3_ENDPOINT, and a bucket elsewhere is still reachable.
        if region and re.fullmatch(r"s3([.-][a-z0-9-]+)?\.amazonaws\.com(\.cn)?", host):
            host = urlsplit(self._aws_endpoint(region)).netloc
        # A dot in the bucket would not match the wildcard in AWS's certificate.
        is_virtual = self.addressing_style == "virtual" or (
            self.addressing_style == "auto" and is_aws and "." not in bucket
        )
        if is_virtual and _HOST_LABEL.fullmatch(bucket):
            return f"{url.scheme}://{bucket}.{host}{url.path}"
        return f"{url.scheme}://{host}{url.path}/{bucket}"

    def _aws_endpoint(self, region: str) -> str:
        is_dual = bool(self._s3.get("use_dualstack_endpoint") or self._sdk_setting("use_dualstack_endpoint"))
        if self._s3.get("use_accelerate_endpoint"):
            return f"{self._scheme}://s3-accelerate{'.dualstack' if is_dual else ''}.amazonaws.com"
        found = botocore.regions.EndpointResolver(self.session.get_data("endpoints")).construct_endpoint(
            "s3", region, use_dualstack_endpoint=is_dual, use_fips_endpoint=bool(self._sdk_setting("use_fips_endpoint"))
        )
        return f"{self._scheme}://{found['hostname'] if found else f's3.{region}.amazonaws.com'}"

    def proxy_for(self, url: str) -> str | None:
        proxies = self.keywords.config_kwargs.get("proxies")
        proxy: str | None = (botocore.utils.get_environ_proxies(url) if proxies is None else proxies).get(
            url.partition(":")[0]
        )
        return proxy

    @property
    def verify(self) -> bool | str:
        """Whether to check certificates, or the file or folder of the CAs to trust."""
        if (given := self.keywords.verify) is False or (given is None and not _flag_variable("S3_VERIFY_SSL")):
            return False
        return (
            (isinstance(given, str) and given)
            or _variable("S3_CA_FILE")
            or _variable("S3_CA_PATH")
            or self.session.get_config_variable("ca_bundle")
            or _variable("REQUESTS_CA_BUNDLE")
            or True
        )

    def authorities_for(self, url: str) -> list[str] | None:
        """The files and folders of the CAs to trust, or None to check no certificate."""
        verify = self.verify if url.startswith("https:") else True  # A proxy may speak TLS even if the store does not.
        if verify is False:
            return None
        if verify is not True:
            return [_readable("the CA bundle", verify)]
        # tensorflow-io trusts the system's CAs, and boto3 those that it ships.
        system = ssl.get_default_verify_paths()
        return [path for path in (system.capath, system.cafile, botocore.httpsession.get_cert_path(True)) if path]

    @property
    def client_certificate(self) -> list[str]:
        """Nothing, one file with a certificate and its key, or a file for each."""
        return [_readable("the client certificate", path) for path in client_certificate(self.keywords.config_kwargs)]


def _readable(description: str, path: str) -> str:
    try:
        os.close(os.open(path, os.O_RDONLY))
    except OSError as error:  # As FileNotFoundError it would make the user's data look missing.
        raise ValueError(f"{description} {path} cannot be read: {error.strerror}") from None
    return os.path.abspath(path)


def _headers_by_operation(session: Any, parameters: dict[str, Any]) -> dict[str, dict[str, str]]:
    """As in s3fs, a parameter goes with every operation for which S3's API has it."""
    headers: dict[str, dict[str, str]] = {operation: {} for operation in OPERATIONS}
    if not parameters:
        return headers
    if (key := parameters.get("SSECustomerKey")) and "SSECustomerKeyMD5" not in parameters:
        key = key.encode() if isinstance(key, str) else key
        parameters["SSECustomerKey"] = base64.b64encode(key).decode()
        parameters["SSECustomerKeyMD5"] = base64.b64encode(hashlib.md5(key, usedforsecurity=False).digest()).decode()
    # The source of a copy was written through this scheme too.
    parameters |= {f"CopySource{name}": value for name, value in parameters.items() if name.startswith("SSECustomer")}
    model = session.get_service_model("s3")
    for operation, found in headers.items():
        members = model.operation_model(operation).input_shape.members
        for name in parameters.keys() & members.keys():
            header, value = members[name].serialization["name"].lower(), parameters[name]
            if members[name].type_name == "map":
                found |= {header + key.lower(): str(text) for key, text in value.items()}
            elif members[name].type_name == "timestamp":
                moment = botocore.utils.parse_to_aware_datetime(value)
                is_iso = members[name].serialization.get("timestampFormat") == "iso8601"
                found[header] = (
                    moment.isoformat() if is_iso else email.utils.formatdate(moment.timestamp(), usegmt=True)
                )
            else:
                found[header] = str(value).lower() if isinstance(value, bool) else str(value)
    # Without these directives, a copy takes the source's tags and metadata and ignores those in the request.
    copying = headers["CopyObject"]
    if "x-amz-tagging" in copying:
        copying.setdefault("x-amz-tagging-directive", "REPLACE")
    if any(name.startswith(_METADATA) for name in copying):
        copying.setdefault("x-amz-metadata-directive", "REPLACE")
    return headers
