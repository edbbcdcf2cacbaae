"""Loads a suite from a file or a mapping, and checks all that needs no code to run."""

import pkgutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Notice
from trialbook.records.registry import BENCHMARKS
from trialbook.suite.matrix import expand
from trialbook.suite.mistakes import Mistakes, Place, validated
from trialbook.suite.spec import SuiteSpec, own_prices
from trialbook.suite.systems import SystemSpec
from trialbook.suite.task_sources import TaskSources, names_files
from trialbook.suite.tasks import TaskSpec
from trialbook.suite.tools import with_tool_files
from trialbook.suite.yaml_file import YamlFile

MAX_SUITE_MIB = 64

SuiteSource = str | PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Suite:
    name: str
    spec: SuiteSpec
    #: What relative paths and module names start from.
    folder: Path
    #: `file:line` of a place in the suite.
    where: Callable[[Place], str]
    notices: tuple[Notice, ...] = ()
    #: The suite's file and its task files and data sets, which hold the answers.
    files: tuple[Path, ...] = ()


def load_suite(
    source: SuiteSource,
    max_suite_mib: float = MAX_SUITE_MIB,
    encoding: str | None = None,
    with_systems: bool = True,
) -> Suite:
    """`encoding` is that of the suite's task files, and is detected if it is None."""
    if isinstance(source, Mapping):
        return _checked(dict(source), "suite", Path(), lambda _: "suite", [], [], encoding, with_systems)
    path = Path(source)
    if path.is_dir():
        path /= "suite.yaml"
    if path.suffix == ".py":
        raise TrialbookError(
            f"{path} is no suite. If it holds an Inspect task, run inspect:{path} with --agent."
        )
    file = YamlFile(path, max_suite_mib)
    if not isinstance(file.value, dict):
        raise TrialbookError(
            f"{path}:1: a suite is a mapping with systems and tasks. `trialbook init` writes one."
        )
    return _checked(
        file.value, path.stem, path.parent, file.where, file.notices, [path], encoding, with_systems
    )


def _checked(
    data: dict[str, Any],
    name: str,
    folder: Path,
    where: Callable[[Place], str],
    notices: list[Notice],
    files: list[Path],
    encoding: str | None,
    with_systems: bool,
) -> Suite:
    _refuse_promptfoo(data, where)
    if not with_systems:
        data = {key: value for key, value in data.items() if key not in ("systems", "matrix")}
    data, told = _with_benchmark(data, folder, where)
    notices = [*notices, *told]
    if "tools" in data:
        mistakes = Mistakes(where)
        with mistakes.at("tools"):
            data = {**data, "tools": with_tool_files(data["tools"], folder)}
        mistakes.raise_any()
    if names_files(data.get("tasks")):
        sources = TaskSources(folder, where, encoding, _keeps_content(data))
        sources.gather(data["tasks"])
        sources.refuse_templates_in(data.get("criteria"))
        sources.refuse_template_as(data.get("reference"))
        data = {**data, "tasks": sources.tasks}  # A copy, or `where` would keep the rows alive.
        files, notices, where = [*files, *sources.files], [*notices, *sources.notices], sources.where

    spec = validated(SuiteSpec, data, where)
    spec, where = _with_all_systems(spec, where)
    if spec.prices:
        spec = spec.model_copy(update={"prices": own_prices(spec)})
    if spec.criteria:
        spec, where = _with_shared_criteria(spec, where)
    mistakes = Mistakes(where)
    if with_systems and not spec.systems:
        mistakes.add(("systems",), "there is no system to measure. Add `systems`, or a `matrix`.")
    _check_unique(mistakes, ("systems",), "system name", (system.name for system in spec.systems))
    _check_unique(mistakes, ("tasks",), "task id", (task.id for task in spec.tasks))
    for at, task in enumerate(spec.tasks):
        _check_task(mistakes, ("tasks", at), task, folder)
    mistakes.raise_any()
    return Suite(
        spec.name or name, spec, folder.resolve(), where, tuple(notices), tuple(map(Path.resolve, files))
    )


def _refuse_promptfoo(data: Mapping[str, Any], where: Callable[[Place], str]) -> None:
    if "tasks" not in data and "prompts" in data and data.keys() & {"providers", "targets", "tests"}:
        raise TrialbookError(
            f"{where(('prompts',))}: this is a promptfoo config, and not a trialbook suite. Its `providers` "
            "are `systems` here, its `tests` are `tasks`, and `assert` is `criteria`. The manual's guide "
            "'Coming from Inspect or promptfoo' has the whole table. `trialbook score` reads the results "
            "that `promptfoo eval -o results.json` writes."
        )


