"""Deleting many keys of an object store, and counting those that remain."""

import itertools
import os

from tffs.core import paths
from tffs.core.dirs.listing import PAGE, Keys, is_marker
from tffs.core.dirs.store import Store, UndeletedError, outcome
from tffs.errors import TRANSIENT, Code, StatusError

Failures = dict[str, StatusError]


def delete_keys(store: Store, keys: Keys) -> None:
    """Files go first and then directories, from the deepest, since some stores only delete empty directories."""
    parents = {
        parent for folder in {paths.parent(key) for key, _ in keys} for parent in (folder, *paths.ancestors(folder))
    }
    directories = {key for key, stat in keys if key.endswith("/") or (key in parents and not stat.size)}
    rounds = [[key for key, _ in keys if key not in directories]]
    deepest_first = sorted(directories, key=_depth, reverse=True)
    rounds += [list(level) for _, level in itertools.groupby(deepest_first, _depth)]
    outage: list[StatusError] = []

    def delete(batch: list[str]) -> Failures:
        if outage:  # Each further request would spend a whole retry budget.
            return dict.fromkeys(batch, outage[0])
        left = _delete_batch(store, batch) if len(batch) > 1 else _delete_one(store, batch[0])
        outage.extend(error for error in left.values() if error.code in TRANSIENT)
        return left

    size = PAGE if store.backend.defines("delete_many") else 1
    remaining: Failures = {}
    for names in rounds:
        for left in store.each(delete, [names[start : start + size] for start in range(0, len(names), size)]):
            remaining |= left
    if remaining:
        markers = sum(is_marker(key, stat) for key, stat in keys if key in remaining)
        raise UndeletedError(next(iter(remaining.values())), len(remaining) - markers, markers)


def _depth(key: str) -> int:
    return paths.depth(key.removesuffix("/"))


def _delete_one(store: Store, key: str) -> Failures:
    failure = store.try_to_remove("delete", key)
    return {key: failure} if failure else {}


def _delete_batch(store: Store, keys: list[str]) -> Failures:
    directory = paths.parent(os.path.commonprefix(keys))  # noqa: RUF071 (commonpath would clean the keys)
    refused = outcome(store.backend.change, "delete_many", directory, lambda: list(store.plugin.delete_many(keys)))
    if isinstance(refused, StatusError):
        if refused.code is not Code.UNIMPLEMENTED:
            return dict.fromkeys(keys, refused)
        again = keys
    else:
        again = [key for key, _ in refused or ()]  # One by one they get retries, and each its own reason.
    return {
        key: error for left in store.each(lambda key: _delete_one(store, key), again) for key, error in left.items()
    }
