"""Runs one trial: set-up, the agent, the checks and tear-down. The result is the row that the book stores."""

import asyncio
import copy
import functools
import time
import traceback
from collections.abc import AsyncIterator, Awaitable
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from trialbook.agents.dialogue import add_dialogue, separate_thinking
from trialbook.agents.stages import Staged
from trialbook.agents.state import Attempt, TrialState
from trialbook.agents.tools.calls import McpServer
from trialbook.grading.base import AgentAtFault, CannotGrade, CheckKind, Decision, NothingToCheck
from trialbook.grading.checks.steps import count_steps
from trialbook.grading.kept_files import unkept_paths
from trialbook.grading.kept_state import state_as_json
from trialbook.grading.rubric import missed_gates
from trialbook.grading.unseen import Sight, find_unseen
from trialbook.isolation.functions import FunctionRunner, UserCodeError
from trialbook.isolation.output import LOG_SIZE
from trialbook.isolation.pauses import pauses
from trialbook.isolation.supervisor import time_limit
from trialbook.isolation.work_folder import WorkFolder, kept_files
from trialbook.models.account import Account, BudgetSpent, Clock
from trialbook.models.injection import Injector
from trialbook.records.errors import InfraError, Refused
from trialbook.records.plain import plain
from trialbook.records.recording import AgentFailed, SystemStopped
from trialbook.records.secrets import Scrubber
from trialbook.records.text import shorten
from trialbook.records.transcript import Attachment, ChatMessage, ToolUse
from trialbook.records.trial import OWN_FAILURES, Status, Step, Trial, Verdict
from trialbook.runner.blame import blame_endpoint, find_outage
from trialbook.runner.context import ReadySystem, ReadyTask, RunContext
from trialbook.runner.stages import add_parts, run_stages
from trialbook.suite.tasks import TaskSpec

if TYPE_CHECKING:
    from trialbook.models.gateway.server import Gateway

T = TypeVar("T")

#: The line in a trial's standard error that comes before the traceback of a failed tear-down.
TEARDOWN_FAILED = "[tear-down failed]"

#: The characters that are stored of an error, a reason or a step's name.
_MESSAGE_SIZE = 1000
#: Frames from these folders are left out of the traceback of a user's function.
_OWN_FOLDERS = tuple(str(Path(__file__).parent.parent / name) for name in ("isolation", "agents", "runner"))


async def run_trial(context: RunContext, system: str, task_id: str, number: int) -> Trial:
    """Records any failure of the user's code in the row. Raises only to stop the run or the system."""
    task = context.tasks[task_id]
    # The task's data and context are copied, so that no trial sees what another did to them.
    spec = task.spec if task.spec.data is None else task.spec.model_copy(deep=True)
    row = Trial(system, task_id, number, bound=spec.bound, started=time.time())
    state = TrialState(
        row=row,
        task=spec,
        context=copy.deepcopy(spec.context) if spec.context else {},
        folder=WorkFolder(task.files),
        function_runner=FunctionRunner(),
        max_reply_mib=context.max_reply_mib,
        tools=task.tools,
        hints=list(spec.hints),
    )
    try:
        await _set_up(context, task, state)
        if row.status == "ok":
            try:
                await _run_agent(context, task, state)
                if state.folder.made:
                    _keep_files(context, state)
                if isinstance(state.state, Staged):
                    if row.status in ("ok", *OWN_FAILURES):
                        await _grade(task, state)
                        add_parts(state.state, row)
                elif row.status == "ok":
                    if context.setup and context.keep_content:
                        _keep_state(context, state)
                    await _grade(task, state)
                if row.outage:
                    _blame_endpoint(task, state)
                if not context.keep_content:
                    _drop_titles(state)
            finally:
                await _tear_down(context, task, state)
    finally:
        state.function_runner.close()
        state.folder.remove()
    row.stderr = state.function_runner.log.text() or None
    return make_storable(row, context.scrubber)


async def _set_up(context: RunContext, task: ReadyTask, state: TrialState) -> None:
    try:
        if task.spec.prompt_parts():
            state.row.opening = task.spec.read_opening(task.folder)
        if task.files:
            # This makes the work folder now, so that a file that cannot be copied is not laid to the agent.
            state.workdir  # noqa: B018
        if context.setup:
            setting_up = state.function_runner.call(context.setup.bound_to(state))
            state.state = await _within(task.grader_timeout, setting_up)
            if isinstance(state.state, str | int | float):
                state.tools = {
                    name: tool and tool.with_state(state.state) for name, tool in task.tools.items()
                }
        # This is a copy, so that the agent cannot change what its judge is shown.
        state.row.context = plain(state.context) if state.context or task.spec.context else None
    except Exception as error:
        note_failure(state.row, "infra_error", error, "set-up")


