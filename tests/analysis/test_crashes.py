"""Crashed runs and passes for nothing, in every command that must speak of them."""

import polars as pl
import pytest

import trialbook
from tests.analysis.tables import table


def run_of(system, crashed, status="agent_error", **columns):
    broken = {"status": status, "passed": False, "error": "KeyError: 17"}
    rows = [{"task": f"t{at}", "system": system, "model": "m", "harness": system} for at in range(20)]
    return [
        row | (broken | columns if at < crashed else {"passed": True, "input_tokens": 9})
        for at, row in enumerate(rows)
    ]


def findings(data):
    return {finding.code: finding.facts for finding in trialbook.audit(data).findings}


def codes(result):
    return [notice.code for notice in result.warnings]


@pytest.mark.parametrize(("tokens", "early"), [(None, None), (0, 8), (5, 0)])
def test_missing_usage_is_not_taken_for_no_model_call(tokens, early):
    assert findings(table(run_of("a", 8, input_tokens=tokens)))["crashes"].before_model_call == early


@pytest.mark.parametrize("status", ["agent_error", "infra_error"])
def test_choose_and_the_report_warn_of_a_broken_run(status):
    data = table(run_of("a", 0) + run_of("b", 8, status))
    choice = trialbook.choose(data)
    assert "broken-run" in codes(choice)
    assert choice.blocks()[0].text.startswith("Do not take a broken run")
    assert "8 of 20 of 'b'" in trialbook.report(data).to_markdown().partition("scores")[0]
    assert "broken-run" not in codes(trialbook.choose(table(run_of("a", 0) + run_of("b", 8, "timeout"))))


def test_the_warning_of_choose_is_printed_once(cli, tmp_path):
    pl.DataFrame(run_of("a", 0) + run_of("b", 8)).write_csv(path := tmp_path / "runs.csv")
    ran = cli("choose", path)
    assert (ran.out + ran.err).count("Do not take") == 1
    assert trialbook.choose(path).to_text().count("Do not take") == 1


@pytest.mark.parametrize(("seconds", "alarm"), [(0.4, True), (600, False), (None, False)])
def test_only_an_instant_time_out_is_a_crash(seconds, alarm):
    rows = [{"seconds": 50.0} | row for row in run_of("a", 8, "timeout", seconds=seconds)]
    assert ("crashes" in findings(rows)) == alarm


@pytest.mark.parametrize(
    "error",
    ["no answer within 4 steps. `max_steps` raises the limit.", "MaxTurnsExceeded: Max turns (10) exceeded"],
)
def test_running_into_a_limit_is_no_crash_and_breaks_no_run(error):
    data = table(run_of("a", 0) + run_of("b", 8, error=error))
    assert "crashes" not in findings(data) and "broken-run" not in codes(trialbook.choose(data))


def test_infrastructure_errors_have_a_finding_of_their_own():
    assert {"crashes", "errors"} & {*findings(table(run_of("a", 8, "infra_error")))} == {"errors"}


def test_the_summary_quotes_no_error():
    made = trialbook.report(table(run_of("a", 8, error="cannot send the salaries")))
    assert "salaries" in made.to_html()
    assert "ended in an error" in made.to_markdown()
    assert "salaries" not in made.to_markdown()


def test_show_speaks_of_crashes():
    assert "crashes" in codes(trialbook.show(table(run_of("a", 8))))


def test_the_published_harbor_job(shared_data):
    crashes = findings(shared_data / "harbor")["crashes"]
    assert (crashes.systems, crashes.crashed, crashes.trials) == (("z-ai/glm-5.2+stella",), 59, 89)
    assert crashes.before_model_call == 30


@pytest.mark.parametrize(
    ("steps", "alarm"),
    [([0] + [3] * 9, True), ([None] + [3] * 9, False), ([0] * 10, False), ([0] * 5 + [1] * 5, False)],
)
def test_a_pass_without_action_counts_only_where_acting_is_the_job(steps, alarm):
    rows = [{"task": f"t{at}", "passed": True, "steps_total": count} for at, count in enumerate(steps)]
    assert ("passes-for-nothing" in findings(table(rows))) == alarm


@pytest.mark.usefixtures("here")
def test_a_pass_without_action_in_a_book():
    def agent(prompt, trial):
        return trial.call("calculator", "1") if prompt == "act" else ""

    tasks = [
        {"id": f"t{at}", "prompt": "act" if at else "rest", "criteria": [{"not_contains": "x"}]}
        for at in range(5)
    ]
    suite = {"systems": [{"name": "s", "agent": {"python": agent}}], "tools": ["calculator"], "tasks": tasks}
    assert "passes-for-nothing" not in findings(trialbook.run(suite))
    assert findings(trialbook.run({**suite, "setup": lambda: {"paid": 0}}))[
        "passes-for-nothing"
    ].examples == ("t0",)
