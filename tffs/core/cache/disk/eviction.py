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


class Eviction:
    """What one process has learned about a folder. `make_room` runs under the ledger's lock."""

    def __init__(self) -> None:
        self.files_of_this_job: set[str] = set()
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
        foreign = [entry for entry in old if entry.name.partition("-")[0] not in self.files_of_this_job]
        self._victims = sorted(foreign or old)[: _SAMPLE // 4][::-1]