async def _run_agent(context: RunContext, task: ReadyTask, state: TrialState) -> None:
    """Runs the agent under its time limit and its caps, and writes its answer or its failure to the row."""
    system, spec, meters = context.systems[state.system], state.task, context.meters
    if system.tracing:
        await system.tracing.start(meters)
    injector = Injector(system.faults, spec.id, state.trial) if system.faults else None
    account = state.account = Account(
        Clock(task.timeout), state.max_bytes, meters.budget, meters.caps, injector
    )
    account.model = system.spec.model
    async with system.tracing.collecting(state, meters) if system.tracing else nullcontext():
        if isinstance(state.state, Staged):
            ending = await run_stages(state.state, task, state, functools.partial(_take_turn, context))
        else:
            ending = await _take_turn(context, state, task.timeout)

    if not system.metered:  # An agent that is not metered may report its own cost.
        account.spend_reported()
    if not isinstance(state.state, Staged):
        ending = account.shared.halt or ending
    if not isinstance(ending, Exception):
        state.row.answer = ending
    elif isinstance(cause := _cause_of(ending), SystemStopped | BudgetSpent):
        raise cause
    else:
        note_failure(state.row, _status_of(cause), ending)
        cause.__traceback__ = None  # This frees what the agent's frames hold.
    _record_agents_work(system, state)
    separate_thinking(state.row, any(criterion.check.reads_thinking for criterion in task.rubric))
    _review_steps(context, task, state)
    state.row.outage = find_outage(state.row, account, task.timeout)


async def _take_turn(context: RunContext, state: TrialState, seconds: float) -> str | Exception:
    """Runs the agent once, on the whole task or on one stage of it."""
    system, spec, account = context.systems[state.system], state.task, state.account
    serves_tools = system.agent.tool_mode == "mcp" and bool(spec.hints or any(state.tools.values()))
    gateway = await context.meters.gateway() if system.upstream or serves_tools else None
    clock = account.clock = Clock(seconds)
    if not system.metered:
        account.follow_reported_cost()

    # This is a function of its own so that the exception is not held by a frame of its own traceback.
    # Such a cycle would keep a large reply in memory until the next garbage collection.
    async def answer_or_failure() -> str | Exception:
        agent, toolbox, attempt = system.agent, context.toolbox, Attempt(state)
        try:
            async with (
                _connected(context, state, gateway, system, serves_tools) if gateway else nullcontext(),
                clock.running(),
            ):
                return await (toolbox.answer(agent, attempt, spec) if toolbox else agent.answer(attempt))
        except Exception as error:
            return AgentFailed(f"no answer within {seconds:g} s", "timeout") if clock.expired else error

    try:
        with time_limit(seconds):
            return await answer_or_failure()
    finally:
        state.ended = True
        account.close()
        taken = min(clock.elapsed, seconds) if clock.expired else clock.elapsed
        account.recording.seconds = (account.recording.seconds or 0) + taken


def _blame_endpoint(task: ReadyTask, state: TrialState) -> None:
    if blame_endpoint(row := state.row):
        row.missed_gates = missed_gates(task.rubric, task.blanks, row.steps)


@asynccontextmanager
async def _connected(
    context: RunContext, state: TrialState, gateway: "Gateway", system: ReadySystem, serves_tools: bool
) -> AsyncIterator[None]:
    """Lets the agent reach its model and its tools through the gateway."""
    async with AsyncExitStack() as stack:
        if system.upstream:
            sandbox, is_program = context.sandbox, system.agent.program is not None
            offline = bool(sandbox and sandbox.is_offline(state.folder, is_program))
            state.gateway = stack.enter_context(gateway.admitting(system.upstream, state.account, offline))
        if serves_tools:
            server = McpServer(Attempt(state))
            state.mcp = await stack.enter_async_context(gateway.offering(server.reply_to, server.tools.names))
        yield


def _record_agents_work(system: ReadySystem, state: TrialState) -> None:
    row, account = state.row, state.account
    account.spend(account.recording.write_to(row))
    row.called_endpoint = account.has_called if system.upstream else None
    row.tools_offered = account.recording.tools_offered
    add_dialogue(row, Attempt(state).messages, account.recording.remarks)
    row.spent_usd, row.user_cost_usd = account.shared.spent, account.user_cost_usd


