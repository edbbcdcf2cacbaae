"""One trial, from set-up through the agent and the checks to tear-down."""

import copy
import time
from dataclasses import replace

from trialbook.grading.base import Outcome
from trialbook.host.kept_files import kept_files
from trialbook.host.lane import Lane
from trialbook.host.work_folder import WorkFolder
from trialbook.judging.folders import unkept_paths
from trialbook.records.trial import Trial, Verdict
from trialbook.running.acting import act
from trialbook.running.checking import checked, within
from trialbook.running.failures import note_failure, summary, users_traceback
from trialbook.running.rig import ReadyTask, Rig
from trialbook.running.storable import make_storable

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
                if outcome.folder.made:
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
            outcome.state = await within(task.grader_timeout, outcome.lane.call(rig.setup.bound_to(outcome)))
    except Exception as error:
        note_failure(trial, "infra_error", error, "set-up")
    return trial.status == "ok"


def _keep_files(rig: Rig, outcome: Outcome, trial: Trial) -> None:
    """Before grading, which adds files of its own."""
    kept, left_out = kept_files(outcome.folder, int(rig.keep_mib * 2**20))
    trial.files = {**kept, **dict.fromkeys(left_out)}
    trial.unkept = unkept_paths(outcome.folder, trial.files, rig.keep_mib > 0)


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


async def _tear_down(rig: Rig, task: ReadyTask, outcome: Outcome) -> None:
    """The verdicts stand whatever happens here."""
    if rig.teardown:
        try:
            await within(task.grader_timeout, outcome.lane.call(rig.teardown.bound_to(outcome)))
        except Exception as error:
            outcome.lane.log.write(f"\n{TEARDOWN_FAILED}\n{users_traceback(error) or summary(error)}")
