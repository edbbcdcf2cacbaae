"""The third choice of a scheme: how one system's tasks combine into a figure."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trialbook.analysis import drawn, intervals
from trialbook.analysis.figures import Figure, tidy
from trialbook.analysis.intervals import Floats, Ints
from trialbook.analysis.schemes import Scheme


@dataclass(frozen=True, slots=True)
class Tally:
    """One system's tasks under one scheme, sorted by id. A task's value is `earned / size`."""

    scheme: Scheme
    #: `task`, `trials`, and whatever else the scheme needs to know of a task, such as `domain`.
    labels: pl.DataFrame
    #: `task`, `trial`, `value` and the place in the draw of all the system's trials, of kept tasks or not.
    each_trial: Callable[[], pl.DataFrame]
    trials: Floats
    earned: Floats
    size: Floats
    #: What the trials earned before the rule for repeats was applied.
    total: Floats
    #: The sum of the trials' squared values, where the scheme takes their mean.
    squares: Floats | None = None
    left_out: int = 0

    def __len__(self) -> int:
        return len(self.trials)

    @property
    def tasks(self) -> pl.Series:
        return self.labels["task"]

    @property
    def values(self) -> Floats:
        return self.earned / np.where(self.size > 0, self.size, np.nan)

    @property
    def clusters(self) -> Ints | None:
        return self.labels["cluster_code"].to_numpy() if "cluster_code" in self.labels.columns else None

    @property
    def drawn(self) -> bool:
        """Whether its run was free to stop early, which makes ordinary intervals too narrow."""
        return "drawn" in self.labels.columns and self.labels["drawn"].any()

    def keep(self, wanted: NDArray[np.bool_]) -> "Tally":
        if wanted.all():
            return self
        return replace(
            self,
            labels=self.labels.filter(wanted),
            trials=self.trials[wanted],
            earned=self.earned[wanted],
            size=self.size[wanted],
            total=self.total[wanted],
            squares=None if self.squares is None else self.squares[wanted],
            left_out=self.left_out + int((~wanted).sum()),
        )

    def on(self, tasks: pl.Series) -> "Tally":
        return self.keep(self.tasks.is_in(tasks.implode()).to_numpy())

    def one_try(self) -> "Tally":
        """The mean on the same tasks, which stands beside a best-of figure."""
        return replace(self, scheme=replace(self.scheme, repeats="mean", k=None), earned=self.total)

    def mean_beside(self) -> Figure | None:
        return self.one_try().figure() if self.scheme.is_best_of else None

    def weights(self) -> Floats:
        match self.scheme.weighting:
            case "trial":
                return self.size
            case "weight":
                weights: Floats = self.labels["weight"].to_numpy()
                # Scaled, so that squaring them can neither overflow nor vanish.
                return weights / float(weights.max(initial=0) or 1)
            case "domain":
                domain = self.labels["domain_code"].to_numpy()
                return np.asarray(1 / np.bincount(domain)[domain], dtype=np.float64)
        return np.ones(len(self))

    def units(self, clusters: Ints | None) -> tuple[Floats, Floats]:
        """(earned, weight) of each task, or of each cluster where there are any."""
        weight = self.weights()
        earned = self.earned if self.scheme.weighting == "trial" else self.earned / self.size * weight
        if clusters is None:
            return earned, weight
        return intervals.pool(earned, clusters), intervals.pool(weight, clusters)

    def value(self) -> float | None:
        earned, weight = self.units(None)
        return tidy(earned.sum() / weight.sum()) if weight.any() else None

    def figure(self) -> Figure | None:
        earned, weight = self.units(self.clusters)
        if not weight.any():
            return None
        value, low, high = tidy(earned.sum() / weight.sum()), None, None
        if self.drawn and drawn.can_bet_on(self.scheme):
            low, high = map(tidy, drawn.bounds(self, value))
        elif self.scheme.unit == "rate":
            low, high = map(tidy, self.fit().bounds(0, 1))
        elif np.count_nonzero(weight) > 1:
            wider = intervals.widening(len(weight)) if self.drawn else 1.0
            low, high = map(tidy, intervals.bootstrap_t(earned, weight, wider))
        trials = int(self.trials.sum())
        return Figure(value, low, high, len(self), trials, self.scheme.unit, self.left_out, self.drawn)

    def fit(self) -> intervals.StudentT:
        earned, weight = self.units(self.clusters)
        fit = intervals.padded_t(earned, weight)
        return fit.at_any_stop(len(weight)) if self.drawn else fit

    def variances(self) -> Floats:
        """The variance between each task's trials. NaN for a task with one trial."""
        assert self.squares is not None
        scatter = np.maximum(self.squares - self.earned**2 / self.trials, 0)
        return scatter / np.where(self.trials > 1, self.trials - 1, np.nan)


def shared_tasks(tallies: Iterable[Tally]) -> pl.Series:
    """The tasks that every one of the tallies covers."""
    first, *others = (tally.tasks for tally in tallies)
    for tasks in others:
        if not first.equals(tasks):
            first = first.filter(first.is_in(tasks.implode()))
    return first
