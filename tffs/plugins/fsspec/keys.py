"""An fsspec filesystem over flat keys, such as a client of S3 or Google Cloud Storage.

fsspec hides the keys `path/` that mark directories, and backends differ in whether they can write or delete one.
"""

import contextlib
import errno
import json
from typing import Any, BinaryIO

import tffs
from tffs.plugins.fsspec import traits
from tffs.plugins.fsspec.errors import MissingBucketError
from tffs.plugins.fsspec.files import Files
from tffs.plugins.fsspec.instances import Instances
from tffs.plugins.fsspec.stat import stat_of

_LARGEST_PROBE = 10
"""A listing with a limit this small asks whether a directory has entries or a marker, and deletes nothing below it."""


class Keys(Files, tffs.ObjectStore):
    def __init__(self, instances: Instances, folder: str) -> None:
        super().__init__(instances, folder)
        fs = self._first
        self.bucket_depth = int(traits.has_buckets(fs) and traits.unwrapped(fs) is fs and not folder)
        self._keeps_final_slash = traits.key_of(fs, "bucket/key/") == "key/"

    def stat(self, path: str, /) -> tffs.Stat:
        if (stat := super().stat(path)).is_dir:
            raise FileNotFoundError("no such key")
        return stat

    def list_page(self, prefix: str, delimited: bool, token: str | None, limit: int, /) -> tffs.Page:
        """One directory a page. The token holds the directories that are still to be listed."""
        *pending, directory = json.loads(token) if token else [prefix.rpartition("/")[0]]
        base, entries = f"{directory}/" if directory else "", {}
        listed = self._list_directory(directory)
        for name, info in listed:
            if not name or not (base + name).startswith(prefix):
                continue
            stat = stat_of(info)
            if not stat.is_dir and not info["name"].endswith("/"):
                entries[base + name] = stat
            elif delimited:
                entries[f"{base}{name}/"] = stat
            else:
                pending.append(base + name)
        may_be_deleted = not delimited and limit > _LARGEST_PROBE
        if base.startswith(prefix) and self._is_marked(directory, listed, may_be_deleted):
            entries[base] = tffs.Stat()
        return tffs.Page(entries=sorted(entries.items()), token=json.dumps(pending) if pending else None)

    def _list_directory(self, directory: str) -> list[tuple[str, Any]]:
        try:
            return self._list(directory)
        except MissingBucketError:
            raise
        except FileNotFoundError:
            is_bucket = self.bucket_depth and directory and "/" not in directory
            if is_bucket and not self._quirks.hides_empty_bucket:
                raise
            return []

    def _is_marked(self, directory: str, listed: list[tuple[str, Any]], may_be_deleted: bool) -> bool:
        """Whether to report the key `directory/`."""
        if not directory or directory.count("/") < self.bucket_depth:
            return False
        if any(name for name, _ in listed):
            # A backend may hide the marker, or write one when the last file goes. Deleting an absent one does no harm.
            shows_marker = any(not name and not stat_of(info).size for name, info in listed)
            return shows_marker or (may_be_deleted and self._has("rmdir"))
        return self._is_directory(directory)

    def _is_directory(self, path: str) -> bool:
        return bool((stat := self._find(path)) and stat.is_dir)

    def put(self, key: str, data: BinaryIO, /) -> None:
        if not key.endswith("/") or self._keeps_final_slash:
            self._store(key, data)
        elif self._quirks.mkdir_writes_marker:
            full = self._full(key[:-1])
            with self._borrow() as fs:
                fs.mkdir(full, create_parents=True)  # tffs marks the levels of a path all at once.
        else:
            # The backend would drop the final slash, so the directory is marked as Hadoop does it, which tffs reads.
            self._store(f"{key[:-1]}_$folder$", data)

    def delete(self, path: str, /) -> None:
        if path.endswith("/"):
            self._delete_marker(path[:-1])
        else:
            super().delete(path)

    def _delete_marker(self, directory: str) -> None:
        if self._keeps_final_slash:
            full = self._full(f"{directory}/")
            with contextlib.suppress(FileNotFoundError), self._borrow() as fs:
                fs.rm_file(full)
        if not self._is_directory(directory):
            return
        # What is left is a marker that only `rmdir` reaches, or a real folder in a hierarchical bucket.
        if any(name for name, _ in self._list_directory(directory)):
            # Some backends' `rmdir` would take the contents along.
            raise OSError(errno.ENOTEMPTY, "the directory is not empty")
        self._remove_directory(directory)
        if self._is_directory(directory):
            raise self._undeleted("directory's marker")
