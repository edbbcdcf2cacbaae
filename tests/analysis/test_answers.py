"""The corrected rate of a question, against a simulated truth."""

import numpy as np
import pytest

from trialbook.analysis.diagnosis.answers import Readable, questions_in
from trialbook.records.annotation import Annotation, Draw, question_wording


def trials_of(truth, judged, labelled, book="one.db", population=None):
    def said(kind, judge, met):
        draw = Draw(0, population or len(truth))
        return Annotation(kind, "Q?", question_wording("Q?"), judge, bool(met), sample=1, draw=draw)

    return [
        Readable(
            *(book, f"t{at // 2}", at % 2, None, at % 3 > 0, book, str(at), True),
            [said("answer", "model", judged[at]), *([said("label", "human", met)] if at in labelled else [])],
        )
        for at, met in enumerate(truth)
    ]


def test_each_book_is_corrected_by_its_own_labels_however_many_it_has():
    wrong = trials_of([0] * 100, [1] * 100, range(80), "one.db", 200)
    right = trials_of([1] * 100, [1] * 100, range(10), "two.db", 200)
    (found,) = questions_in([*wrong, *right])
    assert (found.rates.in_all.judged.value, found.rates.in_all.corrected.value) == (1, 0.5)
    (found,) = questions_in([*wrong, *trials_of([1] * 100, [1] * 100, (), "two.db", 200)])
    assert [each.in_all.corrected and each.in_all.corrected.value for each in found.systems] == [0, None]
    assert found.rates.in_all.corrected is None


@pytest.mark.slow
def test_the_corrected_interval_covers_the_truth_under_a_biased_judge():
    rng, covered = np.random.default_rng(1), []
    for _ in range(400):
        truth = rng.random(200) < np.repeat(rng.beta(1, 3, 100), 2)
        judged = np.where(truth, rng.random(200) < 0.9, rng.random(200) < 0.3)
        (found,) = questions_in(trials_of(truth, judged, set(rng.choice(200, 50, replace=False))))
        rates = found.rates.in_all.corrected, found.rates.in_passed.corrected, found.rates.in_all.judged
        covered.append([rate.low <= 0.25 <= rate.high for rate in rates])
    in_all, in_passed, uncorrected = np.mean(covered, axis=0)
    assert min(in_all, in_passed) >= 0.93
    assert uncorrected < 0.05
