"""Weighs what a command needs against what it must not see."""

import functools
import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from trialbook.isolation.sandbox.bubblewrap import system_layout
from trialbook.isolation.sandbox.layout import Layout, Rule
from trialbook.isolation.sandbox.needs import USUAL_PROGRAMS, Needs, is_script
from trialbook.isolation.sandbox.private import graders_of, private_in
from trialbook.records.errors import TrialbookError
from trialbook.suite.loading import Suite
from trialbook.suite.sandbox import SandboxSpec


@dataclass(frozen=True, slots=True)
class View:
    """What one command needs, beyond the system and the suite's mounts."""

    paths: frozenset[Path]
    projects: frozenset[Path]
    #: The script that the command runs.
    script: Path | None
    grader: bool


class Views:
    def __init__(self, spec: SandboxSpec, folder: Path, suite: Suite | None) -> None:
        self._folder = folder.resolve()
        self._suite = suite
        self._hidden = set(suite.files if suite else ())
        self._mounts = {self._mount(mount.path): mount.writable for mount in spec.mounts}
        self._views: dict[tuple[object, ...], View] = {}
        self._usual: dict[tuple[str | None, ...], Needs] = {}
        self._layouts: dict[View, Layout] = {}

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
                self._usual[searched] = Needs(self._folder, env)
                for program in USUAL_PROGRAMS:
                    self._usual[searched].program(program)
            needs = self._usual[searched].copy()
            needs.command(words)
            scripts = (path for path in map(Path, words[:2]) if path.is_absolute() and is_script(path))
            # A program in `bin`, such as pyenv's python, is not what a grader or an agent wrote.
            script = next((path for path in scripts if path.parent.name not in ("bin", "shims")), None)
            if grader:
                # A check that could not read its data would fail right answers.
                beside = [script.resolve().parent] if script else []
                data = [path for path in (*map(Path, words[1:]), *beside) if _is_own(path)]
                needs.paths.update(data)
                needs.projects.update(filter(Path.is_dir, data))
            self._views[key] = View(frozenset(needs.paths), frozenset(needs.projects), script, grader)
        return self._views[key]

    def remarks(self) -> list[str]:
        wanted = {path for view in self._views.values() if not view.grader for path in view.paths}
        scripts = {view.script for view in self._views.values() if not view.grader}
        private = {path.resolve() for path in (*self._hidden, *self._graders)}
        return [
            f"An agent's command or mounts name {path}, which stays hidden: it holds the suite's answers or "
            "graders. Move what the agent needs to a file of its own."
            for path in sorted({*wanted, *self._mounts})
            if path not in scripts and path.resolve() in private
        ]

    @functools.cached_property
    def _graders(self) -> set[Path]:
        return graders_of(self._suite) if self._suite else set()

    def layout(self, view: View) -> Layout:
        if view not in self._layouts:
            self._layouts[view] = self._lay_out(view)
        return self._layouts[view].copy()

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
        elif view.script and view.script.resolve().is_relative_to(self._folder) and _is_own(self._folder):
            layout.add(Rule.MOUNTED, [self._folder])
        layout.add(Rule.OWN, [view.script] if view.script else [])
        layout.settle()
        return layout


def _is_own(path: Path) -> bool:
    """Whether it exists and belongs to a project, unlike the home, other trials' folders and the kernel's."""
    if not (path.is_absolute() and os.path.exists(path)):  # noqa: PTH110
        return False
    shared = (Path.home(), Path(tempfile.gettempdir()))
    holds_more = any(folder.resolve().is_relative_to(path.resolve()) for folder in shared)
    return not holds_more and path.parts[1] not in ("dev", "proc", "sys")
