"""An object store in a dictionary that records its calls and can be told to fail."""

import collections
import itertools

import tffs


class Plain(tffs.ObjectStore):
    """Only the required methods."""

    def __init__(self):
        self.objects = {}
        self.calls = collections.Counter()
        self.fetched = []
        self.before = lambda method: None
        self._versions = itertools.count()

    def __setitem__(self, key, data):
        self.objects[key] = data, tffs.Stat(size=len(data), version=str(next(self._versions)))

    def __getitem__(self, key):
        return self.get(key)[0]

    def note(self, method):
        self.calls.update([method])
        self.before(method)

    def get(self, key):
        if key not in self.objects:
            raise FileNotFoundError(key)
        return self.objects[key]

    def stat(self, key):
        self.note("stat")
        return self.get(key)[1]

    def read(self, key, offset, size):
        return self.range(key, offset, size)[0]

    def range(self, key, offset, size):
        self.note("read")
        data, stat = self.get(key)
        self.fetched.append(len(data := data[offset : offset + size]))
        return data, stat

    def scan(self, prefix):
        self.note("scan")
        return [(key, stat) for key, (_, stat) in self.objects.copy().items() if key.startswith(prefix)]

    def put(self, key, data):
        self.note("put")
        self[key] = data.read()

    def delete(self, key):
        self.note("delete")
        del self.objects[key]


class Rich(Plain):
    """With the shortcuts for reading and for uploads, in small parts."""

    part_size = 128 << 10
    max_parts = 100

    def __init__(self):
        super().__init__()
        self.uploads, self.part_sizes = [], []

    def read_into(self, key, offset, buffer):
        data, stat = self.range(key, offset, len(buffer))
        buffer[: len(data)] = data
        return len(data), stat

    def start_upload(self, key):
        self.uploads.append(upload := Upload(self, key))
        return upload


class Upload:
    def __init__(self, store, key):
        self.store, self.key, self.parts = store, key, {}

    def put_part(self, index, data):
        self.store.note("put_part")
        self.parts[index] = data.read()

    def complete(self, count):
        self.store.note("complete")
        parts = [self.parts[index] for index in range(count)]
        assert count <= self.store.max_parts
        assert all(len(part) >= self.store.part_size for part in parts[:-1])
        self.store.part_sizes.append([len(part) for part in parts])
        self.store[self.key] = b"".join(parts)
        self.store.uploads.remove(self)

    def abort(self):
        self.store.uploads.remove(self)
