"""Everything that trials need, built and checked before the first one starts."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from trialbook.agents.base import MAX_REPLY_MIB, Agent
from trialbook.agents.building import build_agent, key_of
from trialbook.agents.tools import Tool
from trialbook.grading.rubric import Criterion, build_rubric
from trialbook.host.offering import Offered, offer
from trialbook.records.errors import suggest
from trialbook.records.secrets import Scrubber
from trialbook.running.selection import Pair
from trialbook.suite.code import SuiteCode
from trialbook.suite.criteria import STEP_CHECKS
from trialbook.suite.loading import Suite
from trialbook.suite.mistakes import Mistakes
from trialbook.suite.tasks import TaskSpec

_SETUP_PARAMETERS = ("task", "data", "context", "workdir", "trial", "system")


@dataclass(frozen=True, slots=True)
class ReadyTask:
    spec: TaskSpec
    rubric: list[Criterion]
    timeout: float
    tools: Mapping[str, Tool | None]
    files: Mapping[str, str | Path] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Rig:
    agents: Mapping[str, Agent]
    tasks: Mapping[str, ReadyTask]
    scrubber: Scrubber
    setup: Offered | None = None
    teardown: Offered | None = None
    max_reply_mib: float = MAX_REPLY_MIB
    #: A hash of each of the user's source files that the suite names.
    code: Mapping[str, str] = field(default_factory=dict)


def build_rig(suite: Suite, pairs: Collection[Pair], max_reply_mib: float) -> Rig:
    """Only for the systems and tasks that will run, so that `--system` needs no other system's key."""
    spec, code, mistakes = suite.spec, SuiteCode(suite.folder), Mistakes(suite.where)
    systems, task_ids = {system for system, _ in pairs}, {task for _, task in pairs}

    work_files = {name for task in spec.tasks for name in task.files}
    agents, keys = {}, []
    for at, system in enumerate(spec.systems):
        if system.name in systems:
            with mistakes.at("systems", at, "agent"):
                key = key_of(system)
                keys += [key] if key else []
                agents[system.name] = build_agent(system, key, code, work_files)

    tools: dict[str, Tool | None] = dict.fromkeys(spec.tools)
    for name, reference in spec.tools.items():
        with mistakes.at("tools", name):
            tools[name] = Tool(code.function(reference))

    setup = teardown = None
    with mistakes.at("setup"):
        setup = offer(code.function(spec.setup), _SETUP_PARAMETERS, "task") if spec.setup else None
    with mistakes.at("teardown"):
        names = ("state", *_SETUP_PARAMETERS)
        teardown = offer(code.function(spec.teardown), names, "state") if spec.teardown else None

    tasks = {}
    stepless = [name for name, agent in agents.items() if not agent.records_steps]
    for at, task in enumerate(spec.tasks):
        if task.id in task_ids:
            _check_steps_are_seen(task, at, stepless, mistakes)
            tasks[task.id] = ReadyTask(
                task,
                build_rubric(task, code, mistakes, ("tasks", at)),
                task.timeout or spec.timeout,
                _tools_of(task, at, tools, mistakes),
                _files_of(task, suite.folder),
            )
    mistakes.raise_any()
    return Rig(agents, tasks, Scrubber(keys), setup, teardown, max_reply_mib, code.digests)


def _tools_of(
    task: TaskSpec, at: int, tools: dict[str, Tool | None], mistakes: Mistakes
) -> Mapping[str, Tool | None]:
    if task.tools is None:
        return tools
    # In a suite with no tools of its own, these are names for the agent's side.
    for name in task.tools if tools else ():
        if name not in tools:
            mistakes.add(("tasks", at, "tools"), f"the suite has no tool '{name}'. {suggest(name, tools)}")
    return {name: tools.get(name) for name in task.tools}


def _files_of(task: TaskSpec, folder: Path) -> dict[str, str | Path]:
    return {name: folder / f.copy_of if f.copy_of else f.text or "" for name, f in task.files.items()}


def _check_steps_are_seen(task: TaskSpec, at: int, stepless: list[str], mistakes: Mistakes) -> None:
    """With no steps to look at, `called` would always fail and `not_called` always pass."""
    for position, criterion in enumerate(task.criteria if stepless else ()):
        if criterion.check in STEP_CHECKS and (criterion.weight or criterion.gate):
            mistakes.add(
                ("tasks", at, "criteria", position),
                f"'{criterion.check}' looks at steps, and system '{stepless[0]}' records none. Give a Python "
                "agent the trial's handle, set `steps: true` on an http agent, or check the result instead.",
            )
