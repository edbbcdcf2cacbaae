"""95 % intervals, as plain functions on arrays.

Every figure is a ratio, `sum(earned) / sum(weight)`, over units that are taken to be independent: tasks, or
clusters of them. Units lie along the last axis, so that a simulation can pass many suites at once.
"""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trialbook.analysis.student import critical_value, two_tails

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

ALPHA = 0.05

#: Pseudo-units as (value, how many). They keep an interval honest where the sample shows no variation.
Padding = tuple[tuple[float, float], ...]
RATE: Padding = ((0.0, 1.0), (1.0, 1.0))
RATE_DIFFERENCE: Padding = ((-1.0, 0.5), (1.0, 0.5))
UNPADDED: Padding = ()

_RESAMPLES = 1999
#: More units than this are pooled into batches for resampling, which keeps the skew of their mean.
_MOST_RESAMPLED = 200
#: Below this, too many resamples hold one unit alone and have no standard error.
_FEWEST_RESAMPLED = 5
#: `widening` is least at about 8 / this many units.
_MIXING = 0.08


@dataclass(frozen=True, slots=True)
class StudentT:
    """A reported value, and the t distribution that describes how far off it may be."""

    value: Floats
    centre: Floats
    error: Floats
    freedom: Floats

    def bounds(self, floor: float = -np.inf, ceiling: float = np.inf) -> tuple[Floats, Floats]:
        margin = critical_value(self.freedom) * self.error
        low, high = np.minimum(self.centre - margin, self.value), np.maximum(self.centre + margin, self.value)
        return np.clip(low, floor, ceiling), np.clip(high, floor, ceiling)

    def p_value(self) -> Floats:
        """Two-sided, against 0. It is under `ALPHA` exactly when `bounds` excludes 0."""
        with np.errstate(divide="ignore", invalid="ignore"):
            distance = np.where(self.centre == 0, 0.0, self.centre / self.error)
        return two_tails(distance, self.freedom)

    def at_any_stop(self, units: int) -> "StudentT":
        return replace(self, error=self.error * widening(units))


def widening(units: int) -> float:
    """The factor that lets a margin be looked at after every unit: Robbins's normal mixture over 1.96.

    It is approximate, as the margin is, and serves figures that cannot be bet on.
    """
    seen = units * _MIXING
    return math.sqrt((1 + 1 / seen) * math.log((1 + seen) / ALPHA**2)) / 1.96


def _total(terms: Floats) -> Any:
    return terms.sum(axis=-1, keepdims=True)


def padded_t(earned: Floats, weight: Floats, padding: Padding = RATE) -> StudentT:
    """With equal weights, the t-interval over the units' values and the pseudo-units.

    With unequal ones, a pseudo-unit weighs as much as the units that dominate the variance (Σw³/Σw²): a
    lighter one covers only 90 % where the heavy tasks fail rarely. The variance is the sandwich estimate
    corrected for leverage (HC2), and the degrees of freedom come from Kish's effective sample size. A unit
    of weight 0 is absent.
    """
    squared = weight * weight
    gain, mass, squares = _total(earned), _total(weight), _total(squared)
    pseudo = _total(squared * weight) / squares
    extra = sum(count for _, count in padding)
    whole = mass + extra * pseudo
    centre = (gain + pseudo * sum(at * count for at, count in padding)) / whole
    with np.errstate(divide="ignore", invalid="ignore"):
        variance = _total((earned - centre * weight) ** 2 / (whole - weight))
        variance += sum(count * (pseudo * (at - centre)) ** 2 / (whole - pseudo) for at, count in padding)
    effective = whole**2 / (squares + extra * pseudo**2)
    parts = gain / mass, centre, np.sqrt(variance / whole), np.maximum(effective - 1, 1)
    return StudentT(*(part[..., 0] for part in parts))


