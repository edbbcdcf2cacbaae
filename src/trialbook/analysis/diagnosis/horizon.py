"""The time horizon: the length of task, in a person's minutes, that a system finishes at 50 % and at 80 %.

A task's score is regressed on the logarithm of its length. The interval comes from the jackknife, which
resamples by leaving out each family of tasks in turn. It holds the lengths at which the fitted rate cannot be
told from the target (Fieller's method), so it opens up by itself where the slope is uncertain. Nothing is
said of lengths that no task has.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import numpy as np
import polars as pl
from scipy.special import expit, logit, stdtrit

from trialbook.analysis.counting import count
from trialbook.analysis.intervals import ALPHA, Floats, Ints
from trialbook.analysis.outcomes import Outcomes
from trialbook.analysis.schemes import Scheme
from trialbook.analysis.tally import Tally

RATES = (0.5, 0.8)
FEWEST_FAMILIES = 5

#: Why a horizon has no value: it lies beyond the longest or the shortest task, every pass is on a shorter
#: task than every failure, the rate does not fall with length, or all tasks are equally long.
Unknown = Literal["longer", "shorter", "separated", "no-decline", "one-length"]


@dataclass(frozen=True, slots=True)
class Horizon:
    """In minutes. An end of the 95 % interval is None where the tasks' range of lengths does not hold it."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    unknown: Unknown | None = None


@dataclass(frozen=True, slots=True)
class SystemHorizon:
    system: str
    tasks: int
    families: int
    shortest: float
    longest: float
    #: One for each of `RATES`.
    horizons: tuple[Horizon, ...]
    #: The change in the log odds of a pass when a task's length doubles.
    slope: float | None = None
    #: Where passes and failures are separated: the longest task with a pass, and the shortest with a failure.
    gap: tuple[float, float] | None = None

    def to_dict(self) -> dict[str, Any]:
        facts: dict[str, Any] = asdict(self) | {"gap": self.gap and list(self.gap)}
        names = (f"p{100 * rate:.0f}" for rate in RATES)
        return {"unit": "minutes", **dict(zip(names, facts.pop("horizons"), strict=True)), **facts}


def time_horizons(outcomes: Outcomes, scheme: Scheme, minutes: Mapping[str, float]) -> list[SystemHorizon]:
    """One for each system that has a score on a task in `minutes`. The scheme values and weights them."""
    found, timed = [], pl.Series(list(minutes), dtype=pl.String)
    for system, whole in count(outcomes, scheme).items():
        if len(tally := whole.on(timed)) and len(tally := tally.keep(tally.weights() > 0)):
            found.append(_of_system(system, tally, np.array([minutes[task] for task in tally.tasks])))
    return found


def _of_system(system: str, tally: Tally, minutes: Floats) -> SystemHorizon:
    families = np.arange(len(tally)) if tally.clusters is None else tally.clusters
    return fit_horizon(system, minutes, tally.values, tally.weights(), families)


