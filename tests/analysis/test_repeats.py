import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.analysis.tables import table, tries
from trialbook.analysis.repeats import all_pass, any_passes
from trialbook.api.score import score


@given(st.lists(st.booleans(), min_size=1, max_size=9), st.data())
def test_the_estimators_equal_a_count_over_all_subsets(trials, data):
    k = data.draw(st.integers(1, len(trials)))
    subsets = list(itertools.combinations(trials, k))
    counts = np.array([float(len(trials))]), np.array([float(sum(trials))])
    assert all_pass(*counts, k) == pytest.approx(sum(map(all, subsets)) / len(subsets))
    assert any_passes(*counts, k) == pytest.approx(sum(map(any, subsets)) / len(subsets))


def test_a_thousand_trials_a_task_do_not_overflow():
    metrics = score(table(tries("1" * 998 + "00", "1" + "0" * 999)), k=500).systems[0].metrics
    assert metrics["pass^500"].value == pytest.approx(math.comb(998, 500) / math.comb(1000, 500) / 2)
    assert metrics["pass@500"].value == pytest.approx((1 + 0.5) / 2)


@given(st.lists(st.text("01", min_size=4, max_size=6), min_size=1, max_size=8))
def test_all_of_k_is_at_most_one_try_which_is_at_most_best_of_k(tasks):
    metrics = score(table(tries(*tasks))).systems[0].metrics
    in_order = [metrics[key].value for key in ("pass^4", "pass^2", "pass@1", "pass@2", "pass@4")]
    assert in_order == sorted(in_order)
    assert all(0 <= figure.low <= figure.value <= figure.high <= 1 for figure in metrics.values())
