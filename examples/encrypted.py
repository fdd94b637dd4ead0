"""`vault://` encrypts contents, but not names, below the URI in VAULT_URI. VAULT_KEY is a long random secret."""

import hmac
import os

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

import tffs

SALT, CHUNK, TAG = 32, 64 << 10, 16  # A stored file is a salt, and then chunks that each end in a tag.


class Encrypted(tffs.Filesystem):
    def __init__(self, uri, key):
        self.inner, self.root, self.key = tffs.filesystem(uri.partition("://")[0]), uri, key.encode()
        self.inner.makedirs(uri, exist_ok=True)

    def stat(self, path):
        info = self.inner.info(f"{self.root}/{path}")
        size = max(info["size"] - SALT - TAG * len(range(SALT, info["size"], CHUNK + TAG)), 0)
        return tffs.Stat(size=size, is_dir=info["type"] == "directory", mtime=info["mtime"], version=info["version"])

    def read(self, path, offset, size):
        with self.inner.open(f"{self.root}/{path}") as file:
            cipher, plain = AESGCM(hmac.digest(self.key, file.read(SALT), "sha256")), bytearray()
            count = len(range(SALT, file.size, CHUNK + TAG))
            file.seek(SALT + offset // CHUNK * (CHUNK + TAG))
            for index in range(offset // CHUNK, min((offset + size - 1) // CHUNK + 1, count)):
                plain += cipher.decrypt(index.to_bytes(12, "big"), file.read(CHUNK + TAG), b"%d" % count)
        return plain[offset % CHUNK :][:size]

    def write(self, path, data):
        salt, count = os.urandom(SALT), len(range(0, data.seek(0, os.SEEK_END), CHUNK))
        cipher = AESGCM(hmac.digest(self.key, salt, "sha256"))  # Each file has its own key, so no nonce is reused.
        data.seek(0)
        with self.inner.open(f"{self.root}/{path}", "wb") as file:
            file.write(salt)
            for index in range(count):  # Each tag also covers the count, so that lost chunks are noticed.
                file.write(cipher.encrypt(index.to_bytes(12, "big"), data.read(CHUNK), b"%d" % count))

    def listdir(self, path):
        return [os.path.basename(name) for name in self.inner.ls(f"{self.root}/{path}", detail=False)]

    def mkdir(self, path):
        self.inner.mkdir(f"{self.root}/{path}", create_parents=False)

    def rmdir(self, path):
        self.inner.rmdir(f"{self.root}/{path}")

    def delete(self, path):
        self.inner.rm_file(f"{self.root}/{path}")

    def rename(self, source, target):
        self.inner.mv(f"{self.root}/{source}", f"{self.root}/{target}", recursive=True)


tffs.register("vault", Encrypted, uri=os.environ["VAULT_URI"], key=os.environ["VAULT_KEY"])
