"""Everything that trials need, built and checked before the first one starts."""

import asyncio
import os
from collections.abc import AsyncIterator, Collection, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from trialbook.agents.base import BaseAgent, BuildContext, build_agent, key_of
from trialbook.agents.tools.function import Tool
from trialbook.agents.tools.toolbox import Toolbox
from trialbook.book.verdicts import Finished
from trialbook.grading.identity import Wordings
from trialbook.grading.judges.runner import (
    JudgeRunner,
    build_judges,
    check_judged,
    needs_judges,
    note_judges_keys,
    panel_notices,
)
from trialbook.grading.rubric import Criterion, build_rubric
from trialbook.isolation.functions import UserFunction, inspect_function
from trialbook.isolation.sandbox.sandbox import Sandbox
from trialbook.models.account import Budget, unpriced
from trialbook.models.upstream import ModelPool, Upstream
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Notice
from trialbook.records.proxies import proxy_secrets, sparing_loopback
from trialbook.records.secrets import Scrubber
from trialbook.records.trial import ERROR_STATUSES, Status, TrialKey, Verdict
from trialbook.runner.options import MAX_REPLY_MIB, RunOptions
from trialbook.runner.resume import Identity
from trialbook.runner.selection import Pair, Selection, twins_of, unreached_notices
from trialbook.runner.stopping import Stopper
from trialbook.suite.code import SuiteCode
from trialbook.suite.loading import Suite
from trialbook.suite.metering import CapsSpec, FaultsSpec
from trialbook.suite.mistakes import Mistakes
from trialbook.suite.sandbox import SandboxSpec
from trialbook.suite.spec import SuiteSpec
from trialbook.suite.systems import SystemSpec
from trialbook.suite.tasks import TaskSpec, sources_of

if TYPE_CHECKING:
    from trialbook.agents.routing.router import Router
    from trialbook.agents.tracing.receiver import Receiver
    from trialbook.agents.tracing.systems import Tracing
    from trialbook.models.gateway.server import Gateway
    from trialbook.runner.references import Probing


_SETUP_PARAMETERS = ("task", "data", "context", "workdir", "trial", "system")


@dataclass(frozen=True, slots=True)
class ReadyTask:
    spec: TaskSpec
    rubric: list[Criterion]
    timeout: float
    tools: Mapping[str, Tool | None]
    files: Mapping[str, str | Path] = field(default_factory=dict)
    grader_files: Mapping[str, str | Path] = field(default_factory=dict)
    #: An undecided verdict for each criterion, judged ones included. If empty, they are made from `rubric`.
    blanks: Sequence[Verdict] = ()
    #: The suite's folder, from which the paths of attachments start.
    folder: Path = Path()

    @property
    def grader_timeout(self) -> float:
        """The seconds that set-up, each check and tear-down may take."""
        return self.spec.grader_timeout or self.timeout


@dataclass(frozen=True, slots=True)
class ReadySystem:
    spec: SystemSpec
    agent: BaseAgent
    #: Where the gateway sends this system's model calls.
    upstream: Upstream | None = None
    faults: FaultsSpec | None = None
    #: Set if the system has `traces`.
    tracing: "Tracing | None" = None

    @property
    def metered(self) -> bool:
        return self.spec.metered_endpoint is not None

    @property
    def shows_steps(self) -> bool:
        """Whether there is any way for the agent's steps to be seen."""
        return self.agent.records_steps or self.upstream is not None or self.tracing is not None


