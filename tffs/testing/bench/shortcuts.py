"""Naming the optional methods that would make a plugin faster."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tffs.base import Filesystem, ObjectStore
from tffs.core.calls import layer


class _Shortcut(NamedTuple):
    methods: tuple[str, ...]
    """A plugin that defines any of these needs no advice. The first is the one to recommend."""
    kind: type | tuple[type, ...]
    workload: str
    gain: str


_EITHER = (Filesystem, ObjectStore)
_SHORTCUTS = (
    _Shortcut(("read_into", "open_reader"), _EITHER, "small read", "one request would open and read a small file"),
    _Shortcut(("start_upload",), ObjectStore, "large write", "parts would go out in parallel while a file is written"),
    _Shortcut(("open_writer",), Filesystem, "large write", "a flush would send only the new bytes"),
    _Shortcut(("list_page",), ObjectStore, "listing", "a listing would not fetch every key below the directory"),
    _Shortcut(("copy", "rename"), ObjectStore, "checkpoint", "a rename would not download and upload the file"),
    _Shortcut(("delete_many", "delete_tree"), ObjectStore, "remove tree", "one request would remove 1,000 keys"),
    _Shortcut(("delete_tree",), Filesystem, "remove tree", "one request would remove the whole tree"),
)


def advice(plugin: Filesystem | ObjectStore, rows: Sequence[dict[str, Any]]) -> Iterator[dict[str, str]]:
    """For the workloads that were measured, the slowest first. A plugin that is not remote has no requests to save."""
    for row in sorted(rows, key=lambda row: row["seconds"], reverse=True) if plugin.remote else ():
        for methods, kind, workload, gain in _SHORTCUTS:
            is_lacking = isinstance(plugin, kind) and not any(layer.defines(plugin, method) for method in methods)
            if workload == row["name"] and is_lacking:
                yield {"method": methods[0], "workload": workload, "gain": gain}
