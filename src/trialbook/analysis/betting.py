"""A test, and its 95 % interval, that may be looked at after every draw.

To test whether a mean is above m, start with a wealth of 1 and stake a fixed share of it on each value in
turn, at odds that are fair if the mean is m. Fair bets multiply a wealth by 40 with a chance of 1 in 40 at
most, however long they go on (Ville's inequality). A second wealth bets on "below m". The interval holds
every m against which neither has reached 40. The best share depends on the gap, so a wealth is split among
several.
"""

import math
from dataclasses import dataclass

import numpy as np

from trialbook.analysis.intervals import ALPHA, Floats

RATES, DIFFERENCES = (0.0, 1.0), (-1.0, 1.0)

#: The shares that are staked, and the part of the wealth that plays each. Most of it suits gaps of 5 to 20
#: points. The small shares serve long runs, and rates near 0 or 1.
_STAKES = np.array([0.005, 0.015, 0.04, 0.08, 0.15, 0.25, 0.35, 0.45, 0.55, 0.7, 0.9])
_PARTS = np.array([0.005, 0.015, 0.02, 0.04, 0.06, 0.13, 0.21, 0.23, 0.17, 0.08, 0.04])
_ENOUGH = math.log(2 / ALPHA)
_PRECISION = 1e-10


def _growth(values: Floats, weights: Floats, mean: float, worst: float) -> Floats:
    """The log of what each value multiplies each part by. A value at `worst` loses the whole stake."""
    return np.asarray(np.log1p(np.multiply.outer(weights * (values - mean) / (mean - worst), _STAKES)))


def _log_wealth(grown: Floats) -> float:
    """Of the richest row, where there are several. A wealth is capped far beyond any p-value that matters."""
    return float(np.log((np.exp(np.clip(grown, -600, 600)) * _PARTS).sum(axis=-1).max()))


@dataclass(frozen=True, slots=True)
class Bets:
    """The evidence on a weighted mean of values within `ends`. Weights are from 0 to 1."""

    values: Floats
    weights: Floats
    ends: tuple[float, float]
    #: How often each value came with its weight, and then only the final wealth counts. Without it the
    #: values are in the order drawn, and what was refuted at any time stays refuted.
    counts: Floats | None = None

    @classmethod
    def in_any_order(cls, values: Floats, weights: Floats, ends: tuple[float, float]) -> "Bets":
        kinds, counts = np.unique(values + 1j * weights, return_counts=True)
        return cls(kinds.real, kinds.imag, ends, counts.astype(np.float64))

    def bounds(self) -> tuple[float, float]:
        mass = self.weights if self.counts is None else self.counts * self.weights
        if not mass.any():
            return self.ends
        mean = float((mass * self.values).sum() / mass.sum())
        return self._bound(self.ends[0], mean), self._bound(self.ends[1], mean)

    def p_value(self) -> float:
        """Two-sided, against a difference of 0. It is under `ALPHA` exactly when `bounds` excludes 0."""
        return min(1.0, 2 * math.exp(-max(self._evidence(0.0, end) for end in self.ends)))

    def _evidence(self, mean: float, end: float) -> float:
        """Against the true mean lying between `end` and `mean`."""
        growth = _growth(self.values, self.weights, mean, end)
        if self.counts is None:
            return _log_wealth(growth.cumsum(axis=0)) if len(growth) else 0.0
        return _log_wealth(np.einsum("v,vs->s", self.counts, growth))

    def _bound(self, end: float, mean: float) -> float:
        refuted, possible = end, mean
        while abs(possible - refuted) > _PRECISION:
            middle = (refuted + possible) / 2
            if self._evidence(middle, end) > _ENOUGH:
                refuted = middle
            else:
                possible = middle
        return refuted


class Wager:
    """One wealth, kept up value by value: it bets that the mean is not between `end` and `mean`."""

    def __init__(self, mean: float, end: float) -> None:
        self._mean, self._end = mean, end
        self._grown = np.zeros(len(_STAKES))
        self.won = False

    def add(self, value: float, weight: float) -> None:
        self._grown += np.log1p(weight * (value - self._mean) / (self._mean - self._end) * _STAKES)
        self.won = self.won or (self._grown.max() > _ENOUGH and _log_wealth(self._grown) > _ENOUGH)
