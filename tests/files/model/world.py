"""Two stores that fail at any call, a local folder, a second writer, and the history of every file in them."""

import errno
import itertools
import random
import threading
from dataclasses import dataclass

from tests.core.model.world import FAILURES, Direct, Parts, Ranges, RealFolders, Renaming
from tests.testing.sound_plugins import Bare, entry
from tffs.core.calls.layer import Layer

NAMES = ("d/a", "d/b", "d/old/a", "d/e/a", "d/e/b.csv", "d/[ab]", "d/é *", "e/a", "e/b.csv", "e/e", "run1/a", "run2/a")
ODD_KEYS = ("d/a/below", "d//odd", "e/../up")
"""Only an object store can hold these."""

_LOOKS = ("stat", "read", "read_into")


class StrictFolders(RealFolders):
    """It refuses what a real directory would, since the second writer acts between the core's check and its call."""

    def _check_place(self, path):
        if (parent := path.rpartition("/")[0]) and not self.get(parent)[1].is_dir:
            raise NotADirectoryError(path)

    def _check_file(self, path):
        if path in self.entries and self.entries[path][1].is_dir:
            raise IsADirectoryError(path)

    def write(self, path, data):
        self._check_place(path), self._check_file(path)
        super().write(path, data)

    def mkdir(self, path):
        self._check_place(path)
        if path in self.entries:
            raise FileExistsError(path)
        super().mkdir(path)

    def delete(self, path):
        self._check_file(path)
        super().delete(path)

    def rmdir(self, path):
        if not self.get(path)[1].is_dir or self.listdir(path):
            raise OSError(errno.ENOTEMPTY, "not an empty directory")
        super().rmdir(path)

    def rename(self, source, target):
        self._check_place(target), self._check_file(target)
        if self.get(source)[1].is_dir and target in self.entries:
            raise NotADirectoryError(target)
        super().rename(source, target)


KINDS = (Direct, Ranges, Parts, Renaming, StrictFolders, StrictFolders)


@dataclass(frozen=True)
class Change:
    author: str
    name: str
    old: bytes | None
    new: bytes | None
    was_seen: bool
    """Whether the old content was already there when tffs last asked about this very file."""


class Store(Layer):
    def __init__(self, world, scheme, kind):
        super().__init__(kind())
        self.world, self.start = world, f"{scheme}://"
        self.is_flat = isinstance(self.inner, Bare)
        self.table = self.inner.objects if self.is_flat else self.inner.entries

    def files(self):
        return {self.start + key: data for key, (data, stat) in self.table.items() if data and not stat.is_dir}

    def put_directly(self, name, content):
        parents = list(itertools.accumulate(name.split("/")[:-1], "{}/{}".format))
        if not self.is_flat:
            kinds = {path: self.table[path][1].is_dir for path in (*parents, name) if path in self.table}
            if name in ODD_KEYS or kinds.pop(name, False) or not all(kinds.values()):
                return
            for parent in parents:
                if parent not in self.table:
                    self.inner.mkdir(parent)
        self.table[name] = entry(content)

    def call(self, name, function, *arguments):
        world = self.world
        with world.lock:
            if world.chance.random() < world.rival_rate:
                world.rival_acts()
            world.maybe_fail()
            if name in _LOOKS:
                world.unseen.discard(self.start + arguments[0])
            try:
                result = function(*arguments)
            finally:
                world.observe("tffs", self)
            world.maybe_fail()  # The work is done, and the reply is lost.
            return result


class Disk:
    """Its paths go through no plugin of the test's, so it neither fails nor changes in the middle of a step."""

    is_flat = False

    def __init__(self, folder):
        self.folder, self.start = folder, f"{folder}/"

    def files(self):
        return {str(path): path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}

    def put_directly(self, name, content):
        path = self.folder / name
        if name not in ODD_KEYS and not path.is_dir() and not any(parent.is_file() for parent in path.parents):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)


class World:
    """Calls pass one at a time, so the history has one order. No two contents are alike, though most sizes are."""

    def __init__(self, seed, folder):
        self.chance = chance = random.Random(seed)
        self.lock = threading.RLock()
        self.stores = [Store(self, scheme, chance.choice(KINDS)) for scheme in ("one", "two")]
        self.disk = Disk(folder) if seed % 4 == 0 else None
        self.places = [*self.stores, *filter(None, [self.disk])]
        self.files, self.history, self.contents, self.unseen = {}, [], set(), set()
        self.denials = 0
        self.failure_rate, self.rival_rate = (chance.choice((0, 0, 0.02, 0.1)) for _ in range(2))
        for place in self.places:
            for _ in range(chance.randrange(8)):
                self.rival_acts(place, may_delete=False)

    def fresh_content(self):
        self.contents.add(content := b"%06d" % len(self.contents) * self.chance.choice((1, 1, 1, 2)))
        return content

    def rival_acts(self, place=None, may_delete=True):
        with self.lock:
            place = place or self.chance.choice(self.stores)
            name = self.chance.choice(ODD_KEYS if self.chance.random() < 0.05 else NAMES)
            if may_delete and place is not self.disk and self.chance.random() < 0.2:
                if place.start + name in self.files:
                    del place.table[name]
            else:
                place.put_directly(name, self.fresh_content())
            self.observe("rival", place)

    def observe(self, author, place):
        now = place.files()
        for name in sorted(now.keys() | {name for name in self.files if name.startswith(place.start)}):
            if (old := self.files.pop(name, None)) != (new := now.get(name)):
                self.history.append(Change(author, name, old, new, name not in self.unseen))
                if author == "rival":
                    self.unseen.add(name)
        self.files.update(now)

    def maybe_fail(self):
        if self.chance.random() < self.failure_rate / 2:
            failure = self.chance.choice(FAILURES)
            self.denials += failure is PermissionError
            raise failure("injected")
