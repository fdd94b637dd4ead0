"""Moving a model that is several files, so that no load ever gives a mix of two models.

Sharded weights and an unzipped model each have one JSON file that a loader reads first, here called the index. tffs
adds the other files' checksums to it, under a key that Keras ignores, and `download` accepts only files that match.

A store can only replace one file at a time, so an existing model is replaced in four steps:

1. The new files are uploaded to a hidden folder beside the index. A failure here leaves the old model as it was.
2. The index is replaced by a pointer to that folder. From now on `download` takes the new model from there, and any
   other reader fails on the pointer instead of loading a mix.
3. The files are copied to their own names, and the index last.
4. The hidden folder is removed.

Two saves that overlap can mix their files in step 3. So a save that sees another's hidden folder keeps its own, which
its index names and `download` falls back on, and only marks it as finished. A later save removes the folders that were
finished before it began. One that is not finished may belong to a save that still runs, so it is left for a day.
"""

import contextlib
import errno
import json
import logging
import os
import re
import secrets
import time
import zlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from tffs.core import paths
from tffs.core.calls import tasks
from tffs.errors import Code, StatusError, cause_of
from tffs.files import copying
from tffs.files.locations import Location
from tffs.files.os_errors import changed
from tffs.files.plan import Plan, Step

log = logging.getLogger("tffs")

Parts = Callable[[Location, str, bytes], Iterable[str]]
"""From a model's folder, its index's name and that file's content, the names of its other files and directories.

It is asked only about an index that has no checksums, such as one that Keras wrote without tffs.
"""

Checksums = dict[str, int | None]
"""The CRC-32 of each file by its relative path, or None if any content will do. A directory's path ends in a slash."""

METADATA = "metadata.json"
"""It has no checksum. Keras never loads it, and its date differs between workers that save the same model."""

_POINTER_KEY = "tffs: a save is unfinished, and the whole model is in the folder"
_CHECKSUMS_KEY = "tffs_checksums"
_FOLDER_KEY = "tffs_folder"
_HIDDEN_FOLDER = re.compile(r"\.tffs-save-[0-9a-f]{32}")
_FINISHED = "finished"
_LONGEST_SAVE = 24 * 3600


def upload(local: Location, folder: Location, index: str) -> None:
    """Make `folder` hold the model whose files are in `local`. Its other files are left alone."""
    hidden = folder / f"{_hidden_prefix(index)}{int(time.time()):08x}{secrets.token_hex(8)}"
    additions = {_CHECKSUMS_KEY: _checksums(local, index), _FOLDER_KEY: hidden.name}
    _write(local / index, _fields((local / index).read()) | additions)
    try:
        old_index = (folder / index).read()
    except (FileNotFoundError, PermissionError) as error:
        # A user who is denied may be replacing a model, but could neither copy from a hidden folder nor remove it. The
        # pointer then leads nowhere, and only keeps every reader from loading a mix.
        if isinstance(error, PermissionError):
            _write(folder / index, {_POINTER_KEY: hidden.name})
        _copy(local, folder, [name for name in local.children() if name != index])
        _copy(local, folder, [index])
        return
    obsolete = {name for name in _hidden_folders(folder, index) if _is_over(folder, name, index)}
    # An earlier release chose its folder's name at random, so the pointer is all that ties that folder to this model.
    if (pointed_at := _folder_named(old_index, _POINTER_KEY)) and not pointed_at.startswith(_hidden_prefix(index)):
        obsolete.add(pointed_at)
    _replace(local, folder, index, hidden)
    try:
        if _hidden_folders(folder, index) - obsolete - {hidden.name}:
            _write(hidden / _FINISHED, {})
        else:
            obsolete.add(hidden.name)
    except OSError as error:  # The model is stored, so the save has not failed.
        log.warning("tffs: %s is left for a later save to remove: %s", hidden, cause_of(error))
    for name in obsolete:
        _remove(folder / name)


def _replace(local: Location, folder: Location, index: str, hidden: Location) -> None:
    """Steps 1 to 3."""
    others = [name for name in local.children() if name != index]
    try:
        _copy(local, hidden, [*others, index])
    except BaseException:
        _remove(hidden)
        raise
    _write(folder / index, {_POINTER_KEY: hidden.name})
    plan = Plan().add_each(local, folder, others)
    if folder.is_on_object_store:
        # The store can copy what it already has. The plan is the local one, so that nothing needs listing.
        plan.steps = [
            Step(hidden / os.path.relpath(step.source.path, local.path), step.target, replace(step.stat, version=None))
            for step in plan.steps
        ]
    copying.copy(plan)
    _copy(local, folder, [index])


def forget_checksum(folder: Location, index: str, name: str) -> None:
    """Let the model in `folder`, if there is one, take any content for its file `name`."""
    with contextlib.suppress(FileNotFoundError, PermissionError):
        if (fields := _fields((folder / index).read())).get(_CHECKSUMS_KEY, {}).get(name) is not None:
            fields[_CHECKSUMS_KEY][name] = None
            _write(folder / index, fields)


