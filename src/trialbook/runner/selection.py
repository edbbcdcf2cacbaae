"""Works out which systems run on which tasks: those that the options select, and their twins with faults.

A suite with `faults` runs each system twice: as it is, and as a twin that meets the injected faults.
"""

import fnmatch
import secrets
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from trialbook.book.reading import read_trials
from trialbook.isolation.sandbox.environment import Environments
from trialbook.records.drawing import Baseline, sample
from trialbook.records.errors import TrialbookError, suggest
from trialbook.records.messages import Message, Notice, Plural
from trialbook.records.trial import TWIN_SUFFIX, verdicts_pass
from trialbook.records.where import ColumnFilter, parse_where
from trialbook.runner.options import RunOptions
from trialbook.suite.loading import Suite
from trialbook.suite.spec import SuiteSpec
from trialbook.suite.systems import SystemSpec

#: A system's name and a task's id.
Pair = tuple[str, str]
_MOST_NAMED = 10


@dataclass(frozen=True, slots=True)
class Selection:
    """What a new run tries, and what its book must say about that."""

    pairs: list[Pair]
    notices: tuple[Notice, ...] = ()
    baseline: Baseline | None = None
    #: For `--sample`: each task's score in `--prior`, where it has one.
    prior: Mapping[str, float] = field(default_factory=dict)
    #: The chosen tasks that cannot run here, each with the reason.
    left_out: Mapping[str, str] = field(default_factory=dict)

    @property
    def tasks(self) -> list[str]:
        return list(dict.fromkeys(task for _, task in self.pairs))

    def keeping(self, tasks: set[str], *notices: Notice) -> "Selection":
        baseline = self.baseline
        if baseline:
            baseline = replace(baseline, values={t: v for t, v in baseline.values.items() if t in tasks})
        pairs = [pair for pair in self.pairs if pair[1] in tasks]
        return replace(self, pairs=pairs, notices=(*self.notices, *notices), baseline=baseline)


def select(suite: Suite, options: RunOptions) -> Selection:
    systems, tasks = _chosen(suite.spec, options)
    left_out = _unable_to_run(suite.spec, options, systems, tasks)
    pairs = _pairs(suite, options, systems, [task for task in tasks if task not in left_out])
    notices = (*_left_out_notices(left_out), *subset_notices(suite.spec, options, pairs))
    return Selection(pairs, notices, left_out=left_out)


def seed_of(options: RunOptions) -> int:
    return secrets.randbelow(10**9) if options.draw_seed is None else options.draw_seed


def sampled(chosen: Selection, suite: SuiteSpec, size: int, seed: int, by_domain: bool) -> Selection:
    """A random sample of the tasks. A score that weights domains needs it spread over those first."""
    tasks, prior = chosen.tasks, chosen.prior
    if size >= len(tasks):
        return chosen
    domains = {task.id: task.domain or "" for task in suite.tasks} if by_domain else {}
    # The tasks that the prior lacks stand together, and so get their share of the sample too.
    ranks = {task: (domains.get(task, ""), prior.get(task, -2.0)) for task in tasks}
    message = Message(
        "This run is a random sample of {size:,} of {total:,} tasks (--draw-seed {seed}). Each had the same "
        "chance, so its score estimates that of all {total:,}. “This suite” means the sampled tasks.",
        size=size,
        total=len(tasks),
        seed=seed,
    )
    return chosen.keeping(set(sample(ranks, size, seed)), Notice("task-sample", message))


def _chosen(suite: SuiteSpec, options: RunOptions) -> tuple[list[str], list[str]]:
    systems, ids = _systems(suite, [*options.system]), [task.id for task in suite.tasks]
    wanted = _matching(ids, options.task, "--task") if options.task else set(ids)
    wanted -= _matching(ids, options.exclude, "--exclude")
    if not (tasks := [task for task in ids if task in wanted]):
        raise TrialbookError("Nothing is left to run after --exclude.")
    return _meeting(suite, parse_where(options.where), systems, tasks) if options.where else (systems, tasks)


def _unable_to_run(
    suite: SuiteSpec, options: RunOptions, systems: list[str], tasks: list[str]
) -> dict[str, str]:
    """The tasks to leave out, each with the reason.

    One that was asked for by its id stays, as do all if none can run. The run is then refused.
    """
    if not isinstance(environments := suite.setup, Environments):
        return {}
    specs, here = [system for system in suite.systems if system.name in systems], options.cluster is None
    reasons = {task: reason for task in tasks if (reason := environments.why_not(task, specs, here))}
    if len(reasons) == len(tasks):
        return {}
    return {task: reason for task, reason in reasons.items() if task not in options.task}


def _left_out_notices(reasons: Mapping[str, str]) -> Iterator[Notice]:
    tasks: dict[str, list[str]] = {}
    for task, reason in reasons.items():
        tasks.setdefault(reason, []).append(f"'{task}'")
    groups = (
        f"{', '.join(names[:_MOST_NAMED])}{f' … ({len(names)})' if names[_MOST_NAMED:] else ''}: {reason}."
        for reason, names in tasks.items()
    )
    message = Plural(
        "{count:,} task cannot run, and was left out. {reasons}",
        "{count:,} tasks cannot run, and were left out. {reasons}",
        count=len(reasons),
        reasons=" ".join(groups),
    )
    if reasons:
        yield Notice("tasks-left-out", message)


