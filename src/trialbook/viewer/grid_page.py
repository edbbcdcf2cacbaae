"""The grid: a row for each task, a column for each system or run, and a square for each trial."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from trialbook.records.messages import Message
from trialbook.reporting.translation import translate
from trialbook.viewer.grid import Change, Column, Grid
from trialbook.viewer.pages import Visit, number_in, page

_TASKS, _COLUMNS = 100, 12
#: The most squares of one task in one column. A link leads to the others.
_SQUARES = 50
_ORDERS = {
    "hardest": Message("hardest first"),
    "easiest": Message("easiest first"),
    "change": Message("largest fall first"),
    "gain": Message("largest rise first"),
    "source": Message("as in the source"),
}
_BY_CHANGE = ("change", "gain")


@dataclass(frozen=True, slots=True)
class Cell:
    #: The first few rows of `Grid.cells`, each with `_fits` for the filter and `_arrived`.
    trials: list[dict[str, Any]]
    more: int
    gain: float | None = None
    broke: bool = False
    flipped: bool = False
    #: The link to a trial of the baseline beside one of this column, which shows the change.
    side_by_side: str | None = None


def grid_page(visit: Visit) -> str:
    table, selection = visit.catalogue.table, visit.selection
    grid = table.grid
    cells = grid.cells.with_columns(_fits=selection.mask, _arrived=table.arrived)
    # A trial that does not fit the filter stays in its row, pale, so that the row still tells the truth.
    fitting = cells.filter("_fits")
    wanted = _wanted_columns(visit, grid, cells)
    baseline = visit.query.get("baseline") or _default_baseline(wanted)
    start = min(number_in(visit.query.get("from", "0")), max(len(wanted) - 1, 0)) // _COLUMNS * _COLUMNS
    bases = grid.baselines(baseline, wanted[start : start + _COLUMNS])
    columns = list(dict.fromkeys([*bases.values(), *wanted[start : start + _COLUMNS]]))
    if baseline.startswith("run:"):
        systems = [each.own_name for each in columns]
        columns.sort(key=lambda each: systems.index(each.own_name))
    changes = {each: grid.change(base, each) for each, base in bases.items()}

    orders = {key: translate(title) for key, title in _ORDERS.items() if changes or key not in _BY_CHANGE}
    order = asked if (asked := visit.query.get("order", "")) in orders else "change" if changes else "hardest"
    tasks = _sorted(grid.tasks([*wanted, *bases.values()], fitting["task"].unique()), order, changes)
    last = max(-(-tasks.height // _TASKS), 1)
    number = min(max(number_in(visit.query.get("page", "1")), 1), last)
    shown = tasks.slice((number - 1) * _TASKS, _TASKS)
    totals = grid.tallies.group_by("_column").agg(pl.col("passes", "counted").sum())
    return page(
        "grid.html",
        visit,
        columns=columns,
        totals={name: counts for name, *counts in totals.iter_rows()},
        changes=changes,
        lines=_lines(visit, cells, shown, columns, changes),
        tasks=tasks.height,
        suspects={task: " ".join(map(translate, reasons)) for task, reasons in table.suspects.items()},
        orders=orders,
        order=order,
        baseline=baseline,
        baseline_runs=_runs(grid.columns),
        baseline_columns=grid.columns if len(grid.columns) > 1 else [],
        start=start,
        step=_COLUMNS,
        all_columns=len(wanted),
        page=number,
        last=last,
    )


def _wanted_columns(visit: Visit, grid: Grid, cells: pl.DataFrame) -> list[Column]:
    """The filter's run and system choose the columns. Its other fields choose the rows."""
    fields = [name for name in visit.selection.wanted.given() if name not in ("run", "system")]
    if (mask := visit.selection.without(*fields)) is None:
        return grid.columns
    names = set(cells["_column"].filter(pl.Series(mask)).unique())
    return [each for each in grid.columns if each.name in names]


def _runs(columns: Sequence[Column]) -> list[str]:
    """The runs, if there are several and some of them has several systems."""
    runs = list(dict.fromkeys(each.run for each in columns))
    return runs if 1 < len(runs) < len(columns) else []


def _default_baseline(columns: Sequence[Column]) -> str:
    """As in `compare`, the first of two is the baseline."""
    if len(columns) == 2:
        return f"system:{columns[0].name}"
    return f"run:{runs[0]}" if len(runs := _runs(columns)) == 2 else ""


def _sorted(tasks: pl.DataFrame, order: str, changes: Mapping[Column, Change]) -> pl.DataFrame:
    if order in _BY_CHANGE:
        sign = 1 if order == "change" else -1
        moves: dict[str, list[tuple[int, float]]] = defaultdict(list)
        for change in changes.values():
            for task, gain in change.gains.items():
                gravity = 2 * (task in change.broke) + (task in change.flipped)
                moves[task].append((-sign * gravity, sign * gain))
        keys = [min(moves.get(task, [(0, 0.0)])) for task in tasks["task"]]
        return tasks[pl.Series(sorted(range(len(keys)), key=keys.__getitem__), dtype=pl.UInt32)]
    if order == "source":
        return tasks
    # Of two tasks that always fail, the one that was tried more often is more surely hard.
    downwards = [order == "easiest", order == "easiest", True]
    return tasks.sort("rate", "reward", "counted", descending=downwards, nulls_last=True, maintain_order=True)


def _lines(
    visit: Visit,
    cells: pl.DataFrame,
    tasks: pl.DataFrame,
    columns: Sequence[Column],
    changes: Mapping[Column, Change],
) -> list[tuple[str, float | None, list[Cell]]]:
    """Each task with its pass rate, and a cell for each column."""
    names = [each.name for each in columns]
    shown = cells.filter(pl.col("task").is_in(tasks["task"].implode()), pl.col("_column").is_in(names))
    place = "task", "_column"
    shown = shown.sort("trial", maintain_order=True).with_columns(_all=pl.len().over(place))
    trials: dict[tuple[str, str], list[dict[str, Any]]] = defaultdict(list)
    for row in shown.filter(pl.int_range(pl.len()).over(place) < _SQUARES).iter_rows(named=True):
        trials[row["task"], row["_column"]].append(row)

    def cell(task: str, column: Column) -> Cell:
        own, change = trials[task, column.name], changes.get(column)
        more = own[0]["_all"] - len(own) if own else 0
        if change is None or (gain := change.gains.get(task)) is None:
            return Cell(own, more)
        best_before, best_now = (max, min) if gain < 0 else (min, max)
        pair = best_before(trials[task, change.baseline.name], key=_merit), best_now(own, key=_merit)
        link = visit.trial_link(*(row["_ref"] for row in pair))
        return Cell(own, more, gain, task in change.broke, task in change.flipped, link)

    return [
        (task, rate, [cell(task, each) for each in columns]) for task, rate in tasks["task", "rate"].rows()
    ]


def _merit(row: Mapping[str, Any]) -> tuple[float, float]:
    """A trial that has no outcome stands in the middle, so that it is neither the best nor the worst."""
    return {"passed": 1.0, "failed": 0.0}.get(row["_outcome"], 0.5), row["_reward"] or 0.0
