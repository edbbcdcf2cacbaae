"""Data that lacks trials, columns or labels must not give a figure that looks whole."""

import sqlite3
from pathlib import Path
from xml.etree import ElementTree

import pytest

import trialbook
from tests.analysis.tables import tries
from tests.runs import write
from trialbook.api.export import export
from trialbook.api.score import check_scheme
from trialbook.records.errors import TrialbookError
from trialbook.suite.tasks import TaskSpec


def codes(result):
    return [notice.code for notice in result.warnings]


def crashes_on_b(prompt):
    return {"a": "ok"}[prompt]


@pytest.fixture
def suite(here):
    tasks = [{"id": name, "prompt": name, "expect": "ok"} for name in "ab"]
    return {"systems": [{"name": "s", "agent": {"python": crashes_on_b}}], "tasks": tasks}


def test_an_unfinished_run_fails_the_check(cli, suite):
    trialbook.run(suite, book="whole.db")
    trialbook.run(suite, book="cut.db")
    db = sqlite3.connect("cut.db")
    with db:
        db.execute("DELETE FROM trials WHERE task = 'b'")
    db.close()
    assert cli("check", "whole.db", "--min", "50%").code == 0
    assert cli("check", "cut.db", "--min", "50%", "--junit", "j.xml", "--markdown", "m.md").code == 1
    (case,) = ElementTree.parse("j.xml").findall(".//testcase[failure]")
    assert case.get("name") == "the run is finished"
    assert "1 of its 2 trials" in case.find("failure").text
    assert "the run is finished" in Path("m.md").read_text()
    assert "the baseline is finished" in cli("check", "whole.db", "--baseline", "cut.db").out
    assert cli("check", "cut.db", "--min", "50%", "--allow-partial").code == 0


def test_a_run_of_earlier_failures_fails_the_check(suite):
    first = trialbook.run(suite, book="first.db")
    again = trialbook.run(suite, book="again.db", only_failed="first.db")
    conditions = trialbook.check(again, min={"score": 0}).conditions
    assert [(each.kind, each.passed) for each in conditions] == [("min", True), ("unbiased", False)]
    assert trialbook.compare(first, again).pair.baseline == "s@first"


def test_a_label_export_says_that_it_lacks_failed_trials(suite):
    trialbook.run(suite, book="l.db")
    (notice,) = export("l.db", "labels.csv", "labels").warnings
    assert "no labels for 1 of 2 trials" in notice.message
    assert "labels-only" in codes(trialbook.score("labels.csv"))


@pytest.mark.parametrize(
    ("others", "expected", "noted"),
    [
        ([{"task": "c", "status": "grader_error", "criteria": [{"id": "x", "met": None}]}], 1, False),
        ([{"task": "c", "status": "grader_error", "criteria": [{"met": None, "gate": True}]}], 0.5, False),
        ([{"task": "c", "status": "timeout"}], 0.5, False),
        ([{"task": "c", "status": "timeout"}, {"task": "d", "criteria": [{"met": True}]}], 1, True),
    ],
)
def test_only_a_task_with_a_gate_can_miss_one(others, expected, noted):
    result = trialbook.score([{"task": "a", "criteria": [{"id": "g", "met": True, "gate": True}]}, *others])
    assert result.systems[0].metrics["gate_rate"].value == expected
    assert ("gate-unstated" in codes(result)) == noted


def test_refusals_are_unknown_without_statuses(cli):
    write("old.csv", "task,passed\na,1\n")
    write("new.csv", "task,passed,status\na,1,ok\n")
    export("old.csv", "again.csv")
    paths = ("new.csv", "old.csv", "again.csv", "new.csv old.csv")
    assert [cli("check", *each.split(), "--max", "refusal_rate=0.01").code for each in paths] == [0, 2, 2, 1]


def test_a_scheme_that_does_not_fit_says_why(here):
    write("ours.yaml", "domains: {lwa: reward}\n")
    rows = [{"task": "a", "domain": "Law", "weight": 0, "reward": 0.5}]
    assert "domain-unmatched" in codes(trialbook.score(rows, scheme="ours.yaml"))
    assert "domain-unmatched" not in codes(trialbook.score(rows, scheme="gdpx"))
    with pytest.raises(TrialbookError, match="every task's weight is 0"):
        trialbook.score(rows, scheme="lifeval-wtp")


@pytest.mark.parametrize(
    ("scheme", "fitting", "lack"),
    [
        ("gdpx", {"domain": "law"}, "no task has a `domain`"),
        ("lifeval-wtp", {"weight": 2}, "no task has a `weight`"),
        ("gated", {"criteria": [{"contains": "x", "gate": True}]}, "no criterion is a gate"),
        ("reward,split=hidden", {"split": "hidden"}, "no task is in the split"),
    ],
)
def test_a_suites_tasks_must_fit_its_scheme(scheme, fitting, lack):
    task = {"id": "a", "prompt": "go", "expect": "ok"}
    check_scheme(scheme, Path(), [TaskSpec.model_validate(task | fitting)])
    with pytest.raises(TrialbookError, match=lack):
        check_scheme(scheme, Path(), [TaskSpec.model_validate(task)])


def test_the_heading_counts_the_tasks_of_all_systems():
    rows = [{"system": name, "task": f"{name}{at}", "passed": True} for name in "ab" for at in range(30)]
    assert "2 systems, 60 tasks (30 each), 60 trials" in repr(trialbook.score(rows))


def test_several_inputs_may_be_given_either_way(here):
    a, b = write("a.csv", "task,passed\nt,0\n"), write("b.csv", "task,passed\nt,1\n")
    assert trialbook.load([a, b]).frame.equals(trialbook.load(a, b).frame)
    assert trialbook.score(a, b).to_dict() == trialbook.score([a, b]).to_dict()
    assert trialbook.compare(a, b).difference.value == 1
    assert trialbook.compare(trialbook.load(b), a).difference.value == -1
    assert trialbook.compare(tries("0", "0"), tries("1", "0")).difference.value == 0.5


def test_a_plan_keeps_to_one_direction():
    rising = trialbook.plan(rate=0.9, gap=0.05, tasks=30, trials=3).to_dict()
    assert rising["direction"] == "gain"
    assert "smallest_gap" not in rising["suite"]
    assert rising["suite"]["double_tasks"]["smallest_gap"] <= 0.1
    falling = trialbook.plan(rate=0.9, gap=0.2, tasks=30, trials=3)
    assert "Smallest loss" in repr(falling)
    assert falling.sizing.suite.current.smallest_gap > 0.1
