"""Each system's score as the reference would give it, from a judge's verdicts and a random sample of labels.

This is prediction-powered inference with power tuning (PPI++, by Angelopoulos, Duchi and Zrnic), for
weighted trials in clusters. The judge predicts each trial's value, and the sample measures its mean error.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from trialbook.analysis.counting import codes, count
from trialbook.analysis.figures import Figure, stated, tidy
from trialbook.analysis.intervals import Floats, Ints, StudentT, critical_value
from trialbook.analysis.judges.verdicts import Bools, Graded, units_of
from trialbook.analysis.schemes import Scheme

#: Half a pseudo-unit for each way in which a judge and the reference can call a trial 0 or 1. So a judge
#: that made no error in a small sample is not taken to be flawless.
_PSEUDO_JUDGE, _PSEUDO_TRUTH = np.array([0.0, 0.0, 1.0, 1.0]), np.array([0.0, 1.0, 0.0, 1.0])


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


@dataclass(frozen=True)
class Sample:
    """One system's trials. At least one of them is labelled, and all have a weight above 0."""

    #: The judge's value of each trial.
    judged: Floats
    #: The reference's, or NaN.
    truth: Floats
    weight: Floats
    unit: Ints
    #: Trials in which no judge has a say. Their value is known, and no sample is drawn from them.
    settled: Bools

    @cached_property
    def labelled(self) -> Bools:
        return ~np.isnan(self.truth) & ~self.settled

    @cached_property
    def slope(self) -> float:
        """How far the judge is believed: PPI++'s λ, over the share of trials that are not labelled."""
        judged, weight = self.judged[~self.settled], self.weight[~self.settled]
        held = self.weight[self.labelled]
        unlabelled = 1 - held.sum() / weight.sum()
        if unlabelled < 1e-12 or np.ptp(judged) < 1e-12:
            return 0.0
        pair = self.truth[self.labelled], self.judged[self.labelled]
        together = np.cov(*pair, ddof=0, aweights=held)[0, 1]
        return float(np.clip(together / np.cov(judged, aweights=weight), 0, 1 / unlabelled))

    @cached_property
    def share(self) -> float:
        """The share of the score that rests on a judge."""
        return float(self.weight[~self.settled].sum() / self.weight.sum())

    def corrected(self, slope: float | None = None) -> StudentT:
        """With a slope of 0, the labels alone. With every trial labelled, this is `padded_t` of them."""
        return self._tuned if slope is None else self._fit(slope)

    @cached_property
    def _tuned(self) -> StudentT:
        return self._fit(self.slope)

    def _fit(self, slope: float) -> StudentT:
        errors = _Mean(
            (self.truth - slope * self.judged)[self.labelled],
            self.weight[self.labelled],
            self.unit[self.labelled],
            _PSEUDO_TRUTH - slope * _PSEUDO_JUDGE,
        )
        predicted = np.where(self.settled, self.judged, slope * self.judged + errors.centre)
        overall = _Mean(predicted, self.weight, self.unit, slope * _PSEUDO_JUDGE + errors.centre)
        pulls = overall.pulls.copy()
        pulls[np.searchsorted(overall.units, errors.units)] += self.share * errors.pulls
        variance = (pulls**2).sum() + (
            (overall.pseudo_pulls + self.share * errors.pseudo_pulls) ** 2
        ).sum() / 2
        value = np.clip(overall.value + self.share * (errors.value - errors.centre), 0, 1)
        freedom = max(errors.effective - 1 - (slope > 0), 1)
        return StudentT(*map(np.asarray, (value, overall.centre, np.sqrt(variance), freedom)))

    def widths(self, labels: Ints) -> Floats:
        """The interval's likely width with this many trials labelled.

        Only the variance that comes from sampling labels shrinks. The rest comes from sampling tasks.
        """
        fit, have, most = self.corrected(), int(self.labelled.sum()), int((~self.settled).sum())
        now = float(fit.error) ** 2
        errors = (self.truth - self.slope * self.judged)[self.labelled]
        weight = self.weight[self.labelled]
        pseudo = _PSEUDO_TRUTH - self.slope * _PSEUDO_JUDGE
        unit = self.unit[self.labelled]
        # Further labels are taken to be drawn as these were: task by task, or trial by trial.
        by_task = np.isin(self.unit[~self.settled], unit).sum() == have
        apart = _Mean(errors, weight, unit if by_task else np.arange(have), pseudo)
        of_labels = self.share**2 * ((apart.pulls**2).sum() + (apart.pseudo_pulls**2).sum() / 2)
        predicted = np.where(self.settled, self.judged, self.slope * self.judged + apart.value)
        of_judge = (_Mean(predicted, self.weight, self.unit, pseudo).pulls ** 2).sum()
        floor = min(now, max(now - of_labels * (1 - have / most), of_judge + of_labels * have / most))
        left = (1 / labels - 1 / most) / (1 / have - 1 / most) if most > have else np.ones(len(labels))
        freedom = np.minimum(fit.freedom * labels / have, len(np.unique(self.unit)) + 1)
        margin = critical_value(freedom) * np.sqrt(floor + (now - floor) * left)
        return np.asarray(np.minimum(fit.centre + margin, 1) - np.maximum(fit.centre - margin, 0))

    def more_labels(self, width: float) -> tuple[int | None, float]:
        """How many more trials to label for that width, if any number will do; and the width with all."""
        have, most = int(self.labelled.sum()), int((~self.settled).sum())
        labels = np.unique(np.geomspace(have, most, 1000).round().astype(np.int64))
        widths = self.widths(labels)
        enough = labels[widths <= width]
        return (int(enough[0]) - have if len(enough) else None), float(widths[-1])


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
    tallies, task = count(graded.covered, scheme), codes(frame["task"])
    for (system,), own in trials.group_by("system"):
        rows, weight = own["row"].to_numpy(), own["weight"].to_numpy()
        settled, known = graded.settled[rows], (predicts & ~np.isnan(judged))[rows]
        uncorrected = tallies[system].figure() if system in tallies else None
        if not (uncorrected and (known & ~settled).any() and (~np.isnan(truth[rows]) & ~settled).any()):
            continue
        values = np.where(known, judged[rows], judged[rows][known & ~settled].mean())
        sample = Sample(values, truth[rows], weight / weight.max(), own["unit"].to_numpy(), settled)
        labelled, (more, narrowest) = int(sample.labelled.sum()), sample.more_labels(width)
        alone = figure_of(sample.corrected(slope=0.0), task[rows][sample.labelled | settled])
        corrected = figure_of(sample.corrected(), task[rows])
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


def figure_of(fit: StudentT, task: Ints) -> Figure:
    """`task` numbers the task of each trial that the figure rests on."""
    low, high = map(tidy, fit.bounds(0, 1))
    return Figure(tidy(fit.value), low, high, int(np.count_nonzero(np.bincount(task))), len(task))


class _Mean:
    """A weighted mean, padded as `padded_t` pads it, and how far each unit pulls it."""

    def __init__(self, values: Floats, weight: Floats, unit: Ints, pseudo_values: Floats) -> None:
        self.units = np.flatnonzero(np.bincount(unit))
        earned, weight = (
            np.bincount(unit, terms)[self.units].astype(float) for terms in (values * weight, weight)
        )
        pseudo = (weight * weight) @ weight / (weight @ weight)
        whole = weight.sum() + 2 * pseudo
        self.value = float(earned.sum() / weight.sum())
        self.centre = float((earned.sum() + pseudo * pseudo_values.sum() / 2) / whole)
        self.pulls = (earned - self.centre * weight) / np.sqrt(whole * (whole - weight))
        self.pseudo_pulls = pseudo * (pseudo_values - self.centre) / np.sqrt(whole * (whole - pseudo))
        self.effective = float(whole**2 / ((weight**2).sum() + 2 * pseudo**2))
