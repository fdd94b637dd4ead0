"""Any fsspec filesystem as a plugin: choosing the adapter that knows its traps."""

import difflib
import importlib
import importlib.util
import inspect
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import fsspec

import tffs
from tffs.plugins.fsspec import urls
from tffs.plugins.fsspec.factory import FSSPEC_KEYWORDS, Factory
from tffs.plugins.fsspec.quirks import full_name
from tffs.plugins.keywords import refuse_unknown

Plugin = tffs.Filesystem | tffs.ObjectStore

# Only these exact classes are replaced by a plugin of tffs. A subclass may add checks, so its own methods are called.
_ADAPTERS = {
    "fsspec.implementations.cached.CachingFileSystem": "tffs.plugins.fsspec.cache:build",
    "fsspec.implementations.cached.SimpleCacheFileSystem": "tffs.plugins.fsspec.cache:build",
    "fsspec.implementations.cached.WholeFileCacheFileSystem": "tffs.plugins.fsspec.cache:build",
    "fsspec.implementations.ftp.FTPFileSystem": "tffs.plugins.ftp:Ftp",
    "fsspec.implementations.sftp.SFTPFileSystem": "tffs.plugins.sftp:Sftp",
    "fsspec.implementations.tar.TarFileSystem": "tffs.plugins.archives:Tar",
    "fsspec.implementations.zip.ZipFileSystem": "tffs.plugins.archives:Zip",
    "fsspec.implementations.local.LocalFileSystem": "tffs.plugins.fsspec.built_in:local",
    "fsspec.implementations.webhdfs.WebHDFS": "tffs.plugins.fsspec.built_in:webhdfs",
    "adlfs.spec.AzureBlobFileSystem": "tffs.plugins.fsspec.built_in:azure",
    "gcsfs.core.GCSFileSystem": "tffs.plugins.fsspec.built_in:gcs",
    "gcsfs.extended_gcsfs.ExtendedGcsFileSystem": "tffs.plugins.fsspec.built_in:gcs",
    "s3fs.core.S3FileSystem": "tffs.plugins.fsspec.built_in:s3",
}
_GENERIC = "tffs.plugins.fsspec.generic:build"
# These take any keyword and drop it, so a mistyped `read_only` would go unnoticed.
_CLOSED = ("cached", "dirfs", "ftp", "local", "tar", "zip")
_SSHFS_KEYWORDS = ("pool_type", "sftp_client_kwargs", "max_sessions", "timeout")
_HTTP = "fsspec.implementations.http.HTTPFileSystem"


def for_protocol(name: str, options: dict[str, Any]) -> Callable[[], Plugin]:
    return for_class(_class_of(name, options), options, name)


def for_class(kind: Any, options: dict[str, Any], name: str | None = None) -> Callable[[], Plugin]:
    name = name or kind.__name__
    try:
        inspect.signature(kind.__init__).bind(None, **options)
    except TypeError as error:
        raise TypeError(f"fsspec's {name!r} filesystem: {error}") from None
    if kind.__module__.rpartition(".")[2] in _CLOSED and kind.__module__.startswith("fsspec."):
        known = {keyword for base in kind.__mro__ for keyword in inspect.signature(base.__init__).parameters}
        if kind.__name__ == "FTPFileSystem":
            known.add("verify")  # This keyword is tffs's own, since fsspec checks no certificate.
        refuse_unknown(name, options, [*known - {"storage_options"}, *FSSPEC_KEYWORDS])
    if isinstance(port := options.get("port"), str) and port.isdecimal():
        options = options | {"port": int(port)}  # `${PORT}` in a config file is text.
    if isinstance(archive := options.get("fo"), str | os.PathLike) and not options.get("target_protocol"):
        # It is opened later, perhaps from another working directory.
        archive = os.fspath(archive)
        options = options | {
            "fo": archive if "://" in archive or "::" in archive else os.path.abspath(os.path.expanduser(archive))
        }
    return factory_of(Factory(kind, (), options))


def for_instance(fs: Any) -> Callable[[], Plugin]:
    return factory_of(Factory.of(fs))


def for_chain(url: str, options: dict[str, Any]) -> tuple[Callable[[], Plugin], str]:
    """Also the folder that the chain names, which becomes the scheme's root."""
    *wrappers, last = url.split("::")
    if not last:
        raise ValueError("a chained URL must end with the URL of a store, as in zip::s3://bucket/a.zip")
    for link in wrappers:
        _class_of(link.partition("://")[0])
    protocol, keywords, folder = urls.split_chain(url, options)
    return for_protocol(protocol, keywords), folder


def factory_of(factory: Factory) -> Callable[[], Plugin]:
    if _HTTP in map(full_name, factory.kind.__mro__) and "http" in factory.kind.protocol:
        raise TypeError('an HTTPFileSystem does not say whether to use TLS; pass "http" or "https", and headers=')
    module, _, name = _ADAPTERS.get(full_name(factory.kind), _GENERIC).partition(":")
    adapter = getattr(importlib.import_module(module), name)
    if check := getattr(adapter, "check", None):
        check(factory)
    return partial(adapter, factory)


def _class_of(name: str, options: dict[str, Any] | None = None) -> Any:
    if name in ("sftp", "ssh") and (kind := _paramiko_class(name, options or {})):
        return kind
    try:
        return fsspec.get_filesystem_class(name)
    except ImportError as error:
        raise tffs.RegistrationError(f"fsspec knows {name!r}, but a package is missing: {error}") from error
    except ValueError:
        close = difflib.get_close_matches(name.lower(), fsspec.available_protocols(), 1)
        hint = f"did you mean {close[0]!r}?" if close else "`tffs schemes` lists the plugins"
        raise tffs.RegistrationError(
            f"{name!r} is neither an installed plugin nor an fsspec protocol; {hint}"
        ) from None


def _paramiko_class(name: str, options: dict[str, Any]) -> Any:
    """Installing sshfs takes over the names `sftp` and `ssh`. It gets them only for keywords that paramiko lacks."""
    if not importlib.util.find_spec("paramiko"):
        return None
    from fsspec.implementations.sftp import SFTPFileSystem

    if not fsspec.get_filesystem_class(name).__module__.startswith("sshfs."):
        return None
    from asyncssh import SSHClientConnectionOptions

    try:
        factory_of(Factory(SFTPFileSystem, (), options))
    except TypeError:
        known = {*inspect.signature(SSHClientConnectionOptions.prepare).parameters, *_SSHFS_KEYWORDS}
        if options.keys() <= known:
            return None
    return SFTPFileSystem
