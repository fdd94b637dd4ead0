"""What the benchmark runs: its groups of rows, their contenders and their targets."""

import dataclasses
from collections.abc import Callable

from benchmarks import report
from benchmarks.report import NEW, OLD, PEER, Row, Rows


@dataclasses.dataclass(frozen=True)
class Group:
    name: str
    heading: str
    link: str | None
    """How the contenders reach MinIO: "slow" or "fast". None if they need no server."""
    contenders: dict[str, str]
    """The module that each contender runs, with its first arguments. The names of the rows to measure follow them."""
    tables: Callable[[report.Results, Rows], str]
    rows: Rows
    slow_for_peer: str | None = None
    """A row in which tensorflow-io idles for minutes between replies. Its runs of that row are made side by side."""

    def only(self, names: list[str]) -> "Group":
        """The group with just the named rows. Its own name, or no name at all, keeps every row."""
        if not names or self.name in names:
            return self
        return dataclasses.replace(self, rows={name: row for name, row in self.rows.items() if name in names})


def _with_each_provider(module: str) -> dict[str, str]:
    return {PEER: f"{module} tensorflow_io", OLD: f"{module} tffs.auto", NEW: f"{module} tffs.auto"}


FAST_LINK = Group(
    name="fast",
    heading="S3 over TLS on a fast link",
    link="fast",
    contenders=_with_each_provider("benchmarks.fast_link"),
    tables=report.against_tensorflow_io,
    rows={
        "fast_one_file": Row("One TFRecord file, 256 MB", 1),
        "fast_shards": Row("16 shards in parallel, 256 MB", 1),
        "fast_small_files": Row("400 small files", 1),
        "fast_one_file_busy": Row("One TFRecord file, beside a busy thread", 0.9),
        "fast_shards_busy": Row("16 shards, beside a busy thread", 0.9),
        "fast_small_files_busy": Row("400 small files, beside a busy thread", 0.9),
    },
)
SLOW_LINK = Group(
    name="slow",
    heading="S3 over TLS with 30 ms of latency",
    link="slow",
    contenders=_with_each_provider("benchmarks.workloads") | {"floor": "benchmarks.floor"},
    tables=report.against_tensorflow_io,
    rows={
        "tfrecord_one_file": Row("One TFRecord file, 256 MB", 2.5),
        "tfrecord_16_shards": Row("16 shards in parallel, 256 MB", 1),
        "text_lines": Row("Text lines, 32 MB", 15),
        "small_files": Row("400 small files", 1.5),
        "checkpoint_save": Row("Checkpoint save, 256 MiB", 2),
        "checkpoint_restore": Row("Checkpoint restore", 8),
        "glob": Row("Glob, 400 files", 30),
        "walk": Row("Walk", 30),
        "rmtree": Row("Rmtree, 100 files", 30),
        "tfrecord_one_file_busy": Row("One TFRecord file, beside a busy thread", 0.9),
        "tfrecord_16_shards_busy": Row("16 shards, beside a busy thread", 0.9),
        "small_files_busy": Row("400 small files, beside a busy thread", 0.9),
    },
)
CACHE = Group(
    name="cache",
    heading="Through the cache, on S3 over TLS with 30 ms of latency",
    link="slow",
    contenders={PEER: "benchmarks.cache tensorflow_io", NEW: "benchmarks.cache tffs.auto"},
    tables=report.with_the_cache,
    slow_for_peer="cache_images",
    rows={
        "cache_images": Row("First epoch of 2,000 images, against no cache", 5, peer_target=10),
        "cache_shards": Row("First pass over 16 shards, 256 MB, against no cache", 0.85),
        "cache_images_again": Row("Second epoch of the images, against `local://`", 0.8),
        "cache_shards_again": Row("Five more passes over the shards, against `local://`", 0.8),
        "cache_new_process": Row("The images in a new process on a warm cache, against `local://`"),
        "cache_half_fits": Row("Third pass over the shards with room for half, against no cache"),
        "cache_entries_start": Row("First file beside 100,000 entries, against 10,000"),
        "cache_entries": Row("2,000 misses and hits beside 100,000 entries, against 10,000", 0.75),
    },
)
LOCAL = Group(
    name="local",
    heading="Against native files, and with a minimal plugin",
    link=None,
    contenders={NEW: "benchmarks.in_process"},
    tables=report.against_baseline,
    rows={
        "read_records": Row("`local://`: TFRecord file, 256 MB", 0.85),
        "save_checkpoint": Row("`local://`: checkpoint save", 0.85),
        "restore_checkpoint": Row("`local://`: checkpoint restore", 0.85),
        "write_small_records": Row("`local://`: write 200,000 records of 100 bytes", 0.2),
        "read_beside_busy_thread": Row("`local://`: TFRecord file, beside a busy thread", 0.3),
        "minimal_plugin": Row("Minimal plugin with 30 ms of latency: TFRecord file, 64 MB"),
    },
)
SCALING = Group(
    name="scaling",
    heading="At ten times the size",
    link="slow",
    contenders={NEW: "benchmarks.scaling"},
    tables=report.growth,
    rows={
        "scale_write": Row("Write 256 MiB"),
        "scale_read": Row("Read 256 MiB"),
        "scale_glob": Row("Glob 500 keys"),
        "scale_rmtree": Row("Rmtree 500 keys"),
    },
)

GROUPS = [FAST_LINK, SLOW_LINK, CACHE, LOCAL, SCALING]
