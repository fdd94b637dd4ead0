"""The benchmark's measurements as Markdown tables and a chart, held against the targets."""

import math
import statistics
from pathlib import Path
from typing import Any

Row = dict[str, Any]

# Each workload's title, and the least speed-up over its baseline that is required.
S3 = {
    "tfrecord_one_file": ("One TFRecord file, 256 MB", 2.5),
    "tfrecord_16_shards": ("16 shards in parallel, 256 MB", 1),
    "text_lines": ("Text lines, 32 MB", 15),
    "small_files": ("400 small files", 1.5),
    "checkpoint_save": ("Checkpoint save, 256 MiB", 2),
    "checkpoint_restore": ("Checkpoint restore", 8),
    "glob": ("Glob, 400 files", 30),
    "walk": ("Walk", 30),
    "rmtree": ("Rmtree, 100 files", 30),
}
IN_PROCESS = {
    "read_records": ("`local://`: TFRecord file, 256 MB", 0.85),
    "save_checkpoint": ("`local://`: checkpoint save", 0.85),
    "restore_checkpoint": ("`local://`: checkpoint restore", 0.85),
    "write_small_records": ("`local://`: write 200,000 records of 100 bytes", 0.2),
    "read_beside_busy_thread": ("`local://`: TFRecord file beside a busy Python thread", 0),
    "minimal_plugin": ("Minimal plugin with 30 ms of latency: TFRecord file, 64 MB", 0),
}
SCALING = {
    "scale_write": "Write 256 MiB",
    "scale_read": "Read 256 MiB",
    "scale_glob": "Glob 500 keys",
    "scale_rmtree": "Rmtree 500 keys",
}
PEER, OLD, NEW = "tensorflow-io", "tffs-2.16", "tffs"


class Results:
    def __init__(self, rows: list[Row]) -> None:
        self._rows: dict[tuple[str, str], list[Row]] = {}
        for row in rows:
            workload, _, side = row["workload"].partition("/")
            self._rows.setdefault((workload, side or row["contender"]), []).append(row)

    def median(self, workload: str, contender: str, field: str = "seconds") -> float:
        rows = self._rows.get((workload, contender))
        return statistics.median(row.get(field, 0) for row in rows) if rows else math.nan

    def ratio(self, workload: str, slower: str, faster: str) -> float:
        return self.median(workload, slower) / self.median(workload, faster)

    def seconds(self, workload: str, contender: str) -> str:
        times = [row["seconds"] for row in self._rows.get((workload, contender), [])]
        spread = f" ({min(times):.2f}-{max(times):.2f})" if len(times) > 1 else ""
        return f"{statistics.median(times):.2f}{spread}" if times else ""

    def shortfalls(self) -> list[str]:
        """A row whose baseline was skipped has no ratio, and is not judged."""
        checks = [(name, PEER, ours, target) for name, (_, target) in S3.items() for ours in (OLD, NEW)]
        checks += [(name, "baseline", NEW, target) for name, (_, target) in IN_PROCESS.items()]
        return [f"{name} ({ours})" for name, base, ours, target in checks if self.ratio(name, base, ours) < target]

    def tables(self) -> str:
        times, costs, others, scaling = [], [], [], []
        for name, (title, target) in S3.items():
            speed_ups = [_times(self.ratio(name, PEER, ours)) for ours in (OLD, NEW)]
            seconds = [self.seconds(name, contender) for contender in (PEER, OLD, NEW, "floor")]
            times.append([title, *seconds, *speed_ups, f"{target}x", _times(self.ratio(name, NEW, "floor"))])
            costs.append([title, *(self._costs(name, *cost) for cost in (("requests", 0), ("cpu", 2), ("mib", 0)))])
        for name, (title, target) in IN_PROCESS.items():
            seconds = [self.seconds(name, side) for side in ("baseline", NEW)]
            others.append([title, *seconds, _times(self.ratio(name, "baseline", NEW)), f"{target}x" if target else ""])
        for name, title in SCALING.items():
            buffers = " / ".join(f"{self.median(name, scale, 'buffers'):.0f}" for scale in ("1", "10"))
            seconds = [self.seconds(name, scale) for scale in ("1", "10")]
            scaling.append([title, *seconds, _times(self.ratio(name, "10", "1")), buffers])
        return "\n\n".join(
            (
                _table(
                    "Seconds|tensorflow-io|tffs, TF 2.16|tffs, TF 2.22|Floor|Speed-up, 2.16|Speed-up, 2.22|Target"
                    "|2.22 / floor",
                    times,
                ),
                _table(
                    "tensorflow-io / tffs on 2.16 / tffs on 2.22|Requests|CPU seconds|Peak memory added, MiB", costs
                ),
                _table("Seconds|Baseline|tffs|Speed against baseline|Target", others),
                _table("Seconds|As named|Ten times as much|Growth|Peak buffers, MiB", scaling),
            )
        )

    def _costs(self, workload: str, field: str, digits: int) -> str:
        return " / ".join(f"{self.median(workload, contender, field):.{digits}f}" for contender in (PEER, OLD, NEW))

    def draw(self, path: Path) -> None:
        import matplotlib
        from matplotlib.figure import Figure

        matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tffs"})
        figure = Figure(figsize=(8, 4.6), layout="constrained")
        axes = figure.subplots()
        for shift, contender, label, colour in ((-0.2, OLD, "2.16", "#9ecae1"), (0.2, NEW, "2.22", "#2171b5")):
            ratios = [self.ratio(name, PEER, contender) for name in S3]
            places = [index + shift for index in range(len(S3))]
            widths = [ratio - 1 for ratio in ratios]
            bars = axes.barh(places, widths, 0.4, left=1, color=colour, label=f"tffs on TensorFlow {label}")
            axes.bar_label(bars, [_times(ratio) for ratio in ratios], padding=3, fontsize=8)
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}x")
        axes.margins(x=0.1)
        axes.set_yticks(range(len(S3)), [title for title, _ in S3.values()])
        axes.invert_yaxis()
        axes.set_xlabel("Speed-up over tensorflow-io 0.37.1 (log scale)")
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False)
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def _times(ratio: float) -> str:
    return "" if math.isnan(ratio) else f"{ratio:.{0 if ratio >= 20 else 1 if ratio >= 2 else 2}f}x"


def _table(header: str, rows: list[list[str]]) -> str:
    names = header.split("|")
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (names, ["---"] * len(names), *rows))
