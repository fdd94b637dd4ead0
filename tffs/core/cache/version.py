"""One version of one remote file, as this process has confirmed it, and the blocks that belong to it."""

import hashlib
import os
import time

from tffs.base import Stat
from tffs.core.cache import changes
from tffs.core.cache.disk import block
from tffs.core.cache.disk.block import Fingerprint, OpenBlock
from tffs.core.cache.disk.folder import Folder
from tffs.core.cache.settings import CacheSettings

_CLOCK_STEP_SECONDS = 2
_RUN = os.urandom(16)


def digest(*parts: object) -> bytes:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=block.TAG_SIZE).digest()


def tag_for(path: str, stat: Stat, secret: bytes) -> bytes:
    """What marks a block as part of this version. Any process that sees the same version computes the same tag.

    If the next write might leave the `Stat` as it is, the tag is random, and so it lasts only until the store is asked
    again. That is so without a version or a time, and for a time in whole seconds that may not have moved on yet.
    """
    if stat.version:
        return digest(secret, stat.version, int(stat.size))
    is_coarse = not stat.mtime % 1
    if not stat.mtime or (is_coarse and abs(time.time() - stat.mtime) <= _CLOCK_STEP_SECONDS):
        return os.urandom(block.TAG_SIZE)
    # The server's clock may be wrong, so a change that this process made alters the tag whatever the time says.
    own_change = changes.last_change(path) if is_coarse else 0
    return digest(secret, float(stat.mtime), int(stat.size), own_change and (_RUN, own_change))


class Version:
    """Its blocks are named after the store and the path, so a new version's blocks replace the old one's."""

    __slots__ = (
        "_checked", "_folder", "_name", "_passes", "_settings", "as_of", "confirmed_at", "path", "stat", "tag",
    )  # fmt: skip

    def __init__(self, settings: CacheSettings, folder: Folder, path: str, name: str, stat: Stat, tag: bytes) -> None:
        self.path, self.stat, self.tag = path, stat, tag
        self.confirmed_at = 0.0
        self.as_of = 0
        """How many changes this process had made when it asked the store."""
        self._settings, self._folder, self._name = settings, folder, name
        self._checked: dict[int, Fingerprint] = {}
        self._passes = (0, 0)

    @property
    def was_changed_here(self) -> bool:
        return changes.has_changed(self.path, self.as_of)

    def block_size(self, index: int) -> int:
        return min(block.SIZE, self.stat.size - index * block.SIZE)

    def may_have_block(self, index: int) -> bool:
        return self._folder.has(f"{self._name}-{index}")

    def open_block(self, index: int) -> OpenBlock | None:
        found = self._folder.open(f"{self._name}-{index}", self.tag, self.block_size(index), self._checked.get(index))
        if found:
            self._checked[index] = found.fingerprint
            found.touch(self._settings.began_ns)
        return found

    def distrust_block(self, index: int) -> None:
        self._checked.pop(index, None)

    def store_blocks(self, first: int, data: memoryview) -> bool:
        """Keep whole blocks, from block `first` on. False means that there was no room for one."""
        # Data that nobody has used while this file was read twice over is no longer part of anybody's epoch.
        unused_since_ns = max(self._settings.began_ns, self._passes[0] - block.TOUCH_INTERVAL_NS)
        for index, start in enumerate(range(0, len(data), block.SIZE), first):
            name, piece = f"{self._name}-{index}", data[start : start + block.SIZE]
            if not (fingerprint := self._folder.store(name, self.tag, piece, self._settings.max_size, unused_since_ns)):
                return False
            self._checked[index] = fingerprint
        return True

    def note_pass(self) -> None:
        """The job has read the whole file."""
        self._passes = self._passes[1], time.time_ns()
