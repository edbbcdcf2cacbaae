"""A test, and its 95 % interval, that may be looked at after every draw.

To test whether a mean is above m, start with a wealth of 1 and stake a fixed share of it on each value in
turn, at odds that are fair if the mean is m. Fair bets multiply a wealth by 40 with a chance of 1 in 40 at
most, however long they go on (Ville's inequality). A second wealth bets on "below m". The interval holds
every m against which neither has reached 40. The best share depends on the gap, so a wealth is split among
several. Fixed shares also make it depend on the values alone, and not on their order.
"""

import math
from dataclasses import dataclass

import numpy as np

from trialbook.analysis.intervals import ALPHA, Floats

RATES, DIFFERENCES = (0.0, 1.0), (-1.0, 1.0)

#: The shares that are staked, and the part of the wealth that plays each. Most of it suits gaps of 5 to 20
#: points. The small shares serve long runs, and rates near 0 or 1.
_STAKES = np.array([0.005, 0.015, 0.04, 0.08, 0.15, 0.25, 0.35, 0.45, 0.55, 0.7, 0.9])
_PARTS = np.array([0.01, 0.02, 0.03, 0.05, 0.08, 0.13, 0.19, 0.19, 0.15, 0.1, 0.05])
_ENOUGH = math.log(2 / ALPHA)
_PRECISION = 1e-10


def _growth(values: Floats, weights: Floats, mean: float, worst: float) -> Floats:
    """The log of what each value multiplies each part by. A value at `worst` loses the whole stake."""
    return np.asarray(np.log1p(np.multiply.outer(weights * (values - mean) / (mean - worst), _STAKES)))


def _log_wealth(grown: Floats) -> float:
    most = grown.max()
    return float(most + np.log((np.exp(grown - most) * _PARTS).sum()))


@dataclass(frozen=True, slots=True)
class Bets:
    """The evidence on a weighted mean of values within `ends`. Weights are from 0 to 1."""

    values: Floats
    weights: Floats
    #: How often each value came with its weight.
    counts: Floats
    ends: tuple[float, float]

    @classmethod
    def on(cls, values: Floats, weights: Floats, ends: tuple[float, float]) -> "Bets":
        kinds, counts = np.unique(np.clip(values, *ends) + 1j * weights, return_counts=True)
        return cls(kinds.real, kinds.imag, counts.astype(np.float64), ends)

    def bounds(self) -> tuple[float, float]:
        mass = self.counts * self.weights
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

    def add(self, value: float, weight: float) -> None:
        self._grown += np.log1p(weight * (value - self._mean) / (self._mean - self._end) * _STAKES)

    @property
    def won(self) -> bool:
        return bool(self._grown.max() > _ENOUGH) and _log_wealth(self._grown) > _ENOUGH
