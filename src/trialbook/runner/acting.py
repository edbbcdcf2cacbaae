"""The agent's part of a trial: timed, metered and recorded."""

import copy
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from typing import TYPE_CHECKING

from trialbook.agents.base import Attempt
from trialbook.agents.mcp_server import McpServer
from trialbook.grading.base import Outcome
from trialbook.grading.checks.steps import count_steps
from trialbook.models.account import Account, BudgetSpent
from trialbook.models.clock import Clock
from trialbook.models.injection import Injector
from trialbook.records.errors import InfraError, Refused
from trialbook.records.recording import AgentFailed, SystemStopped
from trialbook.records.trial import Status, Trial
from trialbook.runner.context import ReadySystem, ReadyTask, RunContext
from trialbook.runner.failures import cause_of, note_failure
from trialbook.suite.commands import CommandAgentSpec, HarnessAgentSpec
from trialbook.suite.systems import HttpAgentSpec

if TYPE_CHECKING:
    from trialbook.models.gateway.server import Gateway

#: The agents that reach their tools over MCP.
_OUTSIDE = (CommandAgentSpec, HarnessAgentSpec, HttpAgentSpec)


async def act(context: RunContext, task: ReadyTask, outcome: Outcome, trial: Trial) -> None:
    system, spec = context.systems[trial.system], outcome.task
    serves_tools = isinstance(system.spec.agent, _OUTSIDE) and bool(spec.hints or any(task.tools.values()))
    gateway = await context.meters.gateway() if system.upstream or serves_tools else None
    clock = Clock(task.timeout)
    injector = Injector(system.faults, spec.id, outcome.trial) if system.faults else None
    account = Account(clock, outcome.max_bytes, context.meters.budget, context.meters.caps, injector)
    attempt = Attempt(
        task=spec.id,
        trial=outcome.trial,
        prompt=spec.prompt,
        context=outcome.context,
        tools=task.tools,
        for_tools=outcome,
        hints=list(spec.hints),
        folder=outcome.folder,
        lane=outcome.lane,
        max_reply_mib=context.max_reply_mib,
        account=account,
    )

    # Apart, since a failure that its own frames hold would keep a large reply until the next collection.
    async def answer_or_failure() -> str | Exception:
        agent, toolbox = system.agent, context.toolbox
        try:
            async with (
                _connected(attempt, gateway, system, serves_tools) if gateway else nullcontext(),
                clock.running(),
            ):
                return await (toolbox.answer(agent, attempt, spec) if toolbox else agent.answer(attempt))
        except Exception as error:
            return AgentFailed(f"no answer within {task.timeout:g} s", "timeout") if clock.expired else error

    try:
        ending = await answer_or_failure()
    finally:
        attempt.ended = True
        account.close()
        account.recording.seconds = min(clock.elapsed, task.timeout) if clock.expired else clock.elapsed

    if not system.metered:  # Such an agent may report its own cost.
        account.spend(account.recording.usage.get("cost_usd", 0.0))
    ending = account.shared.halt or ending
    if not isinstance(ending, Exception):
        trial.answer = outcome.answer = ending
    elif isinstance(cause := cause_of(ending), SystemStopped | BudgetSpent):
        raise cause
    else:
        note_failure(trial, _status_of(cause), ending)
        cause.__traceback__ = None  # Frees what the agent's frames hold, now that they are written down.
    _take_recording(system, account, outcome, trial)


@asynccontextmanager
async def _connected(
    attempt: Attempt, gateway: "Gateway", system: ReadySystem, serves_tools: bool
) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        if system.upstream:
            attempt.gateway = stack.enter_context(gateway.admitting(system.upstream, attempt.account))
        if serves_tools:
            server = McpServer(attempt)
            attempt.mcp = await stack.enter_async_context(
                gateway.offering(server.reply_to, server.tools.names)
            )
        yield


def _status_of(cause: BaseException) -> Status:
    if isinstance(cause, AgentFailed):
        return cause.status
    if isinstance(cause, Refused):
        return "refused"
    return "infra_error" if isinstance(cause, InfraError) else "agent_error"


def _take_recording(system: ReadySystem, account: Account, outcome: Outcome, trial: Trial) -> None:
    recording = account.recording
    trial.steps = [copy.copy(step) for step in recording.steps]
    outcome.steps = tuple(trial.steps)
    if system.agent.records_steps:
        counts = count_steps(trial.steps, outcome.task.expected_steps())
        trial.steps_total, trial.steps_correct, trial.step_rule = counts
    if recording.faults is not None:
        trial.fault_log = recording.faults
        trial.faults = len(trial.fault_log)
        trial.agent_faults = sum(fault.reached_agent for fault in trial.fault_log)
    trial.seconds = recording.seconds
    trial.interventions = recording.interventions
    for name, amount in recording.totals().items():
        setattr(trial, name, amount)
    trial.spent_usd = account.shared.spent
    costs = [
        aside.totals().get("cost_usd") for aside in account.shared.asides if aside.usage or aside.incomplete
    ]
    if costs and None not in costs:
        trial.user_cost_usd = sum(filter(None, costs))
