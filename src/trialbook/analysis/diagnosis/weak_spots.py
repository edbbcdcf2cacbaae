"""Where systems fail: the hardest tasks, the most missed criteria, and the gates that cost the most.

It also finds pairs of criteria that are each met alone but rarely together, such as "cheap" and "quick".
With several systems, a task's figures are means over the systems that tried it.
"""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy.special import ndtri

from trialbook.analysis import trial_value
from trialbook.analysis.figures import tidy
from trialbook.analysis.intervals import ALPHA
from trialbook.analysis.outcomes import CRITERION, IS_ERROR, REWARD, Outcomes
from trialbook.analysis.schemes import Scheme
from trialbook.records import rules

#: A pair is met together at most this often, as a share of what chance would give.
_RARELY = 0.85


@dataclass(frozen=True, slots=True)
class TaskResult:
    task: str
    trials: int
    passes: int
    pass_rate: float
    reward: float
    #: The best minus the worst reward of one system's trials.
    spread: float
    #: Trials that infrastructure or a grader spoiled.
    errors: int


@dataclass(frozen=True, slots=True)
class MissedCriterion:
    """How often one criterion was missed. A penalty is missed when it is incurred."""

    criterion: str
    gate: bool
    missed: int
    verdicts: int
    #: The tasks in which it was missed, and the one in which it was missed most.
    tasks: int
    worst_task: str


@dataclass(frozen=True, slots=True)
class GateCost:
    criterion: str
    missed: int
    #: Its part of `reward` minus `gated-reward`. Gates missed in the same trial share the loss equally.
    cost: float


@dataclass(frozen=True, slots=True)
class CoupledPair:
    """The rates are over the trials that were judged on both. `expected` is `both` if they were unrelated."""

    first: str
    second: str
    trials: int
    first_met: float
    second_met: float
    both: float
    expected: float


@dataclass(frozen=True, slots=True)
class WeakSpots:
    systems: tuple[str, ...]
    tasks: int
    trials: int
    hardest: list[TaskResult]
    #: The tasks that one system both passes and fails.
    flakiest: list[TaskResult]
    missed: list[MissedCriterion]
    gates: list[GateCost]
    coupled: list[CoupledPair]

    def to_dict(self) -> dict[str, Any]:
        return {**asdict(self), "systems": list(self.systems)}


def weak_spots(outcomes: Outcomes, scheme: Scheme, top: int, pairs: bool = True) -> WeakSpots:
    """The first `top` of each list. `scheme` says which trials count and what passes.

    The search for coupled `pairs` is the slow part, so a caller that does not show them can leave it out.
    """
    counted = outcomes.frame.filter(trial_value.measure(outcomes.frame, scheme)[0].is_not_null())
    tasks = _tasks(counted, scheme)
    hardest = tasks.filter(pl.col("pass_rate") < 1).sort("pass_rate", "reward", -pl.col("trials"), "task")
    evenness = (pl.col("reward") - 0.5).abs().round(9)
    flakiest = tasks.filter("flaky").sort(-pl.col("spread"), evenness, "task")
    verdicts = _verdicts(counted) if outcomes.has("criteria") else None
    return WeakSpots(
        systems=tuple(outcomes.systems),
        tasks=tasks.height,
        trials=counted.height,
        hardest=[TaskResult(**row) for row in hardest.head(top).drop("flaky").to_dicts()],
        flakiest=[TaskResult(**row) for row in flakiest.head(top).drop("flaky").to_dicts()],
        missed=[] if verdicts is None else _most_missed(verdicts, top),
        gates=[] if verdicts is None else _gate_costs(verdicts, top),
        coupled=[] if verdicts is None or not pairs else coupled_pairs(verdicts)[:top],
    )


def _tasks(trials: pl.DataFrame, scheme: Scheme) -> pl.DataFrame:
    passed = trial_value.passes(scheme)
    each = trials.group_by("system", "task").agg(
        trials=pl.len().cast(pl.Int64),
        passes=passed.sum().cast(pl.Int64),
        errors=IS_ERROR.sum(),
        pass_rate=passed.mean(),
        reward=REWARD.mean(),
        spread=REWARD.max() - REWARD.min(),
        flaky=passed.max() > passed.min(),
    )
    counts, rates = pl.col("trials", "passes", "errors"), pl.col("pass_rate", "reward", "spread")
    return each.group_by("task").agg(counts.sum(), rates.mean().round(12), pl.col("flaky").any())


