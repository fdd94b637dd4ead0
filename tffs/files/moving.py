"""Moving files. A source is deleted only when it has been copied, and has not changed since."""

import contextlib
import errno
import shutil
import time
from dataclasses import replace

from tffs.base import Stat
from tffs.core.read.versions import same_version
from tffs.files import copying, removal
from tffs.files.bulk import attempt_each
from tffs.files.locations import Location
from tffs.files.os_errors import ABSENT, changed, raise_all
from tffs.files.plan import Plan, Step, refuse_nesting

_CLOCK_SECONDS = 1.0


def move_whole(source: Location, target: Location, progress: copying.Progress | None = None) -> None:
    """Give a file or a tree a new name. As with `mv`, a tree may not land on a directory that has entries."""
    source = source.past_the_cache()
    if source.canonical() == target.canonical():
        return
    if _rename(source, target):
        return
    if (stat := source.stat()).is_dir:
        refuse_nesting(source, target)
        with contextlib.suppress(FileNotFoundError, PermissionError):  # A user who may only write cannot look first.
            if target.children():
                raise OSError(errno.ENOTEMPTY, "the target is a directory that is not empty", str(target))
    move(Plan().add(source, target, stat), progress)


def move(plan: Plan, progress: copying.Progress | None = None) -> None:
    """Move all that can be moved, and then raise for what could not. The sources must be past the cache."""
    steps = plan.checked()
    for step in steps[:1]:  # A source that cannot be deleted is refused before it is copied.
        with step.source.in_store("delete") if step.source.store else contextlib.nullcontext():
            pass
    directories = [step.source for step in plan.steps if step.stat.is_dir]
    links = removal.links_among(directories)
    is_behind_link = removal.below(links)
    own_files = [step for step in steps if not step.stat.is_dir and not is_behind_link(step.source)]
    _outwait_aliases(own_files)
    # What lies behind a link is copied first, because the link may lead to files that are about to be renamed.
    _, uncopied = copying.copy_steps(list(set(steps).difference(own_files)), progress)
    may_remove = not (uncopied and links)
    renamed, failures = attempt_each(lambda step: _rename(step.source, step.target), own_files if may_remove else [])
    to_copy = [step for step in own_files if not renamed.get(step) and step not in failures]
    copied, failed = copying.copy_steps(to_copy, progress, _keep_mode)
    failures |= failed
    _, kept = attempt_each(lambda step: _delete(step, copied[step].source), copied if may_remove else [])
    problems = [*plan.problems, *failures.values(), *uncopied.values(), *kept.values()]
    # After a failure the directories stay, since one may be empty or a link, and not have been copied.
    raise_all(problems or removal.prune(directories, links))


def _outwait_aliases(steps: list[Step]) -> None:
    """Two schemes may lead to one file in a way that tffs cannot see, and its version may follow from its content.

    Copying it onto itself then changes only its time, and only if that is no longer the current second.
    """
    for step in steps[:1]:
        if step.source.operations is not step.target.operations and not (step.source.is_local or step.target.is_local):
            time.sleep(_CLOCK_SECONDS if step.stat.mtime else 0)


def _keep_mode(step: Step, _: copying.Copied) -> None:
    if step.source.is_local and step.target.is_local:
        shutil.copymode(step.source.path, step.target.path)


def _rename(source: Location, target: Location) -> bool:
    """Have the store move it in one step, if it can. An object store would copy, and then delete whatever is there."""
    if source.operations is not target.operations or source.is_on_object_store:
        return False
    try:
        try:
            source.call("rename_file", target)
        except FileNotFoundError:
            source.stat()
            target.parent.makedirs()
            source.call("rename_file", target)
    except NotImplementedError:  # The two may be on different disks.
        return False
    return True


def _delete(step: Step, copied: Stat) -> None:
    source = step.source
    if not (now := source.find()):
        if source.is_link():  # It led to another file of the same move.
            source.call("delete_file")
        return
    if source.is_local:  # Removing one name of a file changes the version that its other hard links have.
        copied = replace(copied, version=None)
    if now.is_dir or not same_version(copied, now) or (copied.mtime and now.mtime - copied.mtime >= 1):
        raise changed(source, f"it changed after it was copied to {step.target}, so it was not removed")
    if not source.store:
        source.call("delete_file")
        return
    with contextlib.suppress(*ABSENT), source.in_store("delete") as (store, path):
        store.change("delete", path)  # At once, since every further look would widen the gap after the check.
