"""Three correct plugins, written as a platform team would write them, for bugs to be planted in.

`Database` is a writable object store, `Disk` a filesystem, and `Dataset` a read-only scheme behind a network client.
The first two keep their data in the folder that STORE_FOLDER names, so a second process sees it too.
"""

import contextlib
import functools
import os
import random
import shutil
import sqlite3
import stat as modes
import threading
import time
import uuid
from pathlib import Path

import tffs
from tests.testing import client_library

CHUNK = 1 << 18
LAST_LETTER = "\U0010ffff"


class Database(tffs.ObjectStore):
    """Objects in SQLite, in chunks, with every shortcut. The first chunk's row describes the object."""

    part_size = 1 << 20

    def __init__(self):
        self.lock = threading.RLock()
        self.db = sqlite3.connect(Path(os.environ["STORE_FOLDER"], "store.db"), timeout=30, check_same_thread=False)
        self.db.executescript(
            "PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL; CREATE TABLE IF NOT EXISTS chunks "
            "(key TEXT, start INT, size INT, mtime REAL, version TEXT, data BLOB, PRIMARY KEY (key, start))"
        )

    def query(self, sql, *values):
        with self.lock, self.db:
            return self.db.execute(sql, values).fetchall()

    def between(self, first, last):
        sql = "SELECT key, size, mtime, version FROM chunks WHERE key BETWEEN ? AND ? AND start = 0 ORDER BY key"
        return [(key, describe(*facts)) for key, *facts in self.query(sql, first, last)]

    def stat(self, key):
        for _, stat in self.between(key, key):
            return stat
        raise FileNotFoundError(key)

    def read_into(self, key, offset, buffer):
        sql = "SELECT start, data, size, mtime, version FROM chunks WHERE key = ? AND start <= ? ORDER BY start DESC"
        for start, chunk, *facts in self.query(f"{sql} LIMIT 1", key, offset):
            data = chunk[offset - start :][: len(buffer)]
            buffer[: len(data)] = data
            return len(data), describe(*facts)
        raise FileNotFoundError(key)

    def scan(self, prefix):
        return self.between(prefix, prefix + LAST_LETTER)

    def grouped(self, prefix, delimited):
        found = {}
        for key, stat in self.scan(prefix):
            name, slash, _ = key[len(prefix) :].partition("/")
            found[prefix + name + slash if delimited else key] = tffs.Stat() if delimited and slash else stat
        return found

    def list_page(self, prefix, delimited, token, limit):
        found = self.grouped(prefix, delimited)
        keys = [key for key in found if token is None or key > token]
        return page_of(found, keys, limit)

    def new_version(self, key, content):
        return uuid.uuid4().hex

    def store(self, key, content):
        facts = len(content), time.time(), self.new_version(key, content)
        rows = [(key, start, *facts, content[start : start + CHUNK]) for start in range(0, len(content) or 1, CHUNK)]
        with self.lock, self.db:
            self.db.execute("DELETE FROM chunks WHERE key = ?", [key])
            self.db.executemany("INSERT INTO chunks VALUES (?, ?, ?, ?, ?, ?)", rows)
        return describe(*facts)

    def load(self, key):
        """The content and the version."""
        if not (rows := self.query("SELECT data, version FROM chunks WHERE key = ? ORDER BY start", key)):
            raise FileNotFoundError(key)
        return b"".join(data for data, _ in rows), rows[0][1]

    def put(self, key, data):
        return self.store(key, data.read())

    def copy(self, source, target):
        self.store(target, self.load(source)[0])

    def rename(self, source, target):
        with self.lock, self.db:
            if not self.db.execute("SELECT 1 FROM chunks WHERE key = ?", [source]).fetchall():
                raise FileNotFoundError(source)
            self.db.execute("DELETE FROM chunks WHERE key = ?", [target])
            self.db.execute("UPDATE chunks SET key = ? WHERE key = ?", [target, source])

    def delete(self, key):
        self.query("DELETE FROM chunks WHERE key = ?", key)

    def delete_many(self, keys):
        for key in keys:
            self.delete(key)
        return []

    def delete_tree(self, path):
        self.query("DELETE FROM chunks WHERE key BETWEEN ? AND ?", f"{path}/", f"{path}/{LAST_LETTER}")

    def start_upload(self, key):
        return self.Upload(self, key)

    def translate_error(self, error):
        is_busy = isinstance(error, sqlite3.OperationalError) and "locked" in str(error)
        return TimeoutError(str(error)) if is_busy else error

    class Upload:
        def __init__(self, store, key):
            self.store, self.key, self.parts = store, key, {}

        def put_part(self, index, data):
            self.parts[index] = data.read()

        def copy_part(self, index, source, offset, size, version):
            content, found = self.store.load(source)
            if version is not None and found != version:
                raise tffs.StatusError(tffs.Code.ABORTED, f"{source} has changed")
            self.parts[index] = content[offset : offset + size]

        def complete(self, count):
            return self.store.store(self.key, b"".join(self.parts[index] for index in range(count)))

        def abort(self):
            self.parts.clear()


