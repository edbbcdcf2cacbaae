"""Applies the first choice of a scheme to the trial table: what each trial is worth, and which ones count."""

import math
from dataclasses import replace

import polars as pl

from trialbook.analysis.metrics import TrialColumns
from trialbook.analysis.outcomes import IS_ERROR, REWARD, derive, examples
from trialbook.analysis.schemes import Scheme
from trialbook.records.errors import TrialbookError
from trialbook.records.registry import METRICS
from trialbook.records.table import DERIVED, TrialTable


def measure(frame: pl.DataFrame, scheme: Scheme) -> tuple[pl.Series, pl.Series | None]:
    """What each trial adds to the figure's numerator, and to its denominator unless that is 1.

    Both are null for a trial that the figure does not cover. What a plug-in computes is checked.
    """
    if scheme.own_metric is None or scheme.value in METRICS.built_in:
        return _evaluate(frame, scheme)
    try:
        values, sizes = _evaluate(frame, scheme)
    except Exception as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise _plugin_error(scheme, f"its expression failed: {cause}") from error
    if len(values) != frame.height:
        raise _plugin_error(scheme, f"it must give a value for each trial, and gave {len(values):,} in all")
    if sizes is not None:
        _check_range(frame, scheme, sizes, math.inf, "a denominator must be a finite number, 0 or more")
    if scheme.unit != "rate":
        _check_range(frame, scheme, values, math.inf, "a value must be a finite number, 0 or more")
    elif sizes is None:
        _check_range(frame, scheme, values, 1.0, "a rate must be from 0 to 1")
    else:
        _check_range(frame, scheme, values, sizes, "a rate's value must be from 0 to its denominator")
    return values, sizes


def passes(scheme: Scheme) -> pl.Expr:
    """1 for a trial that passes under the scheme's threshold, else 0."""
    return TrialColumns(scheme).passed


def with_outcomes(table: TrialTable) -> TrialTable:
    """The table for users, with `passed` and `reward` as `pass@1` and `reward` count them.

    A trial that the system itself failed to finish has False and 0. One that nothing graded stays null, as
    after an infrastructure or grader error.
    """
    frame = table.frame
    if not (gaps := [name for name in DERIVED if frame[name].has_nulls()]):
        return table
    values = {"passed": passes(Scheme("pass@1")).cast(pl.Boolean), "reward": REWARD}
    derived = derive(frame).frame.select(
        pl.when(pl.col(name).is_null() & ~IS_ERROR).then(values[name]).alias(name) for name in gaps
    )
    for column in derived:
        if column.count():
            name = column.name
            frame = frame.with_columns(pl.col(name).fill_null(column), column.alias(DERIVED[name]))
    return replace(table, frame=frame)


def counts(scheme: Scheme) -> pl.Expr | None:
    """Which trials the scheme counts, or None if it counts them all."""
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
    trial, metric = TrialColumns(scheme), scheme.own_metric
    value = metric.value(trial) if metric and callable(metric.value) else trial.value(scheme.value)
    if metric and metric.denominator:
        value = pl.when(metric.denominator(trial).is_not_null()).then(value)
    for domain, name in scheme.domains:
        value = pl.when(in_domain(domain)).then(trial.value(name)).otherwise(value)
    counted = counts(scheme)
    return (value if counted is None else pl.when(counted).then(value)).cast(pl.Float64)


def in_domain(domain: str) -> pl.Expr:
    return pl.col("domain").str.strip_chars().str.to_lowercase() == domain


def _evaluate(frame: pl.DataFrame, scheme: Scheme) -> tuple[pl.Series, pl.Series | None]:
    values, metric = frame.select(earned(scheme)).to_series(), scheme.own_metric
    if not (metric and metric.denominator):
        return values, None
    size = pl.when(values.is_not_null()).then(metric.denominator(TrialColumns(scheme)))
    return values, frame.select(size.cast(pl.Float64)).to_series()


def _check_range(
    frame: pl.DataFrame, scheme: Scheme, values: pl.Series, most: float | pl.Series, rule: str
) -> None:
    wrong = ~values.is_finite() | (values < 0) | (values > most)
    if wrong.any():
        first, tasks = values.filter(wrong)[0], examples(frame["task"].filter(wrong).head(1))
        raise _plugin_error(scheme, f"{rule}, and it gave {first:g} for the task {tasks}")


def _plugin_error(scheme: Scheme, problem: str) -> TrialbookError:
    return TrialbookError(
        f"The metric plug-in '{scheme.value}' ({METRICS.plugins[scheme.value].value}) cannot be applied: "
        f"{problem}. Correct the data, or repair or uninstall the plug-in."
    )
