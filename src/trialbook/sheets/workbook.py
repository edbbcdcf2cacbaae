"""Reads an xlsx workbook as rows of text."""

from collections.abc import Collection
from typing import Any

import fastexcel

from trialbook.records.errors import Notice, TrialbookError
from trialbook.sheets.grid import Grid, Line, build_grid, find_header


def read_workbook(data: bytes, known: Collection[str], name: str) -> Grid:
    """The table on the sheet whose header names the most known columns."""
    try:
        book = fastexcel.read_excel(data)
        sheets = {title: _lines(book, title) for title in book.sheet_names}
    except BaseException as error:
        # The reader is written in Rust, and a panic there is no Exception.
        if isinstance(error, KeyboardInterrupt | SystemExit):
            raise
        cause = str(error).partition("\n")[0]
        raise TrialbookError(
            f"{name}: the workbook cannot be read ({cause}). Save it again as xlsx."
        ) from None
    hits = {title: find_header(lines, known)[1] for title, lines in sheets.items() if lines}
    if not hits:
        return build_grid([], known, name)
    best = max(hits, key=hits.__getitem__)
    grid = build_grid(sheets[best], known, name)
    if others := [f"'{title}'" for title in hits if title != best and hits[title]]:
        message = (
            f"{name}: read the sheet '{best}' and not {', '.join(others)}. Save a sheet alone to read it."
        )
        grid.notices.append(Notice("other-sheets", message))
    return grid


def _lines(book: fastexcel.ExcelReader, title: str) -> list[Line]:
    def rows(dtype: Any) -> list[tuple[Any, ...]]:
        return book.load_sheet(title, header_row=None, skip_rows=0, dtypes=dtype).to_polars().rows()

    lines = []
    for line, (texts, numbers) in enumerate(zip(rows("string"), rows("float"), strict=True), 1):
        cells = [_cell(text, number) for text, number in zip(texts, numbers, strict=True)]
        if any(cell.strip() for cell in cells):
            lines.append((line, cells))
    return lines


def _cell(text: str | None, number: float | None) -> str:
    """The reader rounds a number that it turns into text, so the exact one is put back."""
    if text is None or number is None:
        return text or ""
    try:
        return text if float(text) == number or number != number else repr(number)
    except ValueError:
        return text
