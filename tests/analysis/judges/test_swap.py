import pytest

from tests.analysis.judges.labels import said
from tests.analysis.tables import codes
from trialbook.api.judges import judges


def scores(found):
    return {(each.system, j): score.value for each in found.audit.systems for j, score in each.scores.items()}


def test_a_flip_is_named_with_its_gap_under_each_judge():
    verdicts = {"x": ("1 1 1 0", "1 1 0 0"), "y": ("1 1 0 0", "1 1 1 1"), "z": ("0 0 0 0", "0 0 0 0")}
    found = judges([r for s, (j, k) in verdicts.items() for r in said("j", j, s) + said("k", k, s)])
    (pair,) = found.audit.pairs
    (flip,) = pair.order.flips
    assert pair.order.tau == pytest.approx(1 / 3)
    assert (flip.ahead, flip.behind, flip.gaps["j"].value, flip.gaps["k"].value) == ("x", "y", 0.25, -0.5)
    assert "x minus y" in repr(found)


def test_the_order_rests_on_what_both_judges_graded():
    rows = (
        said("j", "1 0 0 0", "x") + said("j", "0 0 1 1", "y") + said("k", "1 0", "x") + said("k", "0 0", "y")
    )
    found = judges(rows)
    assert (found.audit.pairs[0].order.tau, found.audit.pairs[0].order.tasks) == (1, 2)
    assert scores(found)["y", "j"] == 0.5
    assert "unequal-grading" in codes(found)


@pytest.mark.parametrize(
    ("scheme", "j", "k"), [("pass@1", 0.5, 0), ("reward", 0.875, 0.125), ("gated", 0.65, 0.35)]
)
def test_weights_gates_and_checks_count_under_every_judge(scheme, j, k):
    rubric = {"weight": [1, 3], "gate": [True, False]}
    rows = said("code", "1 0", **rubric) + said("j", "-1 -1", **rubric) + said("k", "-0 -0", **rubric)
    assert scores(judges(rows, scheme=scheme)) == pytest.approx({("s", "j"): j, ("s", "k"): k})


def test_a_trial_that_no_judge_saw_does_not_pass_on_its_checks():
    rows = said("code", "1", trial=1) + said("code", "1", trial=2) + said("j", "-0", trial=1)
    assert scores(judges(rows)) == {("s", "j"): 0}


def test_a_judge_has_no_score_for_a_system_that_it_never_graded():
    rows = said("j", "1 -", "x") + said("k", "0 -", "y") + said("code", "- 1", "x") + said("code", "- 1", "y")
    assert scores(judges(rows)) == {("x", "j"): 1, ("y", "k"): 0.5}


def test_a_judges_failure_counts_as_score_counts_it():
    rows = said("j", "1 ?") + said("k", "1 1")
    assert scores(judges(rows)) == {("s", "j"): 0.5, ("s", "k"): 1}
    assert scores(judges(rows, errors="exclude")) == {("s", "j"): 1, ("s", "k"): 1}
