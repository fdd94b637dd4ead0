"""The Hugging Face Hub, through huggingface_hub's filesystem.

The Hub limits requests to its API far more than downloads. Checking a file's version after each range would spend that
quota, so an open file is read from one commit, which cannot change.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import tffs
from tffs.plugins.fsspec.keys import Keys
from tffs.plugins.network.sequential_reader import SequentialReader


class Hub(Keys):
    def _info(self, full: str) -> Any:
        with self._repository_of(full) as (fs, _):
            return fs.info(full, refresh=True)

    def _list_directory(self, directory: str) -> list[tuple[str, Any]]:
        try:
            with self._repository_of(self._full(directory)):
                pass
        except FileNotFoundError:
            return []
        return super()._list_directory(directory)

    def open_reader(self, path: str, /) -> tffs.Reader:
        from huggingface_hub import HfApi

        with self._repository_of(self._full(path)) as (fs, place):
            if not hasattr(place, "revision"):
                raise NotImplementedError  # A storage bucket has no commits, so it is read by ranges.
            api = HfApi(endpoint=fs.endpoint, token=fs.token)
            commit = api.repo_info(
                place.repo_id, repo_type=place.repo_type, revision=place.revision, expand=["sha"]
            ).sha
            kind = "" if place.repo_type == "model" else f"{place.repo_type}s/"
            pinned = f"{kind}{place.repo_id}@{commit}/{place.path_in_repo}"
            size = fs.info(pinned, refresh=True)["size"]
        return SequentialReader(lambda: self._open(fs, pinned, size=size))

    @contextlib.contextmanager
    def _repository_of(self, full: str) -> Iterator[tuple[Any, Any]]:
        """The filesystem, which keeps its memory of the repositories that exist, and the parts of the path."""
        with self._borrow(forget_listings=False) as fs:
            try:
                place = fs.resolve_path(full)
            except FileNotFoundError:
                fs.invalidate_cache()  # It would remember that the repository is missing.
                raise
            except ValueError as error:
                raise FileNotFoundError(f"the path is in no repository: {error}") from None
            yield fs, place
