"""One trial, from set-up through the agent and the checks to tear-down."""

import asyncio
import copy
import time
from collections.abc import Awaitable
from typing import TypeVar

from trialbook.grading.base import CannotGrade, Decision, Outcome
from trialbook.host.kept_files import kept_files
from trialbook.host.lane import Lane
from trialbook.host.work_folder import WorkFolder
from trialbook.records.trial import Trial, Verdict
from trialbook.running.acting import act
from trialbook.running.failures import note_failure, summary, users_traceback
from trialbook.running.rig import ReadyTask, Rig
from trialbook.running.storable import make_storable

T = TypeVar("T")

#: Starts the line in a trial's standard error that says so.
TEARDOWN_FAILED = "[tear-down failed]"


async def run_trial(rig: Rig, system: str, task_id: str, number: int) -> Trial:
    """Whatever the user's code does ends up in the trial. Only what stops the run or the system escapes."""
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
                await act(rig, task, outcome, trial)
                _keep_files(rig, outcome, trial)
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


def _keep_files(rig: Rig, outcome: Outcome, trial: Trial) -> None:
    """Before grading, which adds files of its own."""
    kept, left_out = kept_files(outcome.folder, int(rig.keep_mib * 2**20))
    trial.files = {**kept, **dict.fromkeys(left_out)}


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
