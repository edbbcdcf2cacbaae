"""The trial table of a run with `--until`: whole draws only, and marked so that analysis knows."""

import sqlite3
from collections.abc import Iterator

import polars as pl

from trialbook.book.layout import Header
from trialbook.records.drawing import DRAW, DRAW_WEIGHTS, Until, draws, relative_weights
from trialbook.records.messages import Notice
from trialbook.records.text import counted


def as_drawn(
    db: sqlite3.Connection, header: Header, frame: pl.DataFrame, tasks: pl.DataFrame, notices: list[Notice]
) -> pl.DataFrame:
    """`tasks` holds the columns of the suite's tasks."""
    until = Until(**header.until)
    (systems,) = db.execute("SELECT count(DISTINCT system) FROM plan").fetchone()
    tasks = tasks.filter(pl.col("task").is_in([task for (task,) in db.execute("SELECT task FROM plan")]))
    planned = systems * tasks.height * header.trials
    if until.rule == "end" and frame.height == planned:
        return frame
    places = pl.DataFrame(
        list(_whole_draws(frame, draws(tasks["task"].to_list(), header.trials, until.seed), systems)),
        {"task": pl.String, "trial": pl.Int64, DRAW: pl.Int64},
        orient="row",
    )
    whole = frame.join(places, on=["task", "trial"], maintain_order="left")
    if ahead := frame.height - whole.height:
        message = (
            f"The figures of '{header.name}' leave out {counted(ahead, 'trial')} that finished ahead of one "
            "drawn earlier, since quick trials would bias them. They count once that one is in."
        )
        notices.append(Notice("trials-ahead", message))
    notices.append(_rule_notice(header.name, until, whole.height, planned))
    return whole.with_columns(_weights(tasks))


def label_notices(header: Header) -> Iterator[Notice]:
    if (until := Until(**header.until)).rule != "end":
        yield Notice(
            "stopped-labels",
            f"The run of '{header.name}' was free to stop early ({until.flags()}). Intervals from its labels "
            "do not allow for that, so those of scores and of gaps between systems may be too narrow.",
        )


def _whole_draws(
    frame: pl.DataFrame, order: Iterator[tuple[str, int]], systems: int
) -> Iterator[tuple[str, int, int]]:
    """Up to the first that some system lacks."""
    whole = set(frame.group_by("task", "trial").len().filter(len=systems).drop("len").iter_rows())
    for place, draw in enumerate(order, 1):
        if draw not in whole:
            return
        yield *draw, place


def _weights(tasks: pl.DataFrame) -> Iterator[pl.Expr]:
    """Among all the planned tasks, which the drawn ones alone cannot tell."""
    for weighting, column in DRAW_WEIGHTS.items():
        if not tasks[weighting].has_nulls():
            weights = relative_weights(weighting, dict(tasks.select("task", weighting).iter_rows()))
            yield pl.col("task").replace_strict(weights, return_dtype=pl.Float64).alias(column)


def _rule_notice(name: str, until: Until, trials: int, planned: int) -> Notice:
    valid = "Its intervals and p-values hold at any stop, and speak of this suite's own tasks."
    if until.reached is None or trials == planned:
        return Notice("any-stop", f"The run of '{name}' was free to stop early ({until.flags()}). {valid}")
    bias = " A gap that stops a run tends to look too large, so go by its interval."
    return Notice(
        "stopped-early",
        f"The run of '{name}' stopped early by its rule ({until.flags()}), after {trials:,} of {planned:,} "
        f"trials. {valid}{bias if until.rule == 'decided' else ''}",
    )
