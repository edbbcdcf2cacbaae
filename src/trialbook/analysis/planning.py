"""Sizes a comparison of two systems: what it takes, what a given suite can do, and what each costs."""

from dataclasses import dataclass
from typing import Any

from trialbook.analysis import power
from trialbook.analysis.figures import stated, tidy
from trialbook.analysis.power import Variation

_USUAL_TRIALS = (1, 2, 3, 5, 10)


@dataclass(frozen=True, slots=True)
class Design:
    """A size of run. `trials` is for each task and system, and `cost_usd` is for both systems."""

    tasks: int
    trials: int
    #: The chance of detecting the gap that was asked about.
    power: float
    smallest_gap: float | None
    cost_usd: float | None

    @property
    def total_trials(self) -> int:
        return 2 * self.tasks * self.trials

    def to_dict(self) -> dict[str, Any]:
        size = {"tasks": self.tasks, "trials": self.trials, "total_trials": self.total_trials}
        return stated(**size, power=self.power, smallest_gap=self.smallest_gap, cost_usd=self.cost_usd)


@dataclass(frozen=True, slots=True)
class Goal:
    variation: Variation
    gap: float
    power: float
    #: USD for one trial, as a mean over both systems.
    trial_cost: float | None

    def design(self, tasks: int, trials: int) -> Design:
        return Design(
            tasks,
            trials,
            tidy(power.power(self.variation, self.gap, tasks, trials)),
            power.smallest_gap(self.variation, tasks, trials, self.power),
            None if self.trial_cost is None else tidy(2 * tasks * trials * self.trial_cost),
        )

    def with_trials(self, trials: int) -> Design | None:
        tasks = power.tasks_needed(self.variation, self.gap, trials, self.power)
        return self.design(tasks, trials) if tasks else None

    def with_tasks(self, tasks: int) -> Design | None:
        trials = power.trials_needed(self.variation, self.gap, tasks, self.power)
        return self.design(tasks, trials) if trials else None


@dataclass(frozen=True, slots=True)
class Suite:
    """What a suite of a given size can detect, and what doubling it either way would buy."""

    current: Design
    double_tasks: Design
    double_trials: Design
    #: With enough trials to reach the goal on these tasks. None where no number of them does.
    enough_trials: Design | None

    @property
    def helps_more(self) -> str:
        by_tasks, by_trials = (
            (each.smallest_gap or 2.0, -each.power) for each in (self.double_tasks, self.double_trials)
        )
        return "trials" if by_trials < by_tasks else "tasks"

    def to_dict(self) -> dict[str, Any]:
        grown = {"double_tasks": self.double_tasks, "double_trials": self.double_trials}
        return self.current.to_dict() | stated(
            **grown, enough_trials=self.enough_trials, helps_more=self.helps_more
        )


@dataclass(frozen=True, slots=True)
class Sizing:
    goal: Goal
    #: The tasks that it takes at the given number of trials.
    needed: Design | None
    options: tuple[Design, ...]
    suite: Suite | None


def size(goal: Goal, tasks: int | None, trials: int) -> Sizing:
    options = {count: goal.with_trials(count) for count in sorted({trials, *_USUAL_TRIALS})}
    suite = None
    if tasks is not None:
        grown = goal.design(2 * tasks, trials), goal.design(tasks, 2 * trials)
        suite = Suite(goal.design(tasks, trials), *grown, goal.with_tasks(tasks))
    return Sizing(goal, options[trials], tuple(filter(None, options.values())), suite)
