"""The keywords of the S3 plugin: checking them, and reading them the way that users of s3fs write them."""

import importlib.util
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any
from urllib.parse import urlsplit

import botocore.session
import fsspec.config

from tffs.plugins.keywords import flag, refuse_unknown

_REGION = re.compile(r"[A-Za-z0-9_-]{1,64}")

_FLAGS = ("anon", "use_ssl", "requester_pays")
_IDENTITY = ("anon", "profile", "key", "secret", "token")
_PARAMETERS = {
    "sse": "ServerSideEncryption",
    "kms_key_id": "SSEKMSKeyId",
    "acl": "ACL",
    "storage_class": "StorageClass",
}

_ALIASES = {
    "anonymous": "anon",
    "endpoint": "endpoint_url",
    "region": "region_name",
    "username": "key",
    "password": "secret",
}
_CLIENT_KWARGS = {name: name for name in ("endpoint_url", "region_name", "use_ssl", "verify")}
_CLIENT_KWARGS |= {"aws_access_key_id": "key", "aws_secret_access_key": "secret", "aws_session_token": "token"}
_CONFIG_KWARGS = (
    *("s3", "proxies", "client_cert"),
    *("use_fips_endpoint", "use_dualstack_endpoint", "request_checksum_calculation"),
)

# These tune caches, pools and retries that tffs replaces with its own, so one dictionary can serve it and s3fs.
_S3FS_TUNING = (
    *("default_block_size", "default_fill_cache", "default_cache_type", "cache_regions", "max_concurrency"),
    *("skip_instance_cache", "use_listings_cache", "listings_expiry_time", "max_paths", "local_expiry_check"),
    "fixed_upload_size",
)
_CONFIG_TUNING = (
    *("connect_timeout", "read_timeout", "retries", "max_pool_connections", "tcp_keepalive"),
    *("response_checksum_validation", "user_agent_extra"),
)

# The plugin sets these itself, differently for each request.
_RESERVED = ("If", "Range", "Checksum", "CopySource", "ContentLength", "ContentMD5", "MpuObjectSize", "WriteOffset")
_METADATA = ("Metadata", "Content", "CacheControl", "Expires")
_OPERATIONS = (
    *("HeadObject", "GetObject", "PutObject", "CopyObject", "DeleteObject", "DeleteObjects", "ListObjectsV2"),
    *("CreateMultipartUpload", "UploadPart", "UploadPartCopy", "CompleteMultipartUpload", "AbortMultipartUpload"),
)


@dataclass(frozen=True, repr=False)
class S3Keywords:
    """What the user gave. None leaves a setting to the environment."""

    endpoint_url: str | None = None
    region_name: str | None = None
    profile: str | None = None
    anon: bool | None = None
    key: str | None = None
    secret: str | None = None
    token: str | None = None
    use_ssl: bool | None = None
    verify: bool | str | None = None
    addressing_style: str | None = None
    requester_pays: bool | None = None
    sse: str | None = None
    kms_key_id: str | None = None
    acl: str | None = None
    storage_class: str | None = None
    part_size: int | None = None
    transport: str | None = None
    s3_additional_kwargs: Mapping[str, Any] = field(default_factory=dict)
    config_kwargs: Mapping[str, Any] = field(default_factory=dict)

    def parameters(self) -> dict[str, Any]:
        """What to add to each request that takes it, by the names of S3's API."""
        found = dict(self.s3_additional_kwargs)
        found |= {parameter: value for name, parameter in _PARAMETERS.items() if (value := getattr(self, name))}
        if found.get("SSEKMSKeyId"):
            found.setdefault("ServerSideEncryption", "aws:kms")
        if self.requester_pays:
            found["RequestPayer"] = "requester"
        if "Metadata" in found:
            found["Metadata"] = {name.lower(): str(text) for name, text in (found["Metadata"] or {}).items()}
        # Without these directives, a copy takes the source's tags and metadata and ignores those in the request.
        if "Tagging" in found:
            found.setdefault("TaggingDirective", "REPLACE")
        if any(name.startswith(_METADATA) and value for name, value in found.items()):
            found.setdefault("MetadataDirective", "REPLACE")
        # The source of a copy was written through this scheme too.
        return found | {f"CopySource{name}": value for name, value in found.items() if name.startswith("SSECustomer")}

    @property
    def may_need_requester_pays(self) -> bool:
        return not self.anon and not self.requester_pays


_NAMES = tuple(entry.name for entry in fields(S3Keywords))


def read(options: Mapping[str, Any]) -> S3Keywords:
    """`options`, on top of fsspec's configuration for "s3". An error names the keyword, and never shows a secret."""
    given = _flatten(options, strict=True)
    configured = _flatten(_mapping("fsspec's configuration for s3", fsspec.config.conf.get("s3")), strict=False)
    if any(given.get(name) for name in _IDENTITY):  # Half of one identity must not join half of another.
        configured = {name: value for name, value in configured.items() if name not in _IDENTITY}
    keywords = S3Keywords(**{name: _checked(name, value) for name, value in (configured | given).items()})
    _check_together(keywords)
    _check_parameters(keywords)
    return keywords


def check_endpoint(name: str, value: str) -> None:
    try:
        url = urlsplit(value if "://" in value else f"//{value}")
        is_url = url.scheme in ("", "http", "https") and url.hostname and url.port != 0
    except ValueError:
        is_url = False
    if any(mark in value for mark in "@?#"):
        raise ValueError(f"{name} must not hold a user, a password or a query")
    if not is_url or " " in value or not value.isprintable() or not value.isascii():
        raise ValueError(f"{name} must look like https://host:port or host:port, not {value!r}")


