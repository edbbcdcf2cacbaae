"""Betting intervals for the tallies of a run that was free to stop early. The unit is the draw."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from trialbook.analysis.betting import DIFFERENCES, RATES, Bets
from trialbook.analysis.intervals import ALPHA, Floats
from trialbook.analysis.schemes import Scheme
from trialbook.records.drawing import DRAW, DRAW_WEIGHTS

if TYPE_CHECKING:
    from trialbook.analysis.tally import Tally

#: Ratios whose denominator is itself an outcome, so that two systems' trials do not make pairs.
_UNEVEN = ("msa", "err", "err_agent")


def can_bet_on(scheme: Scheme) -> bool:
    return scheme.unit == "rate" and scheme.value not in _UNEVEN


def bounds(tally: "Tally", value: float) -> tuple[float, float]:
    units = _units(tally, _by_trial(tally))
    low, high = Bets.in_any_order(units["value"].to_numpy(), units["weight"].to_numpy(), RATES).bounds()
    return min(low, value), max(high, value)


def paired(baseline: "Tally", candidate: "Tally", change: float) -> tuple[float, float, float]:
    """The bounds and the p-value of the change. A task's first trials make a pair, and so do its second."""
    by_trial = _by_trial(baseline) and _by_trial(candidate)
    pairs = _units(baseline, by_trial).join(_units(candidate, by_trial), on=["task", "turn"], suffix="_after")
    side = "" if baseline.drawn else "_after"
    # Two runs that were drawn apart, or a task's several trials, have no one order.
    ordered = by_trial and not (pairs[DRAW] != pairs[f"{DRAW}_after"]).any()
    pairs = pairs.sort(DRAW + side, "task", "turn") if ordered else pairs
    gaps, weights = (pairs["value_after"] - pairs["value"]).to_numpy(), pairs["weight" + side].to_numpy()
    bets = (Bets if ordered else Bets.in_any_order)(gaps, weights, DIFFERENCES)
    low, high = bets.bounds()
    # The scheme's value weighs unequal tasks a little otherwise than the draws do, and must lie inside.
    low, high = min(low, change), max(high, change)
    return low, high, max(bets.p_value(), ALPHA if low <= 0 <= high else 0)


def _by_trial(tally: "Tally") -> bool:
    """Otherwise a task has one value for all of its trials, as under pass^k."""
    single = tally.scheme.repeats == "mean" or bool((tally.trials == 1).all())
    return single and np.allclose(tally.earned, tally.total)


def _units(tally: "Tally", by_trial: bool) -> pl.DataFrame:
    tasks = pl.DataFrame({"task": tally.tasks, "weight": _weights(tally)})
    if not by_trial:
        return tasks.with_columns(turn=1, value=pl.Series(tally.values))
    trials = tally.each_trial().with_columns(turn=pl.col("trial").rank("ordinal").over("task"))
    return trials.drop_nulls("value").join(tasks, on="task")


def _weights(tally: "Tally") -> Floats:
    """Each task's, from 0 to 1. They are fixed before the draw where the run noted them."""
    if (column := DRAW_WEIGHTS.get(weighting := tally.scheme.weighting)) is None:
        return np.ones(len(tally))
    one_domain = weighting == "domain" and tally.labels["domain"].n_unique() == 1
    if column in tally.labels.columns and not tally.labels[column].has_nulls() and not one_domain:
        return tally.labels[column].to_numpy()
    weights = tally.weights()
    return weights / float(weights.max())
