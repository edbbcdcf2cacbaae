"""One trial, from set-up through the agent and the checks to tear-down."""

import copy
import time
from dataclasses import replace

from trialbook.grading.base import Outcome
from trialbook.grading.judges.folders import unkept_paths
from trialbook.isolation.functions import FunctionRunner
from trialbook.isolation.kept_files import kept_files
from trialbook.isolation.work_folder import WorkFolder
from trialbook.records.trial import Trial, Verdict
from trialbook.runner.acting import act
from trialbook.runner.checking import checked, within
from trialbook.runner.context import ReadyTask, RunContext
from trialbook.runner.failures import note_failure, summary, users_traceback
from trialbook.runner.storable import make_storable

#: Starts the line in a trial's standard error that says so.
TEARDOWN_FAILED = "[tear-down failed]"


async def run_trial(context: RunContext, system: str, task_id: str, number: int) -> Trial:
    """Whatever the user's code does ends up in the trial. Only what stops the run or the system escapes."""
    task = context.tasks[task_id]
    # Copies, so that no trial sees what another did to them.
    spec = task.spec if task.spec.data is None else task.spec.model_copy(deep=True)
    task_context = copy.deepcopy(spec.context) if spec.context else {}
    max_bytes = int(context.max_reply_mib * 2**20)
    outcome = Outcome(system, spec, number, task_context, WorkFolder(task.files), FunctionRunner(), max_bytes)
    trial = Trial(system, task_id, number, bound=spec.bound, started=time.time())
    try:
        if await _set_up(context, task, outcome, trial):
            try:
                await act(context, task, outcome, trial)
                if outcome.folder.made:
                    _keep_files(context, outcome, trial)
                if trial.status == "ok":
                    await _grade(task, outcome, trial)
            finally:
                await _tear_down(context, task, outcome)
    finally:
        outcome.lane.close()
        outcome.folder.remove()
    trial.stderr = outcome.lane.log.text() or None
    return make_storable(trial, context.scrubber)


async def _set_up(context: RunContext, task: ReadyTask, outcome: Outcome, trial: Trial) -> bool:
    try:
        if task.files:
            outcome.workdir  # noqa: B018  A file that cannot be copied is no failure of the agent's.
        if context.setup:
            outcome.state = await within(
                task.grader_timeout, outcome.lane.call(context.setup.bound_to(outcome))
            )
    except Exception as error:
        note_failure(trial, "infra_error", error, "set-up")
    return trial.status == "ok"


def _keep_files(context: RunContext, outcome: Outcome, trial: Trial) -> None:
    """Before grading, which adds files of its own."""
    kept, left_out = kept_files(outcome.folder, int(context.keep_mib * 2**20))
    trial.files = {**kept, **dict.fromkeys(left_out)}
    trial.unkept = unkept_paths(outcome.folder, trial.files, context.keep_mib > 0)


async def _grade(task: ReadyTask, outcome: Outcome, trial: Trial) -> None:
    """Judges come later, once the trial is safe in the book."""
    blanks = task.blanks or [Verdict(c.id, None, c.weight, c.gate) for c in task.rubric]
    trial.waiting = any(blank.judge for blank in blanks)
    try:
        outcome.folder.add(task.grader_files)
    except OSError as error:
        note_failure(trial, "grader_error", error, "the graders' files")
        trial.verdicts = [replace(blank, reason=trial.error) for blank in blanks]
        return
    checks = {criterion.id: criterion.check for criterion in task.rubric}
    seconds = task.grader_timeout
    for blank in blanks:
        if blank.judge:
            trial.verdicts.append(replace(blank))
        else:
            trial.verdicts.append(await checked(checks[blank.criterion], blank, outcome, trial, seconds))


async def _tear_down(context: RunContext, task: ReadyTask, outcome: Outcome) -> None:
    """The verdicts stand whatever happens here."""
    if context.teardown:
        try:
            await within(task.grader_timeout, outcome.lane.call(context.teardown.bound_to(outcome)))
        except Exception as error:
            outcome.lane.log.write(f"\n{TEARDOWN_FAILED}\n{users_traceback(error) or summary(error)}")
