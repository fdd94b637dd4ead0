"""An fsspec object store with the traps of real ones, for the adapter that knows nothing about its backend."""

import collections
import itertools

import fsspec
from fsspec.asyn import AsyncFileSystem


class Buckets(AsyncFileSystem):
    """Like gcsfs, it caches listings, drops a final slash, refuses a range at the end, and makes buckets in `mkdir`."""

    protocol = ("buckets", "gcs")
    stores = collections.defaultdict(lambda: {"bucket": {}})  # noqa: RUF012
    generations = itertools.count(1)

    def __init__(self, store="", **options):
        super().__init__(**options)
        self.buckets = self.stores[store]

    def _split(self, path):
        bucket, _, key = self._strip_protocol(path).partition("/")
        if bucket not in self.buckets:
            raise FileNotFoundError(bucket)
        return self.buckets[bucket], key

    async def _ls(self, path, detail=True, **keywords):
        if cached := self.dircache.get(path):
            return cached
        objects, key = self._split(path)
        prefix, found = f"{key}/" if key else "", {}
        for name in objects:
            if name.startswith(prefix):
                first, slash, _ = name[len(prefix) :].partition("/")
                directory = {"name": f"{path}/{first}", "type": "directory", "size": 0}
                found[first + slash] = directory if slash else await self._info(f"{path}/{first}")
        self.dircache[path] = listing = list(found.values())
        return listing or ([await self._info(path)] if key else [])

    async def _info(self, path, **keywords):
        objects, key = self._split(path)
        if key in objects:
            return {"name": path, "type": "file", "size": len(objects[key][0]), "generation": objects[key][1]}
        if not key or any(name.startswith(f"{key}/") for name in objects):
            return {"name": path, "type": "directory", "size": 0}
        raise FileNotFoundError(path)

    async def _cat_file(self, path, start=None, end=None, **keywords):
        objects, key = self._split(path)
        if start >= (await self._info(path))["size"]:
            raise OSError(22, "range not satisfiable")
        return objects[key][0][start:end]

    async def _pipe_file(self, path, value, **keywords):
        objects, key = self._split(path)
        objects[key] = bytes(value), next(self.generations)

    async def _rm_file(self, path, **keywords):
        objects, key = self._split(path)
        objects.pop(key, None)

    async def _mkdir(self, path, create_parents=True, **keywords):
        self.buckets.setdefault(path.partition("/")[0], {})


fsspec.register_implementation("buckets", Buckets, clobber=True)
