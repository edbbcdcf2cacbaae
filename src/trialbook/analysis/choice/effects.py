"""How far the model, the harness and the effort each move the score or the cost.

Only cells that differ in one of the three are set against each other, so a hole in the grid cannot pass for
an effect. Scores differ by points. Costs differ by factors, so they are worked on as logarithms.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import Any, Literal

import numpy as np

from trialbook.analysis.choice.grid import Cell, Grid
from trialbook.analysis.comparison import difference
from trialbook.analysis.figures import Figure, stated, tidy
from trialbook.analysis.intervals import ALPHA
from trialbook.analysis.tally import Tally

Measure = Literal["score", "cost"]

#: An outlier departs from the usual gap by this much: 5 points, or a factor of 1.5.
_LEAST_SURPRISE = {"score": 0.05, "cost": math.log(1.5)}
#: And by this many times as much as the median of the other models.
_TIMES_THE_OTHERS = 3

_Values = Mapping[Cell, float]


@dataclass(frozen=True, slots=True)
class Contrast:
    """Two cells that differ in one factor. `size` is a difference of scores, or a ratio of costs."""

    high: Cell
    low: Cell
    size: float

    def to_dict(self) -> dict[str, Any]:
        return stated(high=self.high, low=self.low, size=self.size)


@dataclass(frozen=True, slots=True)
class Outlier:
    """A model that takes to a harness, or an effort, quite unlike the other models."""

    contrast: Contrast
    #: The same contrast for the median model, where three or more have it.
    usual: float | None
    #: High minus low, task by task, where each cell holds one system.
    difference: Figure | None
    #: Whether that is more than chance, with Bonferroni's correction for all the pairs that were searched.
    decided: bool | None

    def to_dict(self) -> dict[str, Any]:
        return self.contrast.to_dict() | stated(
            usual=self.usual, difference=self.difference, decided=self.decided
        )


@dataclass(frozen=True, slots=True)
class Effect:
    factor: str
    #: From highest to lowest within each group of cells that agree in the other factors. Widest first.
    spreads: tuple[Contrast, ...]
    median_spread: float
    #: Of the variance between the cells. None unless two factors can be told apart.
    variance_share: float | None
    outliers: tuple[Outlier, ...]

    def to_dict(self) -> dict[str, Any]:
        sizes = stated(largest_spread=self.spreads[0].size, median_spread=self.median_spread)
        return sizes | stated(
            variance_share=self.variance_share, spreads=self.spreads, outliers=self.outliers
        )


@dataclass(frozen=True, slots=True)
class Effects:
    measure: Measure
    factors: tuple[Effect, ...]
    #: The share of the variance that belongs to particular pairings, or to chance.
    remainder: float | None
    #: Factors that vary, but never alone.
    entangled: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        factors = {effect.factor: effect for effect in self.factors}
        return stated(**factors, remainder=self.remainder, entangled=self.entangled)


def effects(grid: Grid, measure: Measure, tallies: Mapping[str, Tally]) -> Effects | None:
    """None where fewer than two cells have the measure. A cost of 0 is no factor of any other."""
    if measure == "score":
        values = {cell: cell.score for cell in grid.cells}
    else:
        values = {cell: math.log(cell.cost) for cell in grid.cells if cell.cost}
    if len(values) < 2:
        return None
    groups = _like_for_like(list(values))
    separable = [factor for factor in groups if groups[factor]]
    shares = _variance_shares(values, separable)
    found = []
    for factor in separable:
        ends = [
            (max(group, key=values.__getitem__), min(group[::-1], key=values.__getitem__))
            for group in groups[factor]
        ]
        gaps = {pair: values[pair[0]] - values[pair[1]] for pair in ends}
        spreads = tuple(
            Contrast(*pair, _size(gaps[pair], measure)) for pair in sorted(gaps, key=lambda pair: -gaps[pair])
        )
        outliers = () if factor == "model" else _outliers(groups[factor], factor, values, measure, tallies)
        typical = _size(median(gaps.values()), measure)
        found.append(Effect(factor, spreads, typical, shares.get(factor), tuple(outliers)))
    varying = [factor for factor in groups if len({getattr(cell, factor) for cell in values} - {None}) > 1]
    remainder = tidy(max(0, round(1 - sum(shares.values()), 10))) if shares else None
    return Effects(measure, tuple(found), remainder, tuple(name for name in varying if name not in separable))


def _size(gap: float, measure: Measure) -> float:
    return tidy(round(gap, 14) if measure == "score" else math.exp(gap))


def _like_for_like(cells: Sequence[Cell]) -> dict[str, list[list[Cell]]]:
    """For each factor, the groups of cells that differ in it alone."""

    def groups(factor: str, *held: str) -> list[list[Cell]]:
        found = defaultdict(list)
        for cell in cells:
            if getattr(cell, factor) is not None:
                found[tuple(getattr(cell, name) for name in held)].append(cell)
        return [group for group in found.values() if len({getattr(cell, factor) for cell in group}) > 1]

    efforts = groups("effort", "model", "harness")
    # Where no model ran at two efforts, its one effort is part of what the model is.
    models = groups("model", "harness", "effort") if efforts else groups("model", "harness")
    return {"model": models, "harness": groups("harness", "model", "effort"), "effort": efforts}


def _variance_shares(values: _Values, factors: Sequence[str]) -> dict[str, float]:
    """What each factor adds to an additive fit, averaged over the orders of adding them (Shapley's value).

    On a full grid the order does not matter, and these are the shares of an analysis of variance.
    """
    centred = np.array(list(values.values())) - fmean(values.values())
    if len(factors) < 2 or (total := float(centred @ centred)) < 1e-20:
        return {}

    def explained(used: Sequence[str]) -> float:
        levels = dict.fromkeys((factor, getattr(cell, factor)) for factor in used for cell in values)
        design = np.array(
            [[1.0, *(getattr(cell, name) == level for name, level in levels)] for cell in values]
        )
        fitted = design @ np.linalg.lstsq(design, centred)[0]
        return float(fitted @ fitted) / total

    gains = defaultdict(list)
    for order in itertools.permutations(factors):
        for at, factor in enumerate(order):
            gains[factor].append(explained(order[: at + 1]) - explained(order[:at]))
    return {factor: tidy(round(fmean(gains[factor]), 10)) for factor in factors}


def _outliers(
    groups: Sequence[Sequence[Cell]],
    factor: str,
    values: _Values,
    measure: Measure,
    tallies: Mapping[str, Tally],
) -> Iterator[Outlier]:
    if len(groups) < 2:
        return
    gaps = defaultdict(list)
    for group in groups:
        for one, other in itertools.permutations(group, 2):
            gaps[getattr(one, factor), getattr(other, factor)].append(values[one] - values[other])

    def usual(high: Cell, low: Cell) -> float | None:
        alike = gaps[getattr(high, factor), getattr(low, factor)]
        return median(alike) if len(alike) > 2 else None

    def surprise(pair: tuple[Cell, Cell]) -> float:
        return round(abs(values[pair[0]] - values[pair[1]] - (usual(*pair) or 0)), 12)

    ranked = [sorted(group, key=lambda cell: -values[cell]) for group in groups]
    oddest = sorted((max(itertools.combinations(group, 2), key=surprise) for group in ranked), key=surprise)
    searched = sum(math.comb(len(group), 2) for group in groups)
    for high, low in reversed(oddest):
        others = median(surprise(pair) for pair in oddest if pair != (high, low))
        if surprise((high, low)) >= max(_LEAST_SURPRISE[measure], _TIMES_THE_OTHERS * others):
            single = len(high.systems) == len(low.systems) == 1
            test = difference(tallies[low.systems[0]], tallies[high.systems[0]]) if single else None
            typical = usual(high, low)
            yield Outlier(
                Contrast(high, low, _size(values[high] - values[low], measure)),
                None if typical is None else _size(typical, measure),
                test.change if test else None,
                test.p_value * searched < ALPHA if test else None,
            )