def check_region(name: str, value: str) -> None:
    if not _REGION.fullmatch(value):
        raise ValueError(f"{name} must look like eu-west-1, not {value!r}")


def client_certificate(config: Mapping[str, Any]) -> list[str]:
    given = config.get("client_cert") or []
    paths = given if isinstance(given, list | tuple) else [given]
    if len(paths) > 2 or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise TypeError("config_kwargs['client_cert'] must be a path, or the paths of a certificate and its key")
    return [os.fspath(path) for path in paths]


def _flatten(options: Mapping[str, Any], strict: bool) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in _mapping("client_kwargs", options.get("client_kwargs")).items():
        if name in _CLIENT_KWARGS:
            flat[_CLIENT_KWARGS[name]] = value
        elif strict:
            refuse_unknown("client_kwargs", [name], _CLIENT_KWARGS)
    for name, value in options.items():
        if (meant := _ALIASES.get(name, name)) != name and options.get(meant) is not None:
            raise TypeError(f"{name} and {meant} are the same setting; give one")
        if meant in _NAMES and value is not None:
            flat[meant] = value
        elif strict and meant not in (*_NAMES, *_S3FS_TUNING, "client_kwargs"):
            refuse_unknown("the S3 plugin", [name], [*_NAMES, "client_kwargs"])
    config = _mapping("config_kwargs", flat.get("config_kwargs"))
    for name, value in config.items():
        if name == "region_name":
            flat.setdefault(name, value)
        elif name == "signature_version" and value in ("s3v4", "v4"):
            pass
        elif strict and name not in _CONFIG_KWARGS + _CONFIG_TUNING:
            refuse_unknown("config_kwargs", [name], _CONFIG_KWARGS)
    _mapping("config_kwargs['proxies']", config.get("proxies"))
    client_certificate(config)
    flat.setdefault("addressing_style", _mapping("config_kwargs['s3']", config.get("s3")).get("addressing_style"))
    return {name: value for name, value in flat.items() if value is not None}


def _mapping(name: str, value: object) -> Mapping[str, Any]:
    if not isinstance(value, Mapping | None):
        raise TypeError(f"{name} must be a mapping, not {type(value).__name__}")
    return value or {}


def _checked(name: str, value: Any) -> Any:
    if name in _FLAGS:
        return flag(name, value)
    if name.endswith("_kwargs"):
        return _mapping(name, value)
    if name == "part_size":
        if not str(value).isdecimal() or not 5 << 20 <= int(value) <= 1 << 30:
            raise ValueError(f"part_size must be a number of bytes from 5 MiB to 1 GiB, not {value!r}")
        return int(value)
    if name == "verify" and isinstance(value, bool | os.PathLike):
        return value if isinstance(value, bool) else os.fspath(value)
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a string, not {type(value).__name__}")
    if not value or not value.isprintable():
        raise ValueError(f"{name} must not be empty or hold a control character")
    if name == "endpoint_url":
        check_endpoint(name, value)
    elif name == "region_name":
        check_region(name, value)
    elif name == "addressing_style":
        _check_choice(name, value, ("auto", "path", "virtual"))
    elif name == "transport":
        _check_choice(name, value, ("libcurl", "s3fs"))
        if value == "libcurl" and not importlib.util.find_spec("pycurl"):
            raise ValueError("transport='libcurl' needs the package pycurl")
    return value


def _check_choice(name: str, value: str, choices: Any) -> None:
    if choices and value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def _check_together(keywords: S3Keywords) -> None:
    if bool(keywords.key) != bool(keywords.secret) or (keywords.token and not keywords.key):
        raise ValueError("key and secret must be given together, and token only with them")
    if keywords.anon and (keywords.key or keywords.profile):
        raise ValueError(f"anon=True contradicts {'key' if keywords.key else 'profile'}")
    if keywords.anon and keywords.requester_pays:
        raise ValueError("requester_pays needs credentials, so it contradicts anon=True")
    if keywords.kms_key_id and keywords.sse and not keywords.sse.startswith("aws:kms"):
        raise ValueError(f"kms_key_id needs sse='aws:kms', not {keywords.sse!r}")


def _check_parameters(keywords: S3Keywords) -> None:
    if not keywords.s3_additional_kwargs and not keywords.parameters():
        return
    model = botocore.session.Session().get_service_model("s3")
    members = {
        name: shape
        for operation in _OPERATIONS
        for name, shape in model.operation_model(operation).input_shape.members.items()
        if shape.serialization.get("location", "").startswith("header") and not name.startswith(_RESERVED)
    }
    for name, parameter in _PARAMETERS.items():
        if value := getattr(keywords, name):
            _check_choice(name, value, members[parameter].enum)
    for name, value in keywords.s3_additional_kwargs.items():
        refuse_unknown("s3_additional_kwargs", [name], members)
        if members[name].type_name == "map":
            texts = [*_mapping(name, value), *value.values()]
            if not all(isinstance(key, str) and key.replace("-", "").replace("_", "").isalnum() for key in value):
                raise ValueError(f"the names in {name} must be letters, digits, - and _")
        else:
            texts = [] if name == "SSECustomerKey" else [value]
        if not all(str(text).isprintable() and str(text).isascii() for text in texts):
            raise ValueError(f"{name} in s3_additional_kwargs must be printable ASCII")
