"""Correct plugins on dictionaries. Between them they take every route through the core."""

import itertools
import time

import tffs
from tests.testing import client_library

_versions = itertools.count()


def entry(data):
    return data, tffs.Stat(size=len(data), mtime=time.time(), version=str(next(_versions)))


class Bare(tffs.ObjectStore):
    """The least that a writable object store defines."""

    remote = False

    def __init__(self):
        self.objects = {}

    def get(self, key):
        try:
            return self.objects[key]
        except KeyError:
            raise FileNotFoundError(key) from None

    def stat(self, key):
        return self.get(key)[1]

    def read(self, key, offset, size):
        return self.get(key)[0][offset : offset + size]

    def scan(self, prefix):
        return [(key, stat) for key, (_, stat) in reversed(self.objects.copy().items()) if key.startswith(prefix)]

    def put(self, key, data):
        self.objects[key] = entry(data.read())

    def delete(self, key):
        self.objects.pop(key, None)


class Cloud(Bare):
    """Like S3: pages, parts, batches and copies. Its reads come back short."""

    remote = True
    part_size = 1 << 20

    def read_into(self, key, offset, buffer):
        content, stat = self.get(key)
        data = content[offset : offset + min(len(buffer), 100_003)]
        buffer[: len(data)] = data
        return len(data), stat

    def list_page(self, prefix, delimited, token, limit):
        found = {}
        for key, stat in self.scan(prefix):
            name, slash, _ = key[len(prefix) :].partition("/")
            found[prefix + name + slash if delimited else key] = tffs.Stat() if delimited and slash else stat
        keys = sorted(key for key in found if token is None or key > token)
        page = [(key, found[key]) for key in keys[:limit]]
        return tffs.Page(entries=page, token=keys[limit - 1] if len(keys) > limit else None)

    def copy(self, source, target):
        self.objects[target] = entry(self.get(source)[0])

    def delete_many(self, keys):
        for key in keys:
            self.objects.pop(key, None)
        return []

    def start_upload(self, key):
        return Parts(self, key)


class Parts:
    def __init__(self, store, key):
        self.store, self.key, self.parts = store, key, {}

    def put_part(self, index, data):
        self.parts[index] = data.read()

    def complete(self, count):
        self.store.objects[self.key] = entry(b"".join(self.parts[index] for index in range(count)))

    def abort(self):
        self.parts.clear()


class Networked(Bare):
    """Each call makes one round trip through a client library that has its own exception."""

    remote = True

    def __init__(self, port=None):
        super().__init__()
        self.client = client_library.Client(port or client_library.serve())

    def get(self, key):
        self.client.request()
        return super().get(key)

    def scan(self, prefix):
        self.client.request()
        return super().scan(prefix)

    def put(self, key, data):
        self.client.request()
        super().put(key, data)

    def delete(self, key):
        self.client.request()
        super().delete(key)

    def translate_error(self, error):
        return ConnectionError(str(error)) if isinstance(error, client_library.ClientError) else error


class Folders(tffs.Filesystem):
    """The least that a writable filesystem defines. It checks nothing, as the core promises that it need not."""

    def __init__(self):
        self.entries = {}

    def get(self, path):
        try:
            return self.entries[path]
        except KeyError:
            raise FileNotFoundError(path) from None

    def stat(self, path):
        return self.get(path)[1]

    def read(self, path, offset, size):
        return self.get(path)[0][offset : offset + size]

    def listdir(self, path):
        return [name for parent, _, name in (known.rpartition("/") for known in list(self.entries)) if parent == path]

    def write(self, path, data):
        self.entries[path] = entry(data.read())

    def mkdir(self, path):
        self.entries[path] = b"", tffs.Stat(is_dir=True)

    def delete(self, path):
        self.entries.pop(path, None)

    def rmdir(self, path):
        self.entries.pop(path, None)

    def rename(self, source, target):
        for path in [path for path in list(self.entries) if f"{path}/".startswith(f"{source}/")]:
            self.entries[target + path[len(source) :]] = self.entries.pop(path)


class Unversioned(Bare):
    """It knows nothing of a file but its size."""

    def stat(self, key):
        return tffs.Stat(size=super().stat(key).size)


class Patient(Networked):
    """Its client retries for ever."""

    def get(self, key):
        while True:
            try:
                return super().get(key)
            except client_library.ClientError:
                time.sleep(0.1)
