"""The label table as a grid: a row for each criterion of each trial, and a column for each judge."""

import fnmatch
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trialbook.analysis.intervals import Floats, Ints
from trialbook.analysis.task_index import codes
from trialbook.records import trial
from trialbook.records.errors import TrialbookError, suggest
from trialbook.records.trial import PANEL

Bools = NDArray[np.bool_]

HUMAN = "human"
TRIAL = ("system", "task", "trial")


@dataclass(frozen=True, slots=True)
class Column:
    """One judge's verdicts on the grid's rows."""

    #: 1, 0, or NaN for no verdict.
    met: Floats
    #: Where the judge was asked. It failed where it was asked and gave no verdict.
    asked: Bools

    @property
    def decided(self) -> Bools:
        return ~np.isnan(self.met)


@dataclass(frozen=True, slots=True)
class Verdicts:
    #: `row` (the trial's place in the trial table), `task`, `unit`, `criterion`, `weight` and `gate`.
    criteria: pl.DataFrame
    columns: dict[str, Column]
    #: The name of the column that holds a panel's majority, if one does.
    panel: str | None = None

    @property
    def rows(self) -> Ints:
        return self.criteria["row"].to_numpy()

    def with_panel(self, members: Sequence[str]) -> "Verdicts":
        """With these judges' majority as one more. As in a book, over half of the whole panel must agree."""
        if len(members) < 2 or PANEL in self.columns or not self.columns.keys() >= set(members):
            return self
        yes, no = _votes([self.columns[name] for name in members])
        asked = np.all([self.columns[name].asked for name in members], axis=0)
        met = np.select([2 * yes > len(members), 2 * no > len(members)], [1.0, 0.0], np.nan)
        return replace(self, columns={PANEL: Column(met, asked), **self.columns}, panel=PANEL)


@dataclass(frozen=True, slots=True)
class Reference:
    """Whose verdicts are taken to be right: one judge, or the majority of several."""

    name: str
    members: tuple[str, ...]
    #: Asked where any member decided, so that a tie is asked and has no verdict.
    column: Column

    @property
    def ties(self) -> Bools:
        return self.column.asked & ~self.column.decided


def is_person(judge: str) -> bool:
    """In any letter case, since label tables are written by hand."""
    return trial.is_person(judge.lower())


def units_of(trials: pl.DataFrame) -> Ints:
    """What is taken to be independent: each trial's cluster, else its task."""
    cluster = pl.col("cluster").min().over("task")
    return codes(trials.select(pl.coalesce("c" + cluster, "t" + pl.col("task"))).to_series())


def grid(labels: pl.DataFrame, trials: pl.DataFrame) -> Verdicts:
    """The labels of these trials. Judges keep the order in which they first appear."""
    keys = trials.select(*TRIAL, row=pl.int_range(pl.len()), unit=units_of(trials))
    labels = labels.join(keys, on=TRIAL, maintain_order="left")
    place = labels["row"].to_numpy() * (labels.height + 1) + codes(labels["criterion"])
    labels = labels.with_columns(place=np.unique(place, return_inverse=True)[1])
    # A sheet of people's labels need not repeat the rubric, so the default gives way to what is stated.
    weight = pl.col("weight").filter(pl.col("weight") != 1).first().fill_null(1.0)
    by_place = labels.group_by("place").agg(
        pl.first("row", "task", "unit", "criterion"), weight, pl.col("gate").any()
    )
    columns = {
        str(judge): _column(own, by_place.height)
        for (judge,), own in labels.group_by("judge", maintain_order=True)
    }
    return Verdicts(by_place.sort("place").drop("place"), columns)


def _column(labels: pl.DataFrame, size: int) -> Column:
    decided = labels.drop_nulls("met")
    clashes = decided.unique(["place", "met"]).filter(pl.col("place").is_duplicated())
    if clashes.height:
        row = clashes.sort("place").row(0, named=True)
        raise TrialbookError(
            f"'{row['judge']}' has two different verdicts on criterion '{row['criterion']}' of task "
            f"'{row['task']}' (system '{row['system']}', trial {row['trial']}). Delete one, or name the "
            "judges apart, as in human:ann and human:bo."
        )
    met, asked = np.full(size, np.nan), np.zeros(size, dtype=bool)
    met[decided["place"].to_numpy()] = decided["met"].to_numpy()
    asked[labels["place"].to_numpy()] = True
    return Column(met, asked)


def find_reference(verdicts: Verdicts, wanted: str | None) -> Reference | None:
    """The named judge, or those that fit a glob. `human` stands for all people, and is the default."""
    judges = [name for name, column in verdicts.columns.items() if column.decided.any()]
    name = HUMAN if wanted is None else wanted
    if name.lower() == HUMAN:
        members = [judge for judge in judges if is_person(judge)]
    else:
        members = [name] if name in judges else fnmatch.filter(judges, name)
    if not members:
        if wanted is None:
            return None
        how = " `trialbook label BOOK` collects people's labels." if name.lower() == HUMAN else ""
        raise TrialbookError(f"--reference: no verdict is by '{name}'. {suggest(name, judges)}{how}")
    yes, no = _votes([verdicts.columns[member] for member in members])
    met = np.select([yes > no, no > yes], [1.0, 0.0], np.nan)
    return Reference(name, tuple(members), Column(met, yes + no > 0))


def _votes(columns: Sequence[Column]) -> tuple[Ints, Ints]:
    met = np.stack([column.met for column in columns])
    return (met == 1).sum(axis=0), (met == 0).sum(axis=0)
