"""The TOML file that `TFFS_CONFIG` names, as bindings and cache settings that are checked but not yet in force."""

import codecs
import contextlib
import os
import re
import sys
from collections.abc import Callable
from typing import Any

from tffs.core.cache import settings as cache_settings
from tffs.core.truth import truth_of
from tffs.errors import RegistrationError, StatusError, redact
from tffs.schemes import registry

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_LARGEST = 1 << 20
_REFERENCE = re.compile(r"\$\$\{|\$\{(?:(?P<name>[A-Za-z_][A-Za-z0-9_]*)\})?")
# A variable is text, and these options of any scheme are not.
_TYPED_OPTIONS: dict[str, tuple[Callable[[str], object], str]] = {
    "timeout": (float, "a number of seconds"),
    "retries": (int, "a whole number"),
    "read_only": (truth_of, "true or false"),
}


def configured() -> dict[str, registry.Binding]:
    return load(path) if (path := _path()) else {}


def configured_caches() -> list[cache_settings.CacheSettings]:
    if not (path := _path()):
        return []
    try:
        tables = _parse(path).get("caches", [])
        if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
            raise ValueError("each cache must be a table, written [[caches]] with two pairs of brackets")
        return [_cache(table, f"caches[{index}]") for index, table in enumerate(tables)]
    except ValueError as error:
        raise RegistrationError(f"{path} (TFFS_CONFIG): {error}") from None


def _path() -> str:
    return os.path.expanduser(os.environ.get("TFFS_CONFIG", "").strip())


def load(path: str) -> dict[str, registry.Binding]:
    try:
        schemes = _schemes(_parse(path))
        return {name: _binding(name, table, path) for name, table in schemes.items()}
    except ValueError as error:
        raise RegistrationError(f"{path} (TFFS_CONFIG): {error}") from None


def _parse(path: str) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            content = file.read(_LARGEST + 1)
    except OSError as error:
        raise ValueError(f"cannot read the file: {error.strerror}") from None
    if len(content) > _LARGEST:
        raise ValueError("the file is larger than 1 MB")
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return tomllib.loads(content.decode("utf-16" if is_utf16 else "utf-8-sig"))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not Unicode text; save the file as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        remedy = "; save the file as UTF-8" if b"\0" in content and not is_utf16 else ""
        raise ValueError(f"not valid TOML: {error}{remedy}") from None


def _schemes(document: dict[str, Any]) -> dict[str, Any]:
    if unknown := [key for key in document if key not in ("schemes", "caches")]:
        raise ValueError(f"unknown key {unknown[0]!r}; every setting belongs in a table [schemes.NAME] or [[caches]]")
    if not isinstance(schemes := document.get("schemes", {}), dict):
        raise ValueError("schemes must hold tables, written [schemes.NAME]")
    return schemes


def _binding(scheme: str, table: Any, path: str) -> registry.Binding:
    place = f"schemes.{scheme}"
    if not isinstance(table, dict):
        raise ValueError(f"{place} must be a table, written [{place}]")
    expanded: dict[str, str] = {}
    keywords = _expand(table, place, expanded)
    for option, (parse, expected) in _TYPED_OPTIONS.items():
        if isinstance(written := table.get(option), str) and "${" in written:
            text, keywords[option] = keywords[option], None
            with contextlib.suppress(ValueError):
                keywords[option] = parse(text)
            if keywords[option] is None:
                raise ValueError(f"{place}.{option} must be {expected}, which {written!r} does not give")
    plugin = keywords.pop("plugin", scheme)
    if not isinstance(plugin, str):
        raise ValueError(f"{place}.plugin must be a string, not {type(plugin).__name__}")
    if table.get("root") and not keywords["root"]:
        raise ValueError(f"{place}.root expands to nothing, which would mount the whole store")
    try:
        return registry.prepare(scheme, plugin, keywords, origin=path)
    except (TypeError, ValueError, RegistrationError, StatusError) as error:
        message = str(error)
        for value, name in expanded.items():  # A variable may hold a secret.
            message = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", f"${{{name}}}", message)
        if "plugin" not in table and isinstance(error, RegistrationError):
            message += '; to name one, add plugin = "NAME"'
        raise ValueError(f"[{place}]: {redact(message)}") from None


def _cache(table: dict[str, Any], place: str) -> cache_settings.CacheSettings:
    keywords = _expand(table, place, {})
    if unknown := [key for key in keywords if key not in cache_settings.KEYWORDS]:
        raise ValueError(f"{place}: unknown key {unknown[0]!r}; the keys are {', '.join(cache_settings.KEYWORDS)}")
    if "prefix" not in keywords:
        raise ValueError(f'{place} must say what to cache, as in prefix = "s3://bucket/images"')
    if isinstance(ttl := keywords.get("ttl"), str) and ttl.isdecimal():
        keywords["ttl"] = int(ttl)  # `${TTL}` is text.
    try:
        return cache_settings.checked(**keywords)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{place}: {error}") from None


def _expand(value: Any, place: str, expanded: dict[str, str]) -> Any:
    """Replace `${NAME}` in every string value, and note in `expanded` where each text came from."""

    def replace(match: re.Match[str]) -> str:
        if match[0] == "$${":
            return "${"
        if not (name := match["name"]):
            raise ValueError(f"{place}: `${{` must begin `${{NAME}}`; write `$${{` for the characters themselves")
        if (text := os.environ.get(name)) is None:
            raise ValueError(f"{place}: the environment variable {name} is not set")
        if text:
            expanded[text] = name
        return text

    if isinstance(value, dict):
        return {key: _expand(item, f"{place}.{key}", expanded) for key, item in value.items()}
    if isinstance(value, list):
        return [_expand(item, f"{place}[{index}]", expanded) for index, item in enumerate(value)]
    return _REFERENCE.sub(replace, value) if isinstance(value, str) else value
