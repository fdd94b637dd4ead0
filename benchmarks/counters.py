"""What the counters of `tffs.stats` cost where they matter most: on many small files over a fast link.

Two runs differ by more than the counters cost. So the bookkeeping of one run is recorded and then repeated alone, and
the baseline is that run less the time which this takes.
"""

import json
import time
from unittest import mock

import tensorflow as tf

import tffs.auto  # noqa: F401
from benchmarks.fast_link import read
from benchmarks.workloads import SMALL_FILES
from tffs.core.calls import metrics

REPEATS = 100


def seconds_to_read() -> float:
    steps = read(tf.data.Dataset.from_tensor_slices(SMALL_FILES).map(tf.io.read_file, num_parallel_calls=16), 400)
    next(steps)
    start = time.perf_counter()
    next(steps)
    seconds = time.perf_counter() - start
    next(steps, None)
    return seconds


def main() -> None:
    with (
        mock.patch.object(metrics, "Request", wraps=metrics.Request) as request,
        mock.patch.object(metrics, "Wait", wraps=metrics.Wait) as wait,
    ):
        seconds_to_read()
    requests, waits = ([call.args for call in recorder.call_args_list] for recorder in (request, wait))
    assert len(requests) >= len(SMALL_FILES)
    seconds, start = seconds_to_read(), time.thread_time()
    for _ in range(REPEATS):
        for arguments in requests:
            metrics.Request(*arguments).end(0)
        for arguments in waits:
            with metrics.Wait(*arguments):
                pass
    counting = (time.thread_time() - start) / REPEATS
    print(json.dumps({"workload": "counters_small_files/baseline", "seconds": seconds - counting}))
    print(json.dumps({"workload": "counters_small_files/tffs", "seconds": seconds}))


if __name__ == "__main__":
    main()
