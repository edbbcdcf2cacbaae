from dataclasses import replace

import pytest

from tests.analysis.judges.labels import said
from tests.analysis.tables import codes
from trialbook.api.judges import judges
from trialbook.api.load import as_labels
from trialbook.records.errors import TrialbookError


def test_worked_values():
    found = judges(said("human", "11 11 10 00 00") + said("j", "11 10 11 01 00"))["j"]
    assert (found.agreement.labels, found.agreement.share.value) == (10, 0.7)
    assert found.agreement.kappa.value == pytest.approx(0.4)
    assert (found.false_pass.value, found.false_fail.value) == (0.4, 0.2)
    assert [(d.criterion, d.task, d.disagreements, d.too_lenient, d.labels) for d in found.disputes] == [
        ("b", None, 3, 2, 5)
    ]


def test_copies_of_a_criterion_do_not_narrow_the_intervals():
    def audit(copies):
        truth, judged = (" ".join(mark * copies for mark in marks) for marks in ("1100" * 5, "1110" * 5))
        found = judges(said("human", truth) + said("j", judged))["j"].agreement
        return [found.share.low, found.share.high, found.kappa.low, found.kappa.high]

    assert audit(6) == pytest.approx(audit(1))


def test_related_tasks_widen_the_interval():
    rows = said("human", "1 0 " * 10) + said("j", "1 0 " * 8 + "0 1 " * 2)
    related = [row | {"cluster": str(int(row["task"][1:]) // 4)} for row in rows]
    assert judges(related)["j"].agreement.share.low < judges(rows)["j"].agreement.share.low - 0.1


def test_missing_a_penalty_is_a_false_pass():
    labels = as_labels(said("human", "1 1 0") + said("j", "0 1 0"))
    found = judges(replace(labels, frame=labels.frame.with_columns(weight=-1.0)))["j"]
    assert (found.false_pass.value, found.false_fail.value) == (0.5, 0)


def test_figures_that_the_data_cannot_support_are_left_out():
    (entry,) = judges(said("human", "1 1 1") + said("j", "1 1 1")).to_dict()["judges"]
    assert entry["agreement"]["value"] == 1 > entry["agreement"]["low"]
    assert not {"kappa", "false_pass"} & entry.keys()


def test_a_failed_verdict_is_neither_right_nor_wrong():
    found = judges(said("human", "1 1 0") + said("j", "1 ? 0"))
    assert (found["j"].agreement.labels, found["j"].agreement.share.value) == (2, 1)
    assert "judge-errors" in codes(found)


def test_numbered_criteria_belong_to_their_task():
    rows = [row | {"criterion": "R0"} for row in said("human", "1 1 1") + said("j", "0 0 1")]
    assert [(d.criterion, d.task) for d in judges(rows)["j"].disputes] == [("R0", "t000"), ("R0", "t001")]


def test_the_majority_of_people_is_the_reference_and_their_agreement_the_ceiling():
    people = said("human:a", "1 1 0 0") + said("human:b", "1 1 1 0") + said("Human", "1 0 0 0")
    found = judges(people + said("j", "1 1 0 0"))
    assert [judge.judge for judge in found.judges] == ["j"]
    assert found["j"].agreement.share.value == 1
    assert found.audit.ceiling.share.value == pytest.approx(8 / 12)
    assert found["j"].with_each_person.share.value == pytest.approx(10 / 12)


def test_a_tie_is_no_reference_but_stays_in_the_corrected_score():
    found = judges(said("human:a", "1 1 0 0") + said("human:b", "1 0 0 0") + said("j", "1 1 0 0"))
    assert found["j"].agreement.labels == 3
    assert found.audit.corrected[0].corrected.value == 0.375
    assert "reference-ties" in codes(found)


def test_any_judge_or_group_can_be_the_reference():
    rows = said("x1", "1 1 0") + said("x2", "1 1 0") + said("j", "1 0 0") + said("code", "1 0 1")
    assert judges(rows).audit.reference is None
    assert judges(rows, reference="j")["x1"].false_pass.value == 0.5
    assert judges(rows, reference="code")["j"].false_fail.value == 0.5
    assert judges(rows, reference="x*").audit.ceiling.share.value == 1
    with pytest.raises(TrialbookError, match="no verdict is by 'human'"):
        judges(rows, reference="human")