def paired_t(before: tuple[Floats, Floats], after: tuple[Floats, Floats], padding: Padding) -> StudentT:
    """The change between two ratios over the same units, each given as (earned, weight).

    Where both weigh the units alike, this is `padded_t` of the units' differences. Pooled trials weigh
    them differently, so each ratio is linearised around its own value.
    """
    (earned_a, weight_a), (earned_b, weight_b) = before, after
    mass_a, mass_b = _total(weight_a), _total(weight_b)
    value_a, value_b = _total(earned_a) / mass_a, _total(earned_b) / mass_b
    weight = (weight_a / mass_a + weight_b / mass_b) / 2
    residual = (earned_b - value_b * weight_b) / mass_b - (earned_a - value_a * weight_a) / mass_a
    # Rounding noise must not pass for a difference between two systems that did exactly the same.
    change = np.where(np.isclose(value_a, value_b, rtol=1e-12, atol=0), 0.0, value_b - value_a)
    fit = padded_t(change * weight + residual, weight, padding)
    same = change[..., 0] == 0
    return StudentT(change[..., 0], np.where(same, 0.0, fit.centre), fit.error, fit.freedom)


def welch_t(first: StudentT, second: StudentT) -> StudentT:
    """The first minus the second, where they rest on different units."""
    one, other = first.error**2, second.error**2
    with np.errstate(divide="ignore", invalid="ignore"):
        freedom = (one + other) ** 2 / (one**2 / first.freedom + other**2 / second.freedom)
    freedom = np.where(one + other > 0, freedom, 1.0)
    return StudentT(first.value - second.value, first.centre - second.centre, np.sqrt(one + other), freedom)


def pool(terms: Floats, group: Ints) -> Floats:
    """The sum of the terms in each group that has any."""
    order = np.argsort(group, kind="stable")
    starts = np.flatnonzero(np.diff(group[order], prepend=-1))
    return np.add.reduceat(terms[..., order], starts, axis=-1)


def bootstrap_t(earned: Floats, weight: Floats, wider: float = 1.0) -> tuple[float, float]:
    """Bounds on a ratio with no upper end, such as seconds or dollars. One suite of two units or more.

    Neither side is narrower than Student's, since a small sample can hide its skew.
    """
    fit = padded_t(earned, weight, UNPADDED)
    above = below = float(critical_value(fit.freedom))
    if np.count_nonzero(weight) >= _FEWEST_RESAMPLED and fit.error > 1e-9 * abs(fit.value):
        pivots = _pivots(earned - fit.value * weight, weight)
        tail = int(len(pivots) * ALPHA / 2)
        if tail:
            above, below = max(above, -pivots[tail - 1]), max(below, pivots[-tail])
    error = wider * fit.error
    return max(0.0, float(fit.value - below * error)), float(fit.value + above * error)


def _pivots(residual: Floats, weight: Floats) -> Floats:
    """The resamples' studentised errors, sorted."""
    if len(weight) > _MOST_RESAMPLED:
        batch = np.arange(len(weight)) % _MOST_RESAMPLED
        residual, weight = (np.bincount(batch, terms).astype(np.float64) for terms in (residual, weight))
    terms = np.stack([residual, weight, residual**2, residual * weight, weight**2])
    # einsum, because a matrix product this small costs more in waking BLAS's threads than in arithmetic.
    off, mass, off_squared, mixed, mass_squared = np.einsum("tu,ru->tr", terms, _draws(len(weight)))
    with np.errstate(divide="ignore", invalid="ignore"):
        shift = off / mass
        scatter = off_squared - 2 * shift * mixed + shift**2 * mass_squared
    usable = scatter > 1e-9 * off_squared
    return np.sort(off[usable] / np.sqrt(scatter[usable]))


@functools.lru_cache(maxsize=8)
def _draws(units: int) -> Floats:
    """How often each resample holds each unit. Seeded, so the same trials always give the same bounds."""
    picks = np.random.default_rng(0).integers(units, size=(_RESAMPLES, units))
    cells = (picks + units * np.arange(_RESAMPLES)[:, None]).ravel()
    return np.bincount(cells, minlength=_RESAMPLES * units).reshape(_RESAMPLES, units).astype(np.float64)
