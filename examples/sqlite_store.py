"""A writable scheme: `sqlite://` keeps files in the SQLite database named by SQLITE_STORE, or in memory."""

import os
import sqlite3
import threading
import time
import uuid

import tffs


class SqliteStore(tffs.ObjectStore):
    def __init__(self, database=":memory:"):
        self.lock = threading.Lock()  # Methods are called from many threads.
        self.connection = sqlite3.connect(database, check_same_thread=False)
        self.query("CREATE TABLE IF NOT EXISTS files (key TEXT PRIMARY KEY, mtime REAL, version TEXT, data BLOB)")

    def query(self, sql, *values):
        with self.lock, self.connection:
            return self.connection.execute(sql, values).fetchall()

    def describe(self, condition, *values):
        rows = self.query(f"SELECT key, length(data), mtime, version FROM files WHERE {condition}", *values)
        return [(key, tffs.Stat(size=size, mtime=mtime, version=version)) for key, size, mtime, version in rows]

    def stat(self, key):
        for _, stat in self.describe("key = ?", key):
            return stat
        raise FileNotFoundError(key)

    def read(self, key, offset, size):
        for (data,) in self.query("SELECT substr(data, ?, ?) FROM files WHERE key = ?", offset + 1, size, key):
            return data or b""
        raise FileNotFoundError(key)

    def scan(self, prefix):
        return self.describe("substr(key, 1, ?) = ?", len(prefix), prefix)

    def put(self, key, data):
        self.query("REPLACE INTO files VALUES (?, ?, ?, ?)", key, time.time(), uuid.uuid4().hex, data.read())

    def delete(self, key):
        self.query("DELETE FROM files WHERE key = ?", key)


tffs.register("sqlite", SqliteStore, database=os.environ.get("SQLITE_STORE", ":memory:"))
