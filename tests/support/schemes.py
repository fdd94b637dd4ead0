"""The core over a plugin, without tables or TensorFlow, which would cost each test a scheme name for ever."""

import contextlib
import json
import random

import pytest

import tffs
from tffs.schemes import registry


def operations_of(plugin, **keywords):
    """What TensorFlow's slots would call. The keywords are those of `tffs.register`."""
    return registry.prepare("lake", plugin, keywords, origin="test").operations


def write(operations, uri, data):
    writer = operations.new_writable_file(uri)
    try:
        writer.append(data)
        writer.close()
    finally:
        writer.cleanup()


class Scheme:
    """The same operations on relative paths, and whole files."""

    def __init__(self, plugin, base="", **keywords):
        self.operations = operations_of(plugin, **keywords)
        self._base = base

    @classmethod
    def on(cls, store, **keywords):
        return cls(store.plugin, store.base, **store.options | keywords)

    def uri(self, path):
        return f"lake://{self._base}/{path}" if self._base else f"lake://{path}"

    def open(self, path):
        return self.operations.new_random_access_file(self.uri(path))

    def read(self, path, step=256 << 10):
        reader = self.open(path)
        try:
            return read_on(reader, 0, step)
        finally:
            reader.cleanup()

    def create(self, path):
        return self.operations.new_writable_file(self.uri(path))

    def write(self, path, data):
        write(self.operations, self.uri(path), data)

    def __getattr__(self, name):
        """Any other operation, such as `stat` or `rename_file`, on relative paths."""
        return lambda *paths: getattr(self.operations, name)(*map(self.uri, paths))


def read_at(reader, offset, size):
    buffer = memoryview(bytearray(size))
    return bytes(buffer[: reader.fill(offset, buffer)])


def read_on(reader, offset, step=256 << 10):
    data = bytearray()
    while len(piece := read_at(reader, offset + len(data), step)) == step:
        data += piece
    return bytes(data + piece)


@contextlib.contextmanager
def fails(code, match=None):
    with pytest.raises(tffs.StatusError, match=match) as caught:
        yield caught
    assert code in (caught.value.code, caught.value.code.name), caught.value


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def write_config(path, stores):
    """A config file with one scheme for each store."""

    def value(item):
        if isinstance(item, dict):
            return "{" + ", ".join(f"{key} = {value(inner)}" for key, inner in item.items()) + "}"
        return json.dumps(item)

    lines = []
    for scheme, store in stores.items():
        settings = {"plugin": store.plugin} | store.options
        lines += [f"[schemes.{scheme}]", *(f"{key} = {value(item)}" for key, item in settings.items())]
    path.write_text("\n".join(lines))
    return str(path)
