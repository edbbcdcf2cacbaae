"""How far two judges agree: on single verdicts, on each system's score, and on the order of the systems."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from trialbook.analysis import comparison, intervals
from trialbook.analysis.counting import count
from trialbook.analysis.figures import Figure, stated, tidy
from trialbook.analysis.intervals import Floats, StudentT
from trialbook.analysis.judges import ratings
from trialbook.analysis.judges.ratings import RatingAgreement
from trialbook.analysis.judges.verdicts import Bools, Column, Graded, Verdicts
from trialbook.analysis.outcomes import CRITERION
from trialbook.analysis.schemes import Scheme
from trialbook.analysis.tally import shared_tasks
from trialbook.records import rules

MOST_DISPUTES = 10
#: An id that is only a running number, such as `R0` or `judge-2`, or that names a kind of check, means
#: something different in each task. Such criteria are not pooled over tasks.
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
    #: None where no criterion has a score from both.
    ratings: RatingAgreement | None = None

    def to_dict(self) -> dict[str, Any]:
        of_scores = self.ratings.to_dict() if self.ratings else {}
        return stated(labels=self.labels, agreement=self.share, kappa=self.kappa) | of_scores


@dataclass(frozen=True, slots=True)
class SystemScores:
    system: str
    #: The score under each judge that graded the system.
    scores: dict[str, Figure]

    def to_dict(self) -> dict[str, Any]:
        return stated(system=self.system, scores=self.scores)


@dataclass(frozen=True, slots=True)
class Flip:
    """`ahead` leads `behind` under the first judge, and trails it under the second."""

    ahead: str
    behind: str
    #: `ahead` minus `behind`, under each judge.
    gaps: dict[str, Figure]

    def to_dict(self) -> dict[str, Any]:
        return stated(ahead=self.ahead, behind=self.behind, gaps=self.gaps)


@dataclass(frozen=True, slots=True)
class Order:
    """How alike two judges order the systems, on the trials that both graded and the tasks that all share."""

    systems: int
    tasks: int
    #: Kendall's tau-b. None where one judge ties all systems.
    tau: float | None
    flips: tuple[Flip, ...]

    def to_dict(self) -> dict[str, Any]:
        flips = [flip.to_dict() for flip in self.flips]
        return stated(systems=self.systems, tasks=self.tasks, kendall_tau=self.tau, flips=flips)


def agreement(verdicts: Verdicts, pairs: Sequence[tuple[Column, Column]]) -> Agreement | None:
    """Agreement on the criteria that both of a pair decided. Each counts once, however many pairs did."""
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
        _on_scores(verdicts, pairs),
    )


def _on_scores(verdicts: Verdicts, pairs: Sequence[tuple[Column, Column]]) -> RatingAgreement | None:
    sign = np.where(verdicts.criteria["weight"].to_numpy() < 0, -1.0, 1.0)
    each = [
        np.where(np.isnan(first.score + second.score), 0, ratings.terms_of(first.score, second.score, sign))
        for first, second in pairs
        if first.score is not None and second.score is not None
    ]
    if not each or not (counted := (terms := np.sum(each, axis=0))[0] > 0).any():
        return None
    criteria = verdicts.criteria.filter(counted)
    sums = intervals.pool(terms[:, counted] / terms[0, counted], criteria["unit"].to_numpy())
    gap, kappa, bias = ratings.fits(sums)
    return RatingAgreement(
        criteria.height,
        _figure(gap, criteria),
        None if np.isnan(kappa.value) else _figure(kappa, criteria, floor=-1),
        _figure(bias, criteria, floor=-1),
    )


def among(verdicts: Verdicts, people: Sequence[Column]) -> Agreement | None:
    """Agreement among people. With three or more, each pair counts in both orders."""
    pairs = itertools.combinations if len(people) == 2 else itertools.permutations
    found = agreement(verdicts, list(pairs(people, 2)))
    return replace(found, ratings=replace(found.ratings, bias=None)) if found and found.ratings else found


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


def scores_by_judge(judges: Mapping[str, Graded], scheme: Scheme) -> tuple[SystemScores, ...]:
    """Each system's score under each judge, ordered best first by the first judge."""
    found: dict[str, dict[str, Figure]] = {}
    for judge, graded in judges.items():
        figures = {name: f for name, tally in count(graded.covered, scheme).items() if (f := tally.figure())}
        for system in sorted(figures, key=lambda name: -figures[name].value):
            found.setdefault(system, {})[judge] = figures[system]
    return tuple(SystemScores(system, figures) for system, figures in found.items())


