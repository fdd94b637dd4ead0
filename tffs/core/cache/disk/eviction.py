"""Choosing which blocks make room for a new one.

A job that cycles through more data than fits gets no hits from least-recently-used, which drops each block just before
it is wanted again. So a new block may only replace one that was last used before a time that the caller gives, which is
usually when the job began. Once all the older data has gone, new blocks are refused, and what is there gives hits in
every epoch.

Victims come from a sample of a few shards, so that the cost does not grow with the cache. Blocks of files that this
process has not seen in the store go first, and among them the least recently used.
"""

import math
import random
import time

from tffs.core.cache.disk.ledger import SHARDS, Entry, Ledger, shard_of

_SAMPLE = 256
_MOST_SAMPLES = 16
_UNKNOWN = -math.inf
_OWN_FILE_BITS = 1 << 24
_MOST_PASSES = 100_000


class Eviction:
    """What one process has learned about a folder. `make_room` runs under the ledger's lock."""

    def __init__(self) -> None:
        self._own_files = bytearray(_OWN_FILE_BITS // 8)
        """One bit for all the names that begin alike, so that it does not grow with the job."""
        self._passes: dict[str, tuple[int, int]] = {}
        self._victims: list[Entry] = []
        # Access times only rise, so a shard whose oldest block is too young to go needs no second scan.
        self._oldest_use: list[float] = [_UNKNOWN] * SHARDS
        self._next_shard = random.SystemRandom().randrange(SHARDS)

    def make_room(self, ledger: Ledger, limit: int, unused_since_ns: int) -> bool:
        """Try to bring the folder down to `limit` bytes."""
        samples = 0
        while ledger.used > limit:
            if self._victims:
                ledger.remove(self._victims.pop().name, unused_since_ns)
            elif samples < _MOST_SAMPLES and min(self._oldest_use) < unused_since_ns:
                self._sample(ledger, unused_since_ns)
                samples += 1
            else:
                return False
        return True

    def note_own_file(self, name: bytes) -> None:
        """This process has seen in the store the file whose blocks have this name."""
        byte, bit = _place_of(name)
        self._own_files[byte] |= bit

    def note_pass(self, file: str) -> None:
        """The job has read the whole of a file that is not all on the disk."""
        if len(self._passes) >= _MOST_PASSES and file not in self._passes:
            for each in random.Random().sample(list(self._passes), _MOST_PASSES // 10):
                self._passes.pop(each, None)
        self._passes[file] = self._passes.get(file, (0, 0))[1], time.time_ns()

    def pass_before_last(self, file: str) -> int:
        """When the job had last but once read the whole file, or 0."""
        return self._passes.get(file, (0, 0))[0]

    def note_missing(self, name: str) -> None:
        """A block has vanished. If it was deleted by hand, its shard's count is too high until the next scan."""
        self._oldest_use[shard_of(name)] = _UNKNOWN

    def _sample(self, ledger: Ledger, unused_since_ns: int) -> None:
        seen: list[Entry] = []
        for _ in range(SHARDS):
            shard = self._next_shard = (self._next_shard + 1) % SHARDS
            if self._oldest_use[shard] < unused_since_ns:
                entries = ledger.scan(shard) if ledger.counts[shard] else []
                self._oldest_use[shard] = min(entries).used_ns if entries else time.time_ns()
                seen += entries
                if len(seen) >= _SAMPLE:
                    break
        old = [entry for entry in seen if entry.used_ns < unused_since_ns]
        foreign = [entry for entry in old if not self._is_own(entry.name)]
        self._victims = sorted(foreign or old)[: _SAMPLE // 4][::-1]

    def _is_own(self, name: str) -> bool:
        byte, bit = _place_of(bytes.fromhex(name.partition("-")[0]))
        return bool(self._own_files[byte] & bit)


def _place_of(name: bytes) -> tuple[int, int]:
    byte, bit = divmod(int.from_bytes(name[:4], "little") % _OWN_FILE_BITS, 8)
    return byte, 1 << bit
