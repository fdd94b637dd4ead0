"""The reference model: a tree of files in a dictionary. A change that must fail raises `RefusedError`."""

import fnmatch


class RefusedError(Exception):
    """Any status but OK is right. The contract's cases see to the exact code."""


class NoParentError(RefusedError):
    """An object store may create the parent instead."""


def _require(condition: object) -> None:
    if not condition:
        raise RefusedError


class Reference:
    def __init__(self, tree: dict[str, bytes | None] | None = None) -> None:
        self.tree = dict(tree or {})

    def is_dir(self, path: str) -> bool:
        return not path or self.tree.get(path, b"") is None

    def is_file(self, path: str) -> bool:
        return self.tree.get(path) is not None

    def _below(self, path: str) -> list[str]:
        return [entry for entry in self.tree if entry.startswith(f"{path}/")]

    def _ancestors(self, path: str) -> list[str]:
        return [path[:end] for end, letter in enumerate(path) if letter == "/"]

    def _require_parent(self, path: str) -> None:
        _require(not any(map(self.is_file, self._ancestors(path))))
        if not self.is_dir(path.rpartition("/")[0]):
            raise NoParentError

    def read(self, path: str) -> bytes:
        _require(self.is_file(path))
        return self.tree[path] or b""

    def stat(self, path: str) -> int | str:
        return "a directory" if self.is_dir(path) else len(self.read(path))

    def listdir(self, path: str) -> list[str]:
        _require(self.is_dir(path))
        return sorted(name for parent, _, name in (entry.rpartition("/") for entry in self.tree) if parent == path)

    def matches(self, pattern: str) -> list[str]:
        levels = pattern.split("/")
        deep_enough = (path for path in self.tree if path.count("/") == pattern.count("/"))
        return [path for path in deep_enough if all(map(fnmatch.fnmatchcase, path.split("/"), levels))]

    def write(self, path: str, content: bytes) -> None:
        _require(not self.is_dir(path))
        self._require_parent(path)
        self.tree[path] = content

    def append(self, path: str, content: bytes) -> None:
        self.write(path, (self.tree.get(path) or b"") + content)

    def copy(self, source: str, target: str) -> None:
        self.write(target, self.read(source))

    def mkdir(self, path: str) -> None:
        _require(path not in self.tree and self.is_dir(path.rpartition("/")[0]))
        self.tree[path] = None

    def makedirs(self, path: str) -> None:
        _require(not any(map(self.is_file, wanted := [*self._ancestors(path), path])))
        self.tree.update(dict.fromkeys(wanted))

    def remove(self, path: str) -> None:
        _require(self.is_file(path))
        del self.tree[path]

    def rmdir(self, path: str) -> None:
        _require(self.is_dir(path) and not self._below(path))
        del self.tree[path]

    def rmtree(self, path: str) -> None:
        _require(path in self.tree)
        for entry in (path, *self._below(path)):
            del self.tree[entry]

    def rename(self, source: str, target: str) -> None:
        _require(source in self.tree and not target.startswith(f"{source}/"))
        if source != target:
            _require(target not in self.tree or self.is_dir(target) == self.is_dir(source))
            _require(not self._below(target))
            self._require_parent(target)
            for entry in (source, *self._below(source)):
                self.tree[target + entry[len(source) :]] = self.tree.pop(entry)
