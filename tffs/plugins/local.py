"""`local:///absolute/path`: this machine's files, as TensorFlow's own filesystem treats them."""

import contextlib
import errno
import os
import shutil
import stat
from collections.abc import Iterator

from fsspec.implementations.local import LocalFileSystem

import tffs


class Local(tffs.Filesystem):
    """fsspec lists and changes directories. Open files are descriptors, since fsspec's have one shared cursor."""

    remote = False

    def __init__(self) -> None:
        self._fs = LocalFileSystem(skip_instance_cache=True)

    def stat(self, path: str) -> tffs.Stat:
        info = self._fs.info(f"/{path}")
        # "created" is the time of the last change, which no program can set back as it can the mtime.
        version = f"{info['ino']}-{info['created']}-{info['mtime']}"
        return tffs.Stat(size=info["size"], is_dir=info["type"] == "directory", mtime=info["mtime"], version=version)

    def is_link(self, path: str) -> bool:
        return bool(self._fs.islink(f"/{path}"))

    def listdir(self, path: str) -> Iterator[str]:
        return (os.path.basename(entry) for entry in self._fs.ls(f"/{path}", detail=False))

    def open_reader(self, path: str) -> tffs.Reader:
        file = _Descriptor(path, os.O_RDONLY | os.O_NONBLOCK)  # Opening a pipe would wait for a writer.
        if not stat.S_ISREG(os.fstat(file.fd).st_mode):
            file.close()
            raise OSError(errno.EINVAL, "it is a pipe or a device, and not a file")
        return file

    def open_writer(self, path: str, append: bool) -> tffs.Writer:
        # A pipe that nobody reads fails at once, where it would wait for ever.
        file = _Descriptor(path, os.O_WRONLY | os.O_CREAT | os.O_NONBLOCK | (os.O_APPEND if append else os.O_TRUNC))
        os.set_blocking(file.fd, True)
        return file

    def delete(self, path: str) -> None:
        self._fs.rm_file(f"/{path}")

    def mkdir(self, path: str) -> None:
        self._fs.mkdir(f"/{path}", create_parents=False)

    def rmdir(self, path: str) -> None:
        self._fs.rmdir(f"/{path}")

    def rename(self, source: str, target: str) -> None:
        os.replace(f"/{source}", f"/{target}")  # fsspec's `mv` may copy, which is not atomic.

    def __tffs_real_path__(self, path: str) -> str | None:
        is_special = os.path.exists(f"/{path}") and not os.path.isfile(f"/{path}")
        return None if is_special else os.path.realpath(f"/{path}")[1:]

    def __tffs_copy_mode__(self, source: str, target: str) -> None:
        shutil.copymode(f"/{source}", f"/{target}")

    def copy(self, source: str, target: str) -> None:
        is_new = not os.path.exists(f"/{target}")
        with contextlib.suppress(shutil.SameFileError):
            shutil.copyfile(f"/{source}", f"/{target}")
        if is_new:
            shutil.copymode(f"/{source}", f"/{target}")


class _Descriptor:
    def __init__(self, path: str, flags: int) -> None:
        self.fd = os.open(f"/{path}", flags, 0o666)

    def read_into(self, offset: int, buffer: memoryview) -> int:
        return os.preadv(self.fd, [buffer], offset)

    def write_at(self, offset: int, data: memoryview) -> int:
        # A write that fails has stored nothing, so the descriptor's own position is always right.
        return os.write(self.fd, data)

    def flush(self, durable: bool) -> None:
        """Written bytes are visible at once. Like TensorFlow's own files, `sync` does not wait for the disk."""

    def close(self) -> None:
        os.close(self.fd)
