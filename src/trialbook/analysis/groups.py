"""Breaks a score down by any column, by domain, by scale and by split."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from trialbook.analysis import intervals, trial_value
from trialbook.analysis.counting import by_task
from trialbook.analysis.figures import Figure, stated, tidy
from trialbook.analysis.outcomes import Outcomes
from trialbook.analysis.schemes import GATED_VALUES, Scheme
from trialbook.analysis.tally import Tally
from trialbook.records.errors import TrialbookError, suggest


@dataclass(frozen=True, slots=True)
class Group:
    """The score of the trials that share a column's value. `name` is None for those that have none."""

    name: str | None
    score: Figure | None
    task_share: float | None = None
    score_share: float | None = None

    def to_dict(self) -> dict[str, Any]:
        shares = stated(score=self.score, task_share=self.task_share, score_share=self.score_share)
        return {"name": self.name, **shares}


@dataclass(frozen=True, slots=True)
class SplitGap:
    """The score on the first split minus that on the second."""

    first: str
    second: str
    difference: Figure

    def to_dict(self) -> dict[str, Any]:
        return {"splits": [self.first, self.second], **self.difference.to_dict()}


def tallies_by(outcomes: Outcomes, scheme: Scheme, column: str) -> dict[str, dict[str | None, Tally]]:
    """Each system's tally within each value of the column. A trial counts under each of its tags."""
    dtype = usable_column(outcomes.frame, column)
    if isinstance(dtype, pl.List):
        listed = pl.when(pl.col(column).list.len() > 0).then(pl.col(column).list.unique()).otherwise([None])
        outcomes = Outcomes(outcomes.frame.with_columns(listed.alias(column)).explode(column))
    found: dict[str, dict[str | None, Tally]] = defaultdict(dict)
    for sums in by_task(outcomes, [scheme], by=column):
        found[sums.system][None if sums.group is None else str(sums.group)] = sums.tally(scheme)
    return found


def usable_column(frame: pl.DataFrame, column: str) -> pl.DataType:
    """The type of a column that trials can be grouped by."""
    usable = {
        name: dtype
        for name, dtype in frame.schema.items()
        if frame[name].null_count() < frame.height
        and not (dtype.inner if isinstance(dtype, pl.List) else dtype).is_nested()
        and (name == column or not name.startswith("_"))
    }
    if column not in usable:
        raise TrialbookError(f"No trial has a value in the column '{column}'. {suggest(column, usable, 40)}")
    return usable[column]


def groups(tallies: dict[str | None, Tally]) -> tuple[Group, ...]:
    return tuple(Group(name, tally.figure()) for name, tally in tallies.items())


def domains(tally: Tally) -> tuple[Group, ...]:
    """Where domains count equally: each one's share of the tasks beside its share of the score."""
    return _parts(tally, tally.labels["domain"]) if tally.scheme.weighting == "domain" else ()


def scales(tally: Tally) -> tuple[Group, ...]:
    """The share of the score on each scale, where some tasks are not worth the scheme's own value."""
    scheme = tally.scheme
    if len(scheme.values) == 1 and scheme.value not in GATED_VALUES:
        return ()
    scale = pl.lit(scheme.value)
    for domain, value in scheme.domains:
        scale = pl.when(trial_value.in_domain(domain)).then(pl.lit(value)).otherwise(scale)
    if scheme.uses_gates:
        scale = pl.when(scale.is_in(GATED_VALUES) & ~pl.col("gated")).then(pl.lit("reward")).otherwise(scale)
    names = tally.labels.with_columns(scale=scale)["scale"]
    return () if (names == scheme.value).all() else _parts(tally, names)


def _parts(tally: Tally, names: pl.Series) -> tuple[Group, ...]:
    weights = tally.weights()
    if not weights.any():
        return ()
    parts = []
    for name in names.unique().sort():
        inside = (names == name).to_numpy()
        figure = replace(tally.keep(inside), left_out=0).figure()
        parts.append(Group(name, figure, tidy(inside.mean()), tidy(weights[inside].sum() / weights.sum())))
    return tuple(parts)


def split_gap(tallies: dict[str | None, Tally]) -> SplitGap | None:
    """Public minus hidden, or else the gap between the only two splits there are."""
    named = {name: tally for name, tally in tallies.items() if name is not None and tally.weights().any()}
    usual = [name for name in named if name.casefold() in ("public", "hidden")]
    pair = sorted(usual if len(usual) == 2 else named, key=lambda name: name.casefold() != "public")
    if len(pair) != 2 or named[pair[0]].scheme.unit != "rate":
        return None
    first, second = (named[name] for name in pair)
    fit = intervals.welch_t(first.fit(), second.fit())
    low, high = map(tidy, fit.bounds(-1, 1))
    tasks, trials = len(first) + len(second), int(first.trials.sum() + second.trials.sum())
    value = tidy(round(float(fit.value), 14))
    return SplitGap(pair[0], pair[1], Figure(value, low, high, tasks, trials, any_stop=first.drawn))
