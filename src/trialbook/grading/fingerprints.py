"""Fingerprints of the code and files that a check rests on.

Python source is fingerprinted by its syntax tree, so that comments, docstrings and layout do not count.
"""

import ast
import functools
import hashlib
import inspect
import json
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from importlib import resources
from pathlib import Path
from types import CodeType
from typing import Any

from trialbook.suite.code import file_digest
from trialbook.suite.tasks import FileSpec
from trialbook.suite.values import reference_name

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.Lambda

#: Code that holds one of these may read its own docstrings, which then count.
_READS_DOCSTRINGS = frozenset({"__doc__", "getdoc", "doctest"})
#: These fields of a syntax tree repeat what its shape says, or describe only how it was typed.
_IGNORED_FIELDS = ("ctx", "kind", "type_comment", "type_ignores", "simple")

canonical_json = json.JSONEncoder(sort_keys=True).encode


class Fingerprints:
    """Computes each fingerprint once for a whole suite."""

    def __init__(self, folder: Path, named_files: Mapping[str, str]) -> None:
        """`named_files` has the SHA-256 of each file beside the suite that a function or command names."""
        self.folder, self.named_files = folder, named_files
        self._known: dict[object, Any] = {}

    def of_path(self, name: str) -> str:
        """The exact content of a file or folder, whose path starts from the suite's folder."""
        if name not in self._known:
            self._known[name] = tree_digest(self.folder / name)
        return str(self._known[name])

    def of_grader_file(self, file: FileSpec) -> str | None:
        return self.of_path(file.copy_of) if file.copy_of else file.text

    def of_grader_script(self, name: str, file: FileSpec) -> str | None:
        """A grader file that a command runs."""
        found = self._script(self.folder / file.copy_of) if file.copy_of else _script(name, file.text or "")
        return found or self.of_grader_file(file)

    def of_argument(self, word: str, is_script: bool) -> str | None:
        """None for a word of a command that names no file beside the suite."""
        exact = self.named_files.get(word)
        return (exact and is_script and self._script(self.folder / word)) or exact

    def of_function(self, function: Callable[..., Any]) -> str:
        """The function with the rest of its file, which holds its helpers. Empty if it has no source."""
        function = self.unwrapped(function)
        source = getattr(function, "__code__", None) or type(function)
        # Code objects from two files compare equal if their bytecode and lines do.
        key = (source, getattr(source, "co_filename", None))
        if key not in self._known:
            self._known[key] = own_checks().get(reference_name(function), "")
            with suppress(OSError, TypeError, SyntaxError):
                self._known[key] = self._known[key] or self.of_source(source)
        return str(self._known[key])

    def unwrapped(self, function: Callable[..., Any]) -> Callable[..., Any]:
        function = inspect.unwrap(function)
        return self.unwrapped(function.func) if isinstance(function, functools.partial) else function

    def of_source(self, source: CodeType | type) -> str:
        tree = parse("".join(inspect.findsource(source)[0]))
        place, node = find_definition(tree, source)
        # In a notebook there is no file, and the rest of the cell is more likely to be the run than a helper.
        scope = tree if node is None or Path(inspect.getfile(source)).is_file() else node
        return f"{place if scope is tree else ''}:{syntax_digest(scope)}"

    def _script(self, path: Path) -> str | None:
        if path not in self._known:
            self._known[path] = None
            with suppress(OSError):
                self._known[path] = _script(path.name, path.read_bytes())
        found: str | None = self._known[path]
        return found


@functools.cache
def own_checks() -> dict[str, str]:
    """The fixed fingerprints of the starters' and Harbor's check functions, by the names that books store.

    They are fixed so that refactoring trialbook detaches no label. When one of these functions comes to check
    something else, its entry must be replaced with any new text, such as "revision 2".
    """
    found: dict[str, str] = json.loads((resources.files(__package__) / "own_checks.json").read_bytes())
    return found


def tree_digest(top: Path) -> str:
    """A hash of a file's exact content, or of the names and contents of the files in a folder."""
    paths = top.rglob("*") if top.is_dir() else [top]
    files = (path for path in paths if path.is_file() and "__pycache__" not in path.parts)
    return short_hash(canonical_json({str(path.relative_to(top)): file_digest(path) for path in files}))


