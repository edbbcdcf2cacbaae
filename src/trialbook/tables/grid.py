"""Finds the table in a CSV file or a workbook: its separator, its header and its rows."""

import csv
import io
import itertools
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Notice
from trialbook.records.text import counted
from trialbook.tables.cells import normal_header

Line = tuple[int, list[str]]

_SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
_FENCED = re.compile(r"\A\s*?```.*?(?=[\r\n])(.*)```\s*\Z", re.DOTALL)
_INDEX_HEADER = re.compile(r"unnamed_\d+")
_SUMMARY = re.compile(r"(grand_)?totals?|sum|average|avg|mean|overall|summe|gesamt|mittelwert")
_FIRST = re.compile(r"\D*1\D*")
#: How far down a header is looked for.
_TITLE_ROWS = 50


@dataclass(slots=True)
class Grid:
    """Each row has its 1-based line and one cell for each name in `header`."""

    header: list[str]
    rows: list[Line]
    notices: list[Notice] = field(default_factory=list)
    #: Each name as it was written, with any sign of a unit.
    typed: dict[str, str] = field(default_factory=dict)


def find_header(lines: list[Line], known: Collection[str]) -> tuple[int, int]:
    """The index of the row that names the most known columns, and how many it names."""
    best, best_places, best_width = (0, 0), set[int](), 0
    for index, (_, cells) in enumerate(lines[:_TITLE_ROWS]):
        names = [normal_header(cell) if len(cell) < 100 else "" for cell in cells]
        places = {at for at, name in enumerate(names) if name in known}
        width = sum(bool(cell.strip()) for cell in cells)
        if width <= best_width and places.isdisjoint(best_places):
            continue  # It fits under the best row so far, and has values where that has known names.
        hits = len({names[at] for at in places}) + (width > 2 and _has_series(names, bare=bool(places)))
        if hits > best[1]:
            best, best_places, best_width = (index, hits), places, width
        if hits >= 2 and all(len(later) <= len(cells) for _, later in lines[index:_TITLE_ROWS]):
            break  # Rows further down are data, whatever words they hold.
    return best


def _has_series(names: list[str], bare: bool) -> bool:
    """Whether there are columns such as `run 1` and `run 2`, or with `bare` also `1` and `2`."""
    firsts = (name for name in names if _FIRST.fullmatch(name) and (bare or name != "1"))
    return any(name.replace("1", "2") in names for name in firsts)


def _split(text: str, separator: str, *, strict: bool) -> Iterator[Line]:
    csv.field_size_limit(2**31 - 1)
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict
    )
    line = 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise _QuoteError(line) from None


class _QuoteError(Exception):
    pass


def sniff(text: str, known: Collection[str]) -> tuple[str, list[Line]]:
    """The separator under which the text's first rows make the best header, and those rows."""
    if stated := _SEPARATOR_LINE.match(text):
        text = text[stated.end() :]
    separators = stated[1] if stated and stated[1] not in '" ' else _SEPARATORS
    starts = {
        separator: list(itertools.islice(_split(text[:200_000], separator, strict=False), _TITLE_ROWS))
        for separator in separators
    }

    def merit(separator: str) -> tuple[int, int]:
        index, hits = find_header(starts[separator], known)
        return hits, len(starts[separator][index][1]) if starts[separator] else 0

    best = max(separators, key=merit)
    return best, starts[best]


def read_delimited(text: str, known: Collection[str], name: str) -> Grid:
    if fenced := _FENCED.match(text):
        text = fenced[1]
    separator, _ = sniff(text, known)
    if stated := _SEPARATOR_LINE.match(text):
        text = text[stated.end() :]
    try:
        lines = list(_split(text, separator, strict=True))
    except _QuoteError as error:
        raise TrialbookError(
            f"{name}, line {error}: a quoted cell is not closed, or has text after its closing quote. "
            'Put the whole cell in quotes, and write a quote inside it as "".'
        ) from None
    grid = build_grid(lines, known, name)
    if grid.rows and not text.endswith(("\n", "\r")) and len(lines[-1][1]) < len(grid.header):
        message = f"{name}, line {lines[-1][0]}: the last row is short, so the file may have been cut off."
        grid.notices.append(Notice("cut-off-line", message))
    return grid


def build_grid(lines: list[Line], known: Collection[str], name: str) -> Grid:
    """The table among these rows, without titles, unnamed columns, repeated headers or a row of totals."""
    if not lines:
        raise TrialbookError(f"{name} is empty. It needs a row of column names, and rows below it.")
    index, _ = find_header(lines, known)
    header_line, typed = lines[index]
    names = [normal_header(cell) for cell in typed]
    kept = [at for at, header in enumerate(names) if header and not _INDEX_HEADER.fullmatch(header)]
    grid = Grid([names[at] for at in kept], [], typed={names[at]: typed[at] for at in kept})
    for header in grid.header:
        if grid.header.count(header) > 1:
            raise TrialbookError(
                f"{name}, line {header_line}: two columns are called '{header}'. Rename one."
            )
    width = kept[-1] + 1 if kept else len(names)
    for line, cells in lines[index + 1 :]:
        if len(cells) > width and any(cell.strip() for cell in cells[width:]):
            raise TrialbookError(
                f"{name}, line {line}: {counted(len(cells), 'cell')} under {counted(width, 'column name')}. "
                "Name every column, and put quotes around a cell that holds the separator."
            )
        row = [cells[at] if at < len(cells) else "" for at in kept]
        if cells != typed and any(cell.strip() for cell in row):
            grid.rows.append((line, row))
    _drop_totals(grid, name)
    return grid


def looks_like_totals(cells: list[str]) -> bool:
    first = next((cell for cell in cells if cell.strip()), "")
    return bool(_SUMMARY.fullmatch(normal_header(first)))


def _drop_totals(grid: Grid, name: str) -> None:
    """A task may be called `sum`, so a row is dropped only if it also lacks a cell that all others have."""
    body = list(grid.rows)
    while body and looks_like_totals(body[-1][1]):
        body.pop()
    if not body or len(body) == len(grid.rows) or any(looks_like_totals(cells) for _, cells in body):
        return
    filled = [at for at in range(len(grid.header)) if all(cells[at].strip() for _, cells in body)]
    for line, cells in grid.rows[len(body) :]:
        if all(cells[at].strip() for at in filled):
            body.append((line, cells))
            verdict = "was read as data. Delete it if it sums up the others"
        else:
            verdict = "was left out"
        grid.notices.append(
            Notice("totals-row", f"{name}, line {line} looks like a row of totals, and {verdict}.")
        )
    grid.rows = body
