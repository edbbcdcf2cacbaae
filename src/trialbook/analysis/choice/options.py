"""Each system's score, cost and time on the shared tasks; the Pareto front; the cheapest that will do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import polars as pl

from trialbook.analysis.comparison import difference
from trialbook.analysis.counting import by_task, count
from trialbook.analysis.figures import Figure, stated
from trialbook.analysis.outcomes import Outcomes
from trialbook.analysis.schemes import Scheme, named
from trialbook.analysis.scoring import system_facts, under_common_choices
from trialbook.analysis.tally import Tally, shared_tasks

#: A mean over fewer than this share of a system's trials does not stand for its cost or time.
LEAST_KNOWN = 0.5
_SKEW = 1.1

Within = Literal["yes", "no", "undecided"]


@dataclass(frozen=True, slots=True)
class Option:
    """One system. A figure is None where the data cannot support it."""

    system: str
    model: str | None
    harness: str | None
    effort: str | None
    trials: int
    score: Figure | None
    pass_rate: Figure | None
    cost_per_task: Figure | None
    cost_per_success: Figure | None
    seconds_per_task: Figure | None
    #: The time of all trials over their passes.
    seconds_per_success: Figure | None
    #: Whether it is on the Pareto front of score and cost. None where one of the two is unknown.
    on_front: bool | None = None
    #: The cheapest system that dominates it, where there is one.
    beaten_by: str | None = None
    #: This system minus the best, task by task. None for the best itself.
    gap: Figure | None = None
    within_margin: Within | None = None

    @property
    def cost(self) -> float | None:
        """What a task costs, where enough trials say so to place the system by it."""
        return self._typical(self.cost_per_task)

    @property
    def seconds(self) -> float | None:
        return self._typical(self.seconds_per_task)

    @property
    def failures_unpriced(self) -> bool:
        """Whether the priced trials pass far more often than all do, which makes a success look cheap."""
        task, success, rate = self.cost_per_task, self.cost_per_success, self.pass_rate
        if not (task and success and success.value and rate) or task.trials == self.trials:
            return False
        return task.value / success.value > _SKEW * rate.value

    def _typical(self, mean: Figure | None) -> float | None:
        return mean.value if mean and mean.trials >= LEAST_KNOWN * self.trials else None

    def figures(self) -> dict[str, Figure | None]:
        names = ("score", "cost_per_task", "cost_per_success", "seconds_per_task", "seconds_per_success")
        return {name: getattr(self, name) for name in names}

    def to_dict(self) -> dict[str, Any]:
        setup = {"system": self.system, "model": self.model, "harness": self.harness, "effort": self.effort}
        place = stated(on_front=self.on_front, beaten_by=self.beaten_by)
        margin = stated(gap=self.gap, within_margin=self.within_margin)
        return setup | stated(trials=self.trials, **self.figures()) | place | margin


@dataclass(frozen=True, slots=True)
class Options:
    #: Best first. With no shared task they are by name, each on its own tasks, and nothing is compared.
    systems: tuple[Option, ...]
    shared_tasks: int
    margin: float
    #: Each system's scores and costs, task by task.
    scores: Mapping[str, Tally]
    costs: Mapping[str, Tally]

    @property
    def best(self) -> Option | None:
        return self.systems[0] if self.systems[0].within_margin else None

    @property
    def front(self) -> tuple[Option, ...]:
        """The systems on the Pareto front, cheapest first."""
        return tuple(_by_cost([option for option in self.systems if option.on_front]))

    @property
    def cheapest(self) -> Option | None:
        """The cheapest of the systems that are shown to be within the margin of the best."""
        return next(iter(_by_cost([each for each in self.systems if each.within_margin == "yes"])), None)


def _by_cost(options: Sequence[Option]) -> list[Option]:
    return sorted((each for each in options if each.cost is not None), key=lambda each: each.cost or 0)


def compare_options(outcomes: Outcomes, headline: Scheme, margin: float) -> Options:
    scores = count(outcomes, headline)
    scored = [tally for tally in scores.values() if len(tally)]
    shared = shared_tasks(scored) if scored else pl.Series(dtype=pl.String)
    if len(shared):
        scores = {system: tally.on(shared) for system, tally in scores.items()}
    options, costs = _options(outcomes, headline, scores, shared)
    if len(shared):
        options = [*_by_cost(options), *(option for option in options if option.cost is None)]
        options.sort(key=lambda option: -option.score.value if option.score else 1)
        options = _with_gaps(_with_front(options), scores, margin)
    return Options(tuple(options), len(shared), margin, scores, costs)


def _options(
    outcomes: Outcomes, headline: Scheme, scores: Mapping[str, Tally], shared: pl.Series
) -> tuple[list[Option], dict[str, Tally]]:
    def narrowed(system: str, tally: Tally) -> Tally:
        return tally.on(shared) if len(shared) and len(scores[system]) else tally

    def figure(system: str, tally: Tally) -> Figure | None:
        return replace(narrowed(system, tally), left_out=0).figure()

    keys = ("tcr", "cost_per_task", "cost_per_success", "seconds_per_task")
    pooled, per_task, per_success, seconds = (under_common_choices(named(key), headline) for key in keys)
    passes = under_common_choices(named("pass@1"), headline)
    # Seconds per success follow the rule of cost per success, so seconds take the place of cost here.
    timed = count(Outcomes(outcomes.frame.with_columns(cost_usd="seconds")), per_success)
    facts = system_facts(outcomes, under_common_choices(named("ttc"), headline))
    options, costs = [], {}
    for sums in by_task(outcomes, [pooled, passes, per_task, per_success, seconds]):
        system, known = sums.system, facts[sums.system]
        costs[system] = narrowed(system, sums.tally(per_task))
        time_per_success = figure(system, timed[system])
        options.append(
            Option(
                system,
                known.model,
                known.harness,
                known.effort,
                int(narrowed(system, sums.tally(pooled)).trials.sum() or sums.labels["trials"].sum()),
                scores[system].figure(),
                figure(system, sums.tally(passes)),
                figure(system, sums.tally(per_task)),
                figure(system, sums.tally(per_success)),
                figure(system, sums.tally(seconds)),
                time_per_success and replace(time_per_success, unit="seconds"),
            )
        )
    return options, costs


def _with_front(options: list[Option]) -> list[Option]:
    points = {each.system: (each.cost or 0, each.score.value) for each in _by_cost(options) if each.score}

    def placed(option: Option) -> Option:
        if (own := points.get(option.system)) is None:
            return option
        better = (name for name, at in points.items() if at != own and at[0] <= own[0] and at[1] >= own[1])
        beaten_by = min(better, key=lambda name: (points[name][0], -points[name][1]), default=None)
        return replace(option, on_front=beaten_by is None, beaten_by=beaten_by)

    return list(map(placed, options))


def _with_gaps(options: list[Option], scores: Mapping[str, Tally], margin: float) -> list[Option]:
    """A system is within the margin only if its whole interval is. Not being shown worse is not enough."""
    best, *others = options
    if best.score is None:
        return options

    def judged(option: Option) -> Option:
        if not (option.score and (found := difference(scores[best.system], scores[option.system]))):
            return option
        gap = found.change
        within: Within = "yes" if (gap.low or 0) >= -margin else "undecided"
        return replace(option, gap=gap, within_margin="no" if (gap.high or 0) < -margin else within)

    return [replace(best, within_margin="yes"), *map(judged, others)]
