"""Moving a model that is several files, so that a save which is cut short never leaves a mix of two models.

Sharded weights and an unzipped model each have one JSON file that a loader reads first, here called the index. A store
can only replace one file at a time, so an existing model is replaced in four steps:

1. The new files are uploaded to a hidden folder beside the index. A failure here leaves the old model as it was.
2. The index is replaced by a pointer to that folder. From now on `download` takes the new model from there, and any
   other reader fails on the pointer instead of loading a mix.
3. The files are copied to their own names, and the index last.
4. The hidden folder is removed.
"""

import contextlib
import errno
import json
import logging
import re
import uuid
from collections.abc import Callable, Iterable
from typing import Any

from tffs.core import paths
from tffs.errors import cause_of
from tffs.files import copying
from tffs.files.locations import LocalLocation, Location

log = logging.getLogger("tffs")

Parts = Callable[[Location, str, bytes], Iterable[str]]
"""From a model's folder, its index's name and that file's content, the names of its other files and directories."""

_POINTER_KEY = "tffs: a save is unfinished, and the whole model is in the folder"
_HIDDEN_FOLDER = re.compile(r"\.tffs-save-[0-9a-f]{32}")


def upload(local: LocalLocation, folder: Any, index: str) -> None:
    """Make `folder` hold the model whose files are in `local`. Its other files are left alone."""
    others = [name for name in local.children() if name != index]
    try:
        old_index = _read(folder / index)
    except (FileNotFoundError, PermissionError):  # S3 denies a missing key to a user who may not list.
        _copy(local, folder, others)
        _copy(local, folder, [index])
        return
    hidden = folder / f".tffs-save-{uuid.uuid4().hex}"
    try:
        _copy(local, hidden, [*others, index])
    except BaseException:
        _remove(hidden)
        raise
    pointer = (folder / index).create()
    pointer.write(json.dumps({_POINTER_KEY: hidden.name}).encode())
    pointer.publish()
    entries = copying.plan_each(local, folder, others)
    if hidden.shares_object_store(folder):
        # The store can copy what it already has. The plan is the local one, so that nothing needs listing.
        entries = [
            copying.Entry(hidden / entry.source.path.removeprefix(f"{local.path}/"), entry.target, entry.stat)
            for entry in entries
        ]
    copying.copy_all(entries)
    _copy(local, folder, [index])
    _remove(hidden)
    if unfinished := _pointed_at(old_index):
        _remove(folder / unfinished)


def download(folder: Location, local: LocalLocation, index: str, parts: Parts) -> None:
    """Copy the model in `folder` to `local`."""
    before, content = (folder / index).stat(), _read(folder / index)
    source = folder
    if unfinished := _pointed_at(content):
        source = folder / unfinished
        log.warning("tffs: the last save of %s has not finished, so the model is read from %s", folder / index, source)
        content = _read(source / index)
    names = list(parts(source, index, content))
    for name in names:
        if name in paths.UNREACHABLE or "/" in name:
            raise OSError(errno.EINVAL, f"it names {name!r}, which is not a file beside it", str(source / index))
    _copy(source, local, [*names, index])
    if (folder / index).stat() != before:
        raise OSError(
            errno.ESTALE, "the model was replaced while it was being read; load it again", str(folder / index)
        )


def _copy(source: Location, target: Location, names: list[str]) -> None:
    copying.copy_all(copying.plan_each(source, target, names))


def _read(file: Location) -> bytes:
    with file.open() as stream:
        return stream.read()


def _pointed_at(index_content: bytes) -> str | None:
    with contextlib.suppress(ValueError, LookupError, TypeError):
        if _HIDDEN_FOLDER.fullmatch(name := json.loads(index_content)[_POINTER_KEY]):
            return str(name)
    return None


def _remove(hidden: Any) -> None:
    try:
        hidden.call("delete_recursively")
    except FileNotFoundError:
        pass
    except (OSError, NotImplementedError) as error:
        log.warning("tffs: %s is no longer needed, and could not be removed: %s", hidden, cause_of(error))
