"""Works out which files a command needs: its program, that program's installation, and its scripts.

A script's imports are read from its text. Nothing is run to find them.
"""

import ast
import copy
import itertools
import os
import re
import shutil
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

_NODE_ENDINGS = (".js", ".mjs", ".cjs", ".ts", ".mts")
SCRIPT_ENDINGS = (".py", ".sh", ".rb", ".pl", *_NODE_ENDINGS)
_SHELLS = ("sh", "bash", "dash", "zsh")
#: The programs that an agent's shell commands expect to find on PATH.
USUAL_PROGRAMS = ("python3", "python", "node")
#: Each of these marks the folder above `bin` as an installation of Python, conda, Node.js, Java, Ruby or Go.
_PREFIX_MARKS = (
    "pyvenv.cfg",
    "conda-meta",
    "lib/python3*/os.py",
    "include/node",
    "jmods",
    "lib/ruby",
    "pkg/tool",
)
_PREFIX_PARTS = ("bin", "lib", "lib64", "libexec", "include", "pyvenv.cfg")
_MOST_BYTES = 2**20
_NODE_SPECIFIER = re.compile(r"""(?:from|import|require)\s*\(?\s*["'](\.\.?/[^"'\n]+)["']""")
_NODE_IMPORT_ENDINGS = ("", ".js", ".mjs", ".cjs", ".ts", ".json", "/index.js", "/index.ts")


def is_script(path: Path) -> bool:
    return os.path.isfile(path) and (path.suffix in SCRIPT_ENDINGS or bool(shebang_of(path)))  # noqa: PTH113


class Dependencies:
    """Gathers the `paths` that commands need. Give it only the suite's words, never a prompt or a model's."""

    def __init__(self, suite_folder: Path, env: Mapping[str, str]) -> None:
        self.paths: set[Path] = set()
        #: Folders among `paths` that are someone's working copy, and so may hold more than code.
        self.projects: set[Path] = set()
        self._suite_folder = suite_folder
        self._search_path = env.get("PATH", os.defpath)
        self._seen: set[tuple[str, Path]] = set()
        #: Folders on the module path of which only the imported modules are shown.
        self._roots: set[Path] = set()
        self._modules: set[str] = set()
        for entry in filter(os.path.isabs, env.get("PYTHONPATH", "").split(os.pathsep)):
            self._module_root(Path(entry))

    def copy(self) -> "Dependencies":
        copied = copy.copy(self)
        vars(copied).update({name: set(held) for name, held in vars(self).items() if isinstance(held, set)})
        return copied

    def command(self, words: Sequence[str]) -> None:
        """Adds what the command needs. Paths of files beside the suite must already be absolute."""
        self.program(words[0])
        shell = Path(words[0]).name in _SHELLS
        for before, word in itertools.pairwise(words):
            path = Path(word.partition("=")[2] if word.startswith("--") else word)
            if path.is_absolute() and is_script(path):
                self._file(path)
            elif path.is_relative_to(self._suite_folder) and os.path.isfile(path):  # noqa: PTH113
                self.paths.add(path)
            elif shell and re.fullmatch(r"-\w*c", before):
                self._shell_text(word, None)
            elif before == "-c":
                self._modules.update(name for _, name in python_imports(word))
            elif before == "-m":
                self._modules.add(word)
            elif Path(words[0]).name in ("env", "timeout", "nice", "xvfb-run"):
                self.program(word)
        self._follow_imports()

    def program(self, name: str) -> None:
        found = shutil.which(name, path=self._search_path)
        if found and Path(found).is_absolute():
            self._file(Path(found))

    def _first_time(self, role: str, path: Path) -> bool:
        new = (role, path) not in self._seen
        self._seen.add((role, path))
        return new

    def _file(self, path: Path) -> None:
        if not self._first_time("file", path):
            return
        self.paths.add(path)
        real = path.resolve()
        installed = [self._installation(step) for step in _links_from(path)]
        interpreter = shebang_of(real)
        for word in interpreter:
            self.program(word)
        kinds = {real.suffix, *(Path(word).name.rstrip("0123456789.") for word in interpreter)}
        if kinds & {".py", "python", "uv"}:
            if not installed[-1]:
                self._roots.add(real.parent)
            self._python_file(real)
        elif kinds & {*_NODE_ENDINGS, "node"} and not installed[-1]:
            self._node_file(real)
        elif (
            kinds & {".sh", *_SHELLS} and not real.is_relative_to("/usr/bin") and path.parent.name != "shims"
        ):
            self._shell_text(text_of(real), real.parent)

    def _installation(self, program: Path) -> bool:
        """Adds the environment or package folder that the program is part of, if there is one."""
        prefix = program.parent.parent
        if packages := [folder for folder in program.parents if folder.name == "node_modules"]:
            self._node_modules(packages[-1])
        elif program.parent.name == "shims":  # pyenv and similar tools keep their programs here.
            self._whole(prefix)
            for version in prefix.glob("versions/*"):
                self._prefix(version)
        elif program.parent.name == "bin" and any(any(prefix.glob(mark)) for mark in _PREFIX_MARKS):
            self._prefix(prefix)
        else:
            return False
        return True

    def _whole(self, prefix: Path) -> None:
        shared = prefix == Path.home() / ".local" or any(
            folder.is_relative_to(prefix) for folder in (self._suite_folder, Path.home())
        )
        self.paths.update([prefix / part for part in _PREFIX_PARTS] if shared else [prefix])

    def _prefix(self, prefix: Path) -> None:
        if not self._first_time("prefix", prefix):
            return
        self._whole(prefix)
        settings = text_of(prefix / "pyvenv.cfg")
        if home := re.search(r"(?m)^home *= *(/.*)$", settings):
            self._installation(Path(home[1].strip(), "python"))
        own = [prefix, prefix / "local"]
        sites = [site for top in own for site in top.glob("lib/python3*/*-packages")]
        if not settings or re.search(r"system-site-packages *= *true", settings):
            versions = (library.name for library in prefix.glob("lib/python3.*"))
            users = [Path.home() / ".local/lib" / version / "site-packages" for version in versions]
            sites += filter(os.path.isdir, users)
        for site in sites:
            self.paths.add(site)
            roots, modules = editable_sources(site)
            for root in roots:
                self._module_root(root)
            for module in modules:
                self.paths.add(module)
                self._roots.add(module.resolve().parent)

    def _module_root(self, root: Path) -> None:
        real = root.resolve()
        if self._suite_folder.is_relative_to(real) or Path.home().is_relative_to(real):
            self._roots.add(root if root.is_symlink() else real)
        else:
            self.paths.add(root)
            self.projects.add(real)

    def _python_file(self, path: Path) -> None:
        if self._first_time("python", path):
            for dots, name in python_imports(text_of(path)):
                if not dots:
                    self._modules.add(name)
                elif dots <= len(path.parents):
                    self._python_module(path.parents[dots - 1], name)

    def _python_module(self, root: Path, name: str) -> None:
        if not self._first_time(f"module {name}", root):
            return
        for found in python_module(root, name, self._suite_folder):
            self.paths.add(found)
            if self._first_time("package", found):
                for file in found.rglob("*.py") if found.is_dir() else found.parent.glob(f"{found.stem}.py"):
                    self._python_file(file)

    def _follow_imports(self) -> None:
        done: set[str] = set()
        while names := self._modules - done:
            done |= names
            for root in list(self._roots):
                for name in names:
                    self._python_module(root, name)

    def _node_file(self, script: Path) -> None:
        for folder in script.parents:
            self.paths.update(folder.glob("package.json"))
            for packages in folder.glob("node_modules"):
                self._node_modules(packages)
        for path in node_imports(script):
            self._file(path)

    def _node_modules(self, folder: Path) -> None:
        if self._first_time("node_modules", folder):
            self.paths.add(folder)
            # `npm link` and workspaces put links here.
            linked = (path for path in (*folder.glob("*"), *folder.glob("@*/*")) if path.is_symlink())
            for package in linked:
                self.paths.add(package)
                self.projects.add(package.resolve())

    def _shell_text(self, text: str, folder: Path | None) -> None:
        """Adds the programs and the scripts that a shell script names."""
        for word in set(re.findall(r"[\w./+-]+", re.sub(r"(?m)^\s*#.*", "", text))):
            if "/" not in word:
                self.program(word)
            for path in (Path(word), *([folder / word.lstrip("/")] if folder else [])):
                if path.is_absolute() and (is_script(path) or _is_installed_program(path)):
                    self._file(path)


