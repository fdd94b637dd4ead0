"""Costs that make a correct plugin useless for training: work that grows with a file's size, and leaks.

No case looks at the clock. Each counts, or compares CPU time, and takes the cheapest of several tries.
"""

import gc
from collections.abc import Callable
from functools import partial

from tffs.testing.spec import meters
from tffs.testing.spec.catalog import case
from tffs.testing.spec.outcomes import MismatchError
from tffs.testing.spec.rules import COST, GROWING_MEMORY, LEAK
from tffs.testing.spec.sample import Content, pick
from tffs.testing.spec.sandbox import KIB, MIB, Sandbox, Tree

SMALL, LARGE = MIB, 24 * MIB + 1  # A size of 25 bits, which a 32-bit float cannot hold either.

# Zeros take no time to make. Other areas check that the bytes are right.
FILES: Tree = {"small/f": bytes(SMALL), "large/f": bytes(LARGE)}

_TRIES = 7
_MOST_BYTES = LARGE * 2 // 3
_MOST_TIMES_THE_CPU, _CPU_MARGIN = 8, 0.002
_SPELLS, _ROUNDS = 16, 5
_TOTALS_READ = [MIB << doublings for doublings in range(1, 8)]

Probe = Callable[[Sandbox, str, bytes | Content], object]
"""One operation on a file, given its path and its content."""


def _costs_the_same(name: str, what: str, probe: Probe, any_data: bool = True) -> None:
    @case(COST, name=name, reads=FILES, any_data=any_data)
    def check(fs: Sandbox) -> None:
        large_path, large = pick(fs, FILES, "large/f", smallest=LARGE - 1)
        small_path, small = pick(fs, FILES, "small/f", smallest=SMALL)
        on_small, on_large = partial(probe, fs, small_path, small), partial(probe, fs, large_path, large)
        expected = f"{what} to cost about the same for a file of {len(large) // MIB} MiB as for a small one"
        for meter, verb in ((meters.bytes_received, "receives"), (meters.bytes_allocated, "allocates")):
            if (count := _least(partial(meter, on_large), enough=_MOST_BYTES)) > _MOST_BYTES:
                raise MismatchError(expected, f"a plugin that {verb} {count / MIB:.0f} MiB for it")
        # A mistake in this baseline can only make it higher, so a busy machine can only make the case milder.
        baseline = min(meters.cpu_seconds(on_small) for _ in range(3))
        limit = _MOST_TIMES_THE_CPU * baseline + _CPU_MARGIN
        if (seconds := _least(partial(meters.cpu_seconds, on_large), enough=limit)) > limit:
            raise MismatchError(expected, f"{seconds * 1e3:.1f} ms of CPU time against {baseline * 1e3:.1f} ms")


def _least(measure: Callable[[], float], enough: float) -> float:
    """The lowest of several measurements, or the first that is low enough. A cache may be filled by the first try."""
    lowest = measure()
    for _ in range(_TRIES - 1):
        if lowest > enough:
            lowest = min(lowest, measure())
    return lowest


def _read(fs: Sandbox, path: str, content: bytes | Content, at_the_end: bool) -> None:
    reader = fs.open(path, KIB)
    reader.expect(len(content) - KIB if at_the_end else 0, KIB, content)
    reader.drop()


_costs_the_same(
    "small_read_at_the_start_does_not_grow_with_the_file", "reading the first KiB", partial(_read, at_the_end=False)
)
_costs_the_same(
    "small_read_at_the_end_does_not_grow_with_the_file", "reading the last KiB", partial(_read, at_the_end=True)
)
_costs_the_same(
    "stat_does_not_grow_with_the_file",
    "a stat",
    lambda fs, path, content: fs.expect(fs.stat(path).size, len(content), f"the length of {path!r}"),
)
_costs_the_same(
    "listing_does_not_grow_with_the_files_in_it",
    "a listing",
    lambda fs, path, content: fs.listdir(path.removesuffix("/f")),
    any_data=False,  # The directory of a data set may be long enough to cost that much.
)


@case(GROWING_MEMORY, reads=FILES, any_data=True)
def memory_does_not_grow_with_the_bytes_read(fs: Sandbox) -> None:
    path, content = pick(fs, FILES, "large/f", smallest=64 * KIB)
    size = min(len(content), MIB)

    def read(total: int) -> None:
        for _ in range(total // size):
            reader = fs.open(path, size)
            reader.read(0, size)
            reader.drop()
        fs.steps[:] = [f"(read the first {size:,} bytes of {path!r} again and again)"]

    # The same bytes are read each time, so a cache stops growing. A history of recent blocks does so too, in time.
    with meters.tracing_memory():
        if all(meters.bytes_kept(partial(read, total)) > total // 4 for total in _TOTALS_READ):
            got = f"memory that kept growing while {sum(_TOTALS_READ) // MIB} MiB were read"
            raise MismatchError("steady memory", got)


@case(LEAK, any_data=True)
def calls_leave_no_descriptor_open(fs: Sandbox) -> None:
    path, content = pick(fs, {"f": b"data", "larger": bytes(SMALL)}, "f")

    def use() -> None:
        if not fs.traits.refusal:
            fs.write(path, content[:])
        reader = fs.open(path, KIB)
        reader.expect(0, KIB, content)
        reader.drop()
        fs.status(fs.read, f"{path}.absent")
        fs.status(fs.listdir, path.rpartition("/")[0])

    # A pool of connections grows for a while and then stops, so only growth in every spell is a leak.
    counts = [meters.descriptors_and_threads()]
    for _ in range(_SPELLS):
        for _ in range(_ROUNDS):
            use()
        counts.append(meters.descriptors_and_threads())
        if counts[-1] - counts[-2] < _ROUNDS:
            return
    gc.collect()  # What the garbage collector closes is not lost.
    if (leaked := meters.descriptors_and_threads() - counts[0]) < _SPELLS * _ROUNDS // 2:
        return
    got = f"{leaked} more of them after {_SPELLS * _ROUNDS} rounds of write, read and list"
    raise MismatchError("a steady number of open files, connections and threads", got)