def _review_steps(context: RunContext, task: ReadyTask, state: TrialState) -> None:
    """Counts the correct steps, and notes what the checks of steps could not see, or would not be asked."""
    system, row, recording = context.systems[state.system], state.row, state.account.recording
    agent = system.agent
    unread = recording.call_not_understood or (recording.call_bypassed and not recording.traced_steps)
    if unread or any(criterion.check.reads_steps for criterion in task.rubric):
        sight = Sight(
            complete=agent.gave_all_steps(Attempt(state)),
            served=context.toolbox.served if context.toolbox and agent.reaches_tools else (),
            remote=agent.tool_mode == "mcp",
            unread=unread,
            tools_offered=recording.tools_offered,
            traced=system.tracing is not None,
            titled=bool(_titled_steps(state)),
        )
        row.unseen = find_unseen(row, task.rubric, sight)
    if not row.steps and (agent.reaches_tools or agent.tool_mode == "mcp"):
        row.tools_offered |= any(state.tools.values())
    if system.shows_steps or row.steps:
        count_steps_of(row, state.task)
    if row.status != "ok":
        row.missed_gates = missed_gates(task.rubric, task.blanks, row.steps)


def count_steps_of(row: Trial, task: TaskSpec) -> None:
    """Where steps are known to be missing, the counts are unknown."""
    partial = row.unseen is not None and row.unseen.cause in ("unread", "in_text")
    counts = (None, None, None) if partial else count_steps(row.steps, task.expected_steps())
    row.steps_total, row.steps_correct, row.step_rule = counts


def _keep_files(context: RunContext, state: TrialState) -> None:
    """Puts the agent's files in the row. This comes before grading, which adds files of its own."""
    kept, left_out = kept_files(state.folder, int(context.keep_mib * 2**20))
    state.row.files = {**kept, **dict.fromkeys(left_out)}
    state.row.unkept = unkept_paths(state.folder, state.row.files, context.keep_mib > 0)


def _keep_state(context: RunContext, state: TrialState) -> None:
    """This comes before grading, because a check may change the state."""
    folder = state.workdir if state.folder.made else None
    state.row.state_json = state_as_json(state.state, context.scrubber, folder)


def _drop_titles(state: TrialState) -> None:
    """A book without content keeps the names of steps, but a title quotes a command, a query or a path."""
    for step in _titled_steps(state):
        step.name = "tool"


def _titled_steps(state: TrialState) -> list[Step]:
    """The row's steps that have a title, because no view of the call gave the tool's name."""
    titles = {step.name for step in state.account.recording.titled_steps}
    return [step for step in state.row.steps if step.kind == "tool" and step.name in titles]


async def _grade(task: ReadyTask, state: TrialState) -> None:
    """Runs the checks that code decides. Judges are asked later, once the trial is safe in the book."""
    row = state.row
    blanks = task.blanks or [Verdict(c.id, None, c.weight, c.gate) for c in task.rubric]
    row.waiting = any(blank.judge for blank in blanks)
    try:
        state.folder.add(task.grader_files)
    except OSError as error:
        note_failure(row, "grader_error", error, "the graders' files")
        row.verdicts = [replace(blank, reason=row.error) for blank in blanks]
        return
    checks = {criterion.id: criterion.check for criterion in task.rubric}
    seconds = task.grader_timeout
    for blank in blanks:
        if blank.judge:
            row.verdicts.append(replace(blank))
        else:
            row.verdicts.append(await run_check(checks[blank.criterion], blank, state, row, seconds))


async def run_check(
    check: CheckKind,
    blank: Verdict,
    state: TrialState,
    row: Trial,
    seconds: float,
) -> Verdict:
    """Fills in a blank verdict. A check that fails leaves it undecided, and gives `row` a grader error."""
    try:
        deciding = check.decide(state)
        if not check.instant:  # A timer would cost more than such a check.
            deciding = _within(seconds, deciding, AgentAtFault if check.runs_agents_code else CannotGrade)
        decision = await deciding
        _take_amounts(decision, row)
    except NothingToCheck as absent:
        return _filled(blank, False, str(absent))
    except AgentAtFault as fault:
        return _filled(blank, blank.weight < 0, str(fault))
    except Exception as error:
        note_failure(row, "grader_error", error, f"criterion '{blank.criterion}'")
        return _filled(blank, None, _summary(error))
    return _filled(blank, decision.met, decision.reason, decision.score)


def _filled(blank: Verdict, met: bool | None, reason: str | None, score: float | None = None) -> Verdict:
    return Verdict(
        blank.criterion, met, blank.weight, blank.gate, blank.judge, reason, blank.wording, score=score
    )


def _take_amounts(decision: Decision, row: Trial) -> None:
    for name in ("objective", "bound", "reward"):
        if (amount := getattr(decision, name)) is not None:
            if getattr(row, name) not in (None, amount):
                raise CannotGrade(f"it gave the {name} {amount:g}, but the trial has {getattr(row, name):g}")
            setattr(row, name, amount)


