"""The clock that deadlines go by. It stands still while the process is suspended, as after Ctrl-Z.

A thread that waits for a task looks at this clock ten times a second. So when one is waiting and nobody has looked for
a whole second, the process was not running, and that gap is left out.
"""

import time

from tffs.core import fork

_LONGEST_GAP = 1.0

waiters: set[object] = set()
"""A waiter reads `now()` before it adds itself, and then regularly until it has removed itself."""
fork.in_child(waiters.clear)

_last_look_and_time_lost = time.monotonic(), 0.0  # One value, so that two threads cannot both count the same gap.


def now() -> float:
    global _last_look_and_time_lost
    (last_look, lost), real = _last_look_and_time_lost, time.monotonic()
    if waiters and real - last_look > _LONGEST_GAP:
        lost += real - last_look - _LONGEST_GAP / 4  # A little counts, so that a starved process still times out.
    _last_look_and_time_lost = real, lost
    return real - lost
