import numpy as np
import polars as pl
import pytest

from tests.analysis.judges.labels import frame, said
from tests.analysis.tables import codes
from trialbook.api.judges import judges
from trialbook.api.score import score


@pytest.fixture
def world():
    """600 trials, a judge that is 15 points too lenient, and a random order to label them in."""
    rng = np.random.default_rng(0)
    truth = rng.random(600) < 0.5
    return 1.0 * truth, 1.0 * (truth | (rng.random(600) < 0.3)), rng.permutation(600)


def audit(truth, judged, shown, **options):
    return judges(pl.concat([frame("j", judged), frame("human", np.where(shown, truth, np.nan))]), **options)


def test_a_sample_takes_the_leniency_out(world):
    truth, judged, order = world
    result = audit(truth, judged, order < 100)
    (found,) = result.audit.corrected
    assert found.corrected.low < truth.mean() < found.corrected.high < found.uncorrected.value
    assert found.corrected.high - found.corrected.low < 0.85 * (
        found.labels_alone.high - found.labels_alone.low
    )
    assert (found.labelled, codes(result)) == (100, [])


def test_the_labels_asked_for_give_the_width(world):
    truth, judged, order = world
    more = audit(truth, judged, order < 100, width=0.11).audit.corrected[0].more_labels
    then = audit(truth, judged, order < 100 + more).audit.corrected[0].corrected
    assert then.high - then.low == pytest.approx(0.11, abs=0.01)
    beyond = audit(truth, judged, order < 100, width=0.05).audit.corrected[0]
    assert beyond.more_labels is None
    assert beyond.narrowest == pytest.approx(0.08, abs=0.005)


@pytest.mark.parametrize("scheme", ["pass@1", "reward", "gated", "gdpx-strict", "tcr"])
def test_with_every_trial_labelled_it_is_the_peoples_score(scheme):
    def rows(judge, first, second):
        rubric = {"weight": [1, 3], "gate": [True, False]}
        both = said(judge, first, trial=1, **rubric) + said(judge, second, trial=2, **rubric)
        return [row | {"domain": "x" if row["task"] < "t001" else "y"} for row in both]

    people = rows("human", "11 10 01 00 11", "11 11")
    (found,) = judges(people + rows("j", "11 11 11 00 10", "01 11"), scheme=scheme).audit.corrected
    wanted = score(people, scheme=scheme)["s"].score
    assert found.corrected.to_dict() == pytest.approx(wanted.to_dict())


def test_a_judge_without_errors_in_a_small_sample_is_not_taken_to_be_flawless(world):
    truth, _, order = world
    (found,) = audit(truth, truth, order < 10).audit.corrected
    assert found.corrected.high - found.corrected.low > 3 * (found.uncorrected.high - found.uncorrected.low)


def test_trials_that_code_decides_are_known_and_not_sampled():
    rows = said("j", "1 1 1 1") + said("human", "0 0") + said("code", "- - - - 1 1 1 1")
    assert judges(rows).audit.corrected[0].corrected.value == 0.5


def test_a_best_of_scheme_has_its_mean_corrected():
    rows = [r for at in (1, 2) for r in said("j", "1 1 0", trial=at)] + said("human", "1 0 0", trial=1)
    found = judges(rows, scheme="pass^2").to_dict()
    assert (found["scheme"]["name"], found["corrected"]["scheme"]["name"]) == ("pass^2", "pass@1")


def test_labels_that_are_not_a_random_sample_are_pointed_out(world):
    truth, judged, order = world
    (failures,) = audit(truth, judged, (judged == 0) & (order < 200)).warnings
    assert "'j' scores them lower than the others" in failures.message
    (first,) = audit(truth, judged, np.arange(600) < 50).warnings
    assert "they come first" in first.message


def test_only_whole_trials_correct_a_score():
    rows = said("j", "11 11 11") + said("human", "1- 0? 11") + said("j", "11", "other")
    found = judges(rows)
    assert [(each.system, each.labelled) for each in found.audit.corrected] == [("s", 1)]
    assert found["j"].agreement.labels == 4
    assert codes(found) == ["partial-labels", "systems-unlabelled"]
