"""Reads an xlsx workbook as rows of text."""

import io
import re
import zipfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import fastexcel

from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Notice
from trialbook.records.text import counted
from trialbook.tables.cells import normal_header, other_currency
from trialbook.tables.grid import Grid, Line, build_grid, find_header
from trialbook.tables.native import native_noise_hidden
from trialbook.tables.number_formats import shown
from trialbook.tables.styles import number_formats

_VALUELESS = re.compile(
    rb'<c r="(\w+)"(?:[^>]* t="e"|(?![^>]* t="str")[^>]*><f[^>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>)'
)
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)?")

#: Picks from a header the columns whose exact values count, however they are shown.
Amounts = Callable[[list[str]], Collection[str]]
#: The cells that are no text, by line and place in the row.
_Values = dict[tuple[int, int], float]


def read_workbook(data: bytes, known: Collection[str], name: str, amounts: Amounts) -> Grid:
    """The table on the sheet whose header names the most known columns, with its cells as they are shown."""
    with _reported(name):
        book = fastexcel.read_excel(data)
        sheets = {title: _lines(book, title) for title in book.sheet_names}
        valueless = _valueless_cells(data)
    hits = {title: find_header(lines, known)[1] for title, (lines, _) in sheets.items() if lines}
    if not hits:
        return build_grid([], known, name)
    best = max(hits, key=hits.__getitem__)
    with _reported(name):
        first = book.load_sheet(best, header_row=None, n_rows=1).available_columns()[0].absolute_index
        formats = {(line, at - first): code for (line, at), code in number_formats(data, best).items()}
    lines, values = sheets[best]
    grid = build_grid(lines, known, name)
    header = [normal_header(cell) for cell in lines[find_header(lines, known)[0]][1]]
    exact = amounts(grid.header)
    for column in grid.header:
        at = header.index(column)
        if column in exact:
            codes = "".join({formats.get((line, at), "") for line, _ in grid.rows})
            grid.typed[column] += f" ({sign})" if (sign := other_currency(codes)) else ""
        else:
            _show(grid, column, at, values, formats, name)
    if others := [f"'{title}'" for title in hits if title != best and hits[title]]:
        message = (
            f"{name}: read the sheet '{best}' and not {', '.join(others)}. Save a sheet alone to read it."
        )
        grid.notices.append(Notice("other-sheets", message))
    if valueless:
        message = (
            f"{name}: {counted(len(valueless), 'cell')}, such as {valueless[0]}, hold an error or a formula "
            "with no saved result, and were read as empty. Correct them, or open and save the workbook."
        )
        grid.notices.append(Notice("error-cells", message))
    return grid


@contextmanager
def _reported(name: str) -> Iterator[None]:
    try:
        with native_noise_hidden():
            yield
    except BaseException as error:
        # The reader is written in Rust, and a panic there is no Exception.
        if isinstance(error, KeyboardInterrupt | SystemExit):
            raise
        cause = str(error).partition("\n")[0]
        raise TrialbookError(
            f"{name}: the workbook cannot be read ({cause}). Save it again as xlsx."
        ) from None


def _show(
    grid: Grid, column: str, at: int, values: _Values, formats: dict[tuple[int, int], str], name: str
) -> None:
    """Puts what the column's cells show in place of what they hold."""
    place, unsure = grid.header.index(column), []
    for line, cells in grid.rows:
        text, number, code = cells[place], values.get((line, at)), formats.get((line, at))
        if not text or (number is None and code is None):
            continue
        if text in ("true", "false"):
            cells[place] = text.upper()
        elif _MOMENT.fullmatch(text) or code is not None:
            value = datetime.fromisoformat(text) if _MOMENT.fullmatch(text) else number
            found = shown(value, code) if code and value is not None else None
            cells[place] = found or text.removesuffix(" 00:00:00")
            unsure += [] if found else [(line, cells[place])]
        elif number is not None and text == repr(number) and not number.is_integer():
            cells[place] = repr(float(f"{number:.15g}")).removesuffix(".0")
    if unsure:
        message = (
            f"{name}, line {unsure[0][0]}, column '{column}': read as '{unsure[0][1]}', which may not be "
            f"what the cell shows ({counted(len(unsure), 'such cell')} in all). To be sure, store it as text."
        )
        grid.notices.append(Notice("cell-formats", message))


def _valueless_cells(data: bytes) -> list[str]:
    """The reader gives these as empty cells, and does not say so."""
    if not data.startswith(b"PK"):
        return []
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        sheets = (archive.read(name) for name in archive.namelist() if name.startswith("xl/worksheets/sheet"))
        return [cell.decode() for sheet in sheets for cell in _VALUELESS.findall(sheet)]


def _lines(book: fastexcel.ExcelReader, title: str) -> tuple[list[Line], _Values]:
    def rows(dtype: Any) -> list[tuple[Any, ...]]:
        return book.load_sheet(title, header_row=None, skip_rows=0, dtypes=dtype).to_polars().rows()

    lines = []
    values: _Values = {}
    for line, (texts, numbers) in enumerate(zip(rows("string"), rows("float"), strict=True), 1):
        cells = [_cell(text, number) for text, number in zip(texts, numbers, strict=True)]
        if any(cell.strip() for cell in cells):
            lines.append((line, cells))
            values |= {(line, at): number for at, number in enumerate(numbers) if number is not None}
    return lines, values


def _cell(text: str | None, number: float | None) -> str:
    """The reader rounds a number that it turns into text, so the exact one is put back."""
    if text is None or number is None:
        return text or ""
    try:
        return text if float(text) == number or number != number else repr(number)
    except ValueError:
        return text
