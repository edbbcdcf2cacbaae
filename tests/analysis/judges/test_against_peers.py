"""The only tests that import scikit-learn and ppi_py, which load slowly."""

import numpy as np
import polars as pl
import pytest

from tests.analysis.judges.labels import frame
from trialbook.api.judges import judges


def verdicts(seed, error):
    rng = np.random.default_rng(seed)
    truth = rng.random(300) < rng.uniform(0.2, 0.8)
    return 1.0 * truth, 1.0 * (truth ^ (rng.random(300) < error)), rng.permutation(300)


@pytest.mark.parametrize("error", [0, 0.1, 0.4, 0.9])
def test_kappa_is_scikit_learns(error):
    from sklearn.metrics import cohen_kappa_score

    truth, judged, _ = verdicts(1, error)
    found = judges(pl.concat([frame("human", truth, trials=3), frame("j", judged, trials=3)]))
    assert found["j"].agreement.kappa.value == pytest.approx(cohen_kappa_score(truth, judged), abs=1e-11)


@pytest.mark.parametrize(("seed", "error", "labels"), [(1, 0.1, 60), (2, 0.3, 250), (3, 0.9, 40), (5, 0, 8)])
def test_the_corrected_score_is_ppi_pys(seed, error, labels):
    from ppi_py import ppi_mean_pointestimate

    truth, judged, order = verdicts(seed, error)
    shown = order < labels
    found = judges(pl.concat([frame("human", np.where(shown, truth, np.nan)), frame("j", judged)]))
    wanted = ppi_mean_pointestimate(truth[shown], judged[shown], judged[~shown]).item()
    assert found.audit.corrected[0].corrected.value == pytest.approx(wanted, abs=1e-11)


def test_tau_is_scipys_also_with_ties():
    from scipy.stats import kendalltau

    passes = {"j": [5, 4, 4, 2, 1], "k": [3, 5, 1, 1, 2]}
    frames = [frame(j, 1.0 * (np.arange(6) < n), f"s{at}") for j in passes for at, n in enumerate(passes[j])]
    (pair,) = judges(pl.concat(frames)).audit.pairs
    assert pair.order.tau == pytest.approx(kendalltau(*passes.values()).statistic)