def rank_agreement(judges: Mapping[str, Graded], scheme: Scheme) -> Order | None:
    """How alike two judges rank the systems. None where no two systems have a task in common."""
    one, other = (graded.covered for graded in judges.values())
    if len(one.systems) < 2:
        return None
    both = pl.col("row").is_in(one.frame["row"].implode()) & pl.col("row").is_in(other.frame["row"].implode())
    first, second = (count(outcomes.where(both), scheme) for outcomes in (one, other))
    systems = [name for name in first if len(first[name]) and len(second[name])]
    if len(systems) < 2:
        return None
    shared = shared_tasks(each[name] for each in (first, second) for name in systems)
    sides = [
        {name: each[name].on(shared) if len(each[name]) > len(shared) else each[name] for name in systems}
        for each in (first, second)
    ]
    values = [{name: v for name in systems if (v := side[name].value()) is not None} for side in sides]
    if any(len(each) < len(systems) for each in values):
        return None
    one_leads, other_leads = (np.sign(np.subtract.outer(*[[*each.values()]] * 2)) for each in values)
    untied = np.count_nonzero(one_leads) * np.count_nonzero(other_leads)
    tau = tidy((one_leads * other_leads).sum() / math.sqrt(untied)) if untied else None
    flipped = np.argwhere((one_leads > 0) & (other_leads < 0)).tolist()
    gaps = zip(*(comparison.differences([*side.values()], flipped) for side in sides), strict=True)
    flips = (
        Flip(
            systems[ahead],
            systems[behind],
            {judge: gap.change for judge, gap in zip(judges, each, strict=True) if gap},
        )
        for (ahead, behind), each in zip(flipped, gaps, strict=True)
    )
    return Order(len(systems), len(shared), tau, tuple(flips))


def kappa_t(tables: Floats) -> StudentT:
    """Cohen's kappa from each unit's two-by-two table, as (4 cells, units)."""
    return ratings.jackknife_t(_kappa, tables, tables.sum(axis=0), np.eye(4))


def _kappa(table: Floats) -> Floats:
    no, no_yes, yes_no, yes = table
    by_chance = (no + no_yes) * (no_yes + yes) + (no + yes_no) * (yes_no + yes)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(2 * (no * yes - no_yes * yes_no) / by_chance)


def _passes(verdicts: Verdicts, judge: Column) -> Bools:
    """A penalty is passed when it is not met."""
    criteria = verdicts.criteria.with_columns(met=judge.met == 1)
    return np.asarray(criteria.select(rules.satisfied(CRITERION)).to_series().to_numpy())


def _rate(verdicts: Verdicts, events: Bools, counted: Bools) -> Figure | None:
    if not counted.any():
        return None
    criteria = verdicts.criteria.filter(counted)
    terms = np.stack([events[counted], np.ones(criteria.height)])
    return _figure(intervals.padded_t(*intervals.pool(terms, criteria["unit"].to_numpy())), criteria)


def _figure(fit: StudentT, criteria: pl.DataFrame, floor: float = 0) -> Figure:
    low, high = map(tidy, fit.bounds(floor, 1))
    return Figure(tidy(fit.value), low, high, criteria["task"].n_unique(), criteria["row"].n_unique())
