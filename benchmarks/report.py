"""The benchmark's measurements as Markdown tables and a chart, held against the targets."""

import math
import re
import statistics
from pathlib import Path
from typing import Any, NamedTuple

PEER, OLD, NEW = "tensorflow-io", "tffs-2.16", "tffs"
WITHOUT_LIBCURL = "tffs-s3fs"
Measurement = dict[str, Any]


class Row(NamedTuple):
    title: str
    target: float = 0
    """The least speed that is required, as a multiple of that of tensorflow-io or of the row's own baseline."""
    peer_target: float = 0
    """The multiple of tensorflow-io's speed, for a row that has both and asks more of that one."""


Rows = dict[str, Row]


class Results:
    """Measurements by row and contender. A workload that is named `ROW/SIDE` counts for the contender `SIDE`."""

    def __init__(self, measurements: list[Measurement]) -> None:
        self._runs: dict[tuple[str, str], list[Measurement]] = {}
        for measurement in measurements:
            name, _, side = measurement["workload"].partition("/")
            self._runs.setdefault((name, side or measurement["contender"]), []).append(measurement)

    def median(self, name: str, contender: str, field: str = "seconds") -> float:
        values = [run[field] for run in self._runs.get((name, contender), []) if field in run]
        return statistics.median(values) if values else math.nan

    def ratio(self, name: str, slower: str, faster: str) -> float:
        return self.median(name, slower) / self.median(name, faster)

    def seconds(self, name: str, contender: str) -> str:
        times = [run["seconds"] for run in self._runs.get((name, contender), [])]
        spread = f" ({min(times):.2f}-{max(times):.2f})" if len(times) > 1 else ""
        return f"{statistics.median(times):.2f}{spread}" if times else ""

    def shortfalls(self, rows: Rows) -> list[str]:
        """A row whose baseline was skipped has no ratio, and is not judged."""
        return [
            f"{name} ({ours}: {times(ratio)}, not {target}x)"
            for name, row in rows.items()
            for baseline, target in ((PEER, row.peer_target or row.target), ("baseline", row.target))
            for ours in (OLD, NEW)
            if (ratio := self.ratio(name, baseline, ours)) < target
        ]


def against_tensorflow_io(results: Results, rows: Rows) -> str:
    def costs(field: str, digits: int) -> list[str]:
        medians = [[results.median(name, contender, field) for contender in (PEER, OLD, NEW)] for name in rows]
        return ["/".join(f"{median:.{digits}f}" for median in row if not math.isnan(median)) for row in medians]

    titles = [row.title for row in rows.values()]
    speeds = {
        "Seconds": titles,
        "tensorflow-io": [results.seconds(name, PEER) for name in rows],
        "tffs, TF 2.16": [results.seconds(name, OLD) for name in rows],
        "tffs, TF 2.22": [results.seconds(name, NEW) for name in rows],
        "tffs, TF 2.22, s3fs transport": [results.seconds(name, WITHOUT_LIBCURL) for name in rows],
        "Without TensorFlow": [results.seconds(name, "floor") for name in rows],
        "Speed-up, 2.16": [times(results.ratio(name, PEER, OLD)) for name in rows],
        "Speed-up, 2.22": [times(results.ratio(name, PEER, NEW)) for name in rows],
    }
    resources = {
        "tensorflow-io / tffs on 2.16 / tffs on 2.22": titles,
        "Round trips": costs("round_trips", 0),
        "CPU seconds": costs("cpu", 2),
        "Peak memory added, MiB": costs("mib", 0),
    }
    return f"{table(speeds)}\n\n{table(resources)}"


def against_baseline(results: Results, rows: Rows) -> str:
    """For workloads that are measured as `ROW/baseline` and `ROW/tffs`."""
    return table(
        {
            "Seconds": [row.title for row in rows.values()],
            "Baseline": [results.seconds(name, "baseline") for name in rows],
            "tffs": [results.seconds(name, NEW) for name in rows],
            "Speed against baseline": [times(results.ratio(name, "baseline", NEW)) for name in rows],
        }
    )


def with_the_cache(results: Results, rows: Rows) -> str:
    """For workloads that are measured as `ROW/baseline` and `ROW/tffs`, and some on tensorflow-io too."""
    return table(
        {
            "Seconds": [row.title for row in rows.values()],
            "Cache": [results.seconds(name, NEW) for name in rows],
            "Baseline": [results.seconds(name, "baseline") for name in rows],
            "tensorflow-io": [results.seconds(name, PEER) for name in rows],
            "Speed against baseline": [times(results.ratio(name, "baseline", NEW)) for name in rows],
            "Against tensorflow-io": [times(results.ratio(name, PEER, NEW)) for name in rows],
            "Requests": [f"{results.median(name, NEW, 'requests'):.0f}" for name in rows],
            "MB fetched": [f"{results.median(name, NEW, 'fetched') / 1e6:.0f}" for name in rows],
        }
    )


def growth(results: Results, rows: Rows) -> str:
    """For workloads that are measured as `ROW/1` and `ROW/10`."""
    buffers = [[results.median(name, scale, "buffers") for scale in ("1", "10")] for name in rows]
    return table(
        {
            "Seconds": [row.title for row in rows.values()],
            "At this size": [results.seconds(name, "1") for name in rows],
            "Ten times as much": [results.seconds(name, "10") for name in rows],
            "Growth": [times(results.ratio(name, "10", "1")) for name in rows],
            "Peak buffers, MiB": [f"{small:.0f}/{large:.0f}" for small, large in buffers],
        }
    )


def draw(results: Results, rows: Rows, path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tffs"})
    figure = Figure(figsize=(8, 1 + 0.4 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for shift, contender, label, colour in ((-0.2, OLD, "2.16", "#9ecae1"), (0.2, NEW, "2.22", "#2171b5")):
        ratios = [results.ratio(name, PEER, contender) for name in rows]
        places = [index + shift for index in range(len(rows))]
        widths = [ratio - 1 for ratio in ratios]
        bars = axes.barh(places, widths, 0.4, left=1, color=colour, label=f"tffs on TensorFlow {label}")
        axes.bar_label(bars, [times(ratio) for ratio in ratios], padding=3, fontsize=8)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.margins(x=0.1)
    axes.set_yticks(range(len(rows)), [row.title for row in rows.values()])
    axes.invert_yaxis()
    axes.set_xlabel("Speed-up over tensorflow-io 0.37.1 (log scale)")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def with_tables(page: str, heading: str, tables: str) -> str:
    """The page with `tables` in place of those that directly follow the heading."""
    pattern = rf"^(## {re.escape(heading)}\n\n)(\|.*\n\n?)*"
    return re.sub(pattern, lambda found: f"{found[1]}{tables}\n\n", page, flags=re.MULTILINE)


def times(ratio: float) -> str:
    return "" if math.isnan(ratio) else f"{ratio:.{0 if ratio >= 20 else 1 if ratio >= 3 else 2}f}x"


def table(columns: dict[str, list[str]]) -> str:
    """A Markdown table, without the columns in which nothing was measured."""
    filled = [[heading, "---", *cells] for heading, cells in columns.items() if any(cells)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in zip(*filled, strict=True))
