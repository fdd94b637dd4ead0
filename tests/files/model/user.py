"""A user who copies, moves, syncs and removes through every door, and holds the history against what was asked for.

Any call may fail. Whether it fails or not, no content may vanish unless its removal was asked for, nothing outside the
target may be written, and every file must be whole. A call that succeeds undisturbed must also have done all its work.
"""

import contextlib
import io
import re
from dataclasses import dataclass, field

from fsspec.utils import glob_translate

import tffs
from tests.files.model.world import NAMES
from tffs.cli import main
from tffs.files.stdlib import functions

DIRECTORIES = ("d", "e", "d/e", "d/old", "new", "runs", "d/new/er")
PATTERNS = ("d/*", "d/?", "*/a", "run*", "**/*.csv", "d/**", "*", "d/e/*")


@dataclass
class Request:
    """Names are whole: a URI or an absolute path."""

    sources: list[str] = field(default_factory=list)
    targets: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    is_move: bool = False
    takes_patterns: bool = False
    is_recursive: bool = True
    synced: tuple[str, str, bool, bool] | None = None


def is_at_or_below(name, tops, takes_patterns=False):
    parts = name.split("/")
    above = ["/".join(parts[:count]) for count in range(1, len(parts) + 1)]
    tops = [top.removesuffix("/.").rstrip("/") for top in tops]
    patterns = [glob_translate(top) for top in tops if takes_patterns]
    return any(path in tops or any(re.match(pattern, path) for pattern in patterns) for path in above)


