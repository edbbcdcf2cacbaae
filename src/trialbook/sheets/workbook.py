"""Reads an xlsx workbook as rows of text."""

import io
import re
import zipfile
from collections.abc import Collection
from typing import Any

import fastexcel

from trialbook.records.errors import Notice, TrialbookError
from trialbook.records.text import counted
from trialbook.sheets.grid import Grid, Line, build_grid, find_header
from trialbook.sheets.native import native_noise_hidden

_VALUELESS = re.compile(
    rb'<c r="(\w+)"(?:[^>]* t="e"|(?![^>]* t="str")[^>]*><f[^>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>)'
)


def read_workbook(data: bytes, known: Collection[str], name: str) -> Grid:
    """The table on the sheet whose header names the most known columns."""
    try:
        with native_noise_hidden():
            book = fastexcel.read_excel(data)
            sheets = {title: _lines(book, title) for title in book.sheet_names}
        valueless = _valueless_cells(data)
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
    if valueless:
        message = (
            f"{name}: {counted(len(valueless), 'cell')}, such as {valueless[0]}, hold an error or a formula "
            "with no saved result, and were read as empty. Correct them, or open and save the workbook."
        )
        grid.notices.append(Notice("error-cells", message))
    return grid


def _valueless_cells(data: bytes) -> list[str]:
    """The reader gives these as empty cells, and does not say so."""
    if not data.startswith(b"PK"):
        return []
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        sheets = (archive.read(name) for name in archive.namelist() if name.startswith("xl/worksheets/sheet"))
        return [cell.decode() for sheet in sheets for cell in _VALUELESS.findall(sheet)]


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
