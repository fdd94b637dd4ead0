"""How to build an fsspec filesystem again: for a second connection, after a dropped one, and after a fork."""

import inspect
import io
import os
from dataclasses import dataclass, field
from typing import Any

import fsspec
from fsspec.dircache import DirCache

import tffs
from tffs.plugins.fsspec import urls
from tffs.plugins.fsspec.exit import keep_loop_working_at_exit, keep_open_at_exit

FSSPEC_KEYWORDS = (
    "use_listings_cache",
    "listings_expiry_time",
    "max_paths",
    "skip_instance_cache",
    "asynchronous",
    "loop",
)
"""What every fsspec filesystem takes."""


@dataclass(frozen=True, repr=False)  # The options may hold a password.
class Factory:
    kind: Any
    arguments: tuple[Any, ...]
    options: dict[str, Any]
    given: Any = None
    """The user's own instance, if there is one."""
    pid: int = field(default_factory=os.getpid)
    """The process that the arguments and `given` belong to."""

    @classmethod
    def of(cls, fs: Any) -> "Factory":
        return cls(type(fs), fs.storage_args, fs.storage_options, fs)

    @property
    def keywords(self) -> dict[str, Any]:
        """The options, with the positional arguments under their names."""
        names = list(inspect.signature(self.kind.__init__).parameters)[1:]
        return dict(zip(names, self.arguments, strict=False)) | self.options

    def given_or_new(self) -> Any:
        """For a filesystem that may hold state which its arguments do not show."""
        return self.given if self.given is not None and self.pid == os.getpid() else self.new(afresh=False)

    def new(self, afresh: bool = True, **defaults: Any) -> Any:
        """An instance that nobody else uses. With `afresh`, so are the filesystems that it wraps."""
        arguments = [self._renew(value, afresh) for value in self.arguments]
        options = {name: value for name, value in defaults.items() if name not in self.keywords}
        options |= {name: self._renew(value, afresh) for name, value in self.options.items()}
        if self.kind.async_impl and options.keys() & {"loop", "asynchronous"}:
            options |= {"loop": None, "asynchronous": False}  # The user's loop may not be running.
        if isinstance(url := self.keywords.get("fo"), str) and not self.keywords.get("target_protocol"):
            url = urls.through_scheme(url, self.keywords.get("target_options") or {})
            if "fo" in options:
                options["fo"] = url
            else:
                arguments[list(self.keywords).index("fo")] = url
        if options.get("target_protocol") or "://" in str(options.get("fo")):
            options["target_options"] = {**(options.get("target_options") or {}), "skip_instance_cache": True}
        try:
            fs = self.kind(*arguments, **options | {"skip_instance_cache": True})
        except (FileNotFoundError, NotADirectoryError) as error:
            # A missing key file or archive must not make the user's data look missing.
            # For a URL with a query, fsspec raises a second error, in whose text a password cannot be recognised.
            first = error.__cause__ if isinstance(error.__cause__, FileNotFoundError) else error
            problem = f"{self.kind.__name__} needs a file that does not exist: {first.filename or first}"
            raise tffs.StatusError(tffs.Code.UNKNOWN, problem) from first
        if self.kind.async_impl and getattr(fs, "loop", None):
            keep_loop_working_at_exit(fs.loop)
            keep_open_at_exit(fs)
            if isinstance(fs.dircache, DirCache):
                fs.dircache.use_listings_cache = False
        return fs

    def _renew(self, value: Any, afresh: bool) -> Any:
        forked = self.pid != os.getpid()
        if isinstance(value, fsspec.AbstractFileSystem) and (afresh or forked):
            return Factory(type(value), value.storage_args, value.storage_options, pid=self.pid).new()
        if isinstance(value, io.IOBase) and forked:
            if isinstance(value, io.BytesIO):
                return io.BytesIO(value.getvalue())
            # The child would share the file's position with its parent.
            problem = "a filesystem made from an open file cannot cross a fork; give it the file's path"
            raise tffs.StatusError(tffs.Code.UNKNOWN, problem)
        return value
