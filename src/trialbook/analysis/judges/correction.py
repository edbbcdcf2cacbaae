"""A judge's score, corrected by a random sample of the reference's labels.

This is prediction-powered inference with power tuning (PPI++, by Angelopoulos, Duchi and Zrnic), for
weighted trials in clusters. The judge predicts each trial's value, and the sample measures its mean error.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trialbook.analysis import intervals
from trialbook.analysis.intervals import Floats, Ints, StudentT
from trialbook.analysis.judges.verdicts import Bools
from trialbook.analysis.student import critical_value

#: Half a pseudo-unit for each way in which a judge and the reference can call a trial 0 or 1. So a judge
#: that made no error in a small sample is not taken to be flawless.
_PSEUDO_JUDGE, _PSEUDO_TRUTH = np.array([0.0, 0.0, 1.0, 1.0]), np.array([0.0, 1.0, 0.0, 1.0])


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
        slope = self.slope if slope is None else slope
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


class _Mean:
    """A weighted mean, padded as `padded_t` pads it, and how far each unit pulls it."""

    def __init__(self, values: Floats, weight: Floats, unit: Ints, pseudo_values: Floats) -> None:
        earned, weight = intervals.pool(np.stack([values * weight, weight]), unit)
        pseudo = (weight**3).sum() / (weight**2).sum()
        whole = weight.sum() + 2 * pseudo
        self.units = np.unique(unit)
        self.value = float(earned.sum() / weight.sum())
        self.centre = float((earned.sum() + pseudo * pseudo_values.sum() / 2) / whole)
        self.pulls = (earned - self.centre * weight) / np.sqrt(whole * (whole - weight))
        self.pseudo_pulls = pseudo * (pseudo_values - self.centre) / np.sqrt(whole * (whole - pseudo))
        self.effective = float(whole**2 / ((weight**2).sum() + 2 * pseudo**2))
