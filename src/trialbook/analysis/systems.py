"""What is known of each system, whatever the scheme."""

from collections import defaultdict
from dataclasses import dataclass

import polars as pl

from trialbook.analysis import trial_value as worth
from trialbook.analysis.figures import tidy
from trialbook.analysis.outcomes import REWARD, Outcomes
from trialbook.analysis.schemes import Scheme
from trialbook.records.trial import ERROR_STATUSES, STATUSES

_SETUP = ("model", "harness", "effort")


@dataclass(frozen=True, slots=True)
class SystemFacts:
    model: str | None
    harness: str | None
    effort: str | None
    statuses: dict[str, int]
    graded: bool
    #: The rules by which steps were counted as correct.
    step_rules: tuple[str, ...]
    #: The median and p95 of the seconds of passed trials.
    ttc_quantiles: tuple[float, float] | None

    @property
    def errors(self) -> int:
        return sum(self.statuses.get(status, 0) for status in ERROR_STATUSES)


def system_facts(outcomes: Outcomes, ttc: Scheme) -> dict[str, SystemFacts]:
    trials = outcomes.frame.lazy()
    counts = trials.group_by("system", "status").agg(pl.len(), REWARD.count()).collect(engine="streaming")
    statuses: dict[str, dict[str, int]] = defaultdict(dict)
    graded = set()
    for system, status, count, with_outcome in counts.iter_rows():
        statuses[system][status] = count
        if with_outcome:
            graded.add(system)
    named = {column: _distinct(outcomes, column) for column in (*_SETUP, "step_rule")}
    quantiles = _quantiles(outcomes, ttc)
    found = {}
    for system, counted in statuses.items():
        model, harness, effort = (", ".join(named[column][system]) or None for column in _SETUP)
        found[system] = SystemFacts(
            model,
            harness,
            effort,
            statuses={status: counted[status] for status in STATUSES if status in counted},
            graded=system in graded,
            step_rules=tuple(named["step_rule"][system]),
            ttc_quantiles=quantiles.get(system),
        )
    return found


def _distinct(outcomes: Outcomes, column: str) -> dict[str, list[str]]:
    found = defaultdict(list)
    if outcomes.has(column):
        pairs = outcomes.frame.lazy().select("system", column).unique().drop_nulls().sort(column)
        for system, value in pairs.collect(engine="streaming").iter_rows():
            found[system].append(value)
    return found


def _quantiles(outcomes: Outcomes, ttc: Scheme) -> dict[str, tuple[float, float]]:
    if not outcomes.has("seconds"):
        return {}
    seconds = pl.col("seconds")
    passed = outcomes.frame.lazy().select("system", seconds=worth.earned(ttc)).drop_nulls()
    rows = passed.group_by("system").agg(median=seconds.median(), p95=seconds.quantile(0.95, "linear"))
    return {system: (tidy(median), tidy(p95)) for system, median, p95 in rows.collect().iter_rows()}
