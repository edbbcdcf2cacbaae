"""What each trial is worth under one judge's verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from trialbook.analysis import trial_value as worth
from trialbook.analysis.intervals import Floats
from trialbook.analysis.judges.verdicts import Bools, Column, Reference, Verdicts
from trialbook.analysis.outcomes import IS_ERROR, Outcomes, derive
from trialbook.analysis.schemes import Scheme
from trialbook.records.trial import CODE


@dataclass(frozen=True)
class Graded:
    """The trial table as one judge has it. Each array has an entry for every trial."""

    outcomes: Outcomes
    #: The judge was asked about every judged criterion of the trial.
    whole: Bools
    #: It was asked about some, and not all.
    partial: Bools
    #: No judge has a say: the agent failed, or code decides every criterion.
    settled: Bools

    @cached_property
    def covered(self) -> Outcomes:
        """The trials that count in this judge's scores, of the systems that it graded."""
        systems = self.outcomes.frame["system"]
        graded = systems.is_in(systems.filter(self.whole).unique().implode())
        return self.outcomes.where(pl.lit(graded & pl.Series(self.whole | self.settled)))

    @cached_property
    def failed(self) -> Bools:
        return np.asarray(self.outcomes.frame.select(IS_ERROR).to_series().to_numpy())

    def values(self, scheme: Scheme) -> Floats:
        """NaN for a trial that the judge did not grade, or that the scheme does not count."""
        values = self.outcomes.frame.select(worth.earned(scheme)).to_series().to_numpy()
        return np.where(self.whole | self.settled, values, np.nan)

    def verdict_values(self, scheme: Scheme) -> Floats:
        """The same, only where the judge's verdicts decide the value."""
        return np.where(self.whole & ~self.failed, self.values(scheme), np.nan)


class Grading:
    """Lays any judge's verdicts over the trials. What code decided holds wherever the judge is silent."""

    def __init__(self, trials: pl.DataFrame, verdicts: Verdicts, models: Sequence[str]) -> None:
        self.trials, self._verdicts = trials, verdicts
        nobody = Column(np.full(len(verdicts.rows), np.nan), np.zeros(len(verdicts.rows), dtype=bool))
        self._code = verdicts.columns.get(CODE, nobody)
        judges = models or [name for name in verdicts.columns if name != CODE]
        self._judged = np.any([nobody.asked, *(verdicts.columns[name].asked for name in judges)], axis=0)
        # A trial that no judge has seen yet is not settled by its checks alone.
        seen = pl.col("seen")
        unsettled = seen | (seen.any().over("task") & (pl.col("status") == "ok"))
        marked = trials.select("task", "status", seen=pl.Series(self._any(self._judged)))
        self.settled: Bools = ~marked.select(unsettled).to_series().to_numpy()

    def under(self, judge: Column) -> Graded:
        asked = self._any(judge.asked & self._judged)
        whole = asked & ~self._any(self._judged & ~judge.asked & ~self._code.asked)
        met = pl.Series(np.where(judge.asked, judge.met, self._code.met), nan_to_null=True).cast(pl.Boolean)
        rubrics = (
            self._verdicts.criteria.with_columns(met=met)
            .filter(judge.asked | self._code.asked)
            .group_by("row")
            .agg(criteria=pl.struct("weight", "met", "gate"))
        )
        # Another judge's failure is not this one's.
        again = pl.lit(pl.Series(whole)) & (pl.col("status") == "grader_error")
        frame = (
            self.trials.drop("criteria")
            .with_columns(
                row=pl.int_range(pl.len()), status=pl.when(again).then(pl.lit("ok")).otherwise("status")
            )
            .join(rubrics, on="row", how="left", maintain_order="left")
        )
        return Graded(derive(frame), whole, asked & ~whole, self.settled)

    def under_reference(self, column: Column) -> Graded:
        """A person who skips a criterion has not labelled it, which is not a failure."""
        return self.under(replace(column, asked=column.decided))

    def reference_values(self, reference: Reference, scheme: Scheme) -> Floats:
        """A trial on which the people are tied is worth the mean of what each of them makes of it."""
        values = self.under_reference(reference.column).verdict_values(scheme)
        if not (tied := self._any(reference.ties)).any():
            return values
        majority, ties = reference.column.met, reference.ties
        views = (np.where(ties, self._verdicts.columns[name].met, majority) for name in reference.members)
        each = np.stack([self.under(Column(met, ~np.isnan(met))).verdict_values(scheme) for met in views])
        with np.errstate(invalid="ignore"):
            return np.where(tied, np.nansum(each, axis=0) / (~np.isnan(each)).sum(axis=0), values)

    def _any(self, criteria: Bools) -> Bools:
        """The trials that have any of these criteria."""
        return np.bincount(self._verdicts.rows[criteria], minlength=self.trials.height) > 0
