"""What `tffs check` and `tffs bench` share: the options that reach a scheme, and stopping in good order."""

import argparse
import contextlib
import signal
import threading
from collections.abc import Iterator

from tffs.testing.run.settings import DRIVERS, TIMEOUT, RunSettings

UNUSABLE, INTERRUPTED = 2, 130


def add_scheme_arguments(parser: argparse.ArgumentParser, timeout: float = TIMEOUT) -> None:
    parser.add_argument(
        "--driver",
        choices=DRIVERS,
        help="abi calls the function tables and needs no TensorFlow (the default); tensorflow goes through TensorFlow",
    )
    parser.add_argument(
        "--import",
        dest="imports",
        action="append",
        default=[],
        metavar="MODULE",
        help="a module or .py file that provides the scheme; may be repeated",
    )
    parser.add_argument(
        "--load",
        dest="libraries",
        action="append",
        default=[],
        metavar="LIBRARY.so",
        help="a native plugin for TensorFlow to load; may be repeated",
    )
    parser.add_argument(
        "--timeout",
        type=float,
        default=timeout,
        metavar="SECONDS",
        help=f"a step that takes longer is a hang (default {timeout:.0f})",
    )


def settings_of(arguments: argparse.Namespace) -> RunSettings:
    return RunSettings.checked(arguments.driver, arguments.imports, arguments.libraries, arguments.timeout)


@contextlib.contextmanager
def terminate_as_interrupt() -> Iterator[None]:
    """A CI job that is cancelled gets SIGTERM, and should clean up too."""
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        yield
