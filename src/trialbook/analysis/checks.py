"""The conditions of a CI gate. A condition whose figure is unknown fails: silence is not a pass."""

from dataclasses import dataclass
from typing import Any, Literal

from trialbook.analysis.comparison import Difference, difference
from trialbook.analysis.figures import Figure, stated, tidy
from trialbook.analysis.schemes import Scheme
from trialbook.analysis.tally import Tally

Kind = Literal["min", "min_low", "max", "max_cost", "no_regression"]


@dataclass(frozen=True, slots=True)
class Condition:
    """One condition, tried on one system."""

    system: str
    kind: Kind
    metric: str
    #: For `no_regression`, the loss that must be ruled out, or None to fail only on a proven one.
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


def threshold(
    system: str, kind: Kind, scheme: Scheme, limit: float, tally: Tally, unpriced: int
) -> Condition:
    figure = tally.figure()
    if figure is None:
        return Condition(
            system, kind, scheme.name, limit, False, problem="its trials do not give this figure"
        )
    if scheme.unit == "usd" and unpriced:
        return Condition(system, kind, scheme.name, limit, False, figure, _unpriced(unpriced))
    if kind == "max":
        passed = figure.value <= limit
    else:
        tested = figure.low if kind == "min_low" else figure.value
        passed = tested is not None and tested >= limit
    return Condition(system, kind, scheme.name, limit, passed, figure)


def total_cost(system: str, limit: float, cost: Tally, unpriced: int) -> Condition:
    figure = Figure(tidy(cost.earned.sum()), None, None, len(cost), int(cost.trials.sum()), "usd")
    problem = _unpriced(unpriced) if unpriced else None
    passed = figure.value <= limit and not unpriced
    return Condition(system, "max_cost", "total cost", limit, passed, figure if len(cost) else None, problem)


def no_regression(system: str, tally: Tally, baseline: str, before: Tally, margin: float | None) -> Condition:
    metric = tally.scheme.name
    found = difference(before, tally)
    if found is None:
        problem = "it shares no scored task with the baseline"
        return Condition(system, "no_regression", metric, margin, False, None, problem, baseline)
    passed = found.verdict != "worse" if margin is None else _rules_out(found, tally.scheme, margin)
    return Condition(
        system, "no_regression", metric, margin, passed, found.change, None, baseline, found.p_value
    )


def _rules_out(found: Difference, scheme: Scheme, margin: float) -> bool:
    low, high = found.change.low, found.change.high
    if low is None or high is None:
        return False
    return low >= -margin if scheme.higher_is_better else high <= margin


def _unpriced(trials: int) -> str:
    return f"the cost of {trials:,} of its trials is unknown"
