import shutil

import pytest

from tests.formats.samples import (
    KEY,
    codes,
    harbor_job,
    harbor_trial,
    said,
    terminal_bench_run,
    trajectory,
    write,
)
from trialbook.api.load import load, load_trials


@pytest.fixture
def job(tmp_path):
    trials = [
        harbor_trial("a", 1.0, "AgentTimeoutError"),
        harbor_trial("b", 0.0, "AgentTimeoutError"),
        harbor_trial("c", None, "RewardFileNotFoundError"),
        harbor_trial("d", None, "ApiRateLimitError"),
        harbor_trial("e", 0.0, "NonZeroAgentExitCodeError"),
    ]
    return harbor_job(tmp_path / "job1", trials)


@pytest.mark.parametrize("inside", ["", "result.json"])
def test_the_verifiers_verdict_stands_beside_an_exception(job, inside):
    table = load(job / inside)
    assert table.frame.select("task", "reward", "status").rows() == [
        ("a", 1.0, "ok"),
        ("b", 0.0, "timeout"),
        ("c", None, "grader_error"),
        ("d", None, "infra_error"),
        ("e", 0.0, "agent_error"),
    ]
    assert table.frame.select("system", "seconds", "cost_usd", "input_tokens").row(0) == (
        "m+loop",
        90,
        None,
        90,
    )
    assert table.notices == ()


def test_steps_come_from_the_trajectory_without_the_key(job):
    (trial,) = load_trials(job, task="b")
    assert [step.name for step in trial.steps] == ["m", "bash", "m"]
    assert (trial.prompt, trial.answer, trial.steps_correct) == ("Show the settings.", "Done.", None)
    assert trial.steps[1].output == "key is [redacted]"
    assert KEY not in repr(trial)


def test_missing_and_unfinished_trials_are_reported(job):
    shutil.rmtree(job / "a__x")
    (job / "b__x" / "result.json").unlink()
    table = load(job)
    assert table.frame["task"].to_list() == ["c", "d", "e"]
    assert codes(table) == ["missing-trials", "unfinished-run"]


def test_a_mode_splits_jobs_and_a_trials_own_facts_do_not(tmp_path):
    for job, mode, state in (("j1", "bare", "done"), ("j2", "bare", "cut"), ("j3", "staged", "done")):
        trials = [harbor_trial("a", 1.0, job=job, metadata={"loop_mode": mode, "state": state})]
        harbor_job(tmp_path / job, [*trials, harbor_trial("b", 0.0, job=job)])
    assert load(tmp_path).frame["system"].value_counts(sort=True).rows() == [
        ("m+loop@loop_mode=bare", 4),
        ("m+loop@loop_mode=staged", 2),
    ]


def test_a_setting_that_may_be_secret_is_not_shown_in_the_name(tmp_path):
    for job in ("j1", "j2"):
        harbor_job(tmp_path / job, [harbor_trial("a", 1.0, job=job, url=f"http://me:{job}-Pa55@127.0.0.1")])
    table = load(tmp_path / "j1", tmp_path / "j2")
    assert table.frame["system"].to_list() == ["m+loop@j1", "m+loop@j2"]
    assert "Pa55" not in said(table)


def test_terminal_bench_counts_a_trial_once_and_explains_its_headline(tmp_path):
    run = terminal_bench_run()
    write(tmp_path / "results.json", run)
    write(tmp_path / "run_metadata.json", {"agent_name": "loop", "model_name": "m", "n_attempts": 2})
    write(tmp_path / "a" / "a.1-of-2.night" / "results.json", run["results"][0])
    table = load(tmp_path)
    assert table.frame.select(
        "system", "task", "trial", "passed", "reward", "status", "input_tokens"
    ).rows() == [
        ("m+loop", "a", 1, True, 1.0, "ok", None),
        ("m+loop", "a", 2, False, 0.0, "ok", None),
        ("m+loop", "b", 1, None, None, "grader_error", None),
    ]
    assert "0.3333, and pass@1 of its trials is 0.25: Terminal-Bench pools all trials" in said(table)
    assert load(tmp_path / "a").frame["system"].to_list() == ["m+loop"]


def test_skipping_a_damaged_trajectory_keeps_its_trial(job):
    write(job / "a__x" / "agent" / "trajectory.json", '{"steps": [')
    table = load(job, skip_bad=True)
    assert table.frame["steps_total"].to_list() == [None, 1, 1, 1, 1]
    assert "trajectory.json" in said(table)


@pytest.mark.parametrize(
    ("exception", "status"),
    [
        *[
            (name, "infra_error")
            for name in ("APIConnectionError", "Timeout", "GKEPodNotFoundError", "BadRequestError")
        ],
        ("RegradeError", "grader_error"),
        ("ContextWindowExceededError", "agent_error"),
        ("ContentPolicyViolationError", "refused"),
    ],
)
def test_whose_failure_an_exception_is(tmp_path, exception, status):
    assert (
        load(write(tmp_path / "result.json", harbor_trial("a", 0.0, exception))).frame["status"][0] == status
    )


def test_an_invalid_reward_does_not_count_and_both_means_are_given(tmp_path):
    trials = [harbor_trial("a", 1.0), harbor_trial("b", 1.0, "ApiOverloadedError") | {"reward_valid": False}]
    stats = {
        "reward_stats": {"reward": {"1.0": ["a__x"]}},
        "exception_stats": {"E": ["b__x"]},
        "metrics": [{"mean": 1.0}],
    }
    write(
        harbor_job(tmp_path, trials) / "result.json", {"n_total_trials": 2, "stats": {"evals": {"k": stats}}}
    )
    table = load(tmp_path)
    assert table.frame.select("reward", "status").rows() == [(1, "ok"), (None, "infra_error")]
    assert "states a mean of 1 for k" in said(table)
    assert "it is 0.5" in said(table)


def test_harbors_words_for_a_bare_call_are_not_the_agents(job):
    made = trajectory()
    made["steps"][1]["message"] = "Executed bash c"
    write(job / "b__x/agent/trajectory.json", made)
    (trial,) = load_trials(job, task="b")
    assert [each.content for each in trial.messages if each.tool_calls] == [None]
