"""Reads a workbook as a table of text, with each cell as the spreadsheet shows it.

fastexcel reads the values, from xlsx, xls and ods alike. It does not give a cell's number format, nor
say that an empty cell holds an error, so for xlsx openpyxl adds those.
"""

import io
import re
import warnings
import zipfile
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import fastexcel
import openpyxl
import polars as pl
from openpyxl.styles.numbers import BUILTIN_FORMATS

from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Message, Notice, Plural
from trialbook.tables.cells import normal_header, other_currency
from trialbook.tables.grid import LINE, Grid, Line, build_grid, find_header, no_table
from trialbook.tables.native import native_noise_hidden
from trialbook.tables.number_formats import shown

_DATETIME = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)?")
#: How a number format, a formula and an error cell look in the XML of a workbook.
_NOT_PLAIN = [re.compile(mark) for mark in (rb"numFmtId=.[1-9]", rb"</(?:\w+:)?f>", rb"t=.e[\"']")]
#: A file names these dates and currencies only by number, and the reader's country decides how they look.
_LOCAL_FORMATS = {BUILTIN_FORMATS[number] for number in (5, 6, 7, 8, 14, 22, 41, 42, 43, 44)}
#: Picks from a header the columns whose exact values count, however they are shown.
Amounts = Callable[[list[str]], Collection[str]]
#: A cell's line, counted from 1, and its place in the row, counted from the first column that is used.
_Place = tuple[int, int]


@dataclass(slots=True)
class _Sheet:
    #: The rows that have a filled cell.
    rows: list[Line] = field(default_factory=list)
    #: The value of each cell that is a number, a date or a boolean.
    numbers: dict[_Place, float] = field(default_factory=dict)
    #: The number format of each such cell that has one. It is empty if it depends on the reader's country.
    formats: dict[_Place, str] = field(default_factory=dict)
    #: The cells that hold empty text, which a formula may give as its result.
    empty_texts: set[_Place] = field(default_factory=set)


def read_workbook(data: bytes, known: Collection[str], name: str, amounts: Amounts) -> Grid:
    """The table on the sheet whose header names the most known columns."""
    with _reported(name):
        book = fastexcel.read_excel(data)
        sheets = {title: _read_values(book, title) for title in book.sheet_names}
    hits = {title: find_header(sheet.rows, known)[1] for title, sheet in sheets.items() if sheet.rows}
    if not hits:
        raise no_table(name)
    best = max(hits, key=hits.__getitem__)
    sheet = sheets[best]
    header = sheet.rows[find_header(sheet.rows, known)[0]]
    schema: dict[str, Any] = {LINE: pl.UInt32} | {str(at): pl.String for at in range(len(header[1]))}
    below = [[line, *(cell or None for cell in row)] for line, row in sheet.rows if line > header[0]]
    grid = build_grid(pl.DataFrame(below, schema, orient="row"), header, name)

    about_cells: list[Notice] = []
    if _has_formats_or_formulas(data, name):
        with _reported(name):
            first = book.load_sheet(best, header_row=None, n_rows=1).available_columns()[0].absolute_index
        about_cells += _read_formats(data, best, first, sheet, name)
    places = [normal_header(cell) for cell in header[1]]
    exact = amounts(grid.frame.columns)
    for column in grid.frame.columns:
        at = places.index(column)
        if column in exact:
            codes = "".join({sheet.formats.get((line, at), "") for line in grid.lines})
            grid.typed[column] += f" ({sign})" if (sign := other_currency(codes)) else ""
        else:
            _apply_formats(grid, column, at, sheet, name)
    if others := [f"'{title}'" for title in hits if title != best and hits[title]]:
        message = Message(
            "{file}: read the sheet '{sheet}' and not {others}. Save a sheet alone to read it.",
            file=name,
            sheet=best,
            others=", ".join(others),
        )
        grid.notices.append(Notice("other-sheets", message))
    grid.notices += about_cells
    return grid


@contextmanager
def _reported(name: str) -> Iterator[None]:
    try:
        with native_noise_hidden():
            yield
    except BaseException as error:
        # fastexcel is written in Rust, and a panic there is not an Exception.
        if isinstance(error, KeyboardInterrupt | SystemExit):
            raise
        cause = str(error).partition("\n")[0]
        raise TrialbookError(
            f"{name}: the workbook cannot be read ({cause}). Save it again as xlsx."
        ) from None


def _has_formats_or_formulas(data: bytes, name: str) -> bool:
    """Whether openpyxl has anything to add. It is slow, and large workbooks are often plain."""
    if not data.startswith(b"PK"):
        return False
    with _reported(name), zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = [part for part in archive.namelist() if part.startswith("xl/") and part.endswith(".xml")]
        return "xl/workbook.xml" in parts and any(
            mark.search(xml) for xml in map(archive.read, parts) for mark in _NOT_PLAIN
        )


