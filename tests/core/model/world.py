"""A store that fails at any call, a second writer who acts between any two, and the history of every file."""

import random
import threading

from tests.testing.sound_plugins import Bare, Cloud, Folders, entry
from tffs import Code, StatusError
from tffs.core.calls.layer import Layer

NAMES = ("d/a", "d/b", "e/a")
NOISE = random.Random(0).randbytes(4 << 20)
SIZES = (0, 1, 10, 3000, 3000, 140_000, 300_000, 600_000)
FAILURES = (ConnectionError, ConnectionError, TimeoutError, PermissionError, OSError)


class Direct(Bare):
    """Called on the caller's thread, as `memory://` is."""


class Ranges(Bare):
    remote = True


class Parts(Cloud):
    part_size = 64 << 10


class Renaming(Parts):
    def rename(self, source, target):
        self.objects[target] = self.get(source)
        del self.objects[source]


class RealFolders(Folders):
    def delete(self, path):
        self.get(path)
        super().delete(path)

    def rename(self, source, target):
        self.get(source)
        super().rename(source, target)


class Handles(RealFolders):
    """An open file keeps the content that it was opened on, as `local://` does."""

    remote = False

    def open_reader(self, path):
        return Snapshot(self.get(path)[0])


class Snapshot:
    def __init__(self, content):
        self.content = content

    def read_into(self, offset, buffer):
        data = self.content[offset : offset + len(buffer)]
        buffer[: len(data)] = data
        return len(data)

    def close(self):
        pass


KINDS = (Direct, Ranges, Parts, Renaming, RealFolders, Handles)


class World(Layer):
    """Calls pass one at a time, so the history has one order. A moment is an index into that history."""

    def __init__(self, kind, seed):
        super().__init__(kind())
        self.is_flat = isinstance(self.inner, Bare)
        self.files = self.inner.objects if self.is_flat else self.inner.entries
        if not self.is_flat:
            self.inner.mkdir("d"), self.inner.mkdir("e")
        self.chance = random.Random(seed)
        self.failure_rate, self.rival_rate = (self.chance.choice((0, 0.05, 0.25)) for _ in range(2))
        self.lock = threading.RLock()
        self.history = []
        """Each change as (who made it, the name, the new content or None)."""
        self.denials = []
        """Each call that failed with PermissionError, as (the method, its first argument)."""
        self._current = dict.fromkeys(NAMES)
        for name in NAMES[:2]:
            self.rival_acts(name, "replace")

    def fresh_content(self):
        start = self.chance.randrange(2 << 20)
        return NOISE[start : start + self.chance.choice(SIZES)]

    def rival_acts(self, name=None, action=None):
        with self.lock:
            name = name or self.chance.choice(NAMES)
            action = action or self.chance.choice(("replace", "replace", "grow", "delete"))
            if action == "delete":
                self.files.pop(name, None)
            else:
                old = self._current[name] if action == "grow" else None
                self.files[name] = entry((old or b"") + self.fresh_content())
            self._record("rival")

    def _record(self, author):
        for name in NAMES:
            content = self.files[name][0] if name in self.files else None
            if content is not self._current[name]:
                self._current[name] = content
                self.history.append((author, name, content))

    @property
    def now(self):
        with self.lock:
            return len(self.history)

    def contents_since(self, moment, name):
        """What the file held at that moment, and all that it has held since. None stands for absence."""
        with self.lock:
            before = [content for _, changed, content in self.history[:moment] if changed == name]
            return (before[-1:] or [None]) + [content for _, other, content in self.history[moment:] if other == name]

    def maybe_fail(self, method, subject=None, *_):
        if self.chance.random() < self.failure_rate / 2:
            if (failure := self.chance.choice(FAILURES)) is PermissionError:
                self.denials.append((method, subject))
            raise failure("injected")

    def has_hidden(self, name):
        """Whether the denials are those that rights on `name/*` alone would cause, which hide the key `name`."""
        methods = {method for method, subject in self.denials if subject == name}
        return bool(self.is_flat and methods & {"scan", "list_page"} and methods & {"stat", "read", "read_into"})

    def maybe_fill_the_disk(self):
        if self.chance.random() < self.failure_rate / 2:
            raise StatusError(Code.RESOURCE_EXHAUSTED, "injected")

    def call(self, name, function, *arguments):
        with self.lock:
            if self.chance.random() < self.rival_rate:
                self.rival_acts()
            if name == "reader.close":
                return function()
            self.maybe_fail(name, *arguments)
            try:
                result = function(*arguments)
            finally:
                self._record("tffs")
            self.maybe_fail(name, *arguments)  # The work is done, and the reply is lost.
            return result
