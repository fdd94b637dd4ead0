"""For a plugin that keeps its files in a local folder, where the suite can make links and fill the disk."""

import contextlib
import functools
import os
import resource
import sys
from pathlib import Path
from typing import Any

from tffs.errors import Code
from tffs.testing.drivers.methods import Methods, expect_the_same_file
from tffs.testing.spec.catalog import case
from tffs.testing.spec.outcomes import UnseenError
from tffs.testing.spec.rules import METHOD, NO_ANSWER
from tffs.testing.spec.sandbox import KIB, Sandbox, noise

_listeners: list[list[str]] = []


@functools.cache
def _watch_opens() -> None:
    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        for opened in _listeners if event == "open" and not isinstance(arguments[0], int) else ():
            opened.append(os.fsdecode(arguments[0]))

    sys.addaudithook(audit)


def _local_folder(fs: Sandbox) -> Path:
    """Where the case's directory is on this machine, going by what the plugin opens to read a file in it."""
    fs.given({"kept/f": b"data"})
    _watch_opens()
    opened: list[str] = []
    _listeners.append(opened)
    try:
        Methods(fs).read("kept/f", 0, 1)
    finally:
        _listeners.clear()
    end = "/".join(["", *fs.root.split("/")[-2:], "kept/f"])
    for path in opened:
        if path.endswith(end) and os.path.isfile(path):
            return Path(path).absolute().parents[1]
    raise UnseenError("the plugin does not keep its files in a local folder")


@case(METHOD)
def link_is_listed_as_what_it_leads_to_and_removed_without_it(fs: Sandbox) -> None:
    folder, methods = _local_folder(fs), Methods(fs)
    if not methods.defines("is_link"):
        raise UnseenError("the plugin has no is_link(), so deleting a tree would follow any link that someone makes")
    fs.mkdir("tree")
    fs.note("(make the links tree/file and tree/folder, to kept/f and kept)")
    for name, target in {"file": "../kept/f", "folder": "../kept"}.items():
        try:
            (folder / "tree" / name).symlink_to(target)
        except OSError:
            raise UnseenError("the folder can hold no links") from None
    with contextlib.suppress(KeyError):  # A plugin may hide links altogether.
        listed = methods.listing("tree")
        expect_the_same_file(listed["file"], methods.stat("tree/file"), "the listing's entry for a link")
        if entry := listed["folder"]:
            fs.expect(entry.is_dir, methods.stat("tree/folder").is_dir, "whether a linked folder is listed as one")
    fs.rmtree("tree")
    fs.expect_tree({"kept/f": b"data"})


@case(NO_ANSWER)
def write_that_fills_the_disk_is_an_error_and_not_a_short_file(fs: Sandbox) -> None:
    _local_folder(fs)
    content, limits = noise(300 * KIB), resource.getrlimit(resource.RLIMIT_FSIZE)
    fs.note("(from here on, the kernel stores only the first 200 KiB of a file)")
    resource.setrlimit(resource.RLIMIT_FSIZE, (200 * KIB, limits[1]))
    try:
        code = fs.status(Methods(fs).write, "f", content)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    if code is Code.OK:
        fs.expect_content("f", content)
