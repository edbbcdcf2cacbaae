"""Compares systems on the tasks that they share.

Two systems get a paired difference. Several get a leaderboard that says how far each rank can be trusted.
"""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from trialbook.analysis import intervals, rerun
from trialbook.analysis.figures import Figure, Scope, stated, tidy
from trialbook.analysis.intervals import ALPHA, Floats
from trialbook.analysis.schemes import Scheme
from trialbook.analysis.tally import Tally, betting_difference, can_bet_on, shared_tasks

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

    def gain(self) -> float:
        return round(self.candidate - self.baseline, 12)

    def to_dict(self) -> dict[str, Any]:
        return {"task": self.task, "baseline": self.baseline, "candidate": self.candidate}


@dataclass(frozen=True, slots=True)
class Paired:
    """Two systems' figures on the tasks that they share, and the difference between them."""

    baseline: Figure
    candidate: Figure
    difference: Difference

    def to_dict(self) -> dict[str, Any]:
        sides = {"baseline": self.baseline.to_dict(), "candidate": self.candidate.to_dict()}
        return self.difference.to_dict() | sides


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
    #: The mean of one try, which is given beside a best-of score.
    mean: Paired | None
    #: The score without infrastructure and grader errors, where they fall mostly on one side.
    without_errors: Paired | None = None


@dataclass(frozen=True, slots=True)
class GroupChange:
    """The change among the trials that share a column's value. `name` is None for those that have none."""

    name: str | None
    score: Paired
    holm_p_value: float

    @property
    def verdict(self) -> Verdict:
        return self.score.difference.verdict if self.holm_p_value < ALPHA else "undecided"

    def to_dict(self) -> dict[str, Any]:
        corrected = {"holm_p_value": self.holm_p_value, "verdict": self.verdict}
        return {"name": self.name, **self.score.to_dict(), **corrected}


@dataclass(frozen=True, slots=True)
class Place:
    system: str
    #: The score on the tasks that all the systems share.
    score: Figure
    rank: int
    #: The range of ranks that the corrected tests cannot rule out.
    best_rank: int
    worst_rank: int
    #: The mean of one try, which is given beside a best-of score.
    mean: Figure | None

    def to_dict(self) -> dict[str, Any]:
        ranks = {"rank": self.rank, "best_rank": self.best_rank, "worst_rank": self.worst_rank}
        return stated(system=self.system, score=self.score, mean=self.mean, **ranks)


@dataclass(frozen=True, slots=True)
class PairwiseTest:
    """One pair of the leaderboard. The difference is the one that `compare` gives for the pair alone."""

    ahead: str
    behind: str
    difference: Difference
    holm_p_value: float

    @property
    def decided(self) -> bool:
        return self.holm_p_value < ALPHA

    def to_dict(self) -> dict[str, Any]:
        alone = {key: entry for key, entry in self.difference.to_dict().items() if key != "verdict"}
        corrected = {"holm_p_value": self.holm_p_value, "decided": self.decided}
        return {"ahead": self.ahead, "behind": self.behind, **alone, **corrected}


@dataclass(frozen=True, slots=True)
class Leaderboard:
    places: tuple[Place, ...]
    contests: tuple[PairwiseTest, ...]
    tasks: int

    def could_be_best(self) -> list[str]:
        """The systems that are not shown to be behind any other, best first."""
        return [place.system for place in self.places if place.best_rank == 1]


def difference(baseline: Tally, candidate: Tally) -> Difference | None:
    """The paired difference, or None where the two share no task that counts."""
    baseline, candidate = aligned(baseline, candidate)
    clusters = candidate.clusters if baseline.clusters is None else baseline.clusters
    before, after = baseline.units(clusters), candidate.units(clusters)
    if not (before[1].any() and after[1].any()):
        return None
    if baseline.scope == candidate.scope == "suite":
        found = rerun.change(baseline.noise(), candidate.noise())
        trials = int(baseline.trials.sum() + candidate.trials.sum())
        return _decided(candidate.scheme, *found, len(baseline), trials, scope="suite")
    scheme, bounded = candidate.scheme, candidate.scheme.unit == "rate"
    tasks = baseline.units(None), candidate.units(None)
    if bounded:
        fit = intervals.paired_t(*tasks, intervals.RATE_DIFFERENCE, clusters)
    else:
        fit = intervals.paired_amounts(*tasks, clusters)
    value, trials = tidy(fit.value), int(baseline.trials.sum() + candidate.trials.sum())
    if not bounded and min(np.count_nonzero(before[1]), np.count_nonzero(after[1])) < 2:
        return Difference(Figure(value, None, None, len(baseline), trials, scheme.unit), 1.0, "undecided")
    any_stop = baseline.drawn or candidate.drawn
    if any_stop and can_bet_on(scheme):
        low, high, p_value = map(tidy, betting_difference(baseline, candidate, value))
    else:
        fit = fit.at_any_stop(len(before[1])) if any_stop else fit
        low, high, p_value = map(tidy, (*(fit.bounds(-1, 1) if bounded else fit.bounds()), fit.p_value()))
    return _decided(scheme, value, low, high, p_value, len(baseline), trials, any_stop=any_stop)


