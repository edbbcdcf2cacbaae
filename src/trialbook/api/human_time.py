"""Finds how long each task takes a person, and gives `diagnose` the time horizons that follow."""

import statistics
from collections import defaultdict
from dataclasses import replace

import polars as pl

from trialbook.analysis.diagnosis.horizon import SystemHorizon, time_horizons
from trialbook.analysis.groups import usable_column
from trialbook.analysis.outcomes import Outcomes, examples
from trialbook.analysis.schemes import Scheme
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Message, Notice
from trialbook.tables.cells import normal_header
from trialbook.tables.durations import minutes_in, unit_of

#: Best first. The last is in the metadata of Harbor's tasks.
_COLUMNS = ("human_minutes", "human_seconds", "human_hours", "expert_time_estimate_min")


def horizons_of(
    outcomes: Outcomes, scheme: Scheme, column: str | None
) -> tuple[list[SystemHorizon], list[Notice]]:
    """Nothing, unless the caller names a column or the trials have one of the usual ones."""
    frame = outcomes.frame
    if column is not None:
        column = column if column in frame.columns else normal_header(column)
        usable_column(frame, column)
    columns = [column] if column else [name for name in _COLUMNS if outcomes.has(name)]
    if not columns:
        return [], []
    times: dict[str, list[float]] = {}
    unread: dict[str, ValueError] = {}
    for name in reversed(columns):
        read, refused = _times(frame, name)
        times, unread = times | read, unread | refused
    if unread:
        # Cells in another form tend to be those of the long tasks, so a fit to the rest would be skewed.
        task, problem = next(iter(unread.items()))
        message = Message(
            "There is no time horizon, because a person's time for task '{task}' cannot be read: {problem}. "
            "Write it as 90, 1.5h, 1h30 or 1:30:00, or leave the cell empty.",
            task=task,
            problem=str(problem),
        )
        if column:
            raise TrialbookError(f"--human-time {column}: {message}")
        return [], [Notice("human-time-unreadable", message)]
    if column and not times:
        raise TrialbookError(
            f"--human-time {column}: no cell of that column holds a time above 0, such as 30."
        )
    if not outcomes.has("cluster") and outcomes.has("task_family"):
        outcomes = replace(outcomes, frame=frame.with_columns(cluster=pl.col("task_family").cast(pl.String)))
    minutes = {task: statistics.geometric_mean(each) if each[1:] else each[0] for task, each in times.items()}
    notices = []
    if len(untimed := frame["task"].filter(~frame["task"].is_in(list(times))).unique()):
        message = Message(
            "The time horizon leaves out the tasks whose `{column}` is missing or not above 0: {tasks}.",
            column=columns[0],
            tasks=examples(untimed),
        )
        notices.append(Notice("human-time-unknown", message))
    if varied := [task for task, each in times.items() if each[1:]]:
        message = Message(
            "The trials of {tasks} differ in a person's time. The time horizon takes the geometric mean.",
            tasks=examples(pl.Series(varied)),
        )
        notices.append(Notice("human-time-differs", message))
    return time_horizons(outcomes, scheme, minutes), notices


def _times(frame: pl.DataFrame, column: str) -> tuple[dict[str, list[float]], dict[str, ValueError]]:
    """Each task's distinct times in minutes, and for the tasks with a cell that is no time, why not."""
    if frame.schema[column].is_nested():
        return {}, {}
    try:
        unit = unit_of(column)
    except ValueError as error:
        raise TrialbookError(f"--human-time {column}: {error}. Rename it, as to human_hours.") from None
    cells = frame.select("task", text=pl.col(column).cast(pl.String)).drop_nulls().unique().sort(pl.all())
    # A word such as "n/a" or "later" says that there is no time.
    minutes = minutes_in(cells["text"].filter(cells["text"].str.contains(r"\d")).unique().to_list(), unit)
    found, unread = defaultdict(set), {}
    for task, text in cells.iter_rows():
        if isinstance(time := minutes.get(text, 0), ValueError):
            unread[task] = time
        elif time > 0:
            found[task].add(time)
    return {task: sorted(each) for task, each in found.items()}, unread
