"""Decides what a confined command sees: the files that it needs, but none that give the answers away."""

import functools
import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trialbook.isolation.sandbox.books import BookSearch
from trialbook.isolation.sandbox.bubblewrap import Layout, Rule, is_system, system_layout
from trialbook.isolation.sandbox.dependencies import USUAL_PROGRAMS, Dependencies, is_script
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Message
from trialbook.suite.code import is_work_file
from trialbook.suite.loading import Suite
from trialbook.suite.sandbox import SandboxSpec
from trialbook.suite.values import reference_name


@dataclass(frozen=True, slots=True)
class View:
    """What one command needs, beyond the system and the suite's mounts."""

    paths: frozenset[Path]
    projects: frozenset[Path]
    #: The script that the command runs.
    script: Path | None
    grader: bool


class Visibility:
    """The views of a run's commands, each of which is worked out once."""

    def __init__(self, spec: SandboxSpec, folder: Path, suite: Suite | None) -> None:
        self._folder = folder.resolve()
        self._suite = suite
        self._hidden = set(suite.files if suite else ())
        self._mounts = {self._mount(mount.path): mount.writable for mount in spec.mounts}
        self._views: dict[tuple[object, ...], View] = {}
        self._usual: dict[tuple[str | None, ...], Dependencies] = {}
        self._layouts: dict[View, tuple[Layout, set[Path]]] = {}
        self._books = BookSearch()

    def _mount(self, name: str) -> Path:
        try:
            path = self._folder / Path(name).expanduser()
            real = path.resolve(strict=True)
        except (OSError, RuntimeError, ValueError):
            raise TrialbookError(
                f"there is no {name} to mount. A relative path starts from the suite's folder."
            ) from None
        if real in (Path("/"), Path("/tmp"), Path(tempfile.gettempdir()).resolve()):
            raise TrialbookError(f"mounting {name} would show other trials' folders. Name a part of it.")
        return path

    def hide(self, paths: Iterable[Path]) -> None:
        self._hidden.update(paths)
        self._layouts.clear()

    def of(self, words: Sequence[str], env: Mapping[str, str], grader: bool) -> View:
        searched = (env.get("PATH"), env.get("PYTHONPATH"))
        key = (*words, searched, grader)
        if key not in self._views:
            if searched not in self._usual:
                self._usual[searched] = Dependencies(self._folder, env)
                for program in USUAL_PROGRAMS:
                    self._usual[searched].program(program)
            dependencies = self._usual[searched].copy()
            dependencies.command(words)
            scripts = (path for path in map(Path, words[:2]) if path.is_absolute() and is_script(path))
            # A program in `bin`, such as pyenv's python, is not what a grader or an agent wrote.
            script = next((path for path in scripts if path.parent.name not in ("bin", "shims")), None)
            if grader:
                # A check that could not read its data would fail right answers.
                beside = [script.resolve().parent] if script else []
                data = [path for path in (*map(Path, words[1:]), *beside) if _belongs_to_project(path)]
                dependencies.paths.update(data)
                dependencies.projects.update(filter(Path.is_dir, data))
            self._views[key] = View(
                frozenset(dependencies.paths), frozenset(dependencies.projects), script, grader
            )
        return self._views[key]

    def warnings(self) -> list[Message]:
        """Warns of files that an agent asks for, but that stay hidden."""
        wanted = {path for view in self._views.values() if not view.grader for path in view.paths}
        scripts = {view.script for view in self._views.values() if not view.grader}
        books = (
            book
            for path in {*wanted, *self._mounts}
            if path.is_file()
            for book in self._books.under(path.resolve())
        )
        private = {path.resolve() for path in (*self._hidden, *self._graders, *books)}
        return [
            Message(
                "An agent's command or mounts name {path}, which stays hidden: it holds the suite's answers "
                "or graders. Move what the agent needs to a file of its own.",
                path=str(path),
            )
            for path in sorted({*wanted, *self._mounts})
            if path not in scripts and path.resolve() in private
        ]

    @functools.cached_property
    def _graders(self) -> set[Path]:
        return graders_of(self._suite) if self._suite else set()

    def layout(self, view: View) -> Layout:
        if view not in self._layouts:
            laid_out = self._lay_out(view)
            self._layouts[view] = laid_out, self._places_for_books(laid_out, view)
        laid_out, places = self._layouts[view]
        layout = laid_out.copy()
        layout.add(Rule.HIDDEN, (book for place in places for book in self._books.under(place)))
        return layout

    def _places_for_books(self, layout: Layout, view: View) -> set[Path]:
        """All that is shown. The system's folders are too large to search, apart from a project in one."""
        projects = (
            self._folder,
            Path.cwd(),
            *view.projects,
            *self._mounts,
            *(p.parent for p in self._hidden),
        )
        inside = {path for path in map(Path.resolve, projects) if is_system(path) and len(path.parts) > 2}
        return inside | {path for path in layout.shown() - system_layout().shown() if not is_system(path)}

    def _lay_out(self, view: View) -> Layout:
        layout, home = system_layout(), Path.home().resolve()
        layout.add(Rule.NEEDED, view.paths)
        layout.add(Rule.COVERED, [self._folder])
        layout.add(Rule.SCRATCH, [Path("/tmp"), Path("/var/tmp"), Path(tempfile.gettempdir())])
        if home != Path("/") and home not in map(Path.resolve, self._mounts):
            layout.add(Rule.SCRATCH, [Path.home()])
        for path, writable in self._mounts.items():
            layout.add(Rule.WRITABLE if writable else Rule.MOUNTED, [path])
        for folder in {self._folder, Path.cwd(), *view.projects, *filter(Path.is_dir, self._mounts)}:
            layout.add(Rule.COVERED, private_in(folder))
        layout.add(Rule.HIDDEN, self._hidden)
        if not view.grader:
            layout.add(Rule.HIDDEN, self._graders)
        elif (
            view.script
            and view.script.resolve().is_relative_to(self._folder)
            and _belongs_to_project(self._folder)
        ):
            layout.add(Rule.MOUNTED, [self._folder])
        layout.add(Rule.OWN, [view.script] if view.script else [])
        layout.settle()
        return layout


