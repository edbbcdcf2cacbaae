"""Finds how long each task takes a person, and gives `diagnose` the time horizons that follow."""

import statistics
import string
from collections import defaultdict
from dataclasses import replace

import polars as pl

from trialbook.analysis.diagnosis.horizon import SystemHorizon, time_horizons
from trialbook.analysis.groups import usable_column
from trialbook.analysis.outcomes import Outcomes, examples
from trialbook.analysis.schemes import Scheme
from trialbook.formats.table.columns import seconds_in_unit
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Message, Notice
from trialbook.tables.cells import decimal_mark, is_unknown, normal_header, parse_number

#: Best first. The last is in the metadata of Harbor's tasks.
_COLUMNS = ("human_minutes", "human_seconds", "human_hours", "expert_time_estimate_min")
_SECONDS = ("s", "sec", "secs", "second", "seconds")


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
    for name in reversed(columns):
        times |= _times(frame, name)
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
            "The time horizon leaves out the tasks whose `{column}` is missing, unreadable or not above 0: "
            "{tasks}.",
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


def _times(frame: pl.DataFrame, column: str) -> dict[str, list[float]]:
    """Each task's distinct times, in minutes. A unit may end the cell or the column's name."""
    if frame.schema[column].is_nested():
        return {}
    cells = frame.select("task", text=pl.col(column).cast(pl.String)).drop_nulls().unique()
    parts = {text: _split(text) for text in cells["text"].unique() if not is_unknown(text)}
    marks = {mark for number, _ in parts.values() if (mark := decimal_mark(number))}
    mark, usual = marks.pop() if len(marks) == 1 else None, _minutes_in(column.rpartition("_")[2]) or 1
    minutes = {}
    for text, (number, unit) in parts.items():
        try:
            minutes[text] = parse_number(number, mark) * (_minutes_in(unit) if unit else usual)
        except ValueError:
            continue
    found = defaultdict(set)
    for task, text in cells.iter_rows():
        if minutes.get(text, 0) > 0:
            found[task].add(minutes[text])
    return {task: sorted(each) for task, each in found.items()}


def _split(text: str) -> tuple[str, str]:
    """A cell's number, and the letters that follow it."""
    text = text.strip().lower()
    number = text.rstrip(string.ascii_lowercase)
    return number.strip(), text[len(number) :]


def _minutes_in(unit: str) -> float:
    """0 for a word that is no unit of time."""
    seconds = seconds_in_unit(unit)
    return seconds / 60 if seconds != 1 or unit in _SECONDS else 0
