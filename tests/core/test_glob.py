"""Our glob against its two originals: libc's fnmatch for one name, and TensorFlow's own glob for a tree."""

import ctypes
import random
import re

import pytest

from tests.support.schemes import operations_of, write
from tests.testing.sound_plugins import Bare, Cloud, Folders
from tffs.core.dirs import glob

FNM_PATHNAME = 1
CLASSES = [f"[:{name}:]" for name in ("alpha", "digit", "punct", "space")]
PIECES = [*"ab1-*?[]!^\\.:= *[][]", *CLASSES, "[.a.]", "[=b=]", "a-b", "[a]", "[!a]"]

# POSIX leaves these undefined: a range with no end or with a class as its end, and a `[.` or `[=` that never closes.
UNDEFINED = re.compile(r"-$|\.\]-\]|-\[[:=]|\[\.(?!.\.\])|\[=(?!.=\])|\[:[ab]*:\]")


def test_one_name_matches_as_in_libc():
    fnmatch, chance = ctypes.CDLL(None).fnmatch, random.Random(1)
    letters = "ab1-[]!^\\.:=*? c"
    matched = 0
    for _ in range(12_000):
        pattern = "".join(chance.choices(PIECES, k=chance.randint(1, 6)))
        if UNDEFINED.search(pattern):
            continue
        ours = glob.parse(pattern)
        names = [*letters, pattern, pattern.replace("\\", ""), pattern.replace("*", "ab").replace("?", "a")]
        names += ["".join(chance.choices(pattern + letters, k=chance.randint(2, 4))) for _ in range(8)]
        for name in filter(None, names):
            expected = fnmatch(pattern.encode(), name.encode(), FNM_PATHNAME) == 0
            assert ours.matches(name) == expected, (pattern, name)
            assert not expected or name.startswith(ours.start), (pattern, name)
            matched += expected
    assert matched > 8_000


@pytest.mark.parametrize("pattern", ["[[:no:]]", "[z-a]", "a\\"])
def test_malformed_pattern_matches_nothing(pattern):
    assert not any(map(glob.parse(pattern).matches, ["a", "n", "z", "[", pattern]))


def test_many_stars_do_not_take_exponential_time():
    assert not glob.parse("*a" * 200 + "b").matches("a" * 1000)


@pytest.mark.every_version
def test_tree_matches_as_in_tensorflow(tmp_path):
    import tensorflow as tf

    chance = random.Random(2)
    names = ["a", "ab", "b", ".a", "a.b", "[a]", "a*"]
    levels = ["*", "*", "**", "?", "a*", "*b", "[ab]", "[!a]*", "a", "ab", "b", ".*", "\\[a\\]", "a\\*", "?*", "no"]
    contracts = [operations_of(plugin(), retries=0) for plugin in (Bare, Cloud, Folders)]
    for _ in range(60):
        path = "/".join(chance.choices(names, k=chance.choice([1, 2, 2, 3, 3, 3])))
        is_file, native = chance.random() < 0.6, tmp_path / path
        if native.exists() or any(parent.is_file() for parent in native.parents) or (is_file and "/" not in path):
            continue
        (native.parent if is_file else native).mkdir(parents=True, exist_ok=True)
        for operations in contracts:
            operations.recursively_create_dir(f"x://top/{path.rpartition('/')[0] if is_file else path}")
            if is_file:
                write(operations, f"x://top/{path}", b"x")
        if is_file:
            native.touch()
    matched = 0
    for _ in range(400):
        pattern = "/".join(chance.choices(levels, k=chance.randint(1, 3))) + chance.choice(["", "", "", "/"])
        expected = sorted(path.removeprefix(f"{tmp_path}/") for path in tf.io.gfile.glob(f"{tmp_path}/{pattern}"))
        for operations in contracts:
            found = [uri.removeprefix("x://top/") for uri in operations.get_matching_paths(f"x://top/{pattern}")]
            assert found == expected, (pattern, type(operations.store.plugin).__name__)
        matched += bool(expected)
    assert matched > 150
