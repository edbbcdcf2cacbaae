"""The `Metric` protocol, and every built-in metric.

A new built-in metric is one object here and one line in `METRICS` in `trialbook.records.registry`. A plug-in
names its object in the entry-point group `trialbook.metrics`. The name there is the metric's key in JSON, in
`--scheme` and in `check`.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, get_args

import polars as pl

from trialbook.analysis import outcomes
from trialbook.analysis.figures import Unit
from trialbook.records.messages import Message
from trialbook.records.rules import TRIAL_VALUES, Settings

Repeats = Literal["mean", "best", "worst", "spread"]
Weighting = Literal["task", "trial"]
Coverage = Literal["all trials", "some tasks", "some trials"]


@dataclass(frozen=True, slots=True)
class TrialColumns:
    """What a metric's expression is given. It reads any other column of the trial table with `pl.col`."""

    settings: Settings

    @property
    def passed(self) -> pl.Expr:
        """1 or 0. Like `reward`, it is null only for a system that nothing graded."""
        return self.value("pass")

    @property
    def reward(self) -> pl.Expr:
        return self.value("reward")

    def value(self, name: str) -> pl.Expr:
        """What each trial is worth as `pass`, `reward`, `gated` or `gated-reward`."""
        value: pl.Expr = TRIAL_VALUES[name](outcomes.GRADES, self.settings, outcomes.COLUMNS)
        return value

    def number(self, column: str) -> pl.Expr:
        """A column as numbers. A user's own columns are loaded as text, so they need this."""
        return pl.col(column).cast(pl.Float64)


Expression = Callable[[TrialColumns], pl.Expr]


@dataclass(frozen=True, kw_only=True)
class Metric:
    """A figure that is measured on each trial, and then combined over repeats and over tasks.

    Each text is a `Message`, which a page translates, or a plain string, which it shows as it is.
    """

    #: The short name in a table, such as `TCR`.
    label: str
    #: A few words beside the figure, such as "passed, of all trials".
    gloss: str
    #: What follows "<label> is", such as "the share of all trials that pass".
    meaning: str
    #: Each trial's value, which is null for a trial that the metric does not cover. In place of a function,
    #: this may be the name of one of a scheme's values, such as `reward`.
    value: Expression | str
    #: The columns that the metric reads. It is left out for data that has no value in one of them.
    needs: tuple[str, ...] = ()
    #: A `rate` lies within 0 to 1. `seconds`, `usd` and a `count` are 0 or more.
    unit: Unit = "rate"
    higher_is_better: bool = True
    #: With `task`, tasks count equally unless `--weighting` says otherwise. `trial` always pools all trials.
    weighting: Weighting = "task"
    #: How the trials of one task combine. `spread` is the best minus the worst.
    repeats: Repeats = "mean"
    #: What each trial adds below the line of a ratio of sums, in place of 1.
    denominator: Expression | None = None
    #: Which trials the metric is about by definition. Where that is not all of them, a page does not mark the
    #: figure as incomplete. `some trials` means that a trial's own outcome decides whether it is covered.
    covers: Coverage = "all trials"

    #: A column's heading in the report. By default it is the label.
    title: str | None = None
    #: Whether the report's table of metrics has it. Some built-in ones have a section of their own instead.
    in_report: bool = True
    #: Whether it is left out of the overview of many systems, which has little room.
    secondary: bool = False
    #: A page leaves the metric out where it equals the one with this key for every system.
    hide_if_same_as: str | None = None
    hide_if_zero: bool = False