def _pairs(suite: Suite, options: RunOptions, systems: list[str], tasks: list[str]) -> list[Pair]:
    """The pairs come task by task, so that a run that stops early has tried every system equally often."""
    pairs = [(system, task) for task in tasks for system in systems]
    if options.only_failed:
        pairs = _failed_before(pairs, Path(options.only_failed))
    kept = set(list(dict.fromkeys(task for _, task in pairs))[: options.limit])
    return _with_twins(suite, [pair for pair in pairs if pair[1] in kept])


def subset_notices(suite: SuiteSpec, options: RunOptions, pairs: list[Pair]) -> Iterator[Notice]:
    tasks = len({task for _, task in pairs})
    if options.only_failed:
        message = Plural(
            "This run is a biased subset: it holds only what failed in {book} ({tasks:,} of the suite's "
            "{count:,} task). It shows whether those failures remain. Its figures are not the suite's score.",
            "This run is a biased subset: it holds only what failed in {book} ({tasks:,} of the suite's "
            "{count:,} tasks). It shows whether those failures remain. Its figures are not the suite's "
            "score.",
            count=len(suite.tasks),
            tasks=tasks,
            book=str(options.only_failed),
        )
        yield Notice("biased-subset", message)
    elif tasks < len(suite.tasks):
        yield Notice(
            "task-subset",
            Message(
                "This run covers {tasks:,} of the suite's {total:,} tasks, so its figures are not the "
                "suite's score.",
                tasks=tasks,
                total=len(suite.tasks),
            ),
        )


def _systems(suite: SuiteSpec, chosen: list[str]) -> list[str]:
    names = [system.name for system in suite.systems]
    for name in chosen:
        if name not in names:
            raise TrialbookError(f"--system: the suite has no system '{name}'. {suggest(name, names)}")
    return [name for name in names if name in chosen or not chosen]


def _matching(ids: list[str], patterns: Iterable[str], flag: str) -> set[str]:
    chosen: set[str] = set()
    for pattern in patterns:
        # An exact id wins over its reading as a pattern, so that an id such as test[1] can be selected.
        found = [pattern] if pattern in ids else [i for i in ids if fnmatch.fnmatchcase(i, pattern)]
        if not found:
            raise TrialbookError(f"{flag}: no task's id matches '{pattern}'. {suggest(pattern, ids)}")
        chosen.update(found)
    return chosen


def _meeting(
    suite: SuiteSpec, filters: list[ColumnFilter], systems: list[str], tasks: list[str]
) -> tuple[list[str], list[str]]:
    """The systems and the tasks that `--where` keeps. Its columns are those that their trials will have."""
    of_systems = {
        each.name: {"system": each.name, **each.model_dump(include={"model", "harness", "effort"})}
        for each in suite.systems
    }
    fields = ("domain", "split", "weight", "cluster", "tags", "bound")
    of_tasks = {
        each.id: {"task": each.id, **{name: getattr(each, name) for name in fields}, **each.columns}
        for each in suite.tasks
    }
    known = {name for rows in (of_systems, of_tasks) for row in rows.values() for name in row}
    for chosen in filters:
        if chosen.column not in known:
            raise TrialbookError(
                f"{chosen}: no task or system has a '{chosen.column}'. "
                + suggest(chosen.column, sorted(known))
            )
        if any(chosen.column in row for row in of_systems.values()):
            systems = chosen.keep(systems, of_systems)
        else:
            tasks = chosen.keep(tasks, of_tasks)
    if not (systems and tasks):
        raise TrialbookError(f"Nothing is left to run after {' '.join(map(str, filters))}.")
    return systems, tasks


def _failed_before(pairs: list[Pair], book: Path) -> list[Pair]:
    """The pairs that failed in the book. A system that is not in it gets the tasks that any system failed."""
    known: set[str] = set()
    failed: set[Pair] = set()
    for trial in read_trials(book, details=False):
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
    """The twin's name for each system that an injected fault can reach."""
    return {system.name: system.name + TWIN_SUFFIX for system in spec.systems if _reachable(system, spec)}


def _reachable(system: SystemSpec, spec: SuiteSpec) -> bool:
    if spec.faults is None:
        return False
    calls_model = system.metered_endpoint is not None
    calls_tools = bool(spec.tools or spec.mcp)
    return bool((spec.faults.call_chance and calls_model) or (spec.faults.tool_outage and calls_tools))


def _with_twins(suite: Suite, pairs: list[Pair]) -> list[Pair]:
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


def unreached_notices(spec: SuiteSpec) -> list[Notice]:
    names = [f"'{system.name}'" for system in spec.systems if spec.faults and not _reachable(system, spec)]
    message = Message(
        "No injected fault can reach {systems}, which therefore ran clean only.", systems=", ".join(names)
    )
    return [Notice("faults-unreached", message)] if names else []