def _decided(
    scheme: Scheme,
    value: Any,
    low: Any,
    high: Any,
    p_value: Any,
    tasks: int,
    trials: int,
    any_stop: bool = False,
    scope: Scope = "similar",
) -> Difference:
    verdict: Verdict = "undecided"
    if low > 0 or high < 0:
        verdict = "better" if (low > 0) == scheme.higher_is_better else "worse"
    change = Figure(tidy(value), tidy(low), tidy(high), tasks, trials, scheme.unit, 0, any_stop, scope)
    return Difference(change, tidy(p_value), verdict)


def paired(baseline: Tally, candidate: Tally) -> Paired | None:
    baseline, candidate = aligned(baseline, candidate)
    before, after, change = baseline.figure(), candidate.figure(), difference(baseline, candidate)
    return Paired(before, after, change) if before and after and change else None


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


def group_changes(
    baseline: Mapping[str | None, Tally], candidate: Mapping[str | None, Tally]
) -> list[GroupChange]:
    """The change in each group that both have, with Holm's correction for looking at so many."""
    found = {
        name: score
        for name, tally in baseline.items()
        if name in candidate and (score := paired(tally, candidate[name]))
    }
    adjusted = holm([score.difference.p_value for score in found.values()])
    return [
        GroupChange(*group, tidy(p_value)) for group, p_value in zip(found.items(), adjusted, strict=True)
    ]


def aligned(baseline: Tally, candidate: Tally) -> tuple[Tally, Tally]:
    shared = shared_tasks([baseline, candidate])
    return baseline.on(shared), candidate.on(shared)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjustment: under it, the chance of even one false winner among all the tests is 5 % at most."""
    adjusted, highest = [0.0] * len(p_values), 0.0
    for passed, at in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[at] = highest = max(highest, min(1.0, (len(p_values) - passed) * p_values[at]))
    return adjusted


def leaderboard(tallies: Mapping[str, Tally]) -> Leaderboard | None:
    """The systems in order, with a test for each pair. None where no task is shared by all."""
    shared = shared_tasks(tallies.values())
    common = {system: tally.on(shared) for system, tally in tallies.items()}
    scores = {system: figure for system, tally in common.items() if (figure := tally.figure())}
    if len(scores) < 2:
        return None
    sign = 1 if next(iter(common.values())).scheme.higher_is_better else -1
    merit = {system: sign * figure.value for system, figure in scores.items()}
    order = sorted(scores, key=lambda system: (-merit[system], system))
    meetings = list(itertools.combinations(range(len(order)), 2))
    gaps = zip(meetings, differences([common[system] for system in order], meetings), strict=True)
    pairs = [(order[ahead], order[behind], gap) for (ahead, behind), gap in gaps if gap]
    adjusted = holm([gap.p_value for _, _, gap in pairs])
    contests = tuple(
        PairwiseTest(*pair, tidy(p_value)) for pair, p_value in zip(pairs, adjusted, strict=True)
    )
    wins = Counter(contest.ahead for contest in contests if contest.decided)
    losses = Counter(contest.behind for contest in contests if contest.decided)
    places = tuple(
        Place(
            system,
            scores[system],
            rank=1 + sum(other > merit[system] for other in merit.values()),
            best_rank=1 + losses[system],
            worst_rank=len(order) - wins[system],
            mean=common[system].mean_beside(),
        )
        for system in order
    )
    return Leaderboard(places, contests, len(shared))


def differences(tallies: Sequence[Tally], pairs: Sequence[Sequence[int]]) -> Iterator[Difference | None]:
    """The `difference` of each pair of places in `tallies`: the first minus the second, on the same tasks.

    Hundreds of systems make thousands of pairs, so neighbouring pairs with the same first are taken at once.
    """
    first = tallies[0]
    alike = all(not each.drawn and np.array_equal(each.clusters, first.clusters) for each in tallies)  # type: ignore[arg-type]
    if first.scheme.unit != "rate" or not alike:
        yield from (difference(tallies[behind], tallies[ahead]) for ahead, behind in pairs)
        return
    suite, trials = first.scope == "suite", [int(each.trials.sum()) for each in tallies]
    rows = [each.noise() if suite else each.units(None) for each in tallies]
    # What all the systems have in common, such as the weights, stays a single row.
    stacks = [
        stack[0] if (stack == stack[0]).all() else stack for stack in map(np.stack, zip(*rows, strict=True))
    ]
    for at, group in itertools.groupby(pairs, key=lambda pair: pair[0]):
        others = [behind for _, behind in group]
        own, rest = ([stack[part] if stack.ndim > 1 else stack for stack in stacks] for part in (at, others))
        found: tuple[Floats, ...]
        if suite:
            found = rerun.change(rerun.Noise(*rest), rerun.Noise(*own))
        else:
            fit = intervals.paired_t(
                (rest[0], rest[1]), (own[0], own[1]), intervals.RATE_DIFFERENCE, first.clusters
            )
            found = fit.value, *fit.bounds(-1, 1), fit.p_value()
        columns = (np.broadcast_to(column, len(others)).tolist() for column in found)
        for other, (value, low, high, p_value) in zip(others, zip(*columns, strict=True), strict=True):
            counts = len(first), trials[at] + trials[other]
            yield _decided(first.scheme, value, low, high, p_value, *counts, scope=first.scope)