def validate_metric(name: str, metric: object) -> Metric:
    """The metric, if it is declared soundly. What it computes is checked when it meets the data."""
    if not isinstance(metric, Metric):
        raise TypeError(f"it must be an instance of trialbook.analysis.metrics.Metric, and is {metric!r:.60}")
    if not re.fullmatch(r"[a-z][a-z0-9_-]*", name):
        raise ValueError("its name must be lower-case letters, digits, `_` and `-`, and begin with a letter")
    _check_fields(metric)
    if metric.denominator and metric.weighting != "trial":
        raise ValueError("a ratio pools all trials, so with a `denominator` its `weighting` must be 'trial'")
    if metric.weighting == "trial" and metric.repeats != "mean":
        raise ValueError("a metric that pools all trials has no best or worst try, so leave `repeats` out")
    if isinstance(metric.value, str):
        _check_named_value(metric)
    else:
        _check_expression("value", metric.value)
    if metric.denominator is not None:
        _check_expression("denominator", metric.denominator)
    return metric


def _check_fields(metric: Metric) -> None:
    for field in ("label", "gloss", "meaning", *(() if metric.title is None else ("title",))):
        if not (isinstance(text := getattr(metric, field), str) and text.strip()):
            raise TypeError(f"its `{field}` must be text, and is {text!r}")
    choices = {"unit": Unit, "weighting": Weighting, "repeats": Repeats, "covers": Coverage}
    for field, literal in choices.items():
        if (given := getattr(metric, field)) not in get_args(literal):
            raise ValueError(f"its `{field}` must be one of {', '.join(get_args(literal))}, and is {given!r}")
    if not isinstance(metric.higher_is_better, bool):
        raise TypeError(f"its `higher_is_better` must be True or False, and is {metric.higher_is_better!r}")
    if not (isinstance(metric.needs, tuple | list) and all(isinstance(name, str) for name in metric.needs)):
        raise TypeError(f"its `needs` must be a tuple of column names, and is {metric.needs!r}")


def _check_named_value(metric: Metric) -> None:
    if metric.value not in TRIAL_VALUES:
        raise ValueError(f"its `value` must be a function or one of {', '.join(TRIAL_VALUES)}")
    own_rules = metric.unit != "rate" or metric.denominator or metric.needs
    if own_rules or metric.higher_is_better == (metric.repeats == "spread"):
        raise ValueError(
            f"'{metric.value}' has its own unit, direction and columns. For others, make `value` a function"
        )


@dataclass(frozen=True, slots=True)
class _AnySettings:
    """Stands in for a scheme while an expression is tried without data."""

    pass_at: float = 1.0
    gated_weights: tuple[float, float] = (0.5, 0.5)


def _check_expression(field: str, expression: Expression) -> None:
    if not (callable(expression) and isinstance(expression(TrialColumns(_AnySettings())), pl.Expr)):
        raise TypeError(f"its `{field}` must be a function that returns a polars expression")


def _passed_unaided(trial: TrialColumns) -> pl.Expr:
    return trial.passed * (pl.col("interventions") == 0)


REWARD = Metric(
    label="reward",
    gloss=Message("with partial credit"),
    meaning=Message("the mean reward (partial credit counts) of one try at a task"),
    value="reward",
    in_report=False,
)

BEST = Metric(
    label="best",
    gloss=Message("reward, best try of each task"),
    meaning=Message("the mean reward (partial credit counts) of the best try at each task"),
    value="reward",
    repeats="best",
    in_report=False,
    secondary=True,
    hide_if_same_as="reward",
)

WORST = Metric(
    label="worst",
    gloss=Message("reward, worst try of each task"),
    meaning=Message("the mean reward (partial credit counts) of the worst try at each task"),
    value="reward",
    repeats="worst",
    in_report=False,
    secondary=True,
    hide_if_same_as="reward",
)

SPREAD = Metric(
    label="spread",
    gloss=Message("best minus worst"),
    meaning=Message("the mean gap in reward between a task's best and worst try"),
    value="reward",
    repeats="spread",
    higher_is_better=False,
    in_report=False,
)

GATED = Metric(
    label="gated",
    gloss=Message("criteria, gates and optimality"),
    meaning=Message("the mean gated score of one try at a task"),
    value="gated",
    in_report=False,
)

CRITERIA_MET = Metric(
    label="criteria_met",
    gloss=Message("criteria met, by weight"),
    meaning=Message("the mean share of a task's criteria that are met, by weight"),
    value=lambda trial: outcomes.MET,
    needs=("_met",),
    in_report=False,
    hide_if_same_as="reward",
)

