"""Checking what a plugin returns, so that a mistake in it is an error and never wrong bytes."""

from typing import Any

from tffs.base import Reader, Stat
from tffs.errors import Code, StatusError


def checked_stat(stat: Any) -> Stat:
    if not isinstance(stat, Stat):
        raise StatusError(Code.INTERNAL, f"the plugin gave {type(stat).__name__} where a tffs.Stat belongs")
    if not hasattr(stat.size, "__index__") or stat.size < 0:
        raise StatusError(Code.INTERNAL, f"the plugin gave the size {stat.size!r}")
    return stat


def checked_count(count: Any, asked: int) -> int:
    if not isinstance(count, int) or not 0 <= count <= asked:
        raise StatusError(Code.INTERNAL, f"the plugin returned {count!r} bytes when asked for {asked}")
    return count


def read_into(plugin: Any, path: str, offset: int, buffer: memoryview) -> tuple[int, Stat | None]:
    count, stat = plugin.read_into(path, offset, buffer)
    return checked_count(count, len(buffer)), checked_stat(stat)


def read(plugin: Any, path: str, offset: int, buffer: memoryview) -> tuple[int, Stat | None]:
    data = plugin.read(path, offset, len(buffer))
    if not isinstance(data, bytes | bytearray | memoryview):
        raise StatusError(Code.INTERNAL, f"the plugin's read() must return bytes, not {type(data).__name__}")
    count = checked_count(len(data), len(buffer))
    buffer[:count] = data
    return count, None


def read_handle(file: Reader, offset: int, buffer: memoryview) -> tuple[int, Stat | None]:
    return checked_count(file.read_into(offset, buffer), len(buffer)), None