@dataclass(slots=True)
class Meters:
    """What meters a run's model calls: its endpoints, its budget, its caps and its gateway."""

    pool: ModelPool = field(default_factory=lambda: ModelPool({}))
    budget: Budget = field(default_factory=Budget)
    caps: CapsSpec | None = None
    _stack: AsyncExitStack = field(init=False)
    _starting: asyncio.Lock = field(init=False)
    _gateway: "Gateway | None" = None
    _receivers: "dict[int, Receiver]" = field(default_factory=dict)

    def upstream_of(self, system: SystemSpec) -> Upstream | None:
        """Where the gateway sends this system's calls."""
        if system.endpoint is None:
            return None
        if system.agent.own_endpoint:
            raise TrialbookError("the tool loop calls the URL under `agent` itself. Remove `endpoint`.")
        return self.pool.upstream(system.endpoint)

    def check_priced(self, system: SystemSpec, agent: BaseAgent) -> None:
        """Refuses a budget or a cap in USD if the cost of this system's calls cannot be known."""
        if self.budget.limit is None and not (self.caps and self.caps.usd):
            return
        endpoint = system.metered_endpoint
        # Spans come after their calls, which is soon enough for a budget and too late for a cap.
        if endpoint is None and agent.program and (not system.traces or (self.caps and self.caps.usd)):
            raise TrialbookError(
                f"system '{system.name}' is not metered, so a budget or a cap in USD cannot hold. "
                "Give it an `endpoint`."
            )
        if endpoint and system.model and not self.pool.prices.can_tell(endpoint.url, system.model):
            raise TrialbookError(unpriced(system.model))

    def check_clients_priced(self) -> None:
        for url, model in self.pool.called if self.budget.limit is not None else ():
            if not self.pool.prices.can_tell(url, model):
                raise TrialbookError(unpriced(model))

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        self._gateway, self._receivers, self._starting = None, {}, asyncio.Lock()
        async with AsyncExitStack() as self._stack:
            self._stack.push_async_callback(self.pool.close)
            yield

    async def gateway(self) -> "Gateway":
        """The gateway starts when it is first needed, because most runs never need it."""
        async with self._starting:
            if self._gateway is None:
                from trialbook.models.gateway.server import serving_gateway

                self._gateway = await self._stack.enter_async_context(serving_gateway())
        return self._gateway

    async def receiver(self, port: int) -> "Receiver":
        """The server that takes spans on this port, for all systems that name it."""
        async with self._starting:
            if port not in self._receivers:
                from trialbook.agents.tracing.receiver import serving_receiver

                self._receivers[port] = await self._stack.enter_async_context(serving_receiver(port))
        return self._receivers[port]


@dataclass(frozen=True, slots=True)
class RunContext:
    """What all trials of a run share."""

    systems: Mapping[str, ReadySystem]
    tasks: Mapping[str, ReadyTask]
    scrubber: Scrubber
    meters: Meters = field(default_factory=Meters)
    judge_runner: JudgeRunner = field(default_factory=JudgeRunner)
    toolbox: Toolbox | None = None
    sandbox: Sandbox | None = None
    router: "Router | None" = None
    setup: UserFunction | None = None
    teardown: UserFunction | None = None
    max_reply_mib: float = MAX_REPLY_MIB
    #: How much of the files that a trial made is kept in the book.
    keep_mib: float = 0.0
    keep_content: bool = True
    #: A hash of each of the user's source files that the suite names.
    code: Mapping[str, str] = field(default_factory=dict)
    #: Whether the suite had this process import any module.
    imported_code: bool = False
    suite_code: SuiteCode | None = None
    notices: tuple[Notice, ...] = ()

    def check_sandbox(self, book: Path) -> None:
        """Tries the sandbox out, and hides the book from it. A dry run does not do this."""
        if self.sandbox:
            self.sandbox.try_out()
            self.sandbox.hide_book(book)


@dataclass(frozen=True, slots=True)
class Prepared:
    """A run that has passed every check, and has written nothing yet."""

    suite: Suite
    options: RunOptions
    identity: Identity
    context: RunContext
    pairs: list[Pair]
    #: The attempts at each pair.
    trials: int
    #: The book to resume.
    resumed: Path | None
    #: Set for a run with `--until`.
    stopper: Stopper | None = None
    #: Whether the trials run in one child process, although no workers were asked for.
    isolated: bool = False
    #: How a new run came by its pairs. None for a resumed one.
    selection: Selection | None = None
    #: Set for a run with `--validate`.
    probing: "Probing | None" = None

    @property
    def notices(self) -> tuple[Notice, ...]:
        return (*self.suite.notices, *self.context.notices)

    @property
    def concurrency(self) -> int:
        return self.options.concurrency or self.suite.spec.concurrency

    def keys_left(self, stored: Finished) -> Iterator[TrialKey]:
        """The trials come round by round, so that an interrupted run has tried its tasks equally often."""
        for number in range(1, self.trials + 1):
            for system, task in self.pairs:
                if self.lacks(stored, key := (system, task, number)):
                    yield key

    def lacks(self, stored: Finished, key: TrialKey) -> bool:
        return key not in stored or self.runs_again(stored[key][0])

    def runs_again(self, status: Status) -> bool:
        return self.options.retry_errors and status in ERROR_STATUSES


