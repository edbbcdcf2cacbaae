"""The paired difference between two systems, on the tasks that both have."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from trialbook.analysis import drawn, intervals
from trialbook.analysis.figures import Figure, tidy
from trialbook.analysis.tally import Tally, shared_tasks

Verdict = Literal["better", "worse", "undecided"]


@dataclass(frozen=True, slots=True)
class Difference:
    """Candidate minus baseline. The verdict is decided exactly when the interval excludes 0 and p < 0.05."""

    change: Figure
    p_value: float
    verdict: Verdict

    def to_dict(self) -> dict[str, Any]:
        change = self.change
        difference = {"value": change.value, "low": change.low, "high": change.high}
        return {
            "difference": difference,
            "p_value": self.p_value,
            "tasks": change.tasks,
            "verdict": self.verdict,
            **({"any_stop": True} if change.any_stop else {}),
        }


@dataclass(frozen=True, slots=True)
class TaskChange:
    task: str
    baseline: float
    candidate: float

    def to_dict(self) -> dict[str, Any]:
        return {"task": self.task, "baseline": self.baseline, "candidate": self.candidate}


def aligned(baseline: Tally, candidate: Tally) -> tuple[Tally, Tally]:
    shared = shared_tasks([baseline, candidate])
    return baseline.on(shared), candidate.on(shared)


def difference(baseline: Tally, candidate: Tally) -> Difference | None:
    """None where the two share no task that counts."""
    baseline, candidate = aligned(baseline, candidate)
    clusters = candidate.clusters if baseline.clusters is None else baseline.clusters
    before, after = baseline.units(clusters), candidate.units(clusters)
    if not (before[1].any() and after[1].any()):
        return None
    scheme, bounded = candidate.scheme, candidate.scheme.unit == "rate"
    fit = intervals.paired_t(before, after, intervals.RATE_DIFFERENCE if bounded else intervals.UNPADDED)
    value, trials = tidy(fit.value), int(baseline.trials.sum() + candidate.trials.sum())
    if not bounded and min(np.count_nonzero(before[1]), np.count_nonzero(after[1])) < 2:
        return Difference(Figure(value, None, None, len(baseline), trials, scheme.unit), 1.0, "undecided")
    any_stop = baseline.drawn or candidate.drawn
    if any_stop and drawn.can_bet_on(scheme):
        low, high, p_value = map(tidy, drawn.paired(baseline, candidate, value))
    else:
        fit = fit.at_any_stop(len(before[1])) if any_stop else fit
        low, high, p_value = map(tidy, (*(fit.bounds(-1, 1) if bounded else fit.bounds()), fit.p_value()))
    verdict: Verdict = "undecided"
    if low > 0 or high < 0:
        verdict = "better" if (low > 0) == scheme.higher_is_better else "worse"
    change = Figure(value, low, high, len(baseline), trials, scheme.unit, any_stop=any_stop)
    return Difference(change, p_value, verdict)


def task_changes(baseline: Tally, candidate: Tally) -> tuple[list[TaskChange], list[TaskChange]]:
    """The tasks that got better and those that got worse, largest change first."""
    baseline, candidate = aligned(baseline, candidate)
    before, after = baseline.values, candidate.values
    gain = np.round(after - before, 12) * (1 if candidate.scheme.higher_is_better else -1)
    order = np.argsort(-np.abs(gain), kind="stable")
    tasks = baseline.tasks.to_list()
    better, worse = (
        [TaskChange(tasks[at], tidy(before[at]), tidy(after[at])) for at in order[moved[order]]]
        for moved in (gain > 0, gain < 0)
    )
    return better, worse


@dataclass(frozen=True, slots=True)
class Paired:
    """Two systems' figures on the tasks that they share, and the difference between them."""

    baseline: Figure
    candidate: Figure
    difference: Difference

    def to_dict(self) -> dict[str, Any]:
        sides = {"baseline": self.baseline.to_dict(), "candidate": self.candidate.to_dict()}
        return self.difference.to_dict() | sides


def paired(baseline: Tally, candidate: Tally) -> Paired | None:
    baseline, candidate = aligned(baseline, candidate)
    before, after, change = baseline.figure(), candidate.figure(), difference(baseline, candidate)
    return Paired(before, after, change) if before and after and change else None


@dataclass(frozen=True, slots=True)
class HeadToHead:
    baseline: str
    candidate: str
    score: Paired
    better: list[TaskChange]
    worse: list[TaskChange]
    #: The mean cost and seconds of a trial, where both systems have them.
    cost: Paired | None
    time: Paired | None
    #: Beside a best-of score.
    mean: Paired | None
