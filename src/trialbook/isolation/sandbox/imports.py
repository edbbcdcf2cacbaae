"""Reads from a script's text which other files it loads. Nothing is run to find out."""

import ast
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

_MOST_BYTES = 2**20
_NODE_SPECIFIER = re.compile(r"""(?:from|import|require)\s*\(?\s*["'](\.\.?/[^"'\n]+)["']""")
_NODE_ENDINGS = ("", ".js", ".mjs", ".cjs", ".ts", ".json", "/index.js", "/index.ts")


def text_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return file.read(_MOST_BYTES).decode("utf-8-sig", "replace")
    except OSError:
        return ""


def python_imports(source: str) -> Iterator[tuple[int, str]]:
    """Each dotted name that may be a module, with the number of dots before it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError):
        # It may be written for a newer Python than this one, and its imports can still be read alone.
        statements = re.findall(r"(?m)^[ \t]*((?:from \S+ )?import (?:\([^)]*\)|.*))", source)
        for statement in statements if statements != [source] else ():
            yield from python_imports(statement)
        return
    for node in nodes:
        match node:
            case ast.Import(names=names):
                yield from ((0, alias.name) for alias in names)
            case ast.ImportFrom(module=module, names=names, level=level):
                yield from ((level, f"{module or ''}.{alias.name}".lstrip(".")) for alias in names)
            case ast.Call(
                func=ast.Attribute(attr="import_module") | ast.Name(id="import_module"),
                args=[ast.Constant(value=str(name)), *_],
            ):
                yield 0, name


def python_module(root: Path, name: str, suite_folder: Path) -> Iterator[Path]:
    """The module's file or top package. Within a package that holds the suite, only what the name needs."""
    for part in name.split("."):
        if not part.isidentifier():
            return
        yield from (path for path in (root / f"{part}.py", *root.glob(f"{part}.*so")) if path.is_file())
        root /= part
        if not root.is_dir():
            return
        if not suite_folder.is_relative_to(root):
            if any(root.rglob("*.py")):
                yield root
            return
        yield from root.glob("__init__.py")
        yield from root.glob("__main__.py")


def node_imports(script: Path) -> Iterator[Path]:
    for specifier in _NODE_SPECIFIER.findall(text_of(script)):
        # TypeScript names the .js file that its .ts file will become.
        names = [*(specifier + ending for ending in _NODE_ENDINGS), re.sub(r"\.js$", ".ts", specifier)]
        yield from [script.parent / name for name in names if (script.parent / name).is_file()][:1]


def editable_sources(site: Path) -> tuple[list[Path], list[Path]]:
    """What editable installs point to: folders that join the module path, and single modules or packages."""
    lines = [line.strip() for path in site.glob("*.pth") for line in text_of(path).splitlines()]
    roots = [site / line for line in lines if line and not line.startswith(("#", "import ", "import\t"))]
    finders = "".join(text_of(path) for path in site.glob("_*editable*.py"))
    named = re.findall(r"""["'](/[^"'\n]+)["']""", finders)
    modules = [Path(name.removesuffix("/__init__.py") + ending) for name in named for ending in ("", ".py")]
    return [root for root in roots if root.is_dir()], [path for path in modules if path.exists()]