def build_context(
    suite: Suite,
    pairs: Collection[Pair],
    max_reply_mib: float,
    budget: Budget,
    pool: ModelPool | None = None,
    judging: bool = True,
) -> RunContext:
    """Builds only the systems and tasks that will run, so that `--system` needs no other system's key."""
    spec, code, mistakes = suite.spec, SuiteCode(suite.folder), Mistakes(suite.where)
    # This comes before any user's code is imported, because a client reads these variables when it is made.
    os.environ.update(sparing_loopback(os.environ))
    meters = Meters(pool or ModelPool(spec.prices), budget, spec.caps)
    sandbox = Sandbox(SandboxSpec(), suite.folder)
    with mistakes.at("sandbox"):
        sandbox = Sandbox(spec.sandbox, suite.folder, suite=suite, key_variables=meters.pool.key_variables)
    names_run = {system for system, _ in pairs}
    _switch_on_traces(spec, names_run, code, mistakes)
    router = _import_routed_agents(spec, names_run, code)
    work_files = {name for task in spec.tasks for name in task.files}
    build = BuildContext(spec, code, work_files, meters.pool, sandbox, router)
    toolbox = Toolbox(build, mistakes)
    envs = [
        spec.sandbox.env,
        *(getattr(each, "env", {}) for each in (*spec.mcp.values(), *(s.agent for s in spec.systems))),
    ]
    keys = {secret for env in envs for secret in proxy_secrets(env)}
    systems = _build_systems(names_run, build, meters, keys, mistakes)

    setup = teardown = None
    with mistakes.at("setup"):
        setup = inspect_function(code.function(spec.setup), _SETUP_PARAMETERS, "task") if spec.setup else None
    with mistakes.at("teardown"):
        names = ("state", *_SETUP_PARAMETERS)
        teardown = inspect_function(code.function(spec.teardown), names, "state") if spec.teardown else None

    wordings = Wordings(code, [judge.called for judge in spec.judges])
    tasks: dict[str, ReadyTask] = {}
    tried_by: dict[str, list[ReadySystem]] = {task: [] for _, task in pairs}
    for name, task_id in pairs:
        if name in systems:
            tried_by[task_id].append(systems[name])
    for at, task in enumerate(spec.tasks):
        if task.id in tried_by:
            agents = {system.spec.name: system.agent for system in tried_by[task.id]}
            stepless = [system.spec.name for system in tried_by[task.id] if not system.shows_steps]
            rubric = build_rubric(task, code, sandbox, mistakes, ("tasks", at))
            _check_steps_are_seen(task, rubric, at, stepless, mistakes)
            _check_prompt_is_taken(task, at, agents, mistakes)
            check_judged(spec, at, mistakes)
            toolbox.check_agents(task, at, agents, mistakes)
            tasks[task.id] = ReadyTask(
                task,
                rubric,
                task.timeout or spec.timeout,
                toolbox.tools_of(task, at, mistakes),
                sources_of(task.files, suite.folder),
                sources_of(task.grader_files, suite.folder),
                () if mistakes else wordings.blanks(task, rubric),
                suite.folder,
            )
    judges = build_judges(spec, meters.pool, mistakes) if judging and needs_judges(spec, pairs) else []
    if not judges:
        note_judges_keys(spec, meters.pool)
    mistakes.raise_any()
    meters.check_clients_priced()
    scrubber = Scrubber([*keys, *meters.pool.keys, *toolbox.keys])
    return RunContext(
        systems=systems,
        tasks=tasks,
        scrubber=scrubber,
        meters=meters,
        judge_runner=JudgeRunner(judges, meters.budget, scrubber),
        toolbox=toolbox,
        sandbox=sandbox,
        router=router,
        setup=setup,
        teardown=teardown,
        max_reply_mib=max_reply_mib,
        keep_mib=spec.sandbox.keep_mib,
        keep_content=spec.keep_content,
        code=code.digests,
        imported_code=code.has_imported,
        suite_code=code,
        notices=(*sandbox.notices(), *unreached_notices(spec), *panel_notices(judges)),
    )


