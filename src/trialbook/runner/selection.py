"""Narrows a run to some of the suite's systems and tasks."""

import fnmatch
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from trialbook.book.reading import read_trials
from trialbook.records.errors import TrialbookError, suggest
from trialbook.records.messages import Notice
from trialbook.records.text import counted
from trialbook.records.trial import TWIN_SUFFIX, verdicts_pass
from trialbook.suite.loading import Suite
from trialbook.suite.loops import LoopAgentSpec
from trialbook.suite.spec import SuiteSpec
from trialbook.suite.systems import SystemSpec

#: A system's name and a task's id.
Pair = tuple[str, str]


@dataclass(frozen=True, slots=True)
class Selection:
    """Each field is the flag of the same name."""

    task: tuple[str, ...] = ()
    system: tuple[str, ...] = ()
    limit: int | None = None
    trials: int | None = None
    only_failed: str | None = None

    def __post_init__(self) -> None:
        for name in ("limit", "trials"):
            if (count := getattr(self, name)) is not None and count < 1:
                raise TrialbookError(f"--{name} must be 1 or more, not {count}.")

    def stated(self) -> dict[str, Any]:
        given = {name: value for name, value in asdict(self).items() if value}
        return {name: list(value) if isinstance(value, tuple) else value for name, value in given.items()}

    def pairs(self, suite: SuiteSpec) -> list[Pair]:
        """Task by task, so that a run that stops early has tried every system alike."""
        systems, tasks = self._systems(suite), self._tasks(suite)
        pairs = [(system, task) for task in tasks for system in systems]
        if self.only_failed:
            pairs = _failed_before(pairs, Path(self.only_failed))
        kept = set(list(dict.fromkeys(task for _, task in pairs))[: self.limit])
        return [pair for pair in pairs if pair[1] in kept]

    def notices(self, suite: SuiteSpec, pairs: list[Pair]) -> Iterator[Notice]:
        tasks = len({task for _, task in pairs})
        share = f"{tasks:,} of the suite's {counted(len(suite.tasks), 'task')}"
        if self.only_failed:
            yield Notice(
                "biased-subset",
                f"This run is a biased subset: it holds only what failed in {self.only_failed} ({share}). "
                "It shows whether those failures remain. Its figures are not the suite's score.",
            )
        elif tasks < len(suite.tasks):
            yield Notice("task-subset", f"This run covers {share}, so its figures are not the suite's score.")

    def _systems(self, suite: SuiteSpec) -> list[str]:
        names = [system.name for system in suite.systems]
        for name in self.system:
            if name not in names:
                raise TrialbookError(f"--system: the suite has no system '{name}'. {suggest(name, names)}")
        return [name for name in names if name in self.system or not self.system]

    def _tasks(self, suite: SuiteSpec) -> list[str]:
        ids = [task.id for task in suite.tasks]
        chosen: set[str] = set()
        for pattern in self.task:
            # An id such as test[1] is itself, before it is a pattern.
            found = [pattern] if pattern in ids else [i for i in ids if fnmatch.fnmatchcase(i, pattern)]
            if not found:
                raise TrialbookError(f"--task: no task's id matches '{pattern}'. {suggest(pattern, ids)}")
            chosen.update(found)
        return [task for task in ids if task in chosen or not self.task]


def _failed_before(pairs: list[Pair], book: Path) -> list[Pair]:
    """A system that the book lacks takes the tasks that any system failed."""
    known: set[str] = set()
    failed: set[Pair] = set()
    for trial in read_trials(book):
        known.add(trial.system)
        if not verdicts_pass(trial.verdicts):
            failed.add((trial.system, trial.task))
    by_any = {task for _, task in failed}
    kept = [(s, task) for s, task in pairs if ((s, task) in failed if s in known else task in by_any)]
    if not kept:
        raise TrialbookError(
            f"--only-failed: none of the chosen tasks failed in {book}. There is nothing to run."
        )
    return kept


def twins_of(spec: SuiteSpec) -> dict[str, str]:
    """Each system's twin, for those that a fault can reach."""
    return {system.name: system.name + TWIN_SUFFIX for system in spec.systems if _reachable(system, spec)}


def _reachable(system: SystemSpec, spec: SuiteSpec) -> bool:
    if spec.faults is None:
        return False
    in_loop = isinstance(system.agent, LoopAgentSpec)
    calls_model = in_loop or system.endpoint is not None
    calls_tools = bool(spec.tools or spec.mcp)
    return bool((spec.faults.call_chance and calls_model) or (spec.faults.tool_outage and calls_tools))


def with_twins(suite: Suite, pairs: list[Pair]) -> list[Pair]:
    faults, twins = suite.spec.faults, twins_of(suite.spec)
    if faults is None:
        return pairs
    where = suite.where(("faults",))
    if not twins:
        raise TrialbookError(
            f"{where}: these faults can reach no system. They strike calls to a system's `endpoint`, the "
            "tool loop's model, and the suite's tools. Add one of those, or remove `faults`."
        )
    if taken := [system.name for system in suite.spec.systems if system.name in twins.values()]:
        raise TrialbookError(f"{where}: the name '{taken[0]}' is needed for the run with faults. Rename it.")
    doubled = []
    for system, task in pairs:
        if faults.clean or system not in twins:
            doubled.append((system, task))
        if system in twins:
            doubled.append((twins[system], task))
    return doubled


def unreached(spec: SuiteSpec) -> list[Notice]:
    names = [f"'{system.name}'" for system in spec.systems if spec.faults and not _reachable(system, spec)]
    message = f"No injected fault can reach {', '.join(names)}, which therefore ran clean only."
    return [Notice("faults-unreached", message)] if names else []
