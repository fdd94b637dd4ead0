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
        return
    _watcher.actions.setdefault(name, []).append(action)
    if _watcher not in sys.meta_path:
        sys.meta_path.insert(0, _watcher)


class _Watcher:
    """It stays on `sys.meta_path` for good: removing it would make another thread's import skip a finder."""

    def __init__(self) -> None:
        self.actions: dict[str, list[Callable[[], None]]] = {}

    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name not in self.actions:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                if spec.loader:
                    spec.loader = _Loader(spec.loader, self.actions[name])  # type: ignore[assignment]
                return spec
        return None


_watcher = _Watcher()


class _Loader:
    def __init__(self, loader: "Any", actions: "list[Callable[[], None]]") -> None:
        self._loader, self._actions = loader, actions

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)

    def exec_module(self, module: "Any") -> None:
        module.__loader__ = module.__spec__.loader = self._loader  # `pkg_resources` goes by the loader's type.
        self._loader.exec_module(module)
        for action in self._actions:
            action()