def _belongs_to_project(path: Path) -> bool:
    """Whether the path exists, and holds neither the home folder, other trials' folders nor the kernel's."""
    if not (path.is_absolute() and os.path.exists(path)):  # noqa: PTH110
        return False
    shared = (Path.home(), Path(tempfile.gettempdir()))
    holds_more = any(folder.resolve().is_relative_to(path.resolve()) for folder in shared)
    return not holds_more and path.parts[1] not in ("dev", "proc", "sys")


def private_in(folder: Path) -> list[Path]:
    """Lists what a working copy holds beside its code: books, keys, and a history with the suite in it."""
    return [folder / "runs", folder / ".git", *filter(os.path.isfile, folder.glob(".env*"))]


def graders_of(suite: Suite) -> set[Path]:
    """Finds the graders' and references' files of every task, including those that this run leaves out."""
    names: set[str] = set()
    paths: set[Path] = set()
    functions = [suite.spec.setup, suite.spec.teardown]
    for reference in filter(None, (suite.spec.reference, *(task.reference for task in suite.spec.tasks))):
        paths.update(suite.folder / file.copy_of for file in reference.files.values() if file.copy_of)
        functions.append(reference.agent.function if reference.agent else None)
        names.update(getattr(reference.agent, "command", ()))
    for task in suite.spec.tasks:
        paths.update(suite.folder / file.copy_of for file in task.grader_files.values() if file.copy_of)
        for criterion in task.criteria:
            functions.append(criterion.python)
            if isinstance(criterion.json_schema, str):
                names.add(criterion.json_schema)
            names.update(word for word in criterion.command or () if not is_work_file(word, task.files))
    paths.update(suite.folder / name for name in names if _belongs_to_suite(name, suite))
    for module in {_module_of(function) for function in functions if function}:
        paths.update(_sources(module, suite.folder))
    return paths | {path.with_name("__pycache__") for path in paths if path.suffix == ".py"}


def _belongs_to_suite(name: str, suite: Suite) -> bool:
    """Whether the file is the suite's own. A check's interpreter is not, and the agent may need it too."""
    path = suite.folder / name
    if not os.path.isfile(path) or path.parent.name in ("bin", ".bin", "shims"):  # noqa: PTH113
        return False
    return path.is_relative_to(suite.folder) or is_script(path)


def _module_of(function: str | Callable[..., Any]) -> str:
    return reference_name(function).partition(":")[0].removesuffix(".py").removeprefix("./").replace("/", ".")


def _sources(module: str, folder: Path) -> Iterator[Path]:
    beside = folder.joinpath(*module.split("."))
    loaded = getattr(sys.modules.get(module), "__file__", None)
    for path in (beside.with_suffix(".py"), beside / "__init__.py", *([Path(loaded)] if loaded else [])):
        # Hiding a part of the standard library would only break the agent's Python.
        if path.is_file() and module.partition(".")[0] not in sys.stdlib_module_names:
            yield path
