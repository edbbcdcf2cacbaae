"""Sorts trials into tasks once, so that each sum over them is one pass of numpy.

On a million trials that takes a quarter of the time of a polars group-by with twenty aggregates.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from trialbook.analysis.intervals import Floats, Ints


class TaskIndex:
    """The distinct combinations of some columns, in sorted order, and the one that each trial has."""

    def __init__(self, columns: Sequence[pl.Series]) -> None:
        key = np.zeros(len(columns[0]), dtype=np.int64)
        for column in columns:
            places = codes(column)
            key = key * (places.max(initial=0) + 1) + places
        self._task = _without_gaps(key)
        self._size = int(self._task.max(initial=-1)) + 1
        self.trials = np.bincount(self._task, minlength=self._size)
        self.keys = pl.DataFrame(columns)[self._last(np.arange(len(key)))]

    def count(self, values: pl.Series) -> Floats:
        """How many of each task's values are known."""
        return self.sum(values.is_not_null()) if values.has_nulls() else self.trials.astype(np.float64)

    def sum(self, values: pl.Series) -> Floats:
        terms = values.cast(pl.Float64).fill_null(0).to_numpy()
        return np.bincount(self._task, terms, self._size).astype(np.float64, copy=False)

    def max(self, values: pl.Series) -> Floats:
        highest = np.full(self._size, -np.inf)
        np.maximum.at(highest, self._task, values.fill_null(-np.inf).to_numpy())
        return highest

    def within(self, tasks: slice) -> pl.Series:
        """Which trials are those of a range of tasks."""
        return pl.Series((tasks.start <= self._task) & (self._task < tasks.stop))

    def label(self, values: pl.Series) -> tuple[pl.Series, pl.Series]:
        """Each task's value where any of its trials has one, and whether its trials disagree on it."""
        label = values.gather(self._last(np.flatnonzero(values.is_not_null().to_numpy())))
        return label, pl.Series(self.sum(values != label.gather(self._task)) > 0)

    def _last(self, rows: Ints) -> Ints:
        """For each task, the last of these rows that is its own, else any row of its own."""
        last = np.zeros(self._size, dtype=np.int64)
        if len(rows) < len(self._task):
            last[self._task] = np.arange(len(self._task))
        last[self._task[rows]] = rows
        return last


def codes(values: pl.Series) -> Ints:
    """Each value's place among the distinct ones in sorted order, with null last."""
    distinct = values.unique().drop_nulls().sort()
    places = (
        values.cast(pl.Enum(distinct)).to_physical()
        if values.dtype == pl.String
        else values.rank("dense") - 1
    )
    return places.cast(pl.Int64).fill_null(len(distinct)).to_numpy()


def _without_gaps(key: Ints) -> Ints:
    if key.max(initial=0) > 4 * len(key):
        return np.unique(key, return_inverse=True)[1]
    return np.asarray(np.cumsum(np.bincount(key) > 0)[key] - 1, dtype=np.int64)