def fit_horizon(
    system: str, minutes: Floats, scores: Floats, weights: Floats, families: Ints
) -> SystemHorizon:
    """Each array has an entry for each task."""
    families = np.unique(families, return_inverse=True)[1]
    ends = float(minutes.min()), float(minutes.max())
    found = SystemHorizon(system, len(minutes), int(families.max()) + 1, *ends, ())
    if unknown := _without_a_curve(minutes, scores):
        gap = float(minutes[scores > 0].max(initial=0)), float(minutes[scores < 1].min(initial=np.inf))
        horizons = (Horizon(unknown=unknown),) * len(RATES)
        return replace(found, horizons=horizons, gap=gap if unknown == "separated" else None)
    centre = np.log2(minutes).mean()
    design = np.column_stack([np.ones(len(minutes)), np.log2(minutes) - centre])
    height, slope = line = _logistic(design, scores, weights)
    if slope > -1e-9:
        return replace(found, horizons=(Horizon(unknown="no-decline"),) * len(RATES), slope=_rounded(slope))
    lengths = np.geomspace(*ends, 4096)
    grid = np.column_stack([np.ones(len(lengths)), np.log2(lengths) - centre])
    margin = _margins(design, scores, weights, families, line, grid)
    each = []
    for rate in RATES:
        at, lead = (logit(rate) - height) / slope + centre, grid @ line - logit(rate)
        # The interval lies between the lengths that are surely above the rate and those surely below it.
        above, below = np.cumprod(lead > margin).sum(), np.cumprod(lead[::-1] < -margin[::-1]).sum()
        low, high = (
            (_rounded(lengths[above - 1]) if above else None),
            (_rounded(lengths[-below]) if below else None),
        )
        if np.log2(ends[0]) <= at <= np.log2(ends[1]):
            each.append(Horizon(_rounded(2**at), low, high))
        else:
            each.append(Horizon(None, low, high, "longer" if at > centre else "shorter"))
    return replace(found, horizons=tuple(each), slope=_rounded(slope))


def _without_a_curve(minutes: Floats, scores: Floats) -> Unknown | None:
    """Why no logistic curve fits best, if none does."""
    passed, failed = minutes[scores > 0], minutes[scores < 1]
    if not len(failed):
        return "longer"
    if not len(passed):
        return "shorter"
    if minutes.min() == minutes.max():
        return "one-length"
    if passed.max() <= failed.min():
        return "separated"
    return "no-decline" if failed.max() <= passed.min() else None


def _logistic(design: Floats, scores: Floats, weights: Floats) -> Floats:
    """The height and slope of greatest likelihood, by Newton's method. A step that overshoots is halved."""

    def loss(line: Floats) -> float:
        return float(weights @ (np.logaddexp(0, design @ line) - scores * (design @ line)))

    line = np.zeros(2)
    for _ in range(200):
        chance = expit(design @ line)
        curvature = design.T * (weights * chance * (1 - chance)) @ design
        step = np.linalg.lstsq(curvature, design.T @ (weights * (scores - chance)))[0]
        before = loss(line)
        while loss(line + step) > before:
            step /= 2
        line = line + step
        if np.abs(step).max() < 1e-9:
            break
    return line


def _margins(
    design: Floats, scores: Floats, weights: Floats, families: Ints, line: Floats, grid: Floats
) -> Floats:
    """The 95 % margin of error of the fitted log odds at each length. It is infinite where unknown."""
    count, chance = int(families.max()) + 1, expit(design @ line)
    pulls, curvatures = np.zeros((count, 2)), np.zeros((count, 2, 2))
    np.add.at(pulls, families, design * (weights * (scores - chance))[:, None])
    np.add.at(
        curvatures, families, np.einsum("t,ti,tj->tij", weights * chance * (1 - chance), design, design)
    )
    whole = curvatures.sum(axis=0)
    if count < FEWEST_FAMILIES or np.linalg.det(whole - curvatures).min() <= 1e-9 * np.linalg.det(whole):
        return np.full(len(grid), np.inf)
    # One step of Newton's method gives each fit without a family, even where the rest are separated.
    shifts = np.linalg.solve(whole - curvatures, pulls[..., None])[..., 0]
    variance = np.einsum("li,ij,lj->l", grid, shifts.T @ shifts, grid)
    # A few families may carry most of what is known at a length, and then only those count as freedom.
    reach = np.linalg.solve(whole, grid.T).T
    terms = np.einsum("li,lj->lij", reach, reach).reshape(-1, 4)
    flat = curvatures.reshape(-1, 4)
    carrying = (terms @ flat.sum(axis=0)) ** 2 / np.einsum("li,ij,lj->l", terms, flat.T @ flat, terms)
    return np.asarray(stdtrit(np.clip(carrying, 1, count - 2), 1 - ALPHA / 2) * np.sqrt(variance))


def _rounded(number: float) -> float:
    return float(f"{number:.6g}")