GATE_RATE = Metric(
    label="gate_rate",
    gloss=Message("every gate held"),
    meaning=Message("how often every gate of a task holds"),
    value=lambda trial: outcomes.HELD,
    needs=("_held",),
    covers="some tasks",
    in_report=False,
)

TCR = Metric(
    label="TCR",
    title=Message("Completed"),
    gloss=Message("passed, of all trials"),
    meaning=Message("the chance that one try at a task passes"),
    value="pass",
    weighting="trial",
)

DCR = Metric(
    label="DCR",
    title=Message("With no help"),
    gloss=Message("passed with no help"),
    meaning=Message("the share of all trials that pass with no help from outside"),
    value=_passed_unaided,
    needs=("interventions",),
    weighting="trial",
)

MSA = Metric(
    label="MSA",
    title=Message("Steps correct"),
    gloss=Message("steps correct"),
    meaning=Message("the share of all steps that are correct"),
    value=lambda trial: pl.col("steps_correct"),
    denominator=lambda trial: pl.col("steps_total"),
    needs=("steps_total", "steps_correct"),
    weighting="trial",
)

ERR = Metric(
    label="ERR",
    title=Message("Recovered from a fault"),
    gloss=Message("passed unaided after a fault"),
    meaning=Message("how often a trial that met a fault still passes with no help"),
    value=lambda trial: pl.when(pl.col("faults") > 0).then(_passed_unaided(trial)),
    needs=("faults", "interventions"),
    weighting="trial",
    covers="some trials",
)

ERR_AGENT = Metric(
    label="err_agent",
    title=Message("Recovered by itself"),
    gloss=Message("the same, faults the agent saw"),
    meaning=Message("how often a trial still passes with no help after a fault that the agent saw"),
    value=lambda trial: pl.when(pl.col("agent_faults") > 0).then(_passed_unaided(trial)),
    needs=("agent_faults", "interventions"),
    weighting="trial",
    covers="some trials",
    hide_if_same_as="err",
)

REFUSAL_RATE = Metric(
    label="refusal_rate",
    title=Message("Refused"),
    gloss=Message("refused, of all trials"),
    meaning=Message("the share of all trials that the system refused"),
    value=lambda trial: pl.when(trial.reward.is_not_null()).then(outcomes.REFUSED),
    needs=("_refused",),
    higher_is_better=False,
    weighting="trial",
    hide_if_zero=True,
)

TTC = Metric(
    label="TTC",
    title=Message("Time to complete"),
    gloss=Message("mean time of a pass"),
    meaning=Message("the mean time of a trial that passes"),
    value=lambda trial: pl.when(trial.passed == 1).then("seconds"),
    needs=("seconds",),
    unit="seconds",
    higher_is_better=False,
    weighting="trial",
    covers="some trials",
)

SECONDS_PER_TASK = Metric(
    label="seconds_per_task",
    gloss=Message("mean time of a trial"),
    meaning=Message("the mean time of a trial"),
    value=lambda trial: pl.col("seconds"),
    needs=("seconds",),
    unit="seconds",
    higher_is_better=False,
    weighting="trial",
    in_report=False,
    secondary=True,
)

COST_PER_TASK = Metric(
    label="cost_per_task",
    gloss=Message("mean cost of a trial"),
    meaning=Message("the mean cost of a trial"),
    value=lambda trial: pl.col("cost_usd"),
    needs=("cost_usd",),
    unit="usd",
    higher_is_better=False,
    weighting="trial",
    in_report=False,
)

COST_PER_SUCCESS = Metric(
    label="cost_per_success",
    gloss=Message("all cost over passes"),
    meaning=Message("the cost of all priced trials over their passes"),
    value=lambda trial: pl.col("cost_usd"),
    denominator=lambda trial: trial.passed,
    needs=("cost_usd",),
    unit="usd",
    higher_is_better=False,
    weighting="trial",
    in_report=False,
)