def download(folder: Location, local: Location, index: str, parts: Parts) -> None:
    """Copy the model in `folder` to `local`. Only a missing index raises `FileNotFoundError`."""
    before, content = (folder / index).stat(), (folder / index).read()

    def check_index_is_unchanged() -> None:
        if (folder / index).stat() != before or (folder / index).read() != content:
            raise changed(folder / index, "the model was replaced while it was being read; load it again")

    sources = [folder]
    if unfinished := _folder_named(content, _POINTER_KEY):
        sources = [folder / unfinished]
    elif kept := _folder_named(content, _FOLDER_KEY):
        sources.append(folder / kept)
    faults = []
    for source in sources:
        try:
            is_verified = _fetch(source, local, index, content if source is folder else (source / index).read(), parts)
        except (FileNotFoundError, PermissionError, _MismatchError) as fault:  # S3 may deny a missing key.
            check_index_is_unchanged()
            faults.append(fault)
            continue
        if not is_verified:
            check_index_is_unchanged()
        if source is not folder:
            log.warning("tffs: a save of %s is unfinished or met another, so %s is read", folder / index, source)
        return
    if isinstance(faults[0], PermissionError):
        raise faults[0]
    reason = "its last save has not finished" if unfinished else faults[0]
    raise StatusError(Code.DATA_LOSS, f"{folder / index} is not a whole model: {reason}")


class _MismatchError(Exception):
    """A file is not the one that its index was saved with."""


def _fetch(source: Location, local: Location, index: str, content: bytes, parts: Parts) -> bool:
    """Download the files of the index that has this `content`, and return whether it has checksums for them."""
    recorded: Checksums = _fields(content).get(_CHECKSUMS_KEY, {})
    names = list(recorded or parts(source, index, content))
    for name in names:
        if any(part in paths.UNREACHABLE for part in name.removesuffix("/").split("/")):
            raise OSError(errno.EINVAL, f"it names {name!r}, which is not a file beside it", str(source / index))
        if name.endswith("/"):
            (local / name).makedirs()
    _copy(source, local, [name for name in names if not name.endswith("/")])
    found = _checksums(local, index) if recorded else {}
    for name, checksum in recorded.items():
        if checksum is not None and found.get(name) != checksum:
            raise _MismatchError(
                f"{name} is from another save. If it was replaced on purpose, remove {_CHECKSUMS_KEY} from {index}"
            )
    Path(local.path, index).write_bytes(content)
    return bool(recorded)


def _checksums(local: Location, index: str) -> Checksums:
    def entry(path: Path) -> tuple[str, int | None]:
        name, checksum = str(path.relative_to(local.path)), 0
        if path.is_dir():
            return f"{name}/", None
        with path.open("rb") as file:
            while piece := file.read(1 << 20):
                checksum = zlib.crc32(piece, checksum)
        return name, None if name == METADATA else checksum

    return dict(tasks.each(entry, sorted(set(Path(local.path).rglob("*")) - {Path(local.path, index)})))


def _hidden_prefix(index: str) -> str:
    """Several models may share a folder. The rest of a hidden folder's name is its save's time, and a random number."""
    return f".tffs-save-{zlib.crc32(index.encode(errors='surrogateescape')):08x}"


def _hidden_folders(folder: Location, index: str) -> set[str]:
    try:
        names = folder.children()
    except (PermissionError, NotImplementedError):
        return set()
    return {name for name in names if _HIDDEN_FOLDER.fullmatch(name) and name.startswith(_hidden_prefix(index))}


def _is_over(folder: Location, hidden: str, index: str) -> bool:
    began = int(hidden.removeprefix(_hidden_prefix(index))[:8], 16)
    return time.time() - began > _LONGEST_SAVE or (folder / hidden / _FINISHED).find() is not None


def _copy(source: Location, target: Location, names: list[str]) -> None:
    copying.copy(Plan().add_each(source, target, names))


def _write(file: Location, fields: dict[str, Any]) -> None:
    with file.create() as draft:
        draft.write(json.dumps(fields).encode())


def _fields(index_content: bytes) -> dict[str, Any]:
    """Nothing for a file that is no JSON object, about which Keras has its own words."""
    with contextlib.suppress(ValueError):
        if isinstance(fields := json.loads(index_content), dict):
            return fields
    return {}


def _folder_named(index_content: bytes, key: str) -> str | None:
    name = str(_fields(index_content).get(key))
    return name if _HIDDEN_FOLDER.fullmatch(name) else None


def _remove(hidden: Location) -> None:
    try:
        hidden.call("delete_recursively")
    except FileNotFoundError:
        pass
    except (OSError, NotImplementedError) as error:
        log.warning("tffs: %s is no longer needed, and could not be removed: %s", hidden, cause_of(error))
