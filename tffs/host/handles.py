"""The Python objects behind the file handles that TensorFlow holds."""

from typing import Any

from tffs.host import memory

Open = tuple[Any, str]
"""A file, and the URI that it was opened by."""

# Keyed by the address of TensorFlow's struct, which is stable and saves reading a pointer on every call.
readers: dict[int, Open] = {}
writers: dict[int, Open] = {}
regions: dict[int, tuple[int, int]] = {}
"""The address and length of each mapped file."""

for _table in (readers, writers, regions):
    memory.keep_forever(_table)
