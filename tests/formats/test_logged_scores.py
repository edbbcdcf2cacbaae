"""What a log's graders wrote can be read with its trial, and changes no figure."""

import pytest

import trialbook
from tests.formats.samples import KEY, harbor_job, harbor_trial, inspect_log, inspect_sample, write
from trialbook.api.load import load, load_trials
from trialbook.records.trial import LoggedScore


def test_an_inspect_sample_has_each_scorers_answer_and_explanation_with_its_target(tmp_path):
    scores = {
        "match": {"value": "I", "answer": "5", "explanation": "5"},
        "graded": {"value": 0.5, "explanation": "Half of it is right."},
    }
    sample = inspect_sample(1, 1, "I") | {"target": ["6", "six"], "scores": scores}
    log = write(tmp_path / "log.json", inspect_log([sample], accuracy=0))
    (trial,) = load_trials(log)
    assert trial.logged_scores == [
        LoggedScore("match", "I", False, "6\nsix", "5"),
        LoggedScore("graded", "0.5", None, "6\nsix", reason="Half of it is right."),
    ]
    page = str(trialbook.show(log, task="sums/1"))
    assert trial.reward == 0 and "Half of it is right." in page and "Verdicts" not in page


def test_a_harbor_trial_has_its_verifiers_output_and_tests_but_no_file_from_elsewhere(tmp_path):
    job = harbor_job(tmp_path / "job", [harbor_trial("a", 0.0), harbor_trial("b", 0.0)])
    before = load(job).frame
    tests = [
        {"name": "test_one", "status": "passed"},
        {"name": "test_two", "status": "failed", "message": "no such file", "trace": "line 3"},
    ]
    write(job / "a__x/verifier/reward.txt", "0\n")
    write(job / "a__x/verifier/test-stdout.txt", f"1 failed, with {KEY}\n")
    write(job / "a__x/verifier/ctrf.json", {"results": {"tests": tests}})
    write(job / "b__x/verifier/ctrf.json", '{"results": {"te')
    (job / "b__x/verifier/test-stdout.txt").symlink_to(write(tmp_path / "private.txt", "private"))
    first, second = load_trials(job)
    assert first.logged_scores == [
        LoggedScore("verifier", "0", output="1 failed, with [redacted]"),
        LoggedScore("test_two", "failed", False, reason="no such file\nline 3"),
        LoggedScore("test_one", "passed", True),
    ]
    assert second.logged_scores == [] and load(job).frame.equals(before)


@pytest.mark.parametrize(
    ("source", "expected", "met"),
    [
        ("tau-bench", "23553", False),
        ("tau2-bench/gpt-4.1-mini-mock-10-tasks.json", "The agent acknowledged the previous context", False),
        ("lm-eval", "#### 230", None),
    ],
)
def test_real_logs_say_what_was_expected(shared_data, source, expected, met):
    scores = (score for trial in load_trials(shared_data / source) for score in trial.logged_scores)
    assert next(score for score in scores if score.expected.endswith(expected)).met is met
