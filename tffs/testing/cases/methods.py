"""What `tffs.base` promises of single methods, where only a huge file or a rare moment would show it in TensorFlow."""

import contextlib
import gc
import threading
import time
import uuid

from tffs.core import paths
from tffs.core.dirs.listing import HADOOP_MARKER
from tffs.errors import Code, StatusError
from tffs.testing.drivers.methods import Methods, expect_the_same_file, needs_uploads
from tffs.testing.faults.tracing import pausing
from tffs.testing.spec import sample
from tffs.testing.spec.catalog import case
from tffs.testing.spec.outcomes import MismatchError, UnseenError
from tffs.testing.spec.rules import ABSENCE, AGREEMENT, LISTING, METHOD, READ
from tffs.testing.spec.sandbox import KIB, MIB, Sandbox, Tree, noise, show

# By bytes, without case, and in a locale, these come in three different orders. Directories fall between the files.
UNSORTED: Tree = dict.fromkeys(
    ["10", "9", "B", "Zoo/a", "Zoo/b", "_c", "a", "a-z", "ab", "b.c", "c/x/y", "c/z", "c0", "d d", "y"], b"x"
)

_WRAPPING_OFFSETS = (1 << 16, 1 << 24, 1 << 31, (1 << 32) - 2, 1 << 32)
_MOST_PAGES = 100
_PATIENCE_SECONDS = 5.0


@case(READ, reads=sample.FILES, any_data=True)
def offset_does_not_wrap_at_32_bits_or_sooner(fs: Sandbox) -> None:
    """tffs reads no further than a file's size, so through it only a file of many gigabytes would show this."""
    path, content = sample.pick(fs, sample.FILES, "notes.txt")
    methods = Methods(fs, retries=0)
    methods.read(path, 0, 1)

    def read_nothing(offset: int) -> None:
        fs.expect(methods.read(path, offset, 1)[0], b"", f"what lies at offset {offset:,}, far beyond the end,")

    for offset in _WRAPPING_OFFSETS:
        if offset > len(content):
            fs.status(read_nothing, offset)  # To refuse such a range is right too.


@case(READ, reads=sample.FILES, any_data=True)
def range_that_runs_past_the_end_gives_only_the_files_bytes(fs: Sandbox) -> None:
    path, content = sample.pick(fs, sample.FILES, "notes.txt")
    methods, last = Methods(fs, retries=0), len(content) - 1
    fs.status(lambda: fs.expect(methods.read(path, last, KIB)[0], content[last:], f"what follows offset {last:,}"))


@case(METHOD, reads=sample.FILES, any_data=True)
def read_into_keeps_no_reference_to_the_buffer(fs: Sandbox) -> None:
    path, _ = sample.pick(fs, sample.FILES, "notes.txt")
    methods, memory = Methods(fs), bytearray(KIB)
    methods.call("read_into", methods.key(path), 0, memoryview(memory))
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:  # Another thread may be just about to let go of it.
        try:
            return memory.clear()  # Python refuses this while any view of it is alive.
        except BufferError:
            if time.monotonic() > deadline:
                raise MismatchError("no reference to the buffer, which TensorFlow frees", "one that stays") from None
            time.sleep(0.05)
            gc.collect()


