"""Timing one workload, and printing the result as a line of JSON."""

import gc
import json
import os
import re
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path


def measure(name: str, steps: Iterator[None], extra: Callable[[], dict[str, float]] = dict) -> None:
    """`steps` prepares, yields, does the timed work, yields, and then checks the result."""
    next(steps)
    gc.collect()  # A full collection takes 0.2 s with TensorFlow loaded, and would land in one row or another.
    traffic()
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak of resident memory.
    resident = _peak_mib()
    start, cpu = time.perf_counter(), time.process_time()
    next(steps)
    row = {"seconds": time.perf_counter() - start, "cpu": time.process_time() - cpu, "mib": _peak_mib() - resident}
    row |= traffic() | extra()
    next(steps, None)
    print(json.dumps({"workload": name} | row), flush=True)


def beside_busy_thread(steps: Iterator[None]) -> Iterator[None]:
    """The same workload while another thread runs Python without a pause, as an eager training loop may."""
    done = False

    def spin() -> None:
        while not done:
            pass

    next(steps)
    thread = threading.Thread(target=spin, daemon=True)
    thread.start()
    yield
    next(steps)
    yield
    done = True
    thread.join()
    next(steps, None)


def traffic() -> dict[str, int]:
    """What has crossed the slow link since the last call. Empty if the workload does not run on that link."""
    if not (counter := os.environ.get("BENCHMARK_COUNTER")):
        return {}
    with urllib.request.urlopen(counter) as reply:
        return dict(json.load(reply))


def _peak_mib() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
