"""`tffs run`: execute a command so that its Python processes register the schemes when they import TensorFlow."""

import argparse
import os
import signal
import site
import sys
from pathlib import Path

STARTUP = Path(__file__).resolve().with_name("startup")


def run(arguments: argparse.Namespace) -> int:
    command: list[str] = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if not command or not command[0]:
        print("tffs run: give a command, as in `tffs run -- python train.py`", file=sys.stderr)
        return 2
    # Python ignores these two signals, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        # The command replaces this process, so its exit code and its signals need no forwarding.
        os.execvpe(command[0], command, _environment())
    except OSError as error:
        print(f"tffs run: {command[0]}: {error.strerror}", file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError) else 126


def _environment() -> dict[str, str]:
    inherited = os.environ["PYTHONPATH"].split(os.pathsep) if os.environ.get("PYTHONPATH") else []
    sites = [folder for folder in (site.getusersitepackages(), *site.getsitepackages()) if folder in sys.path]
    return os.environ | {
        "PYTHONPATH": os.pathsep.join([str(STARTUP), *(entry for entry in inherited if entry != str(STARTUP))]),
        "_TFFS_RUN_SITE": os.pathsep.join([sys.implementation.cache_tag, *sites]),
    }
