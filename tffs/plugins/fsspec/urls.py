"""Chained URLs such as `zip::s3://bucket/a.zip`, and sending the URL at the end of one through a tffs scheme."""

import os
from typing import Any

import fsspec
from fsspec.implementations.cached import CachingFileSystem
from fsspec.implementations.dirfs import DirFileSystem

import tffs

_PREFIX = "tffs+"


def split_chain(url: str, options: dict[str, Any]) -> tuple[str, dict[str, Any], str]:
    """The protocol of a chain's first link, the keywords for its filesystem, and the folder that the chain names in it.

    As in fsspec, a link takes its keywords from the option that has its protocol's name. The first also takes the rest.
    """
    link, _, rest = url.partition("::")
    protocol, _, folder = link.partition("://")
    later = {name: options[name] for name in map(_protocol_of, rest.split("::")) if rest and name in options}
    own = {name: value for name, value in options.items() if name not in later and name != protocol}
    own |= options.get(protocol, {})
    if not rest:
        return _last_link(link, own)
    kind = fsspec.get_filesystem_class(protocol)
    if issubclass(kind, CachingFileSystem | DirFileSystem):
        target, target_options, path = split_chain(rest, later)
        own |= {"target_protocol": target, "target_options": target_options}
        return (protocol, own | {"path": path}, folder) if issubclass(kind, DirFileSystem) else (protocol, own, path)
    target_options = later if "::" in rest else later.get(_protocol_of(rest), {})
    return protocol, own | {"fo": rest} | ({"target_options": target_options} if target_options else {}), folder


def through_scheme(url: str, options: dict[str, Any]) -> str:
    """Rewrite a URL or a chain so that fsspec reaches its last link through the tffs scheme of that name.

    It stays as it is if there is no such scheme, or if `options` hold fsspec's own settings for that link.
    """
    start, separator, last = url.rpartition("::")
    protocol = _protocol_of(last)
    has_settings = protocol in options if separator else bool(options)
    if has_settings or "://" not in last or not _is_scheme(protocol):
        return url
    if protocol == "memory" and fsspec.filesystem("memory").exists(last):
        return url  # fsspec has a store of its own under this name.
    return f"{start}{separator}{_register_view(protocol)}{last.removeprefix(protocol)}"


def _last_link(link: str, options: dict[str, Any]) -> tuple[str, dict[str, Any], str]:
    protocol = _protocol_of(link)
    if not options and _is_scheme(protocol):
        return _register_view(protocol), {}, link.partition("://")[2]
    kind = fsspec.get_filesystem_class(protocol)
    path = os.fspath(kind._strip_protocol(link)) if link != protocol else ""
    return protocol, kind._get_kwargs_from_urls(link) | options, path.removeprefix(f"{protocol}://")


def _protocol_of(link: str) -> str:
    """A link is a URL, the bare name of a protocol, or a local path."""
    name, separator, _ = link.partition("://")
    return name if separator or name.isalnum() else "file"


def _is_scheme(name: str) -> bool:
    try:
        tffs.filesystem(name)
    except tffs.RegistrationError:
        return False
    return True


def _register_view(scheme: str) -> str:
    """Give fsspec the scheme under a protocol name of its own, which leaves fsspec's `s3` and the like as they are."""
    name = _PREFIX + scheme
    if name not in fsspec.registry:
        view: Any = type(tffs.filesystem(scheme))

        def strip_protocol(path: Any) -> Any:
            return view._strip_protocol(path.removeprefix(f"{name}://") if isinstance(path, str) else path)

        prefixed = type(view.__name__, (view,), {"_strip_protocol": staticmethod(strip_protocol)})
        fsspec.register_implementation(name, prefixed, clobber=True)
    return name
