"""Everything that trials need, built and checked before the first one starts."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from trialbook.agents.base import MAX_REPLY_MIB, Agent
from trialbook.agents.building import build_agent, key_of
from trialbook.agents.toolbox import Toolbox
from trialbook.agents.tools import Tool
from trialbook.agents.workshop import Workshop
from trialbook.grading.rubric import Criterion, build_rubric
from trialbook.host.offering import Offered, offer
from trialbook.models.pool import ModelPool
from trialbook.records.secrets import Scrubber
from trialbook.running.selection import Pair
from trialbook.sandbox.sandbox import Sandbox
from trialbook.suite.code import SuiteCode
from trialbook.suite.criteria import STEP_CHECKS
from trialbook.suite.loading import Suite
from trialbook.suite.mistakes import Mistakes
from trialbook.suite.sandbox import SandboxSpec
from trialbook.suite.tasks import FileSpec, TaskSpec

_SETUP_PARAMETERS = ("task", "data", "context", "workdir", "trial", "system")


@dataclass(frozen=True, slots=True)
class ReadyTask:
    spec: TaskSpec
    rubric: list[Criterion]
    timeout: float
    tools: Mapping[str, Tool | None]
    files: Mapping[str, str | Path] = field(default_factory=dict)
    grader_files: Mapping[str, str | Path] = field(default_factory=dict)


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
    shop: Workshop | None = None
    toolbox: Toolbox | None = None


def build_rig(suite: Suite, pairs: Collection[Pair], max_reply_mib: float) -> Rig:
    """Only for the systems and tasks that will run, so that `--system` needs no other system's key."""
    spec, code, mistakes = suite.spec, SuiteCode(suite.folder), Mistakes(suite.where)
    systems, task_ids = {system for system, _ in pairs}, {task for _, task in pairs}

    work_files = {name for task in spec.tasks for name in task.files}
    sandbox = Sandbox(SandboxSpec(), suite.folder)
    with mistakes.at("sandbox"):
        sandbox = Sandbox(spec.sandbox, suite.folder)
    shop = Workshop(spec, code, work_files, ModelPool(spec), sandbox)
    toolbox = Toolbox(shop, mistakes)
    agents, keys = {}, []
    for at, system in enumerate(spec.systems):
        if system.name in systems:
            with mistakes.at("systems", at, "agent"):
                key = key_of(system)
                keys += [key] if key else []
                agents[system.name] = build_agent(system, key, shop)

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
                build_rubric(task, code, sandbox, mistakes, ("tasks", at)),
                task.timeout or spec.timeout,
                toolbox.tools_of(task, at, mistakes),
                _files_of(task.files, suite.folder),
                _files_of(task.grader_files, suite.folder),
            )
    mistakes.raise_any()
    return Rig(agents, tasks, Scrubber(keys), setup, teardown, max_reply_mib, code.digests, shop, toolbox)


def _files_of(files: Mapping[str, FileSpec], folder: Path) -> dict[str, str | Path]:
    return {name: folder / f.copy_of if f.copy_of else f.text or "" for name, f in files.items()}


def _check_steps_are_seen(task: TaskSpec, at: int, stepless: list[str], mistakes: Mistakes) -> None:
    """With no steps to look at, `called` would always fail and `not_called` always pass."""
    for position, criterion in enumerate(task.criteria if stepless else ()):
        if criterion.check in STEP_CHECKS and (criterion.weight or criterion.gate):
            mistakes.add(
                ("tasks", at, "criteria", position),
                f"'{criterion.check}' looks at steps, and system '{stepless[0]}' records none. Give a Python "
                "agent the trial's handle, set `steps: true` on an http agent, or check the result instead.",
            )
