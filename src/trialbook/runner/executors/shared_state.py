"""Decides whether `trialbook.run` can move a suite's functions to a child process unnoticed by its caller.

A child protects the caller from a crashing agent. But a function that appends to the caller's list, or uses a
client that the caller has set up or replaced, would behave differently there. So a suite is moved only if its
code appears to share nothing with the caller. The code is read for that, and not run.
"""

import ast
import functools
import logging
import sys
import sysconfig
from collections.abc import Callable, Iterator
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel

from trialbook.suite.code import module_name_in
from trialbook.suite.loading import Suite

#: With one of these loaded, a test may have replaced anything, or may look at anything afterwards.
_TEST_TOOLS = ("pytest", "unittest.mock")
#: Through these, code can reach the caller's objects without importing their module by name.
_INDIRECT_ACCESS = frozenset({"__main__", "builtins", "importlib", "runpy"})
#: trialbook loads these itself, so they count as the caller's only if its script uses them.
_OUR_LIBRARIES = frozenset(
    {"aiohttp", "httpx2", "jinja2", "jsonschema", "mcp", "msgspec", "numpy", "polars", "psutil", "pydantic"}
    | {"random", "rich", "ruamel", "scipy", "typing_extensions"}
)


class _CannotTell(Exception):
    """The suite has code whose imports cannot be read."""


def can_move_to_child(suite: Suite) -> bool:
    """Whether the suite has functions of the user's, and they share no state with this program."""
    if _is_observed():
        return False
    try:
        named = {_top_level(module_name_in(reference)) for reference in _references(suite.spec)} - {
            "trialbook"
        }
        return bool(named) and not any(map(_is_shared, _imported_by(named, suite.folder)))
    except _CannotTell:
        return False


def _is_observed() -> bool:
    """A test, a debugger, a profiler or a log handler of the caller's would not see into a child."""
    tested = any(name in sys.modules for name in _TEST_TOOLS)
    return tested or bool(sys.gettrace() or sys.getprofile() or logging.root.handlers)


def _is_shared(module: str) -> bool:
    if module in _INDIRECT_ACCESS:
        return True
    if module in _OUR_LIBRARIES:
        return module in _used_by_script()
    return module in sys.modules and module not in sys.stdlib_module_names and module != "trialbook"


def _used_by_script() -> set[str]:
    values = list(vars(sys.modules["__main__"]).values())
    modules = (value.__name__ for value in values if isinstance(value, type(sys)))
    homes = (str(getattr(value, "__module__", "")) for value in values if callable(value))
    return {_top_level(name) for name in (*modules, *homes)}


def _references(value: Any) -> Iterator[str]:
    """Yields each `module:function` in a part of the suite."""
    if isinstance(value, BaseModel):
        for name in value.model_fields_set:
            item = getattr(value, name)
            if name == "plugin" or (callable(item) and not isinstance(item, BaseModel)):
                raise _CannotTell
            if isinstance(item, str) and name in _function_fields(type(value)):
                yield item
            yield from _references(item)
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _references(item)
    elif callable(value):
        raise _CannotTell


@functools.cache
def _function_fields(model: type[BaseModel]) -> set[str]:
    return {name for name, field in model.model_fields.items() if _admits_function(field.annotation)}


def _admits_function(annotation: Any) -> bool:
    return get_origin(annotation) is Callable or any(map(_admits_function, get_args(annotation)))


def _imported_by(named: set[str], folder: Path) -> Iterator[str]:
    """Yields the named modules and what they import, following imports through the user's own files."""
    installed = (sysconfig.get_path("purelib"), sysconfig.get_path("platlib"))
    search_path = [str(folder), *sys.path]
    pending, seen = list(named), set(named)
    for module in pending:
        yield module
        if module == "trialbook" or (module in sys.stdlib_module_names and module not in named):
            continue
        files = _source_files(module, search_path)
        if module in named and not files:
            raise _CannotTell
        if module in named or not any(str(file).startswith(installed) for file in files[:1]):
            found = {name for file in files for name in _imports_in(file)} - seen
            seen |= found
            pending += found


def _source_files(module: str, search_path: list[str]) -> list[Path]:
    spec = PathFinder.find_spec(module, search_path)
    if spec and spec.submodule_search_locations:
        return [file for place in spec.submodule_search_locations for file in Path(place).rglob("*.py")]
    return [Path(spec.origin)] if spec and spec.origin and spec.origin.endswith(".py") else []


def _imports_in(file: Path) -> Iterator[str]:
    """Yields the top-level name of each import, including those inside functions."""
    try:
        tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError):
        raise _CannotTell from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (_top_level(alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield _top_level(node.module)
        elif (isinstance(node, ast.Name) and node.id == "__import__") or (
            isinstance(node, ast.Attribute) and node.attr == "modules" and ast.unparse(node.value) == "sys"
        ):
            raise _CannotTell


def _top_level(module: str) -> str:
    return module.partition(".")[0]
