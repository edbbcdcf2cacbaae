"""The page after a run."""

import re

import trialbook


def page(tasks, *agents, trials=3):
    systems = [{"name": agent.__name__, "agent": {"python": agent}} for agent in agents]
    return " ".join(repr(trialbook.run({"systems": systems, "tasks": tasks, "trials": trials})).split())


def steady(prompt, trial):
    trial.usage(cost_usd=0.5)
    return "yes"


def unsteady(prompt, trial):
    if trial.number == 1 and prompt == "a":
        raise ValueError("no")
    return "yes"


TASKS = [{"id": name, "prompt": name, "expect": "no" if name == "d" else "yes"} for name in "abcd"]


def test_equal_figures_share_one_line(here):
    text = page(TASKS, steady)
    assert "The same figure: pass@1 = pass^3 = reward = DCR = TCR" in text
    assert text.count("75.0%") == 1
    assert "cost_per_task $0.500" in text
    assert "steady failed 3 of 12 trials. The top causes:" in text
    assert "Tasks that failed most: d (3 of 3)." in text


def test_a_figure_that_differs_gets_a_row(here):
    text = page(TASKS, unsteady)
    assert "pass^3 50.0%" in text
    assert "= pass^3" not in text
    assert "cost_per_task unknown" in text
    assert "unsteady failed 4 of 12 trials (agent error: 1)." in text


def test_figures_fold_only_where_they_are_equal_for_every_system(here):
    text = page(TASKS, steady, unsteady)
    assert "= pass^3" not in text
    assert "= TCR" in text


def test_the_top_causes_are_named_largest_first(here):
    assert re.search(r"3 × Missed \S+ \(a wrong answer\) . 1 × ValueError: no", page(TASKS, unsteady))


def test_a_large_run_says_that_its_causes_are_a_sample(here, monkeypatch):
    monkeypatch.setattr("trialbook.api.top_causes.MOST_READ", 100)
    text = page(TASKS[3:], steady, trials=101)
    assert "in a random sample of 100 of them" in text
    assert "100 × Missed" in text


def test_nothing_is_said_of_failures_where_there_are_none(here):
    assert "failed" not in page(TASKS[:3], steady, trials=1)
