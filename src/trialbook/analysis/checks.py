"""The conditions of a CI gate. A condition whose figure is unknown fails."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import polars as pl

from trialbook.analysis import trial_value
from trialbook.analysis.comparison import Difference, difference
from trialbook.analysis.figures import Figure, Unit, stated, tidy
from trialbook.analysis.outcomes import Outcomes
from trialbook.analysis.schemes import Scheme
from trialbook.analysis.tally import Tally
from trialbook.records.messages import Message, Notice, joined
from trialbook.records.trial import STEPS_UNSEEN, UnseenCause

Kind = Literal["min", "min_low", "max", "max_cost", "no_regression", "finished", "unbiased", "steps_seen"]

#: The notices which say that a run's figures are not those of the whole run.
_PARTIAL: dict[Kind, tuple[str, ...]] = {
    "finished": ("unfinished-run", "missing-trials", "unjudged-trials", "cut-off-line"),
    "unbiased": ("biased-subset",),
}


@dataclass(frozen=True, slots=True)
class Condition:
    """One condition, tried on one system."""

    system: str
    kind: Kind
    metric: str
    unit: Unit
    #: For `no_regression` this is the loss that must be ruled out. With None, only a proven loss fails.
    limit: float | None
    passed: bool
    figure: Figure | None = None
    #: Why the figure is unknown or cannot be trusted.
    problem: str | None = None
    baseline: str | None = None
    p_value: float | None = None

    def to_dict(self) -> dict[str, Any]:
        what = {"system": self.system, "kind": self.kind, "metric": self.metric, "limit": self.limit}
        found = {"figure": self.figure, "problem": self.problem, "baseline": self.baseline}
        return stated(**what, passed=self.passed, **found, p_value=self.p_value)


def whole_run(which: Literal["run", "baseline"], notices: Sequence[Notice]) -> Iterator[Condition]:
    """A failed condition for each way in which the run is only a part of one."""
    for kind, codes in _PARTIAL.items():
        if messages := [notice.message for notice in notices if notice.code in codes]:
            yield Condition("all", kind, which, "rate", None, passed=False, problem=joined(messages, " "))


def steps_seen(outcomes: Outcomes) -> Iterator[Condition]:
    """A failed condition for each system in which a check of steps had nothing to look at."""
    if outcomes.has(STEPS_UNSEEN):
        # A table may have a column of its own by this name, which then holds other values.
        marked = pl.col(STEPS_UNSEEN).cast(pl.String).is_in(get_args(UnseenCause))
        blind = outcomes.frame.filter(marked).group_by("system", maintain_order=True).len()
        for system, trials in blind.iter_rows():
            problem = Message("the steps of {trials:,} of its trials were not seen", trials=trials)
            yield Condition(system, "steps_seen", "steps", "rate", None, passed=False, problem=problem)


def unpriced_trials(outcomes: Outcomes, scheme: Scheme) -> dict[str, int]:
    """How many of each system's trials that the scheme counts have no cost."""
    unpriced = pl.col("cost_usd").is_null()
    if (counted := trial_value.counts(scheme)) is not None:
        unpriced &= counted
    return dict(outcomes.frame.group_by("system").agg(unpriced.sum()).iter_rows())


def threshold(system: str, kind: Kind, limit: float, tally: Tally, unpriced: int) -> Condition:
    scheme, figure = tally.scheme, tally.figure()
    failed = Condition(system, kind, scheme.name, scheme.unit, limit, passed=False, figure=figure)
    if figure is None:
        if (scheme.k or 1) > 1:
            return replace(failed, problem=Message("no task has {k} trials", k=scheme.k))
        return replace(failed, problem=Message("its trials do not give this figure"))
    if "cost_usd" in scheme.needs and unpriced:
        return replace(failed, problem=_unpriced(unpriced))
    if kind == "max":
        return replace(failed, passed=figure.value <= limit)
    tested = figure.low if kind == "min_low" else figure.value
    return replace(failed, passed=tested is not None and tested >= limit)


def total_cost(system: str, limit: float, cost: Tally, unpriced: int) -> Condition:
    failed = Condition(system, "max_cost", "total cost", "usd", limit, passed=False)
    if unpriced or not len(cost):
        problem = _unpriced(unpriced) if unpriced else Message("it has no trial in this split")
        return replace(failed, problem=problem)
    figure = Figure(tidy(cost.earned.sum()), None, None, len(cost), int(cost.trials.sum()), "usd")
    return replace(failed, passed=figure.value <= limit, figure=figure)


def no_regression(system: str, tally: Tally, baseline: str, before: Tally, margin: float | None) -> Condition:
    scheme, found = tally.scheme, difference(before, tally)
    failed = Condition(
        system, "no_regression", scheme.name, scheme.unit, margin, passed=False, baseline=baseline
    )
    if found is None:
        return replace(failed, problem=Message("it shares no scored task with the baseline"))
    passed = found.verdict != "worse" if margin is None else _rules_out(found, scheme, margin)
    return replace(failed, passed=passed, figure=found.change, p_value=found.p_value)


def _rules_out(found: Difference, scheme: Scheme, margin: float) -> bool:
    low, high = found.change.low, found.change.high
    if low is None or high is None:
        return False
    return low >= -margin if scheme.higher_is_better else high <= margin


def _unpriced(trials: int) -> str:
    return Message("the cost of {trials:,} of its trials is unknown", trials=trials)
