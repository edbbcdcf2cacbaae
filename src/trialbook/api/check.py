"""`check`: a gate for CI."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

from trialbook.analysis import checks
from trialbook.analysis.caveats import comparison_caveats, data_caveats
from trialbook.analysis.checks import Condition, Kind
from trialbook.analysis.counting import count, settle
from trialbook.analysis.schemes import Scheme, named
from trialbook.api.counting import Counting, Trials, prepare
from trialbook.api.joining import together
from trialbook.api.load import Data
from trialbook.api.schemes import SchemeName
from trialbook.records.errors import TrialbookError, suggest
from trialbook.records.messages import Message, Notice
from trialbook.reporting.document import Block
from trialbook.reporting.result import Result, flat
from trialbook.reporting.sections.check import check_page, junit
from trialbook.reporting.translation import current_language, using_language

#: Limits by a metric's or scheme's name. `score` stands for the headline.
Limits = Mapping[str, float]


@dataclass(frozen=True, repr=False)
class Check(Result):
    """The result of `check`. In an `if` or an `assert` it is true if every condition is met."""

    conditions: tuple[Condition, ...]

    @property
    def passed(self) -> bool:
        return all(condition.passed for condition in self.conditions)

    def __bool__(self) -> bool:
        return self.passed

    def require(self) -> None:
        """Fail the calling test, with the whole table as its message, unless every condition is met."""
        __tracebackhide__ = True
        if not self.passed:
            raise AssertionError(repr(self))

    def to_junit(self, lang: str | None = None) -> str:
        """The conditions as JUnit XML. `lang` is the language of its messages, such as `de`."""
        with using_language(lang or current_language()):
            return junit(self.conditions)

    def blocks(self) -> Sequence[Block]:
        return list(check_page(self.conditions))

    def _entries(self) -> dict[str, Any]:
        return {"passed": self.passed, "conditions": [condition.to_dict() for condition in self.conditions]}

    def _rows(self) -> list[dict[str, Any]]:
        return [flat(condition.to_dict(), "figure") for condition in self.conditions]


def check(
    data: Data,
    *more: Data,
    min: Limits | None = None,
    min_low: Limits | None = None,
    max: Limits | None = None,
    max_cost: float | None = None,
    baseline: Data | None = None,
    margin: float | None = None,
    allow_partial: bool = False,
    scheme: SchemeName | None = None,
    system: str | Iterable[str] | None = None,
    **counting: Unpack[Counting],
) -> Check:
    """Test each condition on each system.

    `min` and `max` limit a figure, `min_low` the lower end of its interval, and `max_cost` the USD of all a
    system's trials. Against `baseline`, the headline fails if it is shown to be worse. With a `margin`, it
    fails unless a loss of more than that is ruled out. A run or baseline that is unfinished, or holds only
    earlier failures, fails unless `allow_partial`. A system with the warning `steps-unseen` always fails.
    """
    limits: dict[Kind, Limits] = {"min": min or {}, "min_low": min_low or {}, "max": max or {}}
    if not any(limits.values()) and max_cost is None and baseline is None:
        raise TrialbookError("There is nothing to check. Give a condition, such as --min pass@1=0.8.")
    if margin is not None and baseline is None:
        raise TrialbookError("--margin applies to a baseline. Give --baseline too.")
    trials = prepare(together(data, more), counting, system)
    headline, _ = trials.headline(scheme, strict=True)
    conditions = list(_thresholds(trials, headline, limits, max_cost))
    partial = list(checks.whole_run("run", trials.table.notices))
    warnings = [*trials.table.notices, *data_caveats(trials.outcomes, headline)]
    if baseline is not None:
        earlier = prepare(baseline, counting)
        _check_limit("--margin", margin or 0, headline)
        conditions += _regressions(trials, earlier, headline, margin, warnings)
        partial += checks.whole_run("baseline", earlier.table.notices)
    conditions += checks.steps_seen(trials.outcomes)
    conditions += [] if allow_partial else partial
    return Check(tuple(conditions), warnings=tuple(dict.fromkeys(warnings)))


def _thresholds(
    trials: Trials, headline: Scheme, limits: dict[Kind, Limits], max_cost: float | None
) -> Iterator[Condition]:
    cost = replace(named("cost_per_task"), split=headline.split)
    costs = count(trials.outcomes, cost)
    unpriced = checks.unpriced_trials(trials.outcomes, cost)
    for kind, by_name in limits.items():
        for name, limit in by_name.items():
            scheme = headline if name == "score" else trials.metric(name, headline.split)
            _check_limit(name, limit, scheme)
            for system, tally in count(trials.outcomes, scheme).items():
                yield checks.threshold(system, kind, limit, tally, unpriced[system])
    if max_cost is not None:
        _check_limit("--max-cost", max_cost, cost)
        yield from (
            checks.total_cost(system, max_cost, tally, unpriced[system]) for system, tally in costs.items()
        )


def _check_limit(name: str, limit: float, scheme: Scheme) -> None:
    if scheme.unit == "rate" and limit > 1:
        raise TrialbookError(f"{name} is a rate, from 0 to 1. For {limit:g} percent, write {limit:g}%.")
    if not 0 <= limit < math.inf:
        raise TrialbookError(f"The limit on {name} must be a number, 0 or more, not {limit:g}.")


def _regressions(
    trials: Trials, earlier: Trials, scheme: Scheme, margin: float | None, warnings: list[Notice]
) -> list[Condition]:
    now = count(trials.outcomes, scheme)
    try:
        before = count(earlier.outcomes, settle(earlier.outcomes, scheme))
    except TrialbookError as error:
        raise TrialbookError(f"Baseline: {error}") from None
    notices = [*earlier.table.notices, *data_caveats(earlier.outcomes, scheme)]
    warnings += (
        Notice(notice.code, Message("Baseline: {notice}", notice=notice.message)) for notice in notices
    )
    conditions = []
    for system, tally in now.items():
        if system not in before and len(before) > 1:
            raise TrialbookError(
                f"The baseline has several systems, and none is '{system}'. {suggest(system, before)} "
                "Give one run as the baseline, or leave this system out with --system."
            )
        name = system if system in before else next(iter(before))
        conditions.append(checks.no_regression(system, tally, name, before[name], margin))
        warnings += comparison_caveats(
            trials.outcomes, scheme, {"baseline": before[name], "candidate": tally}
        )
    return conditions