def _read_values(book: fastexcel.ExcelReader, title: str) -> _Sheet:
    def rows(dtype: Any) -> list[tuple[Any, ...]]:
        return book.load_sheet(title, header_row=None, skip_rows=0, dtypes=dtype).to_polars().rows()

    sheet = _Sheet()
    for line, (texts, numbers) in enumerate(zip(rows("string"), rows("float"), strict=True), 1):
        cells = [_exact_text(text, number) for text, number in zip(texts, numbers, strict=True)]
        sheet.empty_texts |= {(line, at) for at, text in enumerate(texts) if text == ""}
        if any(cell.strip() for cell in cells):
            sheet.rows.append((line, cells))
            sheet.numbers |= {(line, at): number for at, number in enumerate(numbers) if number is not None}
    return sheet


def _exact_text(text: str | None, number: float | None) -> str:
    """fastexcel rounds a number that it turns into text, so the exact one is put back."""
    if text is None or number is None:
        return text or ""
    try:
        return text if float(text) == number or number != number else repr(number)
    except ValueError:
        return text


def _read_formats(data: bytes, title: str, first_column: int, sheet: _Sheet, name: str) -> list[Notice]:
    """Fills in `sheet.formats`. Returns a notice on the cells that have no value to read."""
    filled = {(line, at) for line, cells in sheet.rows for at, cell in enumerate(cells) if cell}
    valueless: list[str] = []
    try:
        for cell in _stored_cells(data, title):
            place = cell.row, cell.column - 1 - first_column
            if cell.data_type in ("e", "f") and place not in filled and place not in sheet.empty_texts:
                valueless.append(cell.coordinate)
            elif cell.data_type in ("n", "d", "f") and cell.number_format.lower() not in ("general", "@"):
                sheet.formats[place] = "" if cell.number_format in _LOCAL_FORMATS else cell.number_format
    except Exception as error:
        # openpyxl refuses some styles that other programs write, and the values are sound all the same.
        unread = Message(
            "{file}: the cells' formats cannot be read ({cause}), so a number or a date may not be what its "
            "cell shows, and an error cell is empty. To be sure, open the workbook and save it again.",
            file=name,
            cause=str(error).partition("\n")[0],
        )
        return [Notice("cell-formats", unread)]
    if not valueless:
        return []
    message = Plural(
        "{file}: {count:,} cell, {cell}, holds an error or a formula with no saved result, and was "
        "read as empty. Correct it, or open and save the workbook.",
        "{file}: {count:,} cells, such as {cell}, hold an error or a formula with no saved result, and were "
        "read as empty. Correct them, or open and save the workbook.",
        count=len(valueless),
        file=name,
        cell=valueless[0],
    )
    return [Notice("error-cells", message)]


def _stored_cells(data: bytes, title: str) -> Iterator[Any]:
    with warnings.catch_warnings():
        # openpyxl warns of every feature that it would lose when it saves the workbook.
        warnings.simplefilter("ignore")
        with closing(openpyxl.load_workbook(io.BytesIO(data), read_only=True, keep_links=False)) as book:
            stored = book[title]
            # Some programs state a wrong size for the sheet.
            stored.reset_dimensions()
            yield from (cell for row in stored.iter_rows() for cell in row if cell.value is not None)


def _apply_formats(grid: Grid, column: str, at: int, sheet: _Sheet, name: str) -> None:
    """Puts what the column's cells show in place of what they hold."""
    cells, unsure = grid.frame[column].to_list(), []
    for row, (line, text) in enumerate(zip(grid.lines, cells, strict=True)):
        number, code = sheet.numbers.get((line, at)), sheet.formats.get((line, at))
        if not text or (number is None and not (code is not None and _DATETIME.fullmatch(text))):
            continue
        if text in ("true", "false"):
            cells[row] = text.upper()
        elif _DATETIME.fullmatch(text) or code is not None:
            value = datetime.fromisoformat(text) if _DATETIME.fullmatch(text) else number
            found = shown(value, code) if code and value is not None else None
            cells[row] = found or text.removesuffix(" 00:00:00")
            unsure += [] if found else [(line, cells[row])]
        elif number is not None and text == repr(number) and not number.is_integer():
            # A spreadsheet shows 15 significant digits, so 0.1 + 0.2 is 0.3.
            cells[row] = repr(float(f"{number:.15g}")).removesuffix(".0")
    grid.frame = grid.frame.with_columns(pl.Series(column, cells, pl.String))
    if unsure:
        message = Plural(
            "{file}, line {line}, column '{column}': read as '{text}', which may not be what the cell shows "
            "({count:,} such cell in all). To be sure, store it as text.",
            "{file}, line {line}, column '{column}': read as '{text}', which may not be what the cell shows "
            "({count:,} such cells in all). To be sure, store it as text.",
            count=len(unsure),
            file=name,
            line=unsure[0][0],
            column=column,
            text=unsure[0][1],
        )
        grid.notices.append(Notice("cell-formats", message))
