"""What the writing and the reading program share. The seed picks one of three signals, each with its own handler."""

import signal
import sys

from tests.host.job import ROOT, SEED, chance
from tests.host.stage import register, signal_after


class Preempted(Exception):
    pass


def preempt(*_):
    raise Preempted


number, handler, expected = [
    (signal.SIGINT, signal.default_int_handler, KeyboardInterrupt),
    (signal.SIGTERM, lambda *_: sys.exit(3), SystemExit),
    (signal.SIGUSR1, preempt, Preempted),
][SEED % 3]


def set_handler_and_register():
    """Do both in a random order. A control run on native files registers nothing."""
    steps = [lambda: signal.signal(number, handler), register if "://" in ROOT else lambda: None]
    for step in steps[:: chance.choice([1, -1])]:
        step()


def interrupted(work):
    """Return whether the signal reaches `work`. If it is lost, a second signal tells `work` to stop."""
    late = []
    signal.signal(signal.SIGUSR2, lambda *_: late.append(1))
    moment = chance.uniform(0.001, 0.08)
    try:
        work(lambda: (signal_after(number, moment), signal_after(signal.SIGUSR2, moment + 3)), late)
    except expected:
        return True
    return False