class User:
    def __init__(self, world, doors=None):
        self.world, self.chance = world, world.chance
        self.doors = doors or ("mv", "mv", "copy", "rm", "get_or_put", "command", "command", "sync", "sync", "stdlib")

    def step(self):
        world = self.world
        if self.chance.random() < 0.3:
            world.rival_acts(self.chance.choice(world.places))
        before, began, denials = dict(world.files), len(world.history), world.denials
        request, call = getattr(self, self.chance.choice(self.doors))()
        try:
            with contextlib.redirect_stderr(io.StringIO()):
                has_worked = not call()
        except (OSError, ValueError):
            has_worked = False
        with world.lock:
            if world.disk:
                world.observe("tffs", world.disk)
            changes = world.history[began:]
        try:
            self.check_safety(request, before, changes)
            if has_worked and all(change.author == "tffs" for change in changes):
                self.check_result(request, before, world.denials - denials)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{request}\nbefore: {before}\nchanges: {changes}") from error

    # What must hold.

    def check_safety(self, request, before, changes):
        ours = [change for change in changes if change.author == "tffs" and ".tffs-" not in change.name]
        delivered = {change.new for change in ours}
        sources = {name for name in before if is_at_or_below(name, request.sources, request.takes_patterns)}
        for change in ours:
            name, is_target = change.name, is_at_or_below(change.name, request.targets)
            assert change.new is None or change.new in self.world.contents, f"{name} is not whole"
            assert change.new is None or is_target, f"{name} was written, and is no target"
            if change.old is None or is_at_or_below(name, request.removed, request.takes_patterns):
                continue
            if change.new is not None:
                is_precious = request.is_move and request.is_recursive and name in sources
                if not is_precious and all(other.new != change.old for other in ours if other.name == name):
                    continue  # Replacing a target was asked for.
            elif request.synced:
                source, target, delete, excludes = request.synced
                twin = source + name.removeprefix(target)
                assert delete and is_target and not (excludes and ".csv" in name), f"sync deleted {name}"
                was_changed = any(is_at_or_below(twin, [other.name]) for other in changes)
                assert twin not in self.tree(before) or was_changed, f"sync deleted {name}, which the source has"
                continue
            else:
                is_source = is_at_or_below(name, request.sources, request.takes_patterns)
                assert request.is_move and is_source, f"{name} was deleted, and is no source"
                # No store offers "delete if unchanged", so a write between the last look and the delete is lost.
                if not change.was_seen and any(other.old in delivered for other in changes if other.name == name):
                    continue
                if change.old in delivered:
                    continue
            assert change.old in self.world.files.values(), f"the content of {name} vanished"

    def check_result(self, request, before, denials):
        after = self.world.files
        for name, content in before.items():
            if request.is_recursive and is_at_or_below(name, request.removed):
                assert name not in after, f"{name} was not removed"
            is_copied = request.is_recursive and not request.synced and is_at_or_below(name, request.sources)
            if is_copied and (name in request.sources or name.rpartition("/")[0] + "/" not in request.sources):
                if name not in self.tree(before) and any(top.removesuffix("/.") in before for top in request.sources):
                    continue  # The source is a file, and this is another key below its name.
                arrived = [other for other in after if after[other] == content]
                assert any(is_at_or_below(other, request.targets) for other in arrived), f"{name} was left out"
        if request.synced:
            source, target, delete, excludes = request.synced
            ours, theirs = (
                {
                    name.removeprefix(top): content
                    for name, content in self.tree(after).items()
                    if is_at_or_below(name, [top]) and not (excludes and ".csv" in name) and ".tffs-" not in name
                }
                for top in (source, target)
            )
            if denials > 1 and not delete:
                # A user who may neither list nor look writes blindly, and a key may then arrive below a file.
                theirs = {name.removeprefix(target): content for name, content in after.items()}
            assert ours == theirs if delete else ours.items() <= theirs.items(), "the trees differ after a sync"

    @staticmethod
    def tree(files):
        """Without the keys that lie below a file."""
        return {name: data for name, data in files.items() if not is_at_or_below(name.rpartition("/")[0], files)}

    # The doors.

    def name(self, *kinds):
        return self.chance.choice(self.chance.choice(kinds)) + self.chance.choice(("", "", "", "/"))

    def arguments(self):
        """A source and a target as fsspec takes them."""
        names = self.chance.sample(NAMES + DIRECTORIES, 4)
        return self.chance.choice(
            [
                (self.name(NAMES, DIRECTORIES), self.name(NAMES, DIRECTORIES)),
                (self.chance.choice(PATTERNS), self.name(DIRECTORIES)),
                (self.chance.choice(PATTERNS), self.name(DIRECTORIES)),
                (names[:2], self.name(DIRECTORIES)),
                (names[:2], self.chance.sample(names, self.chance.choice((1, 2, 2, 2)))),
            ]
        )

    def through_view(self, method, store, source_place, target_place):
        sources, targets = self.arguments()
        options = {"recursive": self.chance.random() < 0.8, "maxdepth": self.chance.choice((None, None, None, 1, 2))}
        whole = [
            [place.start + name for name in given] if isinstance(given, list) else place.start + given
            for place, given in ((source_place, sources), (target_place, targets))
        ]
        is_literal = not re.search(r"[*?[]", "".join(sources))
        request = Request(
            *(given if isinstance(given, list) else [given] for given in whole),
            is_move=method == "mv",
            takes_patterns=True,
            is_recursive=options["recursive"] and not options["maxdepth"] and is_literal,
        )
        fs = tffs.filesystem(store.start)
        if method != "rm":
            return request, lambda: getattr(fs, method)(*whole, **options)
        request.removed, request.sources, request.targets = request.sources, [], []
        return request, lambda: fs.rm(whole[0], **options)

    def mv(self):
        return self.through_view("mv", *[self.chance.choice(self.world.stores)] * 3)

    def copy(self):
        return self.through_view("copy", *[self.chance.choice(self.world.stores)] * 3)

    def rm(self):
        return self.through_view("rm", *[self.chance.choice(self.world.stores)] * 3)

    def get_or_put(self):
        store, disk = self.chance.choice(self.world.stores), self.world.disk
        if not disk:
            return self.copy()
        return self.through_view(*self.chance.choice([("get", store, store, disk), ("put", store, disk, store)]))

    def anywhere(self, *kinds):
        return self.chance.choice(self.world.places).start + self.name(*kinds)

    def command(self):
        source, target = self.anywhere(NAMES, DIRECTORIES, DIRECTORIES), self.anywhere(NAMES, DIRECTORIES, DIRECTORIES)
        words = self.chance.choice((["cp", "-r"], ["mv"], ["mv"], ["rm", "-r"], ["rm"]))
        if words[0] == "rm":
            request = Request(removed=[source, target], is_recursive="-r" in words)
        else:
            source += "." if source.endswith("/") else ""
            request = Request([source], [target], is_move=words == ["mv"])
        return request, lambda: main([*words, source, target])

    def stdlib(self):
        """The functions behind `tffs.patch_stdlib`, which itself would stay on for the tests that follow."""
        source, target = self.anywhere(NAMES, DIRECTORIES), self.anywhere(NAMES, DIRECTORIES)
        name = self.chance.choice(("rename", "move", "copyfile", "copytree", "rmtree"))
        if name == "rmtree":
            return Request(removed=[source]), lambda: functions.rmtree(source)
        options = {"dirs_exist_ok": self.chance.random() < 0.7} if name == "copytree" else {}
        request = Request([source], [target], is_move=name in ("rename", "move"))
        return request, lambda: getattr(functions, name)(source, target, **options) and None

    def sync(self):
        """It keeps to few pairs, so that most runs repeat an earlier one."""
        source, target = (self.chance.choice(self.world.places).start + self.chance.choice("dde") for _ in range(2))
        delete, excludes = self.chance.random() < 0.5, self.chance.random() < 0.3
        request = Request([source], [target], synced=(source, target, delete, excludes))
        return request, lambda: tffs.sync(source, target, delete=delete, exclude=["*.csv"] * excludes)