def _verdicts(trials: pl.DataFrame) -> pl.DataFrame:
    """One row for each decided verdict. `stake` is what its trial adds to the mean reward."""
    share = 1 / pl.len().over("system", "task") / pl.col("task").n_unique().over("system")
    stakes = trials.select("task", "criteria", stake=REWARD * share / pl.col("system").n_unique())
    verdicts = stakes.with_row_index("row").explode("criteria").unnest("criteria")
    return verdicts.filter(pl.col("met").is_not_null()).select(
        "row",
        "task",
        "stake",
        criterion=pl.col("id").fill_null("(unnamed)"),
        gate=CRITERION.gate,
        missed=rules.missed(CRITERION),
    )


def _most_missed(verdicts: pl.DataFrame, top: int) -> list[MissedCriterion]:
    each = verdicts.group_by("criterion", "task").agg(
        pl.col("gate").any(), pl.col("missed").sum(), verdicts=pl.len()
    )
    totals = (
        each.sort("missed", "task", descending=[True, False])
        .group_by("criterion")
        .agg(
            pl.col("gate").any(),
            pl.col("missed", "verdicts").sum(),
            tasks=(pl.col("missed") > 0).sum(),
            worst_task=pl.col("task").first(),
        )
    )
    worst = totals.filter(pl.col("missed") > 0).sort(
        "missed", "verdicts", "criterion", descending=[True, False, False]
    )
    return [MissedCriterion(**row) for row in worst.head(top).to_dicts()]


def _gate_costs(verdicts: pl.DataFrame, top: int) -> list[GateCost]:
    missed = verdicts.filter("gate", "missed").with_columns(cost=pl.col("stake") / pl.len().over("row"))
    costs = missed.group_by("criterion").agg(missed=pl.len(), cost=pl.col("cost").sum().round(12))
    costliest = costs.sort("cost", "criterion", descending=[True, False]).head(top)
    return [GateCost(criterion, count, tidy(cost)) for criterion, count, cost in costliest.iter_rows()]


def coupled_pairs(verdicts: pl.DataFrame) -> list[CoupledPair]:
    """The pairs that fall furthest short of chance come first. `verdicts` has a row for each verdict."""
    varied = pl.col("missed").any().over("criterion") & ~pl.col("missed").all().over("criterion")
    verdicts = verdicts.group_by("row", "criterion").agg(pl.col("missed").any()).filter(varied)
    names = verdicts["criterion"].unique().sort()
    if len(names) < 2:
        return []
    # The matrices are sparse, because a suite may give each of thousands of tasks criteria of its own.
    from scipy.sparse import csr_array

    cells = verdicts["row"].to_numpy(), names.search_sorted(verdicts["criterion"]).to_numpy()
    missed = csr_array((verdicts["missed"].to_numpy().astype(np.int64), cells))
    met = csr_array((1 - verdicts["missed"].to_numpy().astype(np.int64), cells))
    alone = (met.T @ missed).tocsr()
    first, second = alone.multiply(alone.T).nonzero()
    first, second = first[first < second], second[first < second]
    if not len(first):
        return []
    both, neither = (
        (matrix.T @ matrix).tocsr()[first, second].astype(np.float64) for matrix in (met, missed)
    )
    one, other = both + alone[first, second], both + alone[second, first]
    trials = one + other - both + neither
    expected = one * other / trials
    deviation = np.sqrt(expected * (1 - one / trials) * (trials - other) / (trials - 1))
    # A one-sided test, corrected for the number of pairs: among many, some fall short by chance.
    beyond_chance = expected - both >= -ndtri(ALPHA / len(first)) * deviation
    rare = beyond_chance & (both <= _RARELY * expected)
    pairs = [
        CoupledPair(
            names[int(first[at])],
            names[int(second[at])],
            int(trials[at]),
            *(tidy(count[at] / trials[at]) for count in (one, other, both, expected)),
        )
        for at in np.flatnonzero(rare)
    ]
    return sorted(
        pairs, key=lambda pair: (-pair.trials * (pair.expected - pair.both), pair.first, pair.second)
    )
