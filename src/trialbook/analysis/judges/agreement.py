"""How often two judges give the same verdict, and where they do not."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from trialbook.analysis import intervals
from trialbook.analysis.figures import Figure, stated, tidy
from trialbook.analysis.intervals import Floats, StudentT
from trialbook.analysis.judges.verdicts import Bools, Column, Verdicts

MOST_DISPUTES = 10
#: An id that only counts, such as `R0` or `judge-2`, or that names a kind of check, is its task's own.
_TASKS_OWN = r"(?i)^(\p{L}*[-_ #.]?[\d.]+|judge)$"
#: The places of a two-by-two table's cells, as the judge's verdict and then the reference's.
_BOTH_NO, _NO_YES, _YES_NO, _BOTH_YES = range(4)


@dataclass(frozen=True, slots=True)
class Dispute:
    """A criterion on which two judges differ. `task` is None where it is pooled over tasks."""

    criterion: str
    task: str | None
    labels: int
    disagreements: int
    #: The disagreements in which the first judge is the more lenient.
    too_lenient: int

    def to_dict(self) -> dict[str, Any]:
        counts = {"labels": self.labels, "disagreements": self.disagreements, "too_lenient": self.too_lenient}
        return stated(criterion=self.criterion, task=self.task, **counts)


@dataclass(frozen=True, slots=True)
class Agreement:
    labels: int
    share: Figure
    #: None where both judges give one and the same verdict throughout.
    kappa: Figure | None

    def to_dict(self) -> dict[str, Any]:
        return stated(labels=self.labels, agreement=self.share, kappa=self.kappa)


def agreement(verdicts: Verdicts, pairs: Sequence[tuple[Column, Column]]) -> Agreement | None:
    """Over the criteria that both of a pair decided. Each counts once, however many pairs decided it."""
    cells = np.zeros((4, verdicts.criteria.height))
    for first, second in pairs:
        cells += 2 * first.met + second.met == np.arange(4)[:, None]
    counted = cells.sum(axis=0) > 0
    if not counted.any():
        return None
    criteria = verdicts.criteria.filter(counted)
    tables = intervals.pool(cells[:, counted] / cells[:, counted].sum(axis=0), criteria["unit"].to_numpy())
    share = intervals.padded_t(tables[_BOTH_NO] + tables[_BOTH_YES], tables.sum(axis=0))
    kappa = kappa_t(tables)
    return Agreement(
        criteria.height,
        _figure(share, criteria),
        None if np.isnan(kappa.value) else _figure(kappa, criteria, floor=-1),
    )


def among(verdicts: Verdicts, people: Sequence[Column]) -> Agreement | None:
    """Three people or more have no first and second, so each pair counts both ways round."""
    pairs = itertools.combinations if len(people) == 2 else itertools.permutations
    return agreement(verdicts, list(pairs(people, 2)))


def kappa_t(tables: Floats) -> StudentT:
    """Cohen's kappa from each unit's two-by-two table, as (4 cells, units), with a jackknife over units.

    Half a pseudo-unit in each cell does what `padded_t`'s do for a rate.
    """
    sizes = tables.sum(axis=0)
    pseudo = (sizes**3).sum() / (sizes**2).sum()
    whole = tables.sum(axis=1, keepdims=True) + pseudo / 2
    centre = _kappa(whole)[0]
    # Half a unit moves kappa half as far as a whole one, and adds half of a whole one's variance.
    variance = ((_kappa(whole - tables) - centre) ** 2).sum()
    variance += 2 * ((_kappa(whole - pseudo / 2 * np.eye(4)) - centre) ** 2).sum()
    effective = whole.sum() ** 2 / ((sizes**2).sum() + 2 * pseudo**2)
    error = np.sqrt(variance * (effective - 1) / effective)
    return StudentT(_kappa(tables.sum(axis=1)), centre, error, np.maximum(effective - 1, 1))


def _kappa(table: Floats) -> Floats:
    no, no_yes, yes_no, yes = table
    by_chance = (no + no_yes) * (no_yes + yes) + (no + yes_no) * (yes_no + yes)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(2 * (no * yes - no_yes * yes_no) / by_chance)


def error_rates(verdicts: Verdicts, judge: Column, reference: Column) -> tuple[Figure | None, Figure | None]:
    """Of the criteria that the reference fails, the share that the judge passes; and the reverse."""
    both, wrong = judge.decided & reference.decided, judge.met != reference.met
    passes = _passes(verdicts, reference)
    return _rate(verdicts, wrong, both & ~passes), _rate(verdicts, wrong, both & passes)


def disputes(verdicts: Verdicts, judge: Column, other: Column) -> tuple[Dispute, ...]:
    """The criteria with most disagreements."""
    differs = judge.met != other.met
    marked = verdicts.criteria.with_columns(
        task=pl.when(pl.col("criterion").str.contains(_TASKS_OWN)).then("task"),
        disagreements=differs,
        too_lenient=differs & _passes(verdicts, judge),
    )
    counts = (
        marked.filter(judge.decided & other.decided)
        .group_by("criterion", "task")
        .agg(pl.len().alias("labels"), pl.sum("disagreements", "too_lenient"))
        .filter(pl.col("disagreements") > 0)
        .sort("disagreements", "labels", "task", "criterion", descending=[True, False, False, False])
    )
    if marked.select("criterion", "task").n_unique() < 2:
        return ()
    return tuple(Dispute(**row) for row in counts.head(MOST_DISPUTES).iter_rows(named=True))


def _passes(verdicts: Verdicts, judge: Column) -> Bools:
    """A penalty is passed when it is not met."""
    return np.asarray((judge.met == 1) != (verdicts.criteria["weight"].to_numpy() < 0))


def _rate(verdicts: Verdicts, events: Bools, counted: Bools) -> Figure | None:
    if not counted.any():
        return None
    criteria = verdicts.criteria.filter(counted)
    terms = np.stack([events[counted], np.ones(criteria.height)])
    return _figure(intervals.padded_t(*intervals.pool(terms, criteria["unit"].to_numpy())), criteria)


def _figure(fit: StudentT, criteria: pl.DataFrame, floor: float = 0) -> Figure:
    low, high = map(tidy, fit.bounds(floor, 1))
    return Figure(tidy(fit.value), low, high, criteria["task"].n_unique(), criteria["row"].n_unique())
