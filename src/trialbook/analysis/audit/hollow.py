"""The audit's rules on trials in which no work was done: crashes, and passes for nothing."""

from collections.abc import Collection

import polars as pl

from trialbook.analysis import trial_value
from trialbook.analysis.audit import findings
from trialbook.analysis.crashes import crashed_runs, kinds_of_crash
from trialbook.analysis.outcomes import Outcomes
from trialbook.analysis.schemes import Scheme
from trialbook.records.trial import CLAIMS_SUCCESS, NO_ACTION, NOP, STEPS_UNSEEN, UNJUDGED

#: Acting is taken to be the job of a system that acts in this share of its finished trials.
_MOSTLY = 0.75
_MOST_TASKS = 100


def crashes(outcomes: Outcomes) -> findings.Finding | None:
    if not (runs := crashed_runs(outcomes)):
        return None
    worst, names = runs[0], tuple(run.system for run in runs)
    kinds = kinds_of_crash(outcomes, worst.system)
    return findings.Crashes(names, worst.ended, worst.trials, worst.before_model, kinds)


def passes_for_nothing(
    outcomes: Outcomes, scheme: Scheme, stateful: Collection[str]
) -> findings.Finding | None:
    """`stateful` names the books whose suites have tools and a state for them to change."""

    def lacks(column: str) -> pl.Expr:
        return pl.col(column).is_null() if column in outcomes.frame.columns else pl.lit(True)

    idle = pl.col("system").is_in([NOP, CLAIMS_SUCCESS]) | pl.col("harness").eq_missing(NOP)
    steps = pl.col("steps_total")
    # A book leaves the count empty where there was no step, and so does a log that shows none.
    in_book = pl.col("source_file").is_in(list(stateful)).fill_null(False)
    stepless = steps.eq_missing(0) | (in_book & steps.is_null())
    acts = (steps.fill_null(0) > 0).filter(pl.col("status") == "ok").mean().over("system") >= _MOSTLY
    never_acted = ~lacks(NO_ACTION) | (stepless & acts & lacks(STEPS_UNSEEN))
    passed = trial_value.passes(scheme).cast(pl.Boolean) & lacks(UNJUDGED)
    found = (
        outcomes.frame.lazy()
        .filter(passed & (idle | never_acted))
        .select("system", "task", idle=idle)
        .collect()
    )
    if found.is_empty():
        return None
    by_system = found.group_by("system").len().sort("len", "system", descending=[True, False])
    tasks = found["task"].unique(maintain_order=True)
    return findings.PassesForNothing(
        tuple(by_system["system"]),
        tasks.len(),
        outcomes.frame["task"].n_unique(),
        int(found["idle"].sum()),
        int((~found["idle"]).sum()),
        tuple(tasks.head(_MOST_TASKS)),
    )
