"""Picks the trials that a report shows one by one, so that its size does not grow with the run."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from trialbook.analysis import trial_value as worth
from trialbook.analysis.outcomes import IS_ERROR, REWARD, Outcomes
from trialbook.analysis.schemes import Scheme

MOST_TASKS, MOST_TRIALS, MOST_FAILED = 100, 10, 20


@dataclass(frozen=True, slots=True)
class Attempts:
    """One system's trials of one task."""

    #: Of the first few: `pass`, `part` (failed, with partial credit), `fail` or `void` (an error).
    marks: Sequence[str]
    passes: int
    trials: int


@dataclass(frozen=True, slots=True)
class TaskGrid:
    #: From the easiest to the hardest, evenly spaced where there are too many.
    tasks: Sequence[str]
    all_tasks: int
    #: By system, then by task.
    attempts: Mapping[str, Mapping[str, Attempts]]


def graded(outcomes: Outcomes, scheme: Scheme) -> pl.DataFrame:
    """The trials that count, with `_passed`."""
    counted = outcomes.frame.filter(worth.earned(scheme).is_not_null())
    return counted.with_columns(_passed=worth.passes(scheme).cast(pl.Boolean))


def task_grid(trials: pl.DataFrame) -> TaskGrid:
    ease = trials.group_by("task").agg(pl.col("_passed").mean(), REWARD.mean().round(9))
    order = ease.sort("_passed", "_reward", "task", descending=[True, True, False])["task"]
    shown = min(len(order), MOST_TASKS)
    tasks = [order[at * (len(order) - 1) // max(shown - 1, 1)] for at in range(shown)]
    marks = {"pass": pl.col("_passed"), "void": IS_ERROR, "part": REWARD > 0}
    mark = pl.coalesce(*(pl.when(holds).then(pl.lit(name)) for name, holds in marks.items()), pl.lit("fail"))
    cells = (
        trials.filter(pl.col("task").is_in(tasks))
        .with_columns(_mark=mark)
        .sort("trial")
        .group_by("system", "task")
        .agg(pl.col("_mark").head(MOST_TRIALS), pl.col("_passed").sum(), pl.len())
    )
    attempts: dict[str, dict[str, Attempts]] = defaultdict(dict)
    for system, task, *cell in cells.iter_rows():
        attempts[system][task] = Attempts(*cell)
    return TaskGrid(tasks, len(order), dict(attempts))


def failed_sample(trials: pl.DataFrame, systems: Sequence[str]) -> pl.DataFrame:
    """Each system in turn gives a trial of the task that it failed most often, then of the next."""
    nth = pl.int_range(pl.len())
    place = pl.col("system").replace_strict(systems, range(len(systems)), return_dtype=pl.Int64)
    return (
        trials.filter(~pl.col("_passed"))
        .with_columns(_often=pl.len().over("system", "task"), _place=place)
        .sort("_often", "_reward", "task", "trial", descending=[True, False, False, False])
        .with_columns(_again=nth.over("system", "task"))
        .sort("_again", maintain_order=True)
        .sort(nth.over("system"), "_place")
        .head(MOST_FAILED)
        .sort("_place", maintain_order=True)
    )
