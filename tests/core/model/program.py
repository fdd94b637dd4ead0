"""A program that uses a scheme as TensorFlow does, and holds each answer against the history of the store.

An answer is right if it was true at some moment of its call. An error is always allowed, except that NOT_FOUND must be
true as well. Whatever tffs puts in the store must be a whole version that the program asked to publish.
"""

import contextlib

from tests.core.model.world import NAMES
from tests.support.schemes import Scheme, read_at, read_on
from tffs import Code, StatusError

BUFFER = 512 << 10


class Program:
    def __init__(self, world):
        self.world, self.chance = world, world.chance
        self.scheme = Scheme(world, retries=self.chance.choice((0, 2)))
        self.began = 0
        self.may_store = {}
        """For the step that is running: by name, a test of each content that tffs stores there."""

    def step(self):
        steps = (self.read_as_gfile, self.read_after_size, self.read_to_the_end, self.write, self.write)
        steps += (self.stat, self.list, self.copy, self.rename, self.delete)
        step, names = self.chance.choice(steps), self.chance.sample(NAMES, 2)
        self.scheme.operations.flush_caches()
        self.began, self.may_store = self.world.now, {}
        self.world.denials.clear()
        try:
            step(*names)
        except StatusError as error:
            assert error.code not in (Code.INTERNAL, Code.OUT_OF_RANGE), error
            if error.code is Code.NOT_FOUND and step != self.list and not self.world.has_hidden(names[0]):
                assert None in self.held(names[0]), f"{step.__name__} called a file missing that was always there"
        for author, name, content in self.world.history[self.began :]:
            if author == "tffs":
                assert name in self.may_store, f"{step.__name__} changed {name}, which it was not asked to"
                assert self.may_store[name](content), f"{step.__name__} left {name} with no whole version"

    def held(self, name):
        return self.world.contents_since(self.began, name)

    def pause(self):
        if self.world.rival_rate and self.chance.random() < 0.3:
            self.world.rival_acts()

    @contextlib.contextmanager
    def reading(self, name):
        reader = self.scheme.open(name)
        try:
            self.pause()
            yield reader
        finally:
            reader.cleanup()

    def check_read(self, name, content):
        assert any(content == version for version in self.held(name)), "a read gave no whole version"

    def read_as_gfile(self, name, _):
        with self.reading(name) as reader:
            if self.chance.random() < 0.3:
                self.scheme.operations.flush_caches()  # As if the answer from the open had expired.
            size, content = self.scheme.stat(name).size, b""
            self.pause()
            while len(content) < size and (piece := read_at(reader, len(content), BUFFER)):
                content += piece
                if len(piece) < BUFFER:
                    break
                self.pause()
            self.check_read(name, content[:size])

    def read_after_size(self, name, _):
        size = self.scheme.get_file_size(name)
        self.pause()
        with self.reading(name) as reader:
            content = read_at(reader, 0, size) if size else b""
            if len(content) == size:  # TensorFlow itself fails a read that comes back short.
                self.check_read(name, content)

    def read_to_the_end(self, name, _):
        with self.reading(name) as reader:
            self.check_read(name, read_on(reader, 0, self.chance.choice((100_000, BUFFER))))

    def write(self, name, _):
        """It leaves as a `with` block does, by a close, or it drops the file."""
        is_append, written, published = self.chance.random() < 0.3, b"", []
        ends_early = False

        def is_allowed(content):
            bases = [base or b"" for base in self.held(name)] if is_append else [b""]
            if content is not None and not self.world.is_flat:  # A file in a real directory is written in place.
                return any((base + written).startswith(content) for base in bases)
            # What was written before a failure may be published only where it destroys nothing.
            harmless = is_append or published or None in self.held(name)
            wanted = published + ([written] if harmless or not ends_early else [])
            return any(content == base + part for base in bases for part in wanted)

        self.may_store[name] = is_allowed
        writer = self.scheme.new_appendable_file(name) if is_append else self.scheme.create(name)
        try:
            for _ in range(self.chance.randrange(4)):
                try:
                    writer.append(data := self.world.fresh_content())
                except StatusError:
                    ends_early = True
                    break
                written += data
                self.pause()
                if self.chance.random() < 0.3:
                    published.append(written)
                    with contextlib.suppress(StatusError):
                        writer.flush()
            if self.chance.random() < 0.7:
                writer.close()
                assert any(content is not None and content.endswith(written) for content in self.held(name))
        finally:
            writer.cleanup()

    def stat(self, name, _):
        size = self.scheme.stat(name).size
        assert size in [len(content) for content in self.held(name) if content is not None]

    def list(self, *_):
        try:
            listed = self.scheme.get_children("d")
        except StatusError as error:
            if error.code is not Code.NOT_FOUND:
                raise
            listed = []
        for name in NAMES[:2]:
            assert (name[2:] in listed) in {content is not None for content in self.held(name)}

    def is_copy_of(self, source, content):
        versions = [version for version in self.held(source) if version is not None]
        if self.world.is_flat:
            return content in versions
        return content is not None and any(version.startswith(content) for version in versions)

    def check_arrived(self, source, target):
        assert any(content is not None and content in self.held(source) for content in self.held(target))

    def copy(self, source, target):
        self.may_store[target] = lambda content: self.is_copy_of(source, content)
        self.scheme.copy_file(source, target)
        self.check_arrived(source, target)

    def rename(self, source, target):
        def may_remove_source(content):
            self.check_arrived(source, target)
            return content is None

        self.may_store = {source: may_remove_source, target: lambda content: self.is_copy_of(source, content)}
        self.scheme.rename_file(source, target)
        # If the rival has changed both, the file may as well have arrived and then been replaced.
        if not {source, target} <= {name for who, name, _ in self.world.history[self.began :] if who == "rival"}:
            self.check_arrived(source, target)
        assert None in self.held(source)

    def delete(self, name, _):
        self.may_store[name] = lambda content: content is None
        self.scheme.delete_file(name)
        assert None in self.held(name)
