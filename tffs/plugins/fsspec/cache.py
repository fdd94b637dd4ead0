"""`filecache`, `simplecache` and `blockcache`: what was read from a remote store is kept on a local disk.

fsspec's own layers take a download that broke off for the whole file, and serve a replaced file for ever. So tffs reads
their settings, and keeps whole blocks under the name of the version that they came from.
"""

import contextlib
import hashlib
import os
import shutil
import tempfile
import threading
import time
import uuid
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tffs
from tffs.plugins import fsspec as adapters
from tffs.plugins.fsspec.factory import Factory
from tffs.plugins.http import Http, Https
from tffs.plugins.network.sequential_reader import holding

_BLOCK = 4 << 20
_LOCKS = 64
_CLOCK_STEP = 2  # Seconds within which a server's mtime may not show a second write.


def build(factory: Factory) -> adapters.Plugin:
    plugin: Any = _target(factory)()
    cache = _Cache(plugin, factory.keywords)
    plugin.read_into, plugin.open_reader = cache.read_into, None
    return plugin  # type: ignore[no-any-return]


def _target(factory: Factory) -> Callable[[], adapters.Plugin]:
    keywords = factory.keywords
    protocol, options = keywords.get("target_protocol"), keywords.get("target_options") or {}
    if keywords.get("compression"):
        raise ValueError("tffs does not decompress in a cache; give compression_type= to the dataset")
    if keywords.get("fs") is not None:
        fs = keywords["fs"]
        return adapters.factory_of(Factory(type(fs), fs.storage_args, fs.storage_options, fs, factory.process))
    if not protocol:
        raise TypeError("a cache needs target_protocol= or fs=, the store that it stands in front of")
    if protocol in ("http", "https"):
        Http.check_options(options)
        return lambda: (Https if protocol == "https" else Http)(**options)
    return adapters.for_protocol(protocol, options)


build.check = _target  # type: ignore[attr-defined]


class _Cache:
    def __init__(self, plugin: Any, keywords: dict[str, Any]) -> None:
        self._stat, self._read, self._read_into = plugin.stat, plugin.read, plugin.read_into
        self._open_reader = plugin.open_reader
        storage = keywords.get("cache_storage", "TMP")
        if storage == "TMP":
            storage = tempfile.mkdtemp(prefix="tffs-cache-")
            weakref.finalize(self, _remove, storage, os.getpid())
        self._folder = Path(storage[-1] if isinstance(storage, list | tuple) else storage).expanduser().absolute()
        fs = keywords.get("fs")
        store = (type(fs), fs.storage_args, fs.storage_options) if fs is not None else keywords.get("target_options")
        self._store = repr((keywords.get("target_protocol"), store))
        self._locks = [threading.Lock() for _ in range(_LOCKS)]

    def read_into(self, path: str, offset: int, buffer: memoryview) -> tuple[int, tffs.Stat]:
        stat: tffs.Stat = self._stat(path)
        if stat.is_dir or offset >= stat.size:
            return 0, stat
        index, skip = divmod(offset, _BLOCK)
        wanted = buffer[: min(_BLOCK - skip, stat.size - offset)]
        version = self._folder / _digest(self._store, path) / _digest(stat)
        with holding(self._locks[hash((path, index)) % _LOCKS]):
            if _load(version / str(index), skip, wanted):
                return len(wanted), stat
            # A copy is kept only if the next write is sure to change the version.
            is_settled = stat.version or stat.mtime % 1 or abs(time.time() - stat.mtime) > _CLOCK_STEP
            block, seen = self._fetch(path, index, stat, version if is_settled else None)
        data = block[skip : skip + len(wanted)]
        wanted[: len(data)] = data
        return len(data), seen

    def _fetch(self, path: str, index: int, stat: tffs.Stat, version: Path | None) -> tuple[memoryview, tffs.Stat]:
        """Block `index`, and the version that the store has after giving it."""
        try:
            reader = self._open_reader(path)
        except NotImplementedError:
            reader = None
        # A store without ranges is read in one pass.
        indexes = range(index if not version else 0, -(-stat.size // _BLOCK) if version else index + 1)
        with contextlib.closing(reader) if reader else contextlib.nullcontext():
            for each in indexes if reader else [index]:
                block = self._download(path, reader, each * _BLOCK, min(_BLOCK, stat.size - each * _BLOCK))
                if each == index:
                    wanted = block
                if (seen := self._stat(path)) != stat:
                    return wanted if each >= index else block[:0], seen
                if version and len(block) == min(_BLOCK, stat.size - each * _BLOCK):
                    _save(version, each, block)
        return wanted, stat

    def _download(self, path: str, reader: tffs.Reader | None, offset: int, size: int) -> memoryview:
        block, count = memoryview(bytearray(size)), 0
        while count < size and (more := self._read_some(path, reader, offset + count, block[count:])):
            count += more
        return block[:count]

    def _read_some(self, path: str, reader: tffs.Reader | None, offset: int, buffer: memoryview) -> int:
        if reader:
            return reader.read_into(offset, buffer)
        with contextlib.suppress(NotImplementedError):
            return int(self._read_into(path, offset, buffer)[0])
        data = self._read(path, offset, len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _load(block: Path, skip: int, buffer: memoryview) -> bool:
    try:
        with block.open("rb") as file:
            file.seek(skip)
            return file.readinto(buffer) == len(buffer)
    except OSError:
        return False


def _save(version: Path, index: int, block: memoryview) -> None:
    """Other processes may share the folder, so a block appears whole or not at all."""
    partial = version / f"{index}.{uuid.uuid4().hex}"
    try:
        if not version.is_dir():
            version.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            for older in version.parent.iterdir():
                if older != version:
                    shutil.rmtree(older, ignore_errors=True)
            version.mkdir(exist_ok=True)
        partial.write_bytes(block)
        partial.replace(version / str(index))
    except FileNotFoundError:
        pass  # Another process has seen a newer version.
    except OSError as error:
        with contextlib.suppress(OSError):
            partial.unlink()
        problem = f"cannot write to cache_storage {version.parent.parent}: {error.strerror}"
        raise tffs.StatusError(tffs.Code.RESOURCE_EXHAUSTED, problem) from error


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def _remove(folder: str, pid: int) -> None:
    if pid == os.getpid():
        shutil.rmtree(folder, ignore_errors=True)
