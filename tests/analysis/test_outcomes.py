"""What one trial is worth."""

import pytest

from tests.analysis.tables import codes, criterion, table
from trialbook.api.score import score
from trialbook.records.errors import TrialbookError


def worth(scheme, *rows, **choices):
    return score(table({"task": "t"} | row for row in rows), scheme=scheme, **choices).systems[0].score.value


def rubric(gate_held):
    """91 of 100 criteria are met."""
    return [
        criterion("gate", gate_held, gate=True),
        *(criterion(f"c{n}", n < 91 - gate_held) for n in range(99)),
    ]


def test_worked_values_of_the_gated_score():
    assert worth("gated", {"criteria": rubric(False)}) == 0.364
    assert worth("ple", {"criteria": rubric(True), "bound": 80.0, "objective": 100.0}) == 0.844
    flat = {"criteria_met": 91.0, "criteria_total": 100.0}
    assert worth("gated", flat | {"gate": False}) == 0.364
    assert worth("gated", flat | {"gate": True, "optimality": 0.8}) == 0.844
    assert worth("gated", flat | {"gate": False}, gated_weights=(0.5, 0.5)) == 0.455
    assert worth("gated-reward", flat | {"gate": False}, flat | {"gate": True}) == 0.455


@pytest.mark.parametrize(
    ("row", "passed", "reward"),
    [
        ({"passed": True, "reward": 0.3}, 1, 0.3),
        ({"passed": False, "reward": 1.0}, 0, 1),
        ({"passed": True}, 1, 1),
        ({"reward": 0.99}, 0, 0.99),
        ({"reward": sum([0.1] * 10)}, 1, 1),
        ({"reward": 1.0, "gate": False}, 0, 1),
        ({"criteria": [criterion("a", True, 3), criterion("b", False)]}, 0, 0.75),
        ({"criteria": [criterion("a", True), criterion("gate", False, 0, gate=True)]}, 0, 1),
        ({"criteria": [criterion("a", True), criterion("note", False, 0)]}, 1, 1),
        ({"criteria": [criterion("a", True, 4), criterion("rude", True, -1)]}, 0, 0.75),
        ({"criteria": [criterion("a", True, 4), criterion("rude", False, -1, gate=True)]}, 1, 1),
        ({"criteria": [criterion("a", True), criterion("leak", True, -5)]}, 0, 0),
        ({"criteria": [criterion("gate", True, 0, gate=True)]}, 1, 1),
        ({"criteria": [criterion("a", False)], "reward": 1.0}, 0, 1),
        ({"criteria": [], "reward": 1.0}, 1, 1),
        ({"criteria_met": 3.0, "criteria_total": 3.0, "gate": False}, 0, 1),
        ({"status": "timeout"}, 0, 0),
        ({"status": "timeout", "reward": 1.0}, 1, 1),
        ({"status": "grader_error", "criteria": [criterion("a", True), criterion("b", None)]}, 0, 0),
        ({"status": "infra_error", "reward": 0.5}, 0, 0),
    ],
)
def test_pass_and_reward(row, passed, reward):
    assert (worth("pass@1", row), worth("reward", row)) == (passed, reward)


def test_pass_at_applies_only_to_a_bare_reward_and_says_so():
    rows = [{"task": "a", "reward": 0.8}, {"task": "b", "reward": 0.9, "passed": False}]
    result = score(table(rows), pass_at=0.8)
    assert result.systems[0].score.value == 0.5
    assert "pass-at-unused" in codes(result)
    assert "pass-at-unused" not in codes(score(table(rows[:1]), pass_at=0.8))


@pytest.mark.parametrize("ungraded", [{}, {"criteria": []}, {"criteria": [criterion("a", None)]}])
def test_a_trial_without_an_outcome_among_graded_ones_is_a_grader_error(ungraded):
    result = score(table([{"task": "a", "passed": True}, {"task": "b"} | ungraded]))
    (system,) = result.systems
    assert system.facts.statuses == {"ok": 1, "grader_error": 1}
    assert (system.score.value, system.beside["without_errors"].value) == (0.5, 1)
    assert "errors" in codes(result)


def test_a_system_that_nothing_graded_gets_no_rate_but_keeps_its_cost():
    rows = [{"task": "a", "cost_usd": 2.0}, {"task": "b", "status": "timeout"}]
    result = score(table([*rows, {"system": "b", "task": "a", "passed": False}]))
    assert "score" not in result["a"].to_dict()
    assert list(result["a"].metrics) == ["cost_per_task"]
    assert result["b"].score.value == 0
    assert "no-outcomes" in codes(result)


def test_optimality_needs_an_objective_where_the_task_has_a_bound():
    held = {"reward": 1.0, "gate": True}
    assert worth("gated", held) == 1
    assert worth("gated", held | {"bound": 5.0}) == 0.4
    assert worth("gated", held | {"bound": 5.0, "objective": 10.0}, held) == (0.7 + 0.4) / 2
    assert worth("gated", held | {"bound": 0.0, "objective": 0.0}) == 1


def test_an_objective_below_its_bound_is_reported():
    result = score(table([{"task": "beam", "reward": 1.0, "gate": True, "bound": 9.0, "objective": 8.0}]))
    assert result.systems[0].metrics["gated"].value == 1
    assert "'beam'" in next(each.message for each in result.warnings if each.code == "objective-below-bound")


def test_a_task_with_no_gate_is_worth_its_reward_and_the_scales_are_shown():
    rows = [{"task": "a", "reward": 0.5, "gate": False}, {"task": "b", "reward": 0.5}]
    result = score(table(rows), scheme="gated")
    (system,) = result.systems
    assert system.score.value == 0.35
    assert {scale.name: scale.score_share for scale in system.scales} == {"gated": 0.5, "reward": 0.5}
    assert "mixed-scales" in codes(result)
    with pytest.raises(TrialbookError, match="no criterion is a gate"):
        score(table(rows[1:]), scheme="gated")


def test_time_outs_stay_in_the_figures_for_gates_and_criteria():
    graded = {"task": "a", "criteria": [criterion("gate", True, gate=True)]}
    rows = [graded, {"task": "a", "status": "timeout"}, {"task": "b", "status": "timeout"}]
    (system,) = score(table(rows), scheme="gated").systems
    assert [system.metrics[key].value for key in ("gated", "gate_rate", "criteria_met")] == [0.25] * 3
    assert system.scales == ()
