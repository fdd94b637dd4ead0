"""Finding out, without any I/O, what an fsspec filesystem implements and how it spells a path."""

import inspect
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.asyn import AsyncFileSystem
from fsspec.implementations.cached import CachingFileSystem
from fsspec.implementations.dirfs import DirFileSystem

# Their `mkdir` and `rmdir` create and delete buckets.
_BUCKET_PROTOCOLS = {"s3", "s3a", "gs", "gcs", "abfs", "az", "oss", "oci", "cos", "tos", "obs", "lakefs"}
_DECOMPRESSORS = {"gzip", "bz2", "lzma", "isal", "lz4", "zstandard", "compression", "backports", "zipfile"}
_ENDPOINT_ATTRIBUTES = {"gcsfs": "base", "huggingface_hub": "endpoint"}


def unwrapped(fs: Any) -> Any:
    """The filesystem that does the work behind fsspec's wrappers, which define every method."""
    while isinstance(fs, DirFileSystem | CachingFileSystem) or hasattr(fs, "sync_fs"):
        fs = fs.fs if isinstance(fs, DirFileSystem | CachingFileSystem) else fs.sync_fs
    return fs


def implementations(fs: Any, *methods: str) -> list[Any]:
    """The backend's own definitions of these methods, plain or asynchronous. What it inherits may do nothing."""
    classes = [base for base in type(unwrapped(fs)).__mro__ if base not in (AbstractFileSystem, AsyncFileSystem)]
    names = [name for method in methods for name in (method, f"_{method}")]
    return [vars(base)[name] for base in classes for name in names if name in vars(base)]


def implements(fs: Any, *methods: str) -> bool:
    return bool(implementations(fs, *methods))


def takes_keyword(fs: Any, method: str, keyword: str) -> bool:
    """Whether the backend's own method names this keyword. One that only reaches `**kwargs` may be ignored."""
    return any(keyword in inspect.signature(each).parameters for each in implementations(fs, method) if callable(each))


def has_buckets(fs: Any) -> bool:
    protocol = unwrapped(fs).protocol
    return bool(_BUCKET_PROTOCOLS.intersection([protocol] if isinstance(protocol, str) else protocol))


def has_absolute_paths(fs: Any) -> bool:
    """Whether paths begin with a slash. A client of one host often shows that only in how it reads a URL."""
    if has_buckets(fs):
        return False
    if fs.root_marker == "/":
        return True
    url = "scheme://host/path"
    try:
        return bool(fs._get_kwargs_from_urls(url).get("host") == "host" and fs._strip_protocol(url) == "/path")
    except ValueError:
        return False


def is_decompressor(file: Any) -> bool:
    """Such a file says that it can seek, but goes back by starting again."""
    return type(file).__module__.partition(".")[0] in _DECOMPRESSORS


def key_of(fs: Any, path: str) -> str | None:
    """The key that an object store would use for `path`, if it tells."""
    return str(fs.split_path(path)[1]) if has_buckets(fs) and hasattr(fs, "split_path") else None


def endpoint_of(fs: Any, keywords: dict[str, Any]) -> str | None:
    """Text that differs between stores, or None if the environment or a config file might choose the store."""
    kind = f"{type(fs).__module__}.{type(fs).__qualname__}"
    if attribute := _ENDPOINT_ATTRIBUTES.get(kind.partition(".")[0]):
        return f"{kind} {url}" if (url := getattr(fs, attribute, None)) else None
    names_server = any(keywords.get(name) not in (None, "", "default") for name in ("host", "base_url"))
    return f"{kind} {sorted(keywords.items())}" if names_server else None
