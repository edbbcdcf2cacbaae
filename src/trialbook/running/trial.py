"""One trial, from set-up through the agent and the checks to tear-down."""

import asyncio
import copy
import time
from collections.abc import Awaitable
from typing import TypeVar

from trialbook.agents.base import Agent, Attempt
from trialbook.grading.base import CannotGrade, Decision, Outcome
from trialbook.grading.steps import count_steps
from trialbook.host.lane import Lane
from trialbook.host.work_folder import WorkFolder
from trialbook.models.account import Account
from trialbook.records.errors import InfraError, Refused
from trialbook.records.recording import AgentFailed, SystemStopped
from trialbook.records.trial import Status, Trial, Verdict
from trialbook.running.failures import cause_of, note_failure, summary, users_traceback
from trialbook.running.rig import ReadyTask, Rig
from trialbook.running.storable import make_storable

T = TypeVar("T")

#: Starts the line in a trial's standard error that says so.
TEARDOWN_FAILED = "[tear-down failed]"


async def run_trial(rig: Rig, system: str, task_id: str, number: int) -> Trial:
    """Whatever the user's code does ends up in the trial. Only `SystemStopped` and cancelling escape."""
    task = rig.tasks[task_id]
    # Copies, so that no trial sees what another did to them.
    spec = task.spec if task.spec.data is None else task.spec.model_copy(deep=True)
    context = copy.deepcopy(spec.context) if spec.context else {}
    max_bytes = int(rig.max_reply_mib * 2**20)
    outcome = Outcome(system, spec, number, context, WorkFolder(task.files), Lane(), max_bytes)
    trial = Trial(system, task_id, number, bound=spec.bound, started=time.time())
    try:
        if await _set_up(rig, task, outcome, trial):
            try:
                await _act(rig, task, outcome, trial)
                if trial.status == "ok":
                    await _grade(task, outcome, trial)
            finally:
                await _tear_down(rig, task, outcome)
    finally:
        outcome.lane.close()
        outcome.folder.remove()
    trial.stderr = outcome.lane.log.text() or None
    return make_storable(trial, rig.scrubber)


async def _set_up(rig: Rig, task: ReadyTask, outcome: Outcome, trial: Trial) -> bool:
    try:
        if task.files:
            outcome.workdir  # noqa: B018  A file that cannot be copied is no failure of the agent's.
        if rig.setup:
            outcome.state = await _within(task.timeout, outcome.lane.call(rig.setup.bound_to(outcome)))
    except Exception as error:
        note_failure(trial, "infra_error", error, "set-up")
    return trial.status == "ok"


async def _act(rig: Rig, task: ReadyTask, outcome: Outcome, trial: Trial) -> None:
    agent, spec = rig.agents[trial.system], outcome.task
    clock = asyncio.get_running_loop().time
    started = clock()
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
        deadline=started + task.timeout,
        max_reply_mib=rig.max_reply_mib,
        account=Account(started + task.timeout, outcome.max_bytes),
    )
    limit = asyncio.timeout_at(attempt.deadline)
    try:
        async with limit:
            answering = rig.toolbox.answer(agent, attempt, spec) if rig.toolbox else agent.answer(attempt)
            trial.answer = outcome.answer = await answering
    except SystemStopped:
        raise
    except Exception as error:
        failure = AgentFailed(f"no answer within {task.timeout:g} s", "timeout") if limit.expired() else error
        note_failure(trial, _status_of(failure), failure)
    finally:
        attempt.ended = True
        attempt.recording.seconds = task.timeout if limit.expired() else clock() - started
    _take_recording(agent, attempt, outcome, trial)


def _status_of(error: Exception) -> Status:
    cause = cause_of(error)
    if isinstance(cause, AgentFailed):
        return cause.status
    if isinstance(cause, Refused):
        return "refused"
    return "infra_error" if isinstance(cause, InfraError) else "agent_error"


def _take_recording(agent: Agent, attempt: Attempt, outcome: Outcome, trial: Trial) -> None:
    recording = attempt.recording
    trial.steps = [copy.copy(step) for step in recording.steps]
    outcome.steps = tuple(trial.steps)
    if agent.records_steps:
        counts = count_steps(trial.steps, outcome.task.expected_steps())
        trial.steps_total, trial.steps_correct, trial.step_rule = counts
    if recording.faults is not None:
        trial.fault_log = recording.faults
        trial.faults = len(trial.fault_log)
        trial.agent_faults = sum(fault.reached_agent for fault in trial.fault_log)
    trial.seconds = recording.seconds
    trial.interventions = recording.interventions
    for name, amount in list(recording.usage.items()):
        setattr(trial, name, amount)


async def _grade(task: ReadyTask, outcome: Outcome, trial: Trial) -> None:
    try:
        outcome.folder.add(task.grader_files)
    except OSError as error:
        note_failure(trial, "grader_error", error, "the graders' files")
        return
    for criterion in task.rubric:
        met: bool | None
        try:
            decision = await _within(task.timeout, criterion.check.decide(outcome))
            _take_amounts(decision, trial)
            met, reason = decision.met, decision.reason
        except Exception as error:
            met, reason = None, summary(error)
            note_failure(trial, "grader_error", error, f"criterion '{criterion.id}'")
        trial.verdicts.append(Verdict(criterion.id, met, criterion.weight, criterion.gate, reason=reason))


def _take_amounts(decision: Decision, trial: Trial) -> None:
    for name, amount in (("objective", decision.objective), ("bound", decision.bound)):
        if amount is not None:
            if getattr(trial, name) not in (None, amount):
                raise CannotGrade(
                    f"it gave the {name} {amount:g}, but the trial has {getattr(trial, name):g}"
                )
            setattr(trial, name, amount)


async def _tear_down(rig: Rig, task: ReadyTask, outcome: Outcome) -> None:
    """The verdicts stand whatever happens here."""
    if rig.teardown:
        try:
            await _within(task.timeout, outcome.lane.call(rig.teardown.bound_to(outcome)))
        except Exception as error:
            outcome.lane.log.write(f"\n{TEARDOWN_FAILED}\n{users_traceback(error) or summary(error)}")


async def _within(seconds: float, work: Awaitable[T]) -> T:
    try:
        async with asyncio.timeout(seconds):
            return await work
    except TimeoutError:
        raise CannotGrade(f"it did not finish within {seconds:g} s") from None
