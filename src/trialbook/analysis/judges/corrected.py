"""Each system's score as the reference would give it, from a judge's verdicts and a sample of labels."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from trialbook.analysis.counting import count
from trialbook.analysis.figures import Figure, stated, tidy
from trialbook.analysis.intervals import Floats, StudentT
from trialbook.analysis.judges.correction import Sample
from trialbook.analysis.judges.values import Graded
from trialbook.analysis.judges.verdicts import units_of
from trialbook.analysis.schemes import Scheme


@dataclass(frozen=True, slots=True)
class Corrected:
    system: str
    judge: str
    #: How many trials the reference labelled in full.
    labelled: int
    uncorrected: Figure
    labels_alone: Figure
    corrected: Figure
    #: How many more trials to label for the wanted width. None where labelling them all is not enough.
    more_labels: int | None
    #: The interval's likely width with every trial labelled.
    narrowest: float

    def to_dict(self) -> dict[str, Any]:
        return stated(
            system=self.system,
            judge=self.judge,
            labelled_trials=self.labelled,
            uncorrected=self.uncorrected,
            labels_alone=self.labels_alone,
            corrected=self.corrected,
            more_labels=self.more_labels,
            narrowest_width=self.narrowest,
        )


def of_one_trial(scheme: Scheme) -> Scheme:
    """Labels of single trials can correct a mean, and say nothing of a task's best try or of all k."""
    if scheme.repeats == "mean":
        return scheme
    return replace(scheme, name="pass@1" if scheme.value == "pass" else scheme.value, repeats="mean", k=None)


def corrections(
    judges: Mapping[str, Graded], truth: Floats, scheme: Scheme, width: float
) -> tuple[Corrected, ...]:
    found = [each for name, graded in judges.items() for each in _by(name, graded, truth, scheme, width)]
    return tuple(sorted(found, key=lambda each: each.system))


def _by(judge: str, graded: Graded, truth: Floats, scheme: Scheme, width: float) -> Iterator[Corrected]:
    frame, judged = graded.outcomes.frame, graded.values(scheme)
    # A judge's failure says nothing of what the reference would give. The trial stays in, with no prediction.
    predicts = graded.settled | (graded.whole & ~graded.failed)
    counts = ~np.isnan(judged) | ~graded.settled
    trials = frame.select("system", "task", "domain", "weight", "row", unit=units_of(frame)).filter(counts)
    trials = trials.with_columns(weight=_weights(scheme)).filter(pl.col("weight") > 0)
    tallies = count(graded.covered, scheme)
    for (system,), own in trials.group_by("system"):
        rows, weight = own["row"].to_numpy(), own["weight"].to_numpy()
        settled, known = graded.settled[rows], (predicts & ~np.isnan(judged))[rows]
        uncorrected = tallies[system].figure() if system in tallies else None
        if not (uncorrected and (known & ~settled).any() and (~np.isnan(truth[rows]) & ~settled).any()):
            continue
        values = np.where(known, judged[rows], judged[rows][known & ~settled].mean())
        sample = Sample(values, truth[rows], weight / weight.max(), own["unit"].to_numpy(), settled)
        labelled, (more, narrowest) = int(sample.labelled.sum()), sample.more_labels(width)
        alone = _figure(sample.corrected(slope=0.0), own.filter(sample.labelled | settled))
        corrected = _figure(sample.corrected(), own)
        yield Corrected(system, judge, labelled, uncorrected, alone, corrected, more, tidy(narrowest))


def _weights(scheme: Scheme) -> pl.Expr:
    """Each trial's part in its system's score."""
    of_task = 1 / pl.len().over("system", "task")
    match scheme.weighting:
        case "trial":
            return pl.lit(1.0)
        case "weight":
            return of_task * _of_task("weight")
        case "domain":
            return of_task / pl.col("task").n_unique().over("system", _of_task("domain"))
    return of_task


def _of_task(column: str) -> pl.Expr:
    return pl.coalesce(pl.col(column).min().over("system", "task"), pl.col(column).min().over("task"))


def _figure(fit: StudentT, trials: pl.DataFrame) -> Figure:
    low, high = map(tidy, fit.bounds(0, 1))
    return Figure(tidy(fit.value), low, high, trials["task"].n_unique(), trials.height)