def _import_routed_agents(spec: SuiteSpec, names: set[str], code: SuiteCode) -> "Router | None":
    """This comes before any other import, because an agent's module may also hold tools or checks."""
    twins = twins_of(spec)
    routed = (system.name for system in spec.systems if system.agent.function and system.endpoint)
    if not (wanted := {name for name in routed if name in names or twins.get(name) in names}):
        return None
    from trialbook.agents.routing.router import Router

    router = Router(spec.systems)
    router.import_agents(code, wanted)
    return router


def _build_systems(
    names: set[str], build: BuildContext, meters: Meters, keys: set[str], mistakes: Mistakes
) -> dict[str, ReadySystem]:
    """Adds the agents' own keys to `keys`."""
    systems, twins = {}, twins_of(build.suite)
    for at, spec in enumerate(build.suite.systems):
        twin = twins.get(spec.name)
        if spec.name in names or twin in names:
            with mistakes.at("systems", at, "agent"):
                if key := key_of(spec):
                    keys.add(key)
                upstream = meters.upstream_of(spec)
                agent = build_agent(spec, key, build)
                meters.check_priced(spec, agent)
                tracing = _tracing_of(spec, agent, build) if spec.traces else None
                systems[spec.name] = ReadySystem(spec, agent, upstream, tracing=tracing)
                if twin:
                    systems[twin] = replace(systems[spec.name], faults=build.suite.faults)
    return systems


def _switch_on_traces(suite: SuiteSpec, names: set[str], code: SuiteCode, mistakes: Mistakes) -> None:
    twins = twins_of(suite)
    for at, spec in enumerate(suite.systems):
        if spec.traces and (spec.name in names or twins.get(spec.name) in names):
            from trialbook.agents.tracing.systems import prepare_process

            with mistakes.at("systems", at, "traces"):
                prepare_process(spec, code)


def _tracing_of(spec: SystemSpec, agent: BaseAgent, build: BuildContext) -> "Tracing":
    from trialbook.agents.tracing.systems import Tracing

    return Tracing(spec, agent, build)


def _check_prompt_is_taken(
    task: TaskSpec, at: int, agents: Mapping[str, BaseAgent], mistakes: Mistakes
) -> None:
    """An agent that got only a part of the prompt would be graded on a task that it never saw."""
    named = {"system_prompt": "system prompt", "earlier_turns": "earlier turns", "attachments": "attachments"}
    for part in sorted(task.prompt_parts()):
        for system, agent in agents.items():
            if part not in agent.prompt_parts:
                mistakes.add(
                    ("tasks", at),
                    f"system '{system}' cannot be given a task's {named[part]}. {agent.prompt_advice}",
                )


def _check_steps_are_seen(
    task: TaskSpec, rubric: list[Criterion], at: int, stepless: list[str], mistakes: Mistakes
) -> None:
    """With no steps to look at, `called` would always fail and `not_called` always pass."""
    for criterion in rubric if stepless else ():
        if criterion.check.needs_steps and (criterion.weight or criterion.gate):
            position = task.criterion_ids().index(criterion.id)
            mistakes.add(
                ("tasks", at, "criteria", position),
                f"'{task.criteria[position].check}' looks at steps, and system '{stepless[0]}' records none. "
                "Give it an `endpoint` or `traces`, give a Python agent the trial's handle, set "
                "`steps: true` on an http agent, or check the result instead.",
            )
