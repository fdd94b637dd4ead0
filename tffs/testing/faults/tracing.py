"""Acting between two lines of a plugin's own code: pausing to widen a race, or failing to see what a handler does.

The interceptors here trace the method that they are given, as a debugger would, so they work with any client library.
"""

import ast
import collections
import contextlib
import functools
import inspect
import linecache
import re
import sys
import time
from collections.abc import Callable, Collection, Iterator
from types import FrameType
from typing import Any

from tffs.core.calls import event_loop
from tffs.testing.faults.connections import drop_connections
from tffs.testing.faults.interception import Interceptor, passing
from tffs.testing.run import connect

_PAUSE_SECONDS, _MOST_PAUSES = 0.002, 50

# Exceptions that say nothing about whether a file exists. One such as `KeyError` or `NoSuchKey` may well mean absence.
_UNEXPECTED = re.compile(
    r"(Base|Request)?Exception|Timeout|(OS|IO|Permission|Connection|Timeout|Operational|Database|Redis|URL|)Error"
)
_RELEASES = re.compile(r"\b(release|unlock|a?close)\(")


class _Tracer:
    """An interceptor that calls `at_line` before each line of the package that defines the plugin."""

    def __init__(self, plugin: object) -> None:
        modules = {kind.__module__ for kind in type(plugin).__mro__} - {"builtins", "abc", "typing", "tffs.base"}
        self._packages = tuple(f"{module.rpartition('.')[0] or module}." for module in modules)
        methods = (method for kind in type(plugin).__mro__ for method in vars(kind).values())
        self._is_async = any(inspect.iscoroutinefunction(each) or inspect.isasyncgenfunction(each) for each in methods)

    def at_line(self, frame: FrameType) -> None:
        raise NotImplementedError

    def __call__(self, name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        former = sys.gettrace()
        self._install(self._trace)
        try:
            return function(*arguments)
        finally:
            self._install(former)

    def _install(self, trace: Any) -> None:
        async def on_the_loop() -> None:
            sys.settrace(trace)

        sys.settrace(trace)
        if self._is_async:
            event_loop.wait_for(on_the_loop())

    def _trace(self, frame: FrameType, event: str, argument: object) -> Any:
        if event == "line":
            self.at_line(frame)
        module = frame.f_globals.get("__name__")
        # What a plugin asks of shutil counts as its own: `copyfile` empties its target, and `rmtree` can ignore errors.
        works_for_it = module == "shutil" and frame.f_back and frame.f_back.f_trace
        return self._trace if works_for_it or f"{module}.".startswith(self._packages) else None


class _Pauses(_Tracer):
    """Lets other threads run before each line, the first time that it is reached."""

    def __init__(self, plugin: object) -> None:
        super().__init__(plugin)
        self._seen: set[tuple[str, int]] = set()

    def at_line(self, frame: FrameType) -> None:
        if (line := (frame.f_code.co_filename, frame.f_lineno)) not in self._seen and len(self._seen) < _MOST_PAUSES:
            self._seen.add(line)
            time.sleep(_PAUSE_SECONDS)


def pausing(uri: str, methods: Collection[str] | None = None) -> Interceptor:
    """An interceptor that pauses each call of the scheme's plugin, or only those of `methods`."""
    plugin = connect.plugin_of(uri)

    def intercept(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        return (_Pauses(plugin) if methods is None or name in methods else passing)(name, function, *arguments)

    return intercept


class Surprises(_Tracer):
    """Raises one exception in each round, at a line where the plugin is ready to catch it, and never the same twice.

    Only a handler can turn an error into an answer. An exception at any other line could leave a sound plugin with a
    lock held or a table half changed.
    """

    def __init__(self, plugin: object) -> None:
        super().__init__(plugin)
        self.latest: str | None = None
        """What was raised in this round, and where."""
        self._tried: set[tuple[str, int, object]] = set()

    def begin_round(self) -> None:
        self.latest = None

    def at_line(self, frame: FrameType) -> None:
        file, line = frame.f_code.co_filename, frame.f_lineno
        for name in () if self.latest else _guarded_lines(file).get(line, ()):
            if (file, line, name) not in self._tried:
                self._tried.add((file, line, name))
                error = _exception_for(name, frame)
                self.latest = f"a {type(error).__name__} at line {line} of {file}"
                raise error


class Drops(Surprises):
    """Drops the connections once in each round, in the first or second turn of a loop that has a handler.

    An outage strikes the first request of a call. This strikes a later one, whatever exception the client has for it.
    """

    def begin_round(self) -> None:
        super().begin_round()
        self._turns: collections.Counter[tuple[str, int]] = collections.Counter()

    def at_line(self, frame: FrameType) -> None:
        file, line = frame.f_code.co_filename, frame.f_lineno
        if not self.latest and line in _guarded_lines_in_loops(file):
            self._turns[file, line] += 1
            if (turn := self._turns[file, line]) <= 2 and (file, line, turn) not in self._tried:
                self._tried.add((file, line, turn))
                self.latest = f"a connection that was lost at line {line} of {file}"
                drop_connections()


def _exception_for(name: str, frame: FrameType) -> BaseException:
    """An exception that a handler for `name` catches."""
    words = "the suite made this line fail"
    if name not in ("Exception", "BaseException"):
        with contextlib.suppress(Exception):  # Its constructor may want more, and a broader handler is still tried.
            error: BaseException = eval(name, frame.f_globals)(words)
            return error
    return RuntimeError(words)


@functools.cache
def _guarded_lines(file: str) -> dict[int, list[str]]:
    """For each line that can fail, the unexpected exceptions that a handler round it names."""
    lines = linecache.getlines(file)
    guarded: dict[int, list[str]] = {}
    for node in ast.walk(ast.parse("".join(lines))):  # A statement comes before those that it holds.
        if isinstance(node, ast.Try | ast.With | ast.AsyncWith):
            names = [name for name in _caught_by(node) if _UNEXPECTED.fullmatch(name.rpartition(".")[2])]
            for line in _lines_that_can_fail(node.body):
                if not _RELEASES.search(lines[line - 1]):
                    guarded.setdefault(line, []).extend(names)
        if isinstance(node, ast.Try):
            for line in _lines_that_can_fail([*node.handlers, *node.finalbody]):
                guarded.pop(line, None)  # No code is expected to survive a failure of its own cleaning up.
    return guarded


@functools.cache
def _guarded_lines_in_loops(file: str) -> set[int]:
    nodes = list(ast.walk(ast.parse("".join(linecache.getlines(file)))))
    loops = [node for node in nodes if isinstance(node, ast.For | ast.AsyncFor | ast.While)]
    guarded = [statement for node in nodes if isinstance(node, ast.Try) and node.handlers for statement in node.body]
    return _lines_that_can_fail(loops) & _lines_that_can_fail(guarded)


def _caught_by(block: ast.Try | ast.With | ast.AsyncWith) -> Iterator[str]:
    if isinstance(block, ast.Try):
        for kind in (handler.type or ast.Name("Exception") for handler in block.handlers):
            yield from map(ast.unparse, kind.elts if isinstance(kind, ast.Tuple) else [kind])
        return
    for call in (item.context_expr for item in block.items if isinstance(item.context_expr, ast.Call)):
        # Any context manager may hide a handler. A bare name, as of a lock, is taken to have none.
        yield from map(ast.unparse, call.args) if ast.unparse(call.func).endswith("suppress") else ["ConnectionError"]


def _lines_that_can_fail(statements: list[Any]) -> set[int]:
    nodes = (node for statement in statements for node in ast.walk(statement))
    return {node.lineno for node in nodes if isinstance(node, ast.Call | ast.Subscript)}