def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _script(name: str, content: str | bytes) -> str | None:
    """None for anything but Python. A `#!` line counts, because it chooses the interpreter."""
    data = content.encode(errors="surrogatepass") if isinstance(content, str) else content
    first = data.partition(b"\n")[0].strip()
    interpreter = first if first.startswith(b"#!") else b""
    if not (name.endswith(".py") or b"python" in interpreter):
        return None
    digest = source_digest(data)
    return digest and f"{interpreter.hex()}:{digest}"


def source_digest(source: str | bytes, keep_docstrings: bool = False) -> str | None:
    """None if this Python cannot parse the source."""
    try:
        return syntax_digest(parse(source), keep_docstrings)
    except (SyntaxError, ValueError, RecursionError):
        return None


@functools.lru_cache(maxsize=8)
def parse(source: str | bytes) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):  # Running the file has already shown them.
        return ast.parse(source)


def syntax_digest(tree: ast.AST, keep_docstrings: bool = False) -> str:
    """Books store this hash, so it must stay the same in every version of trialbook and of Python."""
    keep_docstrings = keep_docstrings or any(map(_reads_docstrings, ast.walk(tree)))
    return short_hash(" ".join(_tokens(tree, keep_docstrings)))


def _reads_docstrings(node: ast.AST) -> bool:
    match node:
        case ast.Name(name) | ast.Attribute(attr=name) | ast.alias(name) | ast.ImportFrom(str(name)):
            return name in _READS_DOCSTRINGS
    return False


def _tokens(tree: ast.AST, keep_docstrings: bool) -> Iterator[str]:
    """`ast.dump` differs between Python versions, because each adds fields. Empty ones are left out here."""
    pending: list[ast.AST | str] = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, str):
            yield node
        elif isinstance(node, ast.Constant):
            yield hex(node.value) if type(node.value) is int else ascii(node.value)
        else:
            yield f"{type(node).__name__}("
            pending += [")", *reversed(list(_fields(node, keep_docstrings)))]


def _fields(node: ast.AST, keep_docstrings: bool) -> Iterator[ast.AST | str]:
    for name, value in sorted(ast.iter_fields(node)):
        if name in _IGNORED_FIELDS or value is None:
            continue
        items = value if isinstance(value, list) else [value]
        if isinstance(node, ast.JoinedStr):
            items = _merged_text(items)
        if items := [item for item in items if not _does_nothing(item, keep_docstrings)]:
            yield f"{name}="
            yield from (item if isinstance(item, ast.AST) else ascii(item) for item in items)


def _does_nothing(item: object, keep_docstrings: bool) -> bool:
    match item:
        case ast.Expr(ast.Constant(str(text))):
            return not keep_docstrings and ">>>" not in text  # A doctest is code.
    return isinstance(item, ast.Pass)


def _merged_text(parts: list[Any]) -> list[Any]:
    """Python versions split the literal text of an f-string in different ways."""
    merged: list[Any] = []
    for part in parts:
        if isinstance(part, ast.Constant) and merged and isinstance(merged[-1], str):
            merged[-1] += str(part.value)
        else:
            merged.append(part.value if isinstance(part, ast.Constant) else part)
    return [part for part in merged if part != ""]


def definitions(tree: ast.AST) -> list[Definition]:
    return [node for node in ast.walk(tree) if isinstance(node, Definition)]


def first_line(node: Definition) -> int:
    return min([node.lineno, *(each.lineno for each in getattr(node, "decorator_list", ()))])


def find_definition(tree: ast.AST, source: CodeType | type) -> tuple[int | str, Definition | None]:
    """Its place among the file's definitions, which tells two lambdas apart, and its node."""
    name = source.co_name if isinstance(source, CodeType) else source.__name__
    found = [
        (place, node)
        for place, node in enumerate(definitions(tree))
        if getattr(node, "name", "<lambda>") == name
        and (isinstance(source, type) or first_line(node) == source.co_firstlineno)
    ]
    if len(found) > 1 and isinstance(source, CodeType):
        # Several lambdas start on this line. The right one's body holds the last instruction that has text.
        spots = [(line, start) for line, _, start, end in source.co_positions() if line and start and end]
        found = [each for each in found if spots and _holds(each[1], *max(spots))] or found
    return found[0] if found else (name, None)


def _holds(node: Definition, line: int, column: int) -> bool:
    return (node.lineno, node.col_offset) <= (line, column) < (node.end_lineno or 0, node.end_col_offset or 0)
