from trialbook.agents.base import Attempt
from trialbook.agents.state import TrialState
from trialbook.grading.base import Outcome
from trialbook.isolation.functions import FunctionRunner
from trialbook.isolation.work_folder import WorkFolder
from trialbook.records.recording import Recording
from trialbook.records.trial import Step, Trial
from trialbook.suite.tasks import TaskSpec


def new_state():
    task = TaskSpec.model_validate({"id": "t", "prompt": "go", "expect": "the-answer", "data": "the-data"})
    return TrialState(Trial("s", "t", 2), task, {"k": 1}, WorkFolder({}), FunctionRunner(), 1, state="world")


def test_a_check_reads_the_row_that_is_stored():
    outcome = new_state()
    assert isinstance(outcome, Outcome)
    assert (outcome.system, outcome.trial, outcome.answer, outcome.data) == ("s", 2, "", "the-data")
    outcome.row.answer, outcome.row.steps = "done", [Step("tool", "look")]
    assert (outcome.answer, outcome.steps, outcome.max_bytes) == ("done", (Step("tool", "look"),), 2**20)
    assert outcome.lane is outcome.function_runner


def test_an_agent_is_shown_nothing_of_the_graders_side():
    state = new_state()
    attempt = Attempt(state)
    assert (attempt.task, attempt.trial, attempt.prompt, attempt.context) == ("t", 2, "go", {"k": 1})
    assert attempt.lane is state.function_runner
    assert attempt.for_tools.state == "world"
    names = [name for name in dir(attempt) if not name.startswith("_")]
    shown = [getattr(attempt, name, None) for name in names]
    assert not any(isinstance(value, TaskSpec | TrialState | Trial) for value in shown)
    assert not any(secret in repr(shown) for secret in ("the-answer", "the-data"))
    assert not hasattr(attempt.for_tools, "task")


def test_an_agent_that_goes_on_cannot_change_its_stored_steps():
    recording, row = Recording([Step("tool", "look", {"a": 1}, "seen", "bad", 0.5)]), Trial("s", "t")
    recording.write_to(row)
    recording.steps[0].output = "late"
    recording.steps.append(Step("tool", "late"))
    assert row.steps == [Step("tool", "look", {"a": 1}, "seen", "bad", 0.5)]
