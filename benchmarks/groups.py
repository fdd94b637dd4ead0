"""What the benchmark runs: its groups of rows, their contenders and their targets."""

import dataclasses
from collections.abc import Callable

from benchmarks import report
from benchmarks.report import NEW, OLD, PEER, WITHOUT_LIBCURL, Row, Rows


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
    runs: int = 3

    def only(self, names: list[str]) -> "Group":
        """The group with just the named rows. Its own name, or no name at all, keeps every row."""
        if not names or self.name in names:
            return self
        return dataclasses.replace(self, rows={name: row for name, row in self.rows.items() if name in names})


def _with_each_provider(module: str) -> dict[str, str]:
    providers = {
        PEER: "tensorflow_io",
        OLD: "tffs.auto",
        NEW: "tffs.auto",
        WITHOUT_LIBCURL: "benchmarks.s3fs_transport",
    }
    return {contender: f"{module} {provider}" for contender, provider in providers.items()}


FAST_LINK = Group(
    name="fast",
    heading="S3 over TLS on a fast link",
    link="fast",
    contenders=_with_each_provider("benchmarks.fast_link"),
    runs=7,  # Its rows are short and bound by the processor, so they vary most.
    tables=report.against_tensorflow_io,
    rows={
        "fast_one_file": Row("Read one 256 MB TFRecord file", 1.1),
        "fast_shards": Row("Read 16 shards of 16 MB", 1),
        "fast_small_files": Row("Read 400 files of 100 kB", 1),
        "fast_one_file_busy": Row("Read one file while Python is busy", 1),
        "fast_shards_busy": Row("Read 16 shards while Python is busy", 1),
        "fast_small_files_busy": Row("Read 400 files while Python is busy", 1),
    },
)
SLOW_LINK = Group(
    name="slow",
    heading="S3 over TLS with 30 ms of latency",
    link="slow",
    contenders=_with_each_provider("benchmarks.workloads") | {"floor": "benchmarks.floor"},
    tables=report.against_tensorflow_io,
    rows={
        "tfrecord_one_file": Row("Read one 256 MB TFRecord file", 2.5),
        "tfrecord_16_shards": Row("Read 16 shards of 16 MB", 1),
        "text_lines": Row("Read 32 MB of text lines", 15),
        "small_files": Row("Read 400 files of 100 kB", 1.5),
        "checkpoint_save": Row("Save a 256 MiB checkpoint", 2),
        "checkpoint_restore": Row("Restore that checkpoint", 8),
        "glob": Row("Glob among 400 files", 30),
        "walk": Row("Walk 20 folders", 30),
        "rmtree": Row("Delete 100 files", 30),
        "tfrecord_one_file_busy": Row("Read one file while Python is busy", 0.9),
        "tfrecord_16_shards_busy": Row("Read 16 shards while Python is busy", 0.9),
        "small_files_busy": Row("Read 400 files while Python is busy", 0.9),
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
        "cache_images": Row("First epoch of 2,000 images (baseline: no cache)", 5, peer_target=10),
        "cache_manifest": Row("Read them undecoded, with names from a manifest (baseline: after a glob)", 0.8),
        "cache_shards": Row("First epoch of 16 shards (baseline: no cache)", 0.85),
        "cache_images_again": Row("Second epoch of the images (baseline: native files)", 0.8),
        "cache_files_again": Row("Five later epochs of the images, undecoded (baseline: native files)", 0.5),
        "cache_shards_again": Row("Five later epochs of the shards, in reads of 1 MiB (baseline: native files)", 0.9),
        "cache_shards_in_small_reads": Row("The same, eight at once in reads of 256 KiB (baseline: native files)"),
        "cache_new_process": Row("A new job reads the cached images (baseline: native files)"),
        "cache_half_fits": Row("Third epoch when half the shards fit (baseline: no cache)"),
        "cache_entries_start": Row("First read when the cache holds 100,000 files (baseline: 10,000)"),
        "cache_entries": Row("Read 2,000 new files twice when it holds 100,000 (baseline: 10,000)", 0.75),
    },
)
LOCAL = Group(
    name="local",
    heading="Against native files, and with a minimal plugin",
    link=None,
    contenders={NEW: "benchmarks.in_process"},
    tables=report.against_baseline,
    rows={
        "read_records": Row("`local://`: read one 256 MB TFRecord file", 0.85),
        "save_checkpoint": Row("`local://`: save a 256 MiB checkpoint", 0.85),
        "restore_checkpoint": Row("`local://`: restore that checkpoint", 0.85),
        "write_small_records": Row("`local://`: write 200,000 records of 100 bytes", 0.2),
        "read_beside_busy_thread": Row("`local://`: read one file while Python is busy", 0.3),
        "minimal_plugin": Row("A two-method plugin reads 64 MB with 30 ms of latency"),
    },
)
COPYING = Group(
    name="copying",
    heading="`tffs cp` against rclone, with 30 ms of latency",
    link="slow",
    contenders={"baseline": "benchmarks.copying rclone", NEW: "benchmarks.copying tffs"},
    tables=report.against_baseline,
    rows={
        "copy_tree_up": Row("Upload 1,000 files of 35 kB", 1),
        "copy_tree_down": Row("Download them", 1),
        "copy_file_up": Row("Upload one file of 256 MiB", 1),
        "copy_file_down": Row("Download it", 1),
    },
)
COUNTERS = Group(
    name="counters",
    heading="The cost of the counters",
    link="fast",
    contenders={NEW: "benchmarks.counters"},
    tables=report.against_baseline,
    rows={"counters_small_files": Row("Read 400 files of 100 kB, against the same run less its counting", 0.98)},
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
        "scale_glob": Row("Glob 500 files"),
        "scale_rmtree": Row("Delete 500 files"),
    },
)

GROUPS = [FAST_LINK, SLOW_LINK, CACHE, LOCAL, COPYING, COUNTERS, SCALING]
