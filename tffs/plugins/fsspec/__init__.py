"""Any fsspec filesystem as a plugin: choosing the adapter that knows its traps."""

import difflib
import importlib
import inspect
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import fsspec

import tffs
from tffs.plugins.fsspec.factory import FSSPEC_KEYWORDS, Factory
from tffs.plugins.keywords import refuse_unknown

Plugin = tffs.Filesystem | tffs.ObjectStore

# By name, so that no backend's dependencies are imported for another.
_ADAPTERS = {
    "fsspec.implementations.cached.CachingFileSystem": "tffs.plugins.fsspec.cache:build",
    "fsspec.implementations.ftp.FTPFileSystem": "tffs.plugins.fsspec.ftp:Ftp",
    "fsspec.implementations.sftp.SFTPFileSystem": "tffs.plugins.fsspec.sftp:Sftp",
    "fsspec.implementations.tar.TarFileSystem": "tffs.plugins.fsspec.archive:Tar",
    "fsspec.implementations.zip.ZipFileSystem": "tffs.plugins.fsspec.archive:Zip",
    "fsspec.implementations.local.LocalFileSystem": "tffs.plugins.fsspec.built_in:local",
    "fsspec.implementations.webhdfs.WebHDFS": "tffs.plugins.fsspec.built_in:webhdfs",
    "adlfs.spec.AzureBlobFileSystem": "tffs.plugins.fsspec.built_in:azure",
    "s3fs.core.S3FileSystem": "tffs.plugins.fsspec.built_in:s3",
    "fsspec.spec.AbstractFileSystem": "tffs.plugins.fsspec.generic:build",
}
# These take any keyword and drop it, so a mistyped `read_only` would go unnoticed.
_CLOSED = ("cached", "dirfs", "ftp", "local", "tar", "zip")
_HTTP = "fsspec.implementations.http.HTTPFileSystem"


def for_protocol(name: str, options: dict[str, Any]) -> Callable[[], Plugin]:
    kind = _class_of(name)
    try:
        inspect.signature(kind.__init__).bind(None, **options)
    except TypeError as error:
        raise TypeError(f"fsspec's {name!r} filesystem: {error}") from None
    if kind.__module__.rpartition(".")[2] in _CLOSED and kind.__module__.startswith("fsspec."):
        known = {keyword for base in kind.__mro__ for keyword in inspect.signature(base.__init__).parameters}
        known |= {"verify"} if name == "ftp" else set()  # fsspec's class cannot check a certificate.
        refuse_unknown(name, options, [*known - {"storage_options"}, *FSSPEC_KEYWORDS])
    if isinstance(port := options.get("port"), str) and port.isdecimal():
        options = options | {"port": int(port)}  # `${PORT}` in a config file is text.
    if isinstance(archive := options.get("fo"), str | os.PathLike) and not options.get("target_protocol"):
        # It is opened later, perhaps from another working directory.
        archive = os.fspath(archive)
        options = options | {"fo": archive if "://" in archive else os.path.abspath(os.path.expanduser(archive))}
    return factory_of(Factory(kind, (), options))


def for_instance(fs: Any) -> Callable[[], Plugin]:
    return factory_of(Factory.of(fs))


def factory_of(factory: Factory) -> Callable[[], Plugin]:
    names = [f"{base.__module__}.{base.__qualname__}" for base in factory.kind.__mro__]
    if _HTTP in names:
        raise TypeError('an HTTPFileSystem does not say whether to use TLS; pass "http" or "https", and headers=')
    module, _, name = next(_ADAPTERS[name] for name in names if name in _ADAPTERS).partition(":")
    adapter = getattr(importlib.import_module(module), name)
    if check := getattr(adapter, "check", None):
        check(factory)
    return partial(adapter, factory)


def _class_of(name: str) -> Any:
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
