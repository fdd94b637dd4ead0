"""Costs that make a correct plugin useless for training: work that grows with a file's size, and leaks.

No case looks at the clock. Each counts, or compares CPU time, and takes the cheapest of several tries.
"""

import gc
from collections.abc import Callable
from functools import partial

from tffs.testing.spec import meters
from tffs.testing.spec.catalog import case
from tffs.testing.spec.outcomes import MismatchError
from tffs.testing.spec.rules import COST, LEAK
from tffs.testing.spec.sandbox import KIB, MIB, Sandbox, Tree

SMALL, LARGE = MIB, 24 * MIB

# Zeros take no time to make. Other areas check that the bytes are right.
FILES: Tree = {"small/f": bytes(SMALL), "large/f": bytes(LARGE)}

_TRIES = 7
_MOST_BYTES = LARGE * 2 // 3
_MOST_TIMES_THE_CPU, _CPU_MARGIN = 8, 0.002
_SPELLS, _ROUNDS = 16, 5

Probe = Callable[[Sandbox, str, int], object]
"""One operation on the file `f` of a directory, given that directory and the file's size."""


def _costs_the_same(name: str, what: str, probe: Probe) -> None:
    @case(COST, name=name, reads=FILES)
    def check(fs: Sandbox) -> None:
        on_small, on_large = partial(probe, fs, "small", SMALL), partial(probe, fs, "large", LARGE)
        expected = f"{what} to cost about the same for a file of {LARGE // MIB} MiB as for one of {SMALL // MIB} MiB"
        for meter, verb in ((meters.bytes_received, "receives"), (meters.bytes_allocated, "allocates")):
            if (count := _least(partial(meter, on_large), enough=_MOST_BYTES)) > _MOST_BYTES:
                raise MismatchError(expected, f"a plugin that {verb} {count / MIB:.0f} MiB for it")
        # A mistake in this baseline can only make it higher, so a busy machine can only make the case milder.
        small = min(meters.cpu_seconds(on_small) for _ in range(3))
        limit = _MOST_TIMES_THE_CPU * small + _CPU_MARGIN
        if (large := _least(partial(meters.cpu_seconds, on_large), enough=limit)) > limit:
            raise MismatchError(expected, f"{large * 1e3:.1f} ms of CPU time against {small * 1e3:.1f} ms")


def _least(measure: Callable[[], float], enough: float) -> float:
    """The lowest of several measurements, or the first that is low enough. A cache may be filled by the first try."""
    lowest = measure()
    for _ in range(_TRIES - 1):
        if lowest > enough:
            lowest = min(lowest, measure())
    return lowest


def _read(fs: Sandbox, directory: str, offset: int) -> None:
    reader = fs.open(f"{directory}/f", KIB)
    fs.expect(reader.read(offset, KIB)[0], bytes(KIB), f"the {KIB:,} bytes at offset {offset:,}")
    reader.drop()


_costs_the_same(
    "small_read_at_the_start_does_not_grow_with_the_file",
    "reading the first KiB",
    lambda fs, directory, size: _read(fs, directory, 0),
)
_costs_the_same(
    "small_read_at_the_end_does_not_grow_with_the_file",
    "reading the last KiB",
    lambda fs, directory, size: _read(fs, directory, size - KIB),
)
_costs_the_same("stat_does_not_grow_with_the_file", "a stat", lambda fs, directory, size: fs.stat(f"{directory}/f"))
_costs_the_same(
    "listing_does_not_grow_with_the_files_in_it", "a listing", lambda fs, directory, size: fs.listdir(directory)
)


@case(LEAK)
def calls_leave_no_descriptor_open(fs: Sandbox) -> None:
    def use() -> None:
        fs.write("f", b"data")
        fs.expect_content("f", b"data")
        fs.listdir("")

    # A pool of connections grows for a while and then stops, so only growth in every spell is a leak.
    counts = [meters.open_descriptors()]
    for _ in range(_SPELLS):
        for _ in range(_ROUNDS):
            use()
        counts.append(meters.open_descriptors())
        if counts[-1] - counts[-2] < _ROUNDS:
            return
    gc.collect()  # What the garbage collector closes is not lost.
    if (leaked := meters.open_descriptors() - counts[0]) < _SPELLS * _ROUNDS // 2:
        return
    got = f"{leaked} more of them after {_SPELLS * _ROUNDS} rounds of write, read and list"
    raise MismatchError("a steady number of open files and connections", got)
