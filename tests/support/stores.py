"""A custom scheme's store, whose calls a test can make fail."""

import functools

import tffs
from tffs.plugins.local import Local


class Objects(tffs.ObjectStore):
    """`fault(method, key)` is called before each request, and may raise."""

    def __init__(self):
        self.objects = {}
        self.fault = None

    def _request(self, method, key):
        if self.fault:
            self.fault(method, key)

    def _content(self, key):
        if key not in self.objects:
            raise FileNotFoundError(key)
        return self.objects[key]

    def stat(self, key):
        self._request("stat", key)
        content = self._content(key)
        return tffs.Stat(size=len(content), version=str(hash(content)))

    def read(self, key, offset, size):
        self._request("read", key)
        return self._content(key)[offset : offset + size]

    def scan(self, prefix):
        self._request("scan", prefix)
        return [(key, tffs.Stat(size=len(data))) for key, data in self.objects.copy().items() if key.startswith(prefix)]

    def put(self, key, data):
        self._request("put", key)
        self.objects[key] = data.read()

    def delete(self, key):
        self._request("delete", key)
        self.objects.pop(key, None)


class Directories(Local):
    """Real directories, with a `fault` as `Objects` has."""

    def __init__(self):
        super().__init__()
        self.fault = None
        for name in ("stat", "listdir", "open_reader", "open_writer", "delete", "rename"):
            setattr(self, name, functools.partial(self._request, name, getattr(self, name)))

    def _request(self, method, function, path, *more):
        if self.fault:
            self.fault(method, path)
        return function(path, *more)


def failing(error=ConnectionError, method=None, containing=""):
    """A fault for the requests of one method, or of all, on the keys that contain a text."""

    def fault(called, key):
        if method in (None, called) and containing in key:
            raise error("the test refuses this")

    return fault
