"""No path leaves `root=`, and nothing changes under `read_only=True`, for seeded random operations."""

import contextlib
import random
import shutil
import uuid
from urllib.parse import unquote

import pytest

import tffs
from tests.plugins.fsspec.fakes import Buckets
from tests.support.schemes import Scheme, fails

OUTSIDE = b"outside the root"
# A name outside the root that no generated path holds, so any answer that shows it has leaked.
HIDDEN = "hidden"
PIECES = [
    *("..", "..", "..", ".", "", "", "top", "top2", "secret", "d", "d", "f", "f", "new", "*", "**", "[.][.]", "?."),
    *("%2e%2e", "%2E%2E%2F", "..%2fsecret", "%252e%252e", "..\\", "\\..", "\\.\\.", "..\\secret", "...", ".. ", "~"),
    *("x:", "x://", "file::", "?", "#", "..;", "\uff0e\uff0e", "\r\n", "d_$folder$", "_$folder$"),
]
READS = ("read", "stat", "path_exists", "is_directory", "get_children", "get_matching_paths")
CHANGES = ("write", "append", "create_dir", "recursively_create_dir", "delete_file", "delete_dir", "delete_recursively")
PAIRS = ("rename_file", "copy_file")
FILES = {"top/f": b"inside", "top/d/f": b"inside", "secret": OUTSIDE, "top2/f": OUTSIDE, HIDDEN: OUTSIDE}


class OnDisk:
    def __init__(self, folder, plugin, base, options):
        # Deep enough that no run of `..` reaches beyond the test's own folder, even if it did escape.
        self.folder, self.inner = folder, "1/2/3/4/5/6"
        self.plugin, self.root, self.options = plugin, f"{base}/{self.inner}/top", options

    def fill(self):
        shutil.rmtree(self.folder / "1", ignore_errors=True)
        for name, content in FILES.items():
            (path := self.folder / self.inner / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)

    def state(self):
        found = {str(path.relative_to(self.folder)): path for path in self.folder.rglob("*")}
        return {
            name.removeprefix(f"{self.inner}/"): path.is_file() and path.read_bytes() for name, path in found.items()
        }


class InBucket:
    plugin, root = "buckets", "bucket/top"

    def __init__(self):
        self.options = {"store": uuid.uuid4().hex}
        self.objects = Buckets.stores[self.options["store"]]["bucket"]

    def fill(self):
        self.objects.clear()
        self.objects.update({name: (content, next(Buckets.generations)) for name, content in FILES.items()})

    def state(self):
        return {name: content for name, (content, _) in self.objects.items()}


@pytest.fixture(params=["local", "object store", "sftp", "ftp"])
def place(request, tmp_path):
    if request.param == "local":
        return OnDisk(tmp_path, "local", tmp_path, {})
    if request.param == "object store":
        return InBucket()
    store = request.getfixturevalue(request.param)
    return OnDisk(store.folder, store.plugin, store.base, store.options)


def random_path(chance):
    return "/".join(chance.choices(PIECES, k=chance.choice([1, 1, 2, 2, 3, 4])))


def random_steps(seed, count):
    chance = random.Random(seed)
    for _ in range(count):
        operation = chance.choice([*READS, *CHANGES, *PAIRS])
        paths = [chance.choice(["f", "d"]) if chance.random() < 0.2 else random_path(chance) for _ in range(2)]
        yield operation, paths if operation in PAIRS else paths[:1]


def attempt(scheme, operation, paths):
    try:
        if operation == "write":
            return scheme.write(*paths, b"written")
        if operation == "append":
            writer = scheme.new_appendable_file(*paths)
            writer.append(b"appended")
            return writer.close()
        return getattr(scheme, operation)(*paths)
    except tffs.StatusError as error:
        return error


def outside(state):
    return {name: content for name, content in state.items() if not name.startswith("top/")}


def test_no_path_escapes_the_root(place):
    scheme, changes = Scheme(place.plugin, root=place.root, retries=0, **place.options), 0
    for seed in range(seeds := 8 if place.plugin in ("sftp", "ftp") else 25):
        place.fill()
        before = state = place.state()
        for step in random_steps(seed, 40):
            result = attempt(scheme, *step)
            previous, state = state, place.state()
            changes += state != previous
            assert outside(state) == outside(before), (seed, step)
            assert list(state.values()).count(OUTSIDE) == 3, (seed, step)
            assert result != OUTSIDE, (seed, step)
            assert getattr(result, "size", 0) != len(OUTSIDE), (seed, step)
            assert not (isinstance(result, list) and HIDDEN in str(result)), (seed, step)
    assert changes > 4 * seeds


def test_no_url_escapes_the_root(site):
    for name, content in FILES.items():
        (site.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (site.folder / name).write_bytes(content)
    scheme, chance = Scheme("http", root=f"http://{site.host}/top", retries=0), random.Random(0)
    results = [attempt(scheme, "read", [random_path(chance)]) for _ in range(600)]
    assert b"inside" in results
    assert OUTSIDE not in results
    for target, _ in site.requests:
        assert f"{target}/".startswith("/top/")
        assert ".." not in unquote(target).replace("\\", "/").split("/")


def test_nothing_changes_under_read_only(place):
    place.fill()
    scheme, before = Scheme(place.plugin, root=place.root, read_only=True, **place.options), place.state()
    for operation, paths in random_steps(0, 600):
        result = attempt(scheme, operation, paths)
        # Asking for a directory that is already there changes nothing, and libraries do it before they read.
        if operation == "recursively_create_dir" and result is None:
            assert scheme.is_directory(*paths)
        elif operation not in READS:
            assert result.code is tffs.Code.PERMISSION_DENIED, (operation, paths, result)
    assert place.state() == before
    assert scheme.read("d/f") == b"inside"


def test_root_itself_is_never_removed_or_moved(place):
    place.fill()
    scheme = Scheme(place.plugin, root=place.root, **place.options)
    with fails("FAILED_PRECONDITION"):
        scheme.rename_file("..", "elsewhere")
    with contextlib.suppress(tffs.StatusError):
        scheme.delete_recursively("d/../..")
    assert scheme.is_directory("")
