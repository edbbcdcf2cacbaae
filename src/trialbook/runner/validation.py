"""Prepares `run --validate`: the suite's tasks, with two idle agents and the references as its systems."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from trialbook.agents.probes import Replay, claims_success, nop
from trialbook.book.reading import read_header
from trialbook.isolation.sandbox.environment import Environments
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Message, Notice
from trialbook.records.trial import CLAIMS_SUCCESS, NOP, UNJUDGED
from trialbook.runner import resume
from trialbook.runner.context import Prepared
from trialbook.runner.options import RunOptions
from trialbook.runner.references import Probing, TaskReference, reference_of
from trialbook.runner.run import prepare
from trialbook.runner.selection import Selection, select
from trialbook.suite.criteria import CriterionSpec
from trialbook.suite.loading import Suite
from trialbook.suite.mistakes import Place
from trialbook.suite.systems import SystemSpec
from trialbook.suite.tasks import TaskSpec

#: Commands that read a folder pass over a hidden one, so `score runs` does not count these books.
VALIDATIONS = resume.RUNS / ".validations"
REFERENCE = "reference"

_NOTICE = Notice(
    "validation",
    Message(
        "These trials come from `run --validate`. They test the tasks, and their figures are no real "
        "system's score."
    ),
)
_UNJUDGED_NOTICE = Notice(
    "validation-unjudged",
    Message("The validation asked no judge, so a pass in it rests on the other criteria alone."),
)


def prepare_validation(
    suite: Suite, options: RunOptions, isolated: bool, with_earlier: Callable[[Selection], Selection]
) -> Prepared:
    if options.system:
        raise TrialbookError("--validate runs none of the suite's systems. Drop --system.")
    spec = suite.spec
    references = {task.id: found for task in spec.tasks if (found := reference_of(task, spec))}
    solvers = _solvers(references, suite.folder)
    probed = _probed(suite, references, solvers, options.with_judges)
    unable = _unable_to_solve(probed, solvers, options)

    def with_all_agents(chosen: Selection) -> Selection:
        chosen = with_earlier(chosen)
        pairs = [(system, task) for task in chosen.tasks for system in systems_for(task)]
        unjudged = any(UNJUDGED in task.columns for task in probed.spec.tasks)
        notices = (*chosen.notices, _NOTICE, *([_UNJUDGED_NOTICE] if unjudged else []))
        return replace(chosen, pairs=pairs, notices=notices)

    def systems_for(task: str) -> list[str]:
        return [
            NOP,
            CLAIMS_SUCCESS,
            *([solvers[task].name] if task in solvers and task not in unable else []),
        ]

    book = options.book or (resume.latest_path if options.resume else resume.new_path)(
        probed.name, VALIDATIONS
    )
    # The tasks are chosen for one idle agent, so that none is left out for want of a solution.
    options = replace(options, system=(NOP,), book=book)
    prepared = prepare(probed, options, None, isolated, with_all_agents)
    chosen = prepared.selection or select(probed, _as_begun(options, Path(book)))
    # The idle agents run no code, so it does not matter that no sandbox holds them.
    notices = tuple(notice for notice in prepared.context.notices if notice.code != "unconfined")
    probing = Probing(suite.name, references, chosen.left_out, unable)
    return replace(prepared, context=replace(prepared.context, notices=notices), probing=probing)


def _as_begun(options: RunOptions, book: Path) -> RunOptions:
    kept = {key: read_header(book).selection.get(key, ()) for key in ("task", "exclude", "where")}
    return replace(options, only_failed=None, **kept)


def _python(name: str, function: Any, **settings: Any) -> SystemSpec:
    return SystemSpec.model_validate(
        {"name": name, "agent": {"python": function, "messages": True, **settings}}
    )


def _solvers(references: Mapping[str, TaskReference], folder: Path) -> dict[str, SystemSpec]:
    """The system that gives each task's reference. Tasks with the same agent share one."""
    given = {task: each.spec for task, each in references.items() if not each.spec.agent}
    solvers: dict[str, SystemSpec] = {}
    if given:
        digest = hashlib.sha256("".join(each.model_dump_json() for each in given.values()).encode())
        replay = _python(REFERENCE, Replay(given, folder), args={"digest": digest.hexdigest()})
        solvers = dict.fromkeys(given, replay)
    by_agent: dict[str, SystemSpec] = {}
    for task, each in references.items():
        if agent := each.spec.agent:
            if (key := repr(agent)) not in by_agent:
                number = len(by_agent) + bool(given) + 1
                by_agent[key] = SystemSpec(name=REFERENCE + (f"-{number}" if number > 1 else ""), agent=agent)
            solvers[task] = by_agent[key]
    return solvers


def _unable_to_solve(suite: Suite, solvers: Mapping[str, SystemSpec], options: RunOptions) -> dict[str, str]:
    if not isinstance(environments := suite.spec.setup, Environments):
        return {}
    reasons = (
        (task, environments.why_not(task, [system], options.cluster is None))
        for task, system in solvers.items()
    )
    return {task: reason for task, reason in reasons if reason}


def _probed(
    suite: Suite,
    references: Mapping[str, TaskReference],
    solvers: Mapping[str, SystemSpec],
    with_judges: bool,
) -> Suite:
    """The suite without its systems, and without any model that these agents can do without."""
    spec = suite.spec
    acting = {task for task, each in references.items() if each.spec.agent}
    tasks = [_task(task, task.id in acting, with_judges) for task in spec.tasks]
    own = {system.name: system for system in solvers.values()}
    systems = [_python(NOP, nop), _python(CLAIMS_SUCCESS, claims_success), *own.values()]
    needs_user = any(task.user and task.user.instructions for task in tasks)
    changes = {
        "systems": systems,
        "tasks": tasks,
        "trials": 1,
        "scheme": None,
        "faults": None,
        "reference": None,
        "judges": spec.judges if with_judges else [],
        "user_model": spec.user_model if needs_user else None,
    }

    def where(place: Place) -> str:
        match place:
            case ("systems", *_):
                return f"{suite.where(('reference',))} (reference)"
            case ("tasks", int(at), "criteria", int(position), *rest) if UNJUDGED in tasks[at].columns:
                own = spec.tasks[at].criterion_ids().index(tasks[at].criterion_ids()[position])
                return suite.where(("tasks", at, "criteria", own, *rest))
        return suite.where(place)

    return replace(suite, name=f"{suite.name}-validation", spec=spec.model_copy(update=changes), where=where)


def _task(task: TaskSpec, has_agent: bool, with_judges: bool) -> TaskSpec:
    # The sandbox hides a task's reference from every agent, and here one of them is that reference.
    changes: dict[str, Any] = {"reference": None} if task.reference else {}
    if task.user and task.user.instructions and not has_agent:
        changes["user"] = None  # None of this task's agents would speak to them.
    if not with_judges and any(map(_asks_model, task.criteria)):
        named = list(zip(task.criterion_ids(), task.criteria, strict=True))
        changes["criteria"] = [c.model_copy(update={"id": name}) for name, c in named if not _asks_model(c)]
        if unasked := [name for name, c in named if _asks_model(c) and (c.weight or c.gate)]:
            changes["columns"] = {**task.columns, UNJUDGED: ", ".join(unasked)}
    return task.model_copy(update=changes) if changes else task


def _asks_model(criterion: CriterionSpec) -> bool:
    return criterion.check == "judge" or (criterion.check == "inspect" and bool(criterion.inspect.grader))
