"""One version of one remote file, as this process has confirmed it, and the blocks that belong to it."""

import hashlib
import os
import time

from tffs.base import Stat
from tffs.core.cache.disk import block
from tffs.core.cache.disk.block import OpenBlock
from tffs.core.cache.disk.folder import Folder
from tffs.core.cache.settings import CacheSettings
from tffs.core.calls import changes

_CLOCK_STEP_SECONDS = 2
_RUN = os.urandom(16)


def digest(*parts: object) -> bytes:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=block.TAG_SIZE).digest()


def tag_for(path: str, stat: Stat, asked_at: float, secret: bytes) -> bytes:
    """What marks a block as part of this version. Any process that sees the same version computes the same tag.

    If the next write might leave the `Stat` as it is, the tag is random, and so it lasts only until the store is asked
    again. That is so without a version or a time, and for a time in whole seconds that may not have moved on when the
    store was asked.
    """
    if stat.version:
        return digest(secret, stat.version, int(stat.size))
    is_coarse, age = not stat.mtime % 1, time.time() - stat.mtime
    is_recent = -_CLOCK_STEP_SECONDS <= age <= _CLOCK_STEP_SECONDS + time.monotonic() - asked_at
    if not stat.mtime or (is_coarse and is_recent):
        return os.urandom(block.TAG_SIZE)
    # The server's clock may be wrong, so a change that this process made alters the tag whatever the time says.
    own_change = changes.changed_at(path) if is_coarse else 0
    return digest(secret, float(stat.mtime), int(stat.size), own_change and (_RUN, own_change))


class Version:
    """Its blocks are named after the store and the path, so a new version's blocks replace the old one's."""

    __slots__ = ("_folder", "_name", "_settings", "_tag", "asked_at", "path", "stat")

    def __init__(
        self, settings: CacheSettings, folder: Folder, path: str, stat: Stat, asked_at: float, name: bytes, tag: bytes
    ) -> None:
        self.path, self.stat, self.asked_at = path, stat, asked_at
        self._settings, self._folder, self._name, self._tag = settings, folder, name.hex(), tag

    def block_size(self, index: int) -> int:
        return min(block.SIZE, self.stat.size - index * block.SIZE)

    def may_have_block(self, index: int) -> bool:
        return self._folder.has(f"{self._name}-{index}")

    def open_block(self, index: int) -> OpenBlock | None:
        if found := self._folder.open(f"{self._name}-{index}", self._tag, self.block_size(index)):
            found.touch(self._settings.began_ns)
        return found

    def distrust_block(self, index: int) -> None:
        self._folder.distrust(f"{self._name}-{index}")

    def has_room_for_block(self, index: int) -> bool:
        return self._folder.has_room(f"{self._name}-{index}", self.block_size(index), *self._limits())

    def store_blocks(self, first: int, data: memoryview) -> bool:
        """Keep whole blocks, from block `first` on. False means that there was no room for one."""
        return all(
            self._folder.store(f"{self._name}-{index}", self._tag, data[start : start + block.SIZE], *self._limits())
            for index, start in enumerate(range(0, len(data), block.SIZE), first)
        )

    def note_pass(self) -> None:
        """The job has read the whole file, and the folder had no room for some of it."""
        self._folder.eviction.note_pass(self._name)

    def _limits(self) -> tuple[int | None, int]:
        """The folder's size, and the time from which a block that was used may not make room for this file's."""
        # Data that nobody has used while this file was read twice over is no longer part of anybody's epoch.
        two_passes_ago_ns = self._folder.eviction.pass_before_last(self._name) - block.TOUCH_INTERVAL_NS
        return self._settings.max_size, max(self._settings.began_ns, two_passes_ago_ns)
