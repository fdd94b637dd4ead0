"""A writable scheme: `sqlite://` keeps files in the SQLite database named by SQLITE_STORE, or in memory."""

import os
import sqlite3
import threading
import time
import uuid

import tffs

CHUNK = 1 << 20  # SQLite loads a whole value to return any part of it, so a file is kept as rows of this size.


class SqliteStore(tffs.ObjectStore):
    def __init__(self, database=":memory:"):
        self.lock = threading.Lock()  # Methods are called from many threads.
        self.db = sqlite3.connect(database, check_same_thread=False)
        self.query("CREATE TABLE IF NOT EXISTS chunks (key, start, size, mtime, version, data, UNIQUE (key, start))")
        if self.query("SELECT 1 FROM sqlite_master WHERE name = 'files'"):  # An older layout, with one row per file.
            copy = "REPLACE INTO chunks SELECT key, 0, length(data), mtime, version, data FROM files"
            self.db.executescript(f"BEGIN; {copy}; DROP TABLE files; COMMIT")

    def query(self, sql, *values):
        with self.lock, self.db:
            return self.db.execute(sql, values).fetchall()

    def describe(self, first_key, last_key):
        sql = "SELECT key, size, mtime, version FROM chunks WHERE key BETWEEN ? AND ? AND start = 0"
        rows = self.query(sql, first_key, last_key)
        return [(key, tffs.Stat(size=size, mtime=mtime, version=version)) for key, size, mtime, version in rows]

    def stat(self, key):
        for _, stat in self.describe(key, key):
            return stat
        raise FileNotFoundError(key)

    def read(self, key, offset, size):
        sql = "SELECT start, data FROM chunks WHERE key = ? AND start <= ? ORDER BY start DESC LIMIT 1"
        for start, data in self.query(sql, key, offset):
            return data[offset - start : offset - start + size]  # tffs asks again for the rest.
        raise FileNotFoundError(key)

    def scan(self, prefix):
        return self.describe(prefix, prefix + "\U0010ffff")

    def put(self, key, data):
        content = data.read()
        stat = len(content), time.time(), uuid.uuid4().hex
        rows = [(key, start, *stat, content[start : start + CHUNK]) for start in range(0, len(content) or 1, CHUNK)]
        with self.lock, self.db:
            self.db.execute("DELETE FROM chunks WHERE key = ?", [key])
            self.db.executemany("INSERT INTO chunks VALUES (?, ?, ?, ?, ?, ?)", rows)

    def delete(self, key):
        self.query("DELETE FROM chunks WHERE key = ?", key)


tffs.register("sqlite", SqliteStore, database=os.environ.get("SQLITE_STORE", ":memory:"))