def _with_benchmark(
    data: dict[str, Any], folder: Path, where: Callable[[Place], str]
) -> tuple[dict[str, Any], list[Notice]]:
    """Fills in the tasks of a benchmark that `tasks` names, as `tasks: {inspect: NAME}` does."""
    tasks = data.get("tasks")
    if not (isinstance(tasks, Mapping) and (key := next((key for key in BENCHMARKS if key in tasks), None))):
        return data, []
    try:
        return pkgutil.resolve_name(BENCHMARKS[key])(data, folder)  # type: ignore[no-any-return]
    except TrialbookError as error:
        raise TrialbookError(f"{where(('tasks', key))}: {error}") from error.__cause__


def _with_all_systems(
    spec: SuiteSpec, where: Callable[[Place], str]
) -> tuple[SuiteSpec, Callable[[Place], str]]:
    """The matrix's cells follow the listed systems, and a mistake in one is shown at its harness."""
    mistakes = Mistakes(where)
    cells = list(expand(spec.matrix, mistakes)) if spec.matrix else []
    mistakes.raise_any()
    listed = [_with_harness(system) for system in spec.systems]

    def located(place: Place) -> str:
        match place:
            case ("systems", int(at), *_) if at >= len(listed):
                return where(cells[at - len(listed)][1])
        return where(place)

    systems = [*listed, *(system for system, _ in cells)]
    return spec.model_copy(update={"systems": systems, "matrix": None}), located


def _with_harness(system: SystemSpec) -> SystemSpec:
    if system.agent.harness_name and system.harness is None:
        return system.model_copy(update={"harness": system.agent.harness_name})
    return system


def _with_shared_criteria(
    spec: SuiteSpec, where: Callable[[Place], str]
) -> tuple[SuiteSpec, Callable[[Place], str]]:
    """The suite's criteria follow each task's own, so that a book and its digests know them only there."""
    own = [len(task.criteria) for task in spec.tasks]

    def located(place: Place) -> str:
        match place:
            case ("tasks", int(at), "criteria", int(position), *rest) if position >= own[at]:
                return where(("criteria", position - own[at], *rest))
        return where(place)

    tasks = [task.model_copy(update={"criteria": [*task.criteria, *spec.criteria]}) for task in spec.tasks]
    spec = spec.model_copy(update={"tasks": tasks, "criteria": []})
    spec.model_fields_set.remove("criteria")
    return spec, located


def _check_unique(mistakes: Mistakes, place: Place, what: str, names: Iterable[str]) -> None:
    first: dict[str, int] = {}
    for at, name in enumerate(names):
        if first.setdefault(name, at) != at:
            earlier = mistakes.where((*place, first[name]))
            mistakes.add((*place, at), f"duplicate {what} '{name}', first used at {earlier}. Rename one.")


def _why_unreadable(path: Path) -> str | None:
    try:
        if path.exists() and not path.is_file():
            return "it is not a file"
        with path.open("rb") as file:
            return None if file.read(1) else "it is empty"
    except (OSError, ValueError) as error:
        return getattr(error, "strerror", None) or str(error)


def _check_task(mistakes: Mistakes, place: Place, task: TaskSpec, folder: Path) -> None:
    if task.expect is None and not any(criterion.weight or criterion.gate for criterion in task.criteria):
        mistakes.add(
            place,
            f"task '{task.id}' has no check that counts, and a reply alone is not a success. "
            "Add `expect`, or `criteria` with a weight or a gate.",
        )
    if task.criteria:
        ids = task.criterion_ids()
        _check_unique(mistakes, (*place, "criteria"), "criterion id", ids)
        if task.expect is not None and "expect" in ids:
            mistakes.add(place, f"task '{task.id}' has `expect` and a criterion of that id. Rename it.")
    for name in task.attached_files():
        if problem := _why_unreadable(folder / name):
            mistakes.add(
                (*place, "attachments" if name in task.attachments else "prompt"),
                f"the attachment {folder / name} cannot be read: {problem}. Its path starts from the suite's "
                "folder.",
            )
    for name, file in task.reference.files.items() if task.reference else ():
        if file.copy_of is not None and not (folder / file.copy_of).exists():
            mistakes.add(
                (*place, "reference", "files", name), f"there is no {folder / file.copy_of} to copy."
            )
    for name, file in (*task.files.items(), *task.grader_files.items()):
        if file.copy_of is not None and not (folder / file.copy_of).exists():
            mistakes.add(
                (*place, "files" if task.files.get(name) is file else "grader_files", name),
                f"there is no {folder / file.copy_of} to copy. Its path starts from the suite's folder.",
            )


def _keeps_content(data: Mapping[str, Any]) -> bool:
    """This is needed before the suite is validated, which reports a value that is no boolean."""
    try:
        return "keep_content" not in data or TypeAdapter(bool).validate_python(data["keep_content"])
    except ValidationError:
        return False