def describe(size, mtime, version):
    return tffs.Stat(size=size, mtime=mtime, version=version)


def page_of(found, keys, limit):
    """The first `limit` of the keys that remain."""
    token = keys[limit - 1] if len(keys) > limit else None
    return tffs.Page(entries=[(key, found[key]) for key in keys[:limit]], token=token)


class Disk(tffs.Filesystem):
    """Real directories and open files, as on a mounted share."""

    def __init__(self):
        self.top = Path(os.environ["STORE_FOLDER"], "files")
        self.top.mkdir(exist_ok=True)

    def describe(self, facts):
        return tffs.Stat(size=facts.st_size, is_dir=modes.S_ISDIR(facts.st_mode), mtime=facts.st_mtime)

    def stat(self, path):
        try:
            return self.describe(os.stat(self.top / path))
        except NotADirectoryError:
            raise FileNotFoundError(path) from None

    def is_link(self, path):
        return (self.top / path).is_symlink()

    def listdir(self, path):
        with os.scandir(self.top / path) as entries:
            for entry in entries:
                with contextlib.suppress(FileNotFoundError):  # It was removed a moment ago.
                    yield entry.name, self.describe(entry.stat())

    def open_reader(self, path):
        return self.File(os.open(self.top / path, os.O_RDONLY))

    def open_writer(self, path, append):
        return self.File(os.open(self.top / path, os.O_WRONLY | os.O_CREAT | (0 if append else os.O_TRUNC)))

    def delete(self, path):
        os.remove(self.top / path)

    def mkdir(self, path):
        os.mkdir(self.top / path)

    def rmdir(self, path):
        os.rmdir(self.top / path)

    def rename(self, source, target):
        os.replace(self.top / source, self.top / target)

    def copy(self, source, target):
        shutil.copyfile(self.top / source, self.top / target)

    def delete_tree(self, path):
        shutil.rmtree(self.top / path)

    class File:
        def __init__(self, descriptor):
            self.descriptor = descriptor

        def read_into(self, offset, buffer):
            return os.preadv(self.descriptor, [buffer], offset)

        def write_at(self, offset, data):
            return os.pwrite(self.descriptor, data, offset)

        def flush(self, durable):
            if durable:
                os.fsync(self.descriptor)

        def close(self):
            os.close(self.descriptor)


@functools.cache
def dataset_files():
    """What the server of `Dataset` holds. The run is given the same files as its reference."""
    noise = random.Random(0).randbytes
    files = {"README": b"a data set\n", "empty": b"", "labels caf\u00e9+100%.csv": noise(900)}
    files |= {"shards/large": noise((24 << 20) + 7), "shards/small": noise((1 << 20) + 3)}
    return files | {f"train/{index:04}": noise(30) for index in range(1200)}


def write_reference(folder):
    for key, content in dataset_files().items():
        (folder / key).parent.mkdir(exist_ok=True)
        (folder / key).write_bytes(content)
    return folder


class Dataset(tffs.ObjectStore):
    """It fetches a manifest when it is built, and makes one round trip for each call."""

    def __init__(self):
        self.client = client_library.Client(client_library.serve())
        self.manifest = self.fetch_manifest()

    def request(self, reply_size=0):
        self.client.request(reply_size, timeout=tffs.io_timeout())

    def fetch_manifest(self):
        self.request()
        return {key: tffs.Stat(size=len(content), version="1") for key, content in dataset_files().items()}

    def fetch(self, key, offset, size):
        data = dataset_files()[key][offset : offset + size]
        self.request(len(data))
        return data

    def stat(self, key):
        self.request()
        if key not in self.manifest:
            raise FileNotFoundError(key)
        return self.manifest[key]

    def read_into(self, key, offset, buffer):
        stat = self.stat(key)
        data = self.fetch(key, offset, len(buffer))
        buffer[: len(data)] = data
        return len(data), stat

    def scan(self, prefix):
        self.request()
        return [(key, stat) for key, stat in sorted(self.manifest.items()) if key.startswith(prefix)]

    def translate_error(self, error):
        return ConnectionError(str(error)) if isinstance(error, client_library.ClientError) else error


class DatasetWithASlowEnd(Dataset):
    """What tffs reads ahead keeps the client, which serves one call at a time, busy after the read has returned."""

    def __init__(self):
        super().__init__()
        self.client.lock = threading.RLock()

    def read_into(self, key, offset, buffer):
        if offset < 1 << 20:
            return super().read_into(key, offset, buffer)
        time.sleep(0.1)
        with self.client.lock:
            time.sleep(0.2)
            return super().read_into(key, offset, buffer)