@case(LISTING, reads=UNSORTED, any_data=True)
def short_pages_add_up_to_the_listing_whatever_the_order_of_the_names(fs: Sandbox) -> None:
    methods = Methods(fs)
    prefix = paths.as_prefix(methods.key(""))

    def paged(delimited: bool, limit: int) -> set[str]:
        keys, token = set(), None
        for _ in range(_MOST_PAGES):
            page = methods.call("list_page", prefix, delimited, token, limit)
            keys |= {key.removeprefix(prefix) for key, _ in page.entries}
            if not (token := page.token):
                return keys - {""}
        raise UnseenError(f"the listing has more than {_MOST_PAGES} pages")

    names = sample.some_directories(fs)[""] if fs.traits.refusal else {path.partition("/")[0] for path in UNSORTED}
    # tffs asks for a single key only to learn whether there is any, and MinIO then offers no second page.
    for limit in (2 + len(names) // 20, 3 + len(names) // 20):
        grouped = paged(True, limit)
        if ungrouped := sorted(key for key in grouped if "/" in key.rstrip("/") and not key.startswith("/")):
            raise MismatchError("a delimited listing to group the keys at the next slash", show(ungrouped))
        lacking = set(names) - {key.rstrip("/").removesuffix(HADOOP_MARKER) for key in grouped}
        if lacking := lacking or (set() if fs.traits.refusal else UNSORTED.keys() - paged(False, limit)):
            raise MismatchError(f"pages of {limit} to hold every name", f"pages that leave out {show(sorted(lacking))}")


@case(LISTING)
def root_is_listed_as_the_empty_string(fs: Sandbox) -> None:
    methods, uri = Methods(fs), "../.."  # The run's directory lies between the URI and that of the case.
    if methods.key(uri):
        raise UnseenError("the URI is not the root of the store")
    fs.expect(bool(methods.listing(uri, limit=10)), True, "whether the root has entries")


@case(AGREEMENT, reads=sample.FILES, any_data=True)
def listing_and_read_into_describe_a_file_as_stat_does(fs: Sandbox) -> None:
    methods = Methods(fs)
    directories, files = sample.explore(fs)
    listed = {sample.join(top, name): stat for top in directories for name, stat in methods.listing(top).items()}
    for path in sample.some_files(fs):
        stat = methods.stat(path)
        expect_the_same_file(listed.get(path), stat, f"the listing's entry for {path!r}")
        expect_the_same_file(methods.read(path, files[path].size // 2, 1)[1], stat, f"read_into({path!r})")
    for path in directories:
        if (entry := listed.get(path)) and not entry.is_dir:
            raise MismatchError(f"the listing's entry for {path!r} to be a directory", str(entry))


@case(METHOD)
def upload_joins_its_parts_by_their_index_and_only_as_many_as_asked(fs: Sandbox) -> None:
    needs_uploads(fs)
    methods, size = Methods(fs, pausing(fs.root, ["upload.put_part"])), fs.traits.part_size
    # As text, 10 sorts before 2.
    count = min(11 if size <= 8 * MIB else 3, methods.plugin.max_parts // 2)
    with methods.upload("f") as upload, methods.upload("g") as other:

        def put(index: int) -> None:
            if not index:  # A store may make a part wait for those before it, so this one does not wait for ever.
                overtaken.wait(_PATIENCE_SECONDS)
            methods.call("put_part", index, bytes([index]) * size, on=upload)
            overtaken.set()

        overtaken = threading.Event()
        fs.each(put, range(count + 1))  # After a failure, tffs may complete with fewer parts than it has sent.
        methods.call("put_part", 0, b"another upload", on=other)
        fs.expect_absent("f")
        expect_the_same_file(methods.call("complete", count, on=upload), methods.stat("f"), "the result of complete()")
        methods.call("complete", 1, on=other)
    fs.expect(methods.stat("f").size, count * size, f"the length of {count} parts")
    fs.expect([methods.read("f", index * size, 1)[0][0] for index in range(count)], list(range(count)), "the parts")
    fs.expect_content("g", b"another upload")
    fs.remove("f")


@case(METHOD)
def two_uploads_to_one_key_each_publish_their_own_bytes_or_fail(fs: Sandbox) -> None:
    needs_uploads(fs)
    methods = Methods(fs, retries=0)
    with methods.upload("f") as first, contextlib.suppress(StatusError), methods.upload("f") as second:
        uploads = {b"first": first, b"second": second}
        for content, upload in uploads.items():
            methods.call("put_part", 0, content, on=upload)
        for content, upload in uploads.items():
            methods.call("complete", 1, on=upload)
            fs.expect_content("f", content)


@case(METHOD)
def copy_part_takes_its_range_and_refuses_another_version(fs: Sandbox) -> None:
    needs_uploads(fs)
    methods, size = Methods(fs), fs.traits.part_size
    source, content = methods.key("source"), noise(2 * size + 100)
    fs.write("source", content)
    version = methods.stat("source").version
    with methods.upload("f") as upload:
        methods.call("copy_part", 0, source, size, size, version, on=upload)
        methods.call("complete", 1, on=upload)
    fs.expect_content("f", content[size : 2 * size])
    fs.write("source", content[::-1])
    if version is not None:
        with methods.upload("f") as upload:
            fs.expect_status(Code.ABORTED, lambda: methods.call("copy_part", 0, source, 0, size, version, on=upload))
    fs.rmtree("")


@case(METHOD)
def delete_many_goes_on_past_a_key_that_is_gone(fs: Sandbox) -> None:
    fs.given({"a": b"1", "c": b"2", "kept": b"3"})
    methods = Methods(fs)
    remaining = dict(methods.call("delete_many", [methods.key(name) for name in "abc"], then=list))
    left = [name for name in "ac" if methods.key(name) in remaining]
    fs.expect(sorted(methods.listing("")), [*left, "kept"], "the listing, going by what delete_many() returned,")


@case(METHOD, reads=sample.FILES, any_data=True)
def links_are_listed_with_every_name_and_as_is_link_says(fs: Sandbox) -> None:
    methods = Methods(fs)
    for directory, names in sample.some_directories(fs).items():
        links = methods.call("__tffs_links__", methods.key(directory), then=dict)
        for name in sample.spread(names):
            is_link = methods.defines("is_link") and methods.call("is_link", methods.key(sample.join(directory, name)))
            fs.expect(links.get(name), bool(is_link), f"whether {name!r} is listed as a link")


@case(ABSENCE, any_data=True)
def listing_inside_a_missing_bucket_is_not_empty_but_an_error(fs: Sandbox) -> None:
    methods = Methods(fs, retries=0)
    if not (depth := getattr(methods.plugin, "bucket_depth", 0)):
        raise UnseenError("the store has no buckets")
    prefix = "/".join([*methods.key("").split("/")[: depth - 1], f"tffs-check-{uuid.uuid4().hex[:16]}", ""])
    call = ("list_page", prefix, True, None, 1) if methods.defines("list_page") else ("scan", prefix)
    # Credentials that are limited to one bucket make it PERMISSION_DENIED.
    if fs.status(lambda: methods.call(*call, then=list if call[0] == "scan" else None)) is Code.OK:
        raise MismatchError("FileNotFoundError, so that a mistyped bucket is not taken for an empty one", "a listing")
