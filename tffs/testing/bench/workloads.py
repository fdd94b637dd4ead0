"""What `tffs bench` measures. This runs in the worker process."""

import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from tffs.core.calls import metrics
from tffs.core.paths import scheme_of
from tffs.errors import Code, StatusError
from tffs.testing.bench import shortcuts
from tffs.testing.run import connect
from tffs.testing.run.settings import UnusableError
from tffs.testing.spec import sample
from tffs.testing.spec.outcomes import VerdictError
from tffs.testing.spec.sandbox import KIB, MIB, STEP, Sandbox, describe, noise

T = TypeVar("T")

Row = dict[str, Any]

_SMALL_FILE = noise(4 * KIB)
_PIECE = MIB
_LISTINGS, _CHECKPOINTS = 5, 3


def measure(fs: Sandbox, size: int, files: int) -> dict[str, Any]:
    """`size` is that of the large file in bytes, and `files` is the number of small ones."""
    try:
        rows = list(_on_existing_data(fs, size, files) if fs.traits.refusal else _on_new_data(fs, size, files))
    except StatusError as error:
        raise UnusableError(f"{fs.steps[-1]} failed: {describe(error)}") from None
    except VerdictError as error:
        raise UnusableError(str(error)) from None
    finally:
        fs.release()
    plugin = connect.plugin_of(fs.root)
    return {"workloads": rows, "advice": list(shortcuts.advice(plugin, rows)) if plugin else []}


def _on_new_data(fs: Sandbox, size: int, files: int) -> Iterator[Row]:
    piece = noise(_PIECE)
    names = [f"small/{index:06}" for index in range(files)]
    fs.mkdir("small")
    yield _timed(fs, "large write", lambda path: _write(fs, path, piece, size), ["large"])
    yield _timed(fs, "large read", lambda path: _read(fs, path, size), ["large"])
    yield _timed(fs, "small write", lambda path: _write(fs, path, _SMALL_FILE, len(_SMALL_FILE)), names)
    yield _timed(fs, "small read", lambda path: _read(fs, path, len(_SMALL_FILE)), names)
    yield _timed(fs, "stat", lambda path: _count_no_bytes(fs.stat, path), names)
    yield _timed(fs, "listing", lambda path: _count_no_bytes(fs.listdir, path), ["small"] * _LISTINGS)
    yield _timed(fs, "checkpoint", lambda step: _save_checkpoint(fs, step, piece, size // 4), range(_CHECKPOINTS))
    yield _timed(fs, "remove tree", lambda path: _count_no_bytes(fs.rmtree, path), ["small"])


def _on_existing_data(fs: Sandbox, size: int, files: int) -> Iterator[Row]:
    """A read-only scheme is measured on a sample of its files. A small read takes the start of one."""
    directories, _ = sample.explore(fs)
    sizes = {path: stat.size for path, stat in sample.some_files(fs, smallest=1).items()}
    names = list(sizes)[:files]
    yield _timed(
        fs, "large read", lambda path: _read(fs, path, min(sizes[path], size)), [max(sizes, key=sizes.__getitem__)]
    )
    yield _timed(fs, "small read", lambda path: _read(fs, path, min(sizes[path], len(_SMALL_FILE))), names)
    yield _timed(fs, "stat", lambda path: _count_no_bytes(fs.stat, path), names)
    if directories:
        yield _timed(fs, "listing", lambda path: _count_no_bytes(fs.listdir, path), [""] * _LISTINGS)


def _timed(fs: Sandbox, name: str, operation: Callable[[T], int], subjects: Iterable[T]) -> Row:
    """Run `operation` on one subject at a time. It returns the number of bytes that it moved."""
    metrics.stats(reset=True)
    seconds, moved = [], 0
    for subject in subjects:
        began = time.perf_counter()
        moved += operation(subject)
        seconds.append(time.perf_counter() - began)
        fs.steps.clear()
    by_method = metrics.stats().get(scheme_of(fs.root), {})
    return {
        "name": name,
        "operations": len(seconds),
        "bytes": moved,
        "seconds": sum(seconds),
        "megabytes_per_second": moved / sum(seconds) / 1e6 if moved else None,
        "median_seconds": statistics.median(seconds),
        "slowest_seconds": max(seconds),
        "requests": {method: totals["requests"] for method, totals in by_method.items()} if by_method else None,
    }


def _count_no_bytes(operation: Callable[[str], object], path: str) -> int:
    operation(path)
    return 0


def _write(fs: Sandbox, path: str, piece: bytes, size: int) -> int:
    fs.create(path).finish(piece[: size - offset] for offset in range(0, size, len(piece)))
    return size


def _read(fs: Sandbox, path: str, size: int) -> int:
    """In steps of the size that `tf.data` reads records with."""
    reader = fs.open(path, min(STEP, size))
    for offset in range(0, size, STEP):
        _, code = reader.read(offset, min(STEP, size - offset))
        fs.expect(code, Code.OK, f"the status of reading {path!r} at offset {offset:,}")
    reader.drop()
    return size


def _save_checkpoint(fs: Sandbox, step: int, piece: bytes, size: int) -> int:
    """As TensorFlow does: write into a temporary directory, rename into place, and then replace the state file."""
    prefix, temporary = f"checkpoints/ckpt-{step}", f"checkpoints/ckpt-{step}_temp"
    fs.makedirs(temporary)
    _write(fs, f"{temporary}/part.data", piece, size)
    fs.write(f"{temporary}/part.index", _SMALL_FILE)
    fs.rename(f"{temporary}/part.data", f"{prefix}.data")
    fs.rename(f"{temporary}/part.index", f"{prefix}.index")
    fs.rmdir(temporary)
    fs.write("checkpoints/checkpoint.tmp", prefix.encode())
    fs.rename("checkpoints/checkpoint.tmp", "checkpoints/checkpoint")
    return size + len(_SMALL_FILE) + len(prefix)
