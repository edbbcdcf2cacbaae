"""The first choice of a scheme: what one trial is worth."""

from typing import Any

import polars as pl

from trialbook.analysis.outcomes import HELD, IS_ERROR, MET, OPTIMAL, REFUSED, REWARD, VERDICT
from trialbook.analysis.schemes import Scheme

#: The columns without which a value cannot be measured.
NEEDS = {
    "gated": ("_held",),
    "gated-reward": ("_held",),
    "gate_rate": ("_held",),
    "criteria_met": ("_met",),
    "dcr": ("interventions",),
    "msa": ("steps_total", "steps_correct"),
    "err": ("faults", "interventions"),
    "err_agent": ("agent_faults", "interventions"),
    "refusal_rate": ("_refused",),
    "ttc": ("seconds",),
    "seconds_per_task": ("seconds",),
    "cost_per_task": ("cost_usd",),
    "cost_per_success": ("cost_usd",),
}


def gated_value(met: Any, held: Any, optimal: Any, weights: tuple[float, float]) -> Any:
    """`0.4·p + 0.6·G·O′`, on numbers or on columns."""
    return weights[0] * met + weights[1] * held * optimal


def passes(scheme: Scheme) -> pl.Expr:
    # A reward of 0.9999999999 is a sum of tenths, not a miss.
    reached = (scheme.pass_at - 1e-9 <= REWARD).cast(pl.Float64)
    return pl.coalesce(VERDICT, reached * HELD.fill_null(1.0))


def counts(scheme: Scheme) -> pl.Expr | None:
    """Which trials the scheme counts, unless it counts them all."""
    conditions = []
    if scheme.errors == "exclude":
        conditions.append(~IS_ERROR)
    if scheme.refusals == "exclude":
        conditions.append(pl.col("status") != "refused")
    if scheme.split is not None:
        conditions.append(pl.col("split") == scheme.split)
    return pl.all_horizontal(conditions) if conditions else None


def earned(scheme: Scheme) -> pl.Expr:
    """What each trial adds to the figure's numerator. Null for a trial that the figure does not cover."""
    worth = _value(scheme.value, scheme)
    for domain, value in scheme.domains:
        worth = pl.when(in_domain(domain)).then(_value(value, scheme)).otherwise(worth)
    covered = counts(scheme)
    return (worth if covered is None else pl.when(covered).then(worth)).cast(pl.Float64)


def size(scheme: Scheme) -> pl.Expr | None:
    """What each covered trial adds to the denominator, unless that is 1."""
    sizes = {"msa": pl.col("steps_total").cast(pl.Float64), "cost_per_success": passes(scheme)}
    return pl.when(earned(scheme).is_not_null()).then(sizes[scheme.value]) if scheme.value in sizes else None


def in_domain(domain: str) -> pl.Expr:
    return pl.col("domain").str.strip_chars().str.to_lowercase() == domain


def _value(value: str, scheme: Scheme) -> pl.Expr:
    passed = passes(scheme)
    unaided = passed * (pl.col("interventions") == 0).cast(pl.Float64)
    gated = gated_value(pl.coalesce(MET, REWARD), HELD, OPTIMAL, scheme.gated_weights)
    values: dict[str, pl.Expr] = {
        "pass": passed,
        "reward": REWARD,
        "gated": pl.coalesce(gated, REWARD),
        "gated-reward": REWARD * HELD.fill_null(1.0),
        "criteria_met": MET,
        "gate_rate": HELD,
        "dcr": unaided,
        "msa": pl.when(pl.col("steps_total").is_not_null()).then("steps_correct"),
        "err": pl.when(pl.col("faults") > 0).then(unaided),
        "err_agent": pl.when(pl.col("agent_faults") > 0).then(unaided),
        "refusal_rate": pl.when(REWARD.is_not_null()).then(REFUSED),
        "ttc": pl.when(passed == 1).then("seconds"),
        "seconds_per_task": pl.col("seconds"),
        "cost_per_task": pl.col("cost_usd"),
        "cost_per_success": pl.when(REWARD.is_not_null()).then("cost_usd"),
    }
    return values[value]
