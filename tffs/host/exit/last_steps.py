"""What tffs does at exit once no more files will be written, with or without TensorFlow."""

import atexit

from tffs.core.calls import closing, stats_report

is_in_sequence = False
"""Whether the exit's sequence runs them. Otherwise they follow the `atexit` handlers added since tffs was imported."""


def run() -> None:
    try:
        closing.close_all()
    finally:
        stats_report.finish()


@atexit.register
def _run_without_sequence() -> None:
    if not is_in_sequence:
        run()
