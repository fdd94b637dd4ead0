"""Two things at once. One of them pauses before each line of the plugin, so that a gap of microseconds shows."""

import contextlib
import itertools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from tffs.errors import Code, StatusError
from tffs.testing.drivers.methods import Methods, needs_uploads
from tffs.testing.faults.interception import intercepted
from tffs.testing.faults.tracing import pausing
from tffs.testing.run import connect
from tffs.testing.spec import sample
from tffs.testing.spec.catalog import case
from tffs.testing.spec.outcomes import MismatchError, UnseenError
from tffs.testing.spec.rules import METHOD, OVERWRITE, THREADS
from tffs.testing.spec.sandbox import KIB, Sandbox, describe, noise

_TIMES, _REST_SECONDS = 3, 0.0003
_REPLACING = ("put", "copy", "rename", "upload.complete")


@contextlib.contextmanager
def _meanwhile(fs: Sandbox, what: str, work: Callable[[Sandbox], object]) -> Iterator[None]:
    """Within the block, another thread repeats `work`."""
    is_over = threading.Event()

    def repeat() -> None:
        while not is_over.wait(_REST_SECONDS):
            work(fs.quiet())

    fs.note(f"(from here on, another thread {what})")
    with ThreadPoolExecutor(1) as pool:
        repeating = pool.submit(repeat)
        try:
            yield
        finally:
            is_over.set()
        repeating.result()


def _version(number: int) -> bytes:
    """Each has a size of its own, so that even a store without versions tells them apart."""
    return noise(KIB + number, seed=number)


def _upload(fs: Sandbox, content: bytes) -> None:
    needs_uploads(fs)
    methods = Methods(fs, pausing(fs.root, _REPLACING))
    with methods.upload("f") as upload:
        methods.call("put_part", 0, content, on=upload)
        methods.call("complete", 1, on=upload)


def _look(fs: Sandbox) -> None:
    """Any error but absence is left to other cases. A reader that finds its file replaced is right to fail."""
    try:
        size, content = fs.stat("f").size, fs.read("f", 4 * KIB)
    except StatusError as error:
        if error.code is Code.NOT_FOUND:
            raise MismatchError("another thread to find the old file or the new", describe(error)) from None
        return
    if size < KIB or len(content) < KIB or content != _version(len(content) - KIB):
        got = f"a file of {min(size, len(content)):,} bytes that is neither"
        raise MismatchError("another thread to find the old file or the new", got)


def _overwrite(way: str, replace: Callable[[Sandbox, bytes], None]) -> None:
    @case(OVERWRITE, name=f"reader_beside_an_overwrite_by_{way}_sees_the_old_file_or_the_new")
    def check(fs: Sandbox) -> None:
        if way != "rename" and not fs.traits.flat:
            raise UnseenError("in a real directory only a rename replaces a file in one step")
        fs.write("f", _version(0))
        is_plugin = connect.plugin_of(fs.root) is not None
        with (
            intercepted(fs.root, pausing(fs.root, _REPLACING)) if is_plugin else contextlib.nullcontext(),
            _meanwhile(fs, "keeps reading 'f'", _look),
        ):
            for number in range(_TIMES):
                replace(fs, _version(number + 1))


_overwrite("a_write", lambda fs, content: fs.write("f", content))
_overwrite("an_upload", _upload)
_overwrite("copy", lambda fs, content: fs.replace("f", content, by="copy"))
_overwrite("rename", lambda fs, content: fs.replace("f", content))


@case(METHOD)
def read_into_describes_the_version_that_it_read(fs: Sandbox) -> None:
    if not Methods(fs).defines("read_into"):
        raise UnseenError("the plugin has no read_into()")
    fs.write("f", _version(0))
    numbers = itertools.count(1)
    with _meanwhile(fs, "keeps replacing 'f'", lambda other: other.replace("f", _version(next(numbers)))):
        for _ in range(_TIMES):
            with contextlib.suppress(StatusError):  # It is right to fail when the file changes under it.
                data, stat = Methods(fs, pausing(fs.root)).read("f", 0, 100)
                if stat and data != _version(stat.size - KIB)[: len(data)]:
                    raise MismatchError("the bytes and the Stat of one version", "the Stat of another version")


@case(THREADS, reads=sample.FILES, any_data=True)
def questions_from_two_threads_each_get_their_own_answer(fs: Sandbox) -> None:
    files = [sample.pick(fs, sample.FILES, name) for name in ("notes.txt", "shards/one")]
    paused = Methods(fs, pausing(fs.root))
    directories = list(sample.explore(fs)[0].items())

    def ask(fs: Sandbox, methods: Methods, which: int) -> None:
        (path, content), offset = files[which], 1 + which
        fs.expect(methods.stat(path).size, len(content), f"the length of {path!r}")
        data, _ = methods.read(path, offset, 100)
        fs.expect(data, content[offset : offset + max(len(data), 1)], f"the bytes of {path!r} from offset {offset}")
        for directory, names in directories[which:][:1]:
            fs.expect(sorted(methods.listing(directory)), names, f"the listing of {directory or '.'!r}")

    with _meanwhile(fs, "asks about other files", lambda other: ask(other, Methods(other), -1)):
        for _ in range(_TIMES):
            ask(fs, paused, 0)


@case(THREADS, reads=sample.FILES, any_data=True)
def open_file_has_no_position_for_threads_to_share(fs: Sandbox) -> None:
    path, content = sample.pick(fs, sample.FILES, "shards/one", smallest=8)
    methods = Methods(fs, pausing(fs.root, ["reader.read_into"]))
    reader = methods.call("open_reader", methods.key(path))

    def read(offset: int) -> None:
        count = methods.call("read_into", offset, buffer := memoryview(bytearray(100)), on=reader)
        fs.expect(bytes(buffer[:count]), content[offset : offset + max(count, 1)], f"the bytes at offset {offset:,}")

    try:
        fs.each(read, sample.spread(range(len(content)), 8))
    finally:
        methods.call("close", on=reader)


@case(THREADS)
def writes_and_listings_from_two_threads_keep_apart(fs: Sandbox) -> None:
    numbers = itertools.count()
    paused = Methods(fs, pausing(fs.root))

    def write_another(other: Sandbox) -> None:
        Methods(other).write(f"other{(number := next(numbers))}", b"theirs")
        # A server of real directories may fail a listing in which a file vanishes, whatever the plugin does.
        if other.traits.flat and number % 2:
            Methods(other).call("delete", paused.key(f"other{number - 1}"))

    tree = {f"mine{number}": _version(number) for number in range(_TIMES)}
    with _meanwhile(fs, "writes other files", write_another):
        for count, (path, content) in enumerate(tree.items(), 1):
            paused.write(path, content)
            mine = sorted(name for name in paused.listing("") if name in tree)
            fs.expect(mine, list(tree)[:count], "this thread's files in the listing")
    for path, content in tree.items():
        fs.expect_content(path, content)
