"""Acting as soon as a module has been imported, without importing it.

`tffs run` loads this file on its own into every Python process, so it imports nothing that start-up has not.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


def after_import(name: str, action: "Callable[[], None]") -> None:
    """Call `action` at the end of the import of `name`, or now if that has happened."""
    if name in sys.modules:
        __import__(name)  # Another thread may still be in the middle of it.
        action()
    else:
        sys.meta_path.insert(0, _Watcher(name, action))


class _Watcher:
    """It stays on `sys.meta_path` for good: removing it would make another thread's import skip a finder."""

    def __init__(self, name: str, action: "Callable[[], None]") -> None:
        self._name, self._action = name, action

    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name != self._name:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                if spec.loader:
                    spec.loader = _Loader(spec.loader, self._action)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    def __init__(self, loader: "Any", action: "Callable[[], None]") -> None:
        self._loader, self._action = loader, action

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)

    def exec_module(self, module: "Any") -> None:
        module.__loader__ = module.__spec__.loader = self._loader  # `pkg_resources` goes by the loader's type.
        self._loader.exec_module(module)
        self._action()
