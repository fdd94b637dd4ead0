"""`redis://` keeps files of up to 512 MB in the Redis server at REDIS_URL. It needs `pip install redis`."""

import json
import os
import time
import uuid

import redis

import tffs


class RedisStore(tffs.ObjectStore):
    """Each file is a string. A hash holds the files' details, and a sorted set finds their keys by prefix."""

    def __init__(self, url):
        # tffs retries, so the client must not. It is safe for threads, and its pooled connections share one timeout.
        self.client = redis.Redis.from_url(url, socket_timeout=tffs.io_timeout(), retry=None)

    def __tffs_close__(self):
        self.client.close()

    def stat(self, key):
        if details := self.client.hget("tffs:details", key):
            return tffs.Stat(**json.loads(details))
        raise FileNotFoundError(key)

    def read(self, key, offset, size):
        if not (data := self.client.getrange(f"tffs:data:{key}", offset, offset + size - 1)):
            self.stat(key)  # Redis reads a missing string as an empty one.
        return data

    def scan(self, prefix):
        start = b"[" + prefix.encode()
        while keys := self.client.zrangebylex("tffs:keys", start, b"(" + prefix.encode() + b"\xff", 0, 1000):
            for key, details in zip(keys, self.client.hmget("tffs:details", keys), strict=True):
                if details:
                    yield key.decode(), tffs.Stat(**json.loads(details))
            start = b"(" + keys[-1]

    def put(self, key, data):
        content = data.read()
        details = json.dumps({"size": len(content), "mtime": time.time(), "version": uuid.uuid4().hex})
        transaction = self.client.pipeline()
        transaction.set(f"tffs:data:{key}", content).hset("tffs:details", key, details).zadd("tffs:keys", {key: 0})
        transaction.execute()

    def delete(self, key):
        self.client.pipeline().delete(f"tffs:data:{key}").hdel("tffs:details", key).zrem("tffs:keys", key).execute()

    def translate_error(self, error):
        if isinstance(error, redis.AuthenticationError):
            return tffs.StatusError(tffs.Code.UNAUTHENTICATED, str(error))
        if isinstance(error, redis.ConnectionError | redis.TimeoutError):
            return ConnectionError(str(error))
        return error


tffs.register("redis", RedisStore, url=os.environ.get("REDIS_URL", "redis://127.0.0.1:6379"))