async def _tear_down(context: RunContext, task: ReadyTask, state: TrialState) -> None:
    """A failure here is only logged. It does not change the trial's status or its verdicts."""
    if context.teardown:
        try:
            await _within(task.grader_timeout, state.function_runner.call(context.teardown.bound_to(state)))
        except Exception as error:
            details = _users_traceback(error) or _summary(error)
            state.function_runner.log.write(f"\n{TEARDOWN_FAILED}\n{details}")


async def _within(seconds: float, work: Awaitable[T], failure: type[Exception] = CannotGrade) -> T:
    paused_before = pauses.count
    try:
        with time_limit(seconds):
            async with asyncio.timeout(seconds):
                return await work
    except TimeoutError:
        # Time that passed while the run was suspended is not held against the agent.
        failure = CannotGrade if await pauses.happened_since(paused_before) else failure
        raise failure(f"it did not finish within {seconds:g} s") from None


def note_failure(row: Trial, status: Status, error: BaseException, during: str = "") -> None:
    """Writes a failure to the row, unless it already has one."""
    if row.status == "ok":
        row.status = status
        row.error = f"{during}: {_summary(error)}" if during else _summary(error)
        row.traceback = _users_traceback(error)


def _cause_of(error: BaseException) -> BaseException:
    return error.raised if isinstance(error, UserCodeError) else error


def _status_of(cause: BaseException) -> Status:
    if isinstance(cause, AgentFailed):
        return cause.status
    if isinstance(cause, Refused):
        return "refused"
    return "infra_error" if isinstance(cause, InfraError) else "agent_error"


def _summary(error: BaseException) -> str:
    cause = _cause_of(error)
    if isinstance(cause, AgentFailed | CannotGrade):
        return str(cause)
    # Unlike str(), this copes with an exception whose own __str__ raises.
    return "".join(traceback.format_exception_only(cause)).strip()


def _users_traceback(error: BaseException) -> str | None:
    cause = _cause_of(error)
    if isinstance(cause, AgentFailed | CannotGrade):
        return None
    described = traceback.TracebackException.from_exception(cause)
    if isinstance(error, UserCodeError):
        described.stack[:] = [f for f in described.stack if not f.filename.startswith(_OWN_FOLDERS)]
    return "".join(described.format())


def make_storable(row: Trial, scrubber: Scrubber) -> Trial:
    """Takes keys out of the row's text, and only then cuts it to size, so that no half of a key is left."""

    def message(text: str) -> str:
        return shorten(scrubber.text(text), _MESSAGE_SIZE)

    def log(text: str) -> str:
        text = scrubber.text(text)
        return text if len(text) <= LOG_SIZE else f"[earlier output was cut]\n{text[-LOG_SIZE:]}"

    row.answer = row.answer and scrubber.text(row.answer)
    row.error = row.error and message(row.error)
    row.traceback = row.traceback and log(row.traceback)
    row.stderr = row.stderr and log(row.stderr)
    row.files = {scrubber.text(name): data and scrubber.data(data) for name, data in row.files.items()}
    row.unkept = [scrubber.text(name) for name in row.unkept]
    for verdict in (*row.verdicts, *row.missed_gates):
        verdict.wording = scrubber.text(verdict.wording)
        verdict.reason = verdict.reason and message(verdict.reason)
    if row.outage:
        row.outage = replace(row.outage, detail=shorten(" ".join(message(row.outage.detail).split()), 300))
    for fault in row.fault_log:
        fault.detail = message(fault.detail)
    for step in row.steps:
        step.name = message(step.name)
        step.input, step.output = scrubber.json(step.input), scrubber.json(step.output)
        step.error = step.error and message(step.error)
        step.call_id = scrubber.text_or_none(step.call_id)
    row.messages = [_scrubbed_message(each, scrubber) for each in row.messages]
    row.opening = [_scrubbed_message(each, scrubber) for each in row.opening]
    row.context = scrubber.json(row.context)
    if row.expected_actions:
        row.expected_actions = [_scrubbed_call(call, scrubber) for call in row.expected_actions]
    return row


def _scrubbed_message(message: ChatMessage, scrubber: Scrubber) -> ChatMessage:
    """A copy, because an agent that timed out may go on changing its messages."""
    text = scrubber.text_or_none
    files = [
        Attachment(scrubber.text(f.type), text(f.name), f.data and scrubber.data(f.data), text(f.url))
        for f in message.attachments
    ]
    return ChatMessage(
        message.role,
        text(message.content),
        text(message.reasoning),
        tuple(files),
        tuple([_scrubbed_call(call, scrubber) for call in message.tool_calls]),
        text(message.tool_call_id),
        message.is_error,
        message.parent,
    )


def _scrubbed_call(call: ToolUse, scrubber: Scrubber) -> ToolUse:
    return ToolUse(scrubber.text_or_none(call.id), scrubber.text(call.name), scrubber.json(call.arguments))
