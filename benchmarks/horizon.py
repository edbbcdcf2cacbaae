"""Measures by simulation how often the time horizon's interval covers the truth.

    python benchmarks/horizon.py [--runs 2000]

An open end covers all that lies beyond it, so the share of intervals with both ends is given too. Runs that
get no bound at all are left out of the coverage. Exits with 1 on a miss.
"""

import argparse
import sys
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from trialbook.analysis.diagnosis.horizon import RATES, fit_horizon

LEAST_COVERAGE = 0.93
#: The length at 50 % and the centre of the tasks' lengths, as powers of 2 minutes, and the fall per doubling.
HALF, CENTRE, SLOPE = 5, 4, 0.8


class Setting(NamedTuple):
    families: int
    #: The usual number of tasks in a family, and the scatter of its logarithm.
    size: int
    unevenness: float
    #: The standard deviation of a family's effect on the log odds.
    effect: float
    trials: int


SETTINGS = [
    Setting(30, 1, 0, 0, 1),
    Setting(200, 1, 0, 0, 1),
    Setting(6, 10, 0, 1, 4),
    Setting(10, 5, 0, 0, 1),
    Setting(10, 8, 0, 1, 4),
    Setting(12, 5, 1, 1, 4),
    Setting(25, 4, 1, 1.5, 8),
    Setting(40, 5, 0, 1, 1),
    Setting(80, 2, 1, 1, 6),
    Setting(300, 4, 0.5, 1, 3),
]


def truth(setting: Setting, rate: float) -> float:
    """The length at which a task of a new family is passed at this rate."""
    points, weights = np.polynomial.hermite_e.hermegauss(60)

    def lead(at: float) -> float:
        return np.average(expit(SLOPE * (HALF - at) + setting.effect * points), weights=weights) - rate

    return 2 ** brentq(lead, -20, 20)


def bounds(rng: np.random.Generator, setting: Setting) -> list[list[float | None]]:
    """The tasks of one family are of similar length, as they are in real suites."""
    sizes = (setting.size * rng.lognormal(0, setting.unevenness, setting.families)).round().clip(1)
    family = np.repeat(np.arange(setting.families), sizes.astype(int))
    length = rng.normal(CENTRE, 2.5, setting.families)[family] + rng.normal(0, 1.5, len(family))
    chance = expit(SLOPE * (HALF - length) + rng.normal(0, setting.effect, setting.families)[family])
    scores = rng.binomial(setting.trials, chance) / setting.trials
    found = fit_horizon("", 2**length, scores, np.ones(len(family)), family)
    return [[horizon.low, horizon.high] for horizon in found.horizons]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000)
    runs, met = parser.parse_args().runs, True
    print("families  size  uneven  effect  trials   at 50 %: covered, closed   at 80 %: covered, closed")
    for seed, setting in enumerate(SETTINGS):
        rng = np.random.default_rng(seed)
        ends = np.array([bounds(rng, setting) for _ in range(runs)], dtype=float)
        line = "{:8} {:5} {:7} {:7} {:7}".format(*setting)
        for at, rate in enumerate(RATES):
            (low, high), known = ends[:, at].T, ~np.isnan(ends[:, at])
            missed = (low > truth(setting, rate)) | (high < truth(setting, rate))
            covered = 1 - missed[known.any(axis=1)].mean()
            line += f"{covered:19.3f} {known.all(axis=1).mean():7.2f}"
            met &= covered >= LEAST_COVERAGE
        print(line)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