def _is_installed_program(path: Path) -> bool:
    return path.parent.name == "bin" and os.path.isfile(path)  # noqa: PTH113


def _links_from(path: Path) -> Iterable[Path]:
    """Lists each link on the way, because a venv's python leads to an installation that is needed too."""
    steps = [path]
    while steps[-1].is_symlink() and len(steps) < 40:
        steps.append(Path(os.path.normpath(steps[-1].parent.resolve() / steps[-1].readlink())))
    return [*steps, path.resolve()]


def shebang_of(path: Path) -> list[str]:
    try:
        with path.open("rb") as file:
            line = file.readline(512)
    except OSError:
        return []
    return os.fsdecode(line[2:]).split() if line.startswith(b"#!") else []


def text_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return file.read(_MOST_BYTES).decode("utf-8-sig", "replace")
    except OSError:
        return ""


def python_imports(source: str) -> Iterator[tuple[int, str]]:
    """Yields each dotted name that may be a module, with the number of dots before it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError):
        # The script may be written for a newer Python, so its import statements are parsed one by one.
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
    """Yields the module's file or its top package. Of a package that holds the suite, only the named part."""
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
        names = [*(specifier + ending for ending in _NODE_IMPORT_ENDINGS), re.sub(r"\.js$", ".ts", specifier)]
        yield from [script.parent / name for name in names if (script.parent / name).is_file()][:1]


def editable_sources(site: Path) -> tuple[list[Path], list[Path]]:
    """Returns what editable installs point to: folders on the module path, and single modules or packages."""
    lines = [line.strip() for path in site.glob("*.pth") for line in text_of(path).splitlines()]
    roots = [site / line for line in lines if line and not line.startswith(("#", "import ", "import\t"))]
    finders = "".join(text_of(path) for path in site.glob("_*editable*.py"))
    named = re.findall(r"""["'](/[^"'\n]+)["']""", finders)
    modules = [Path(name.removesuffix("/__init__.py") + ending) for name in named for ending in ("", ".py")]
    return [root for root in roots if root.is_dir()], [path for path in modules if path.exists()]
