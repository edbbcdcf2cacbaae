"""Finds the table among the rows of a CSV file or a sheet: its header, and the rows that hold data."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

import polars as pl

from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Message, Notice
from trialbook.records.text import counted
from trialbook.tables.cells import normal_header

#: A row's line in the file, counted from 1, and its cells.
Line = tuple[int, list[str]]
#: The header is looked for in this many rows from the top.
TOP_ROWS = 50
#: The column that holds each row's line. No header can be this, as `normal_header` strips underscores.
LINE = "_line"
_INDEX_HEADER = re.compile(r"unnamed_\d+")
_TOTALS = re.compile(r"(grand_)?totals?|sum|average|avg|mean|overall|summe|gesamt|mittelwert")
_FIRST_OF_SERIES = re.compile(r"\D*1\D*")


@dataclass(slots=True)
class Grid:
    """A table whose columns have their headers in lower snake case, and whose empty cells are null."""

    frame: pl.DataFrame
    #: Each row's line in the file, counted from 1.
    lines: pl.Series
    #: Each column's header as it was written, which may name a unit.
    typed: dict[str, str]
    notices: list[Notice] = field(default_factory=list)


def find_header(lines: list[Line], known: Collection[str]) -> tuple[int, int]:
    """The index of the row that names the most known columns, and how many it names."""
    best, best_places, best_width = (0, 0), set[int](), 0
    for index, (_, cells) in enumerate(lines[:TOP_ROWS]):
        names = [normal_header(cell) if len(cell) < 100 else "" for cell in cells]
        places = {at for at, name in enumerate(names) if name in known}
        width = sum(bool(cell.strip()) for cell in cells)
        if width <= best_width and places.isdisjoint(best_places):
            continue  # This row is data, because it has values where the best row so far has known names.
        hits = len({names[at] for at in places}) + (width > 2 and _has_series(names, bare=bool(places)))
        if hits > best[1]:
            best, best_places, best_width = (index, hits), places, width
        if hits >= 2 and all(len(later) <= len(cells) for _, later in lines[index:TOP_ROWS]):
            break  # Rows further down are data, whatever words they hold.
    return best


def named_columns(header: Line, name: str) -> dict[str, int]:
    """The place of each column that has a name."""
    line, typed = header
    places: dict[str, int] = {}
    for at, column in enumerate(map(normal_header, typed)):
        if column and not _INDEX_HEADER.fullmatch(column) and places.setdefault(column, at) != at:
            raise TrialbookError(f"{name}, line {line}: two columns are called '{column}'. Rename one.")
    return places


def build_grid(rows: pl.DataFrame, header: Line, name: str) -> Grid:
    """The table without unnamed columns, empty rows, repeated headers or a row of totals.

    `rows` holds the rows below the header. Its first column is `LINE`, and the cells follow in their order.
    """
    typed, places, kept = header[1], rows.columns[1:], named_columns(header, name)
    width = max(kept.values(), default=len(typed) - 1) + 1
    if beyond := places[width:]:
        for line, *row in rows.filter(~pl.all_horizontal(map(_is_blank, beyond))).head(1).iter_rows():
            raise too_many_cells(name, (line, ["" if cell is None else str(cell) for cell in row]), width)
    rows = rows.select(LINE, **{column: places[at] for column, at in kept.items()})
    written = {column: typed[at] for column, at in kept.items()}
    notices: list[Notice] = []
    rows = _drop_totals(_drop_rows_without_data(rows, written), name, notices) if kept else rows.clear()
    return Grid(rows.drop(LINE), rows[LINE], written, notices)


def no_table(name: str) -> TrialbookError:
    """The error for a file that has no filled cell."""
    return TrialbookError(f"{name} is empty. It needs a row of column names, and rows below it.")


def too_many_cells(name: str, row: Line, width: int) -> TrialbookError:
    """The error for a row that has a filled cell to the right of the last column."""
    line, cells = row
    filled = max(at for at, cell in enumerate(cells, 1) if cell.strip())
    return TrialbookError(
        f"{name}, line {line}: {counted(filled, 'cell')} under {counted(width, 'column name')}. "
        "Name every column, and put quotes around a cell that holds the separator."
    )


def _has_series(names: list[str], bare: bool) -> bool:
    """Whether there are columns such as `run 1` and `run 2`, or with `bare` also `1` and `2`."""
    firsts = (name for name in names if _FIRST_OF_SERIES.fullmatch(name) and (bare or name != "1"))
    return any(name.replace("1", "2") in names for name in firsts)


def _is_blank(column: str) -> pl.Expr:
    return ~pl.col(column).cast(pl.String).str.contains(r"\S").fill_null(False)


def _drop_rows_without_data(rows: pl.DataFrame, typed: dict[str, str]) -> pl.DataFrame:
    """Drops empty rows and repeated headers."""
    if any(series.dtype != pl.String and not series.has_nulls() for series in rows.drop(LINE)):
        return rows
    # One column rules out nearly all rows, so a large table has only that one searched.
    first = min(typed, key=lambda column: rows[column].null_count())
    suspects = rows.filter(_is_blank(first) | (pl.col(first).cast(pl.String) == typed[first]))
    is_empty = pl.all_horizontal(map(_is_blank, typed))
    is_header = pl.all_horizontal(
        pl.col(column).cast(pl.String).eq_missing(text) for column, text in typed.items()
    )
    dropped = suspects.filter(is_empty | is_header)[LINE]
    return rows.filter(~pl.col(LINE).is_in(dropped.implode())) if dropped.len() else rows


def _names_totals(cell: str) -> bool:
    return bool(_TOTALS.fullmatch(normal_header(cell)))


def _drop_totals(rows: pl.DataFrame, name: str, notices: list[Notice]) -> pl.DataFrame:
    """Drops the last rows if they sum up the others.

    A task may be called `sum`, so such a row is dropped only if it also lacks a cell that all others have.
    """
    columns = rows.columns[1:]
    first_cell = pl.coalesce(
        pl.when(~_is_blank(column)).then(pl.col(column).cast(pl.String)) for column in columns
    )
    end = rows.height
    while end and _names_totals(rows.slice(end - 1, 1).select(first_cell).item()):
        end -= 1
    body = rows.head(end)
    if end in (0, rows.height) or any(map(_names_totals, body.select(first_cell).to_series().unique())):
        return rows
    filled = [column for column in columns if not body.select(_is_blank(column).any()).item()]
    dropped = []
    for row in rows.slice(end).iter_rows(named=True):
        if all(row[column] is not None and str(row[column]).strip() for column in filled):
            message = Message(
                "{file}, line {line} looks like a row of totals, and was read as data. "
                "Delete it if it sums up the others.",
                file=name,
                line=row[LINE],
            )
        else:
            dropped.append(row[LINE])
            message = Message(
                "{file}, line {line} looks like a row of totals, and was left out.",
                file=name,
                line=row[LINE],
            )
        notices.append(Notice("totals-row", message))
    return rows.filter(~pl.col(LINE).is_in(dropped))
