"""What is known of each system, whatever the scheme."""

from collections import defaultdict
from dataclasses import dataclass

import polars as pl

from trialbook.analysis import worth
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
    facts = {
        name: pl.col(name).drop_nulls().unique() for name in (*_SETUP, "step_rule") if outcomes.has(name)
    }
    if outcomes.has("seconds"):
        seconds = worth.earned(ttc)
        facts |= {"median": seconds.median(), "p95": seconds.quantile(0.95, "linear")}
    trials = outcomes.frame.lazy()
    rows = trials.group_by("system").agg(graded=REWARD.count() > 0, trials=pl.len(), **facts).collect()
    unusual: dict[str, dict[str, int]] = defaultdict(dict)
    counts = trials.filter(pl.col("status") != "ok").group_by("system", "status").len().collect()
    for system, status, count in counts.iter_rows():
        unusual[system][status] = count
    found = {}
    for row in rows.iter_rows(named=True):
        statuses = unusual[row["system"]]
        statuses["ok"] = row["trials"] - sum(statuses.values())
        model, harness, effort = (", ".join(sorted(row.get(name, ()))) or None for name in _SETUP)
        found[row["system"]] = SystemFacts(
            model,
            harness,
            effort,
            statuses={status: statuses[status] for status in STATUSES if statuses.get(status)},
            graded=row["graded"],
            step_rules=tuple(sorted(row.get("step_rule", ()))),
            ttc_quantiles=None if row.get("median") is None else (tidy(row["median"]), tidy(row["p95"])),
        )
    return found
