"""The entry point by which stock TensorBoard gets the schemes. It adds no dashboard."""

import argparse
import importlib

from tensorboard.compat import tf
from tensorboard.plugins.base_plugin import FlagsError, TBLoader


class Schemes(TBLoader):  # type: ignore[misc]
    def fix_flags(self, flags: argparse.Namespace) -> None:
        """TensorBoard calls this once it has its arguments, and before it looks at any path."""
        paths = (getattr(flags, name, None) or "" for name in ("logdir", "logdir_spec", "event_file"))
        # Without TensorFlow, TensorBoard reads files by its own means.
        if any("://" in path for path in paths) and getattr(tf, "__version__", "stub") != "stub":
            try:
                importlib.import_module("tffs.auto")
            except Exception as error:
                raise FlagsError(f"tffs cannot register its schemes: {error}") from error
