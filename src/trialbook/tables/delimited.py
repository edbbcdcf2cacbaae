"""Reads CSV and other delimited text, for task files and trial tables of any size.

Every file takes the same steps. Its first rows show the separator and the header. Whatever people write that
the CSV standard does not allow is rewritten. Polars then splits the text into cells.
"""

import csv
import io
import itertools
import re
from collections.abc import Collection, Iterator

import polars as pl

from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Message, Notice
from trialbook.tables.grid import TOP_ROWS, Grid, Line, build_grid, find_header, no_table, too_many_cells

_SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=([\t!#-~])"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
_FENCED = re.compile(r"\A\s*?```.*?(?=[\r\n])(.*)```\s*\Z", re.DOTALL)
_LINE_END = r"\r\n|\r|\n"
_LONE_RETURN = re.compile(r"\r(?!\n)")
_QUOTED_CELL = r'"(?:[^"]++|"")*+"'
#: The header is looked for in this many characters from the start.
_TOP_SIZE = 200_000


def read_delimited(text: str, known: Collection[str], name: str) -> Grid:
    """The table in the text. `known` holds the expected column names, by which the header is found."""
    if fenced := _FENCED.match(text):
        text = fenced[1]
    separator, top = sniff(text, known)
    if stated := _SEPARATOR_LINE.match(text):
        text = text[stated.end() :]
    if not top:
        raise no_table(name)
    header = top[find_header(top, known)[0]]
    text = _standardise(text, separator, name)
    cells = _parse(text, separator, max(len(row) for _, row in top), header, name)
    lines = pl.int_range(1, cells.height + 1, dtype=pl.UInt32, eager=True)
    if '"' in text:
        # Only a quoted cell can span lines, or be empty text in place of null.
        breaks = cells.select(pl.sum_horizontal(pl.all().str.count_matches(_LINE_END))).to_series()
        lines += breaks.cum_sum() - breaks
        cells = cells.with_columns(pl.all().replace("", None))
    grid = build_grid(cells, lines, header, name)
    if grid.frame.height and 0 < _cells_in_unended_row(text, separator, cells) < grid.frame.width:
        message = Message(
            "{file}, line {line}: the last row is short, so the file may have been cut off.",
            file=name,
            line=lines[-1],
        )
        grid.notices.append(Notice("cut-off-line", message))
    return grid


def sniff(text: str, known: Collection[str]) -> tuple[str, list[Line]]:
    """The separator under which the text's first rows make the best header, and those rows."""
    stated = _SEPARATOR_LINE.match(text)
    start = text[stated.end() if stated else 0 : _TOP_SIZE]
    tops = {
        separator: list(itertools.islice(_rows(start, separator), TOP_ROWS))
        for separator in (stated[1] if stated else _SEPARATORS)
    }

    def merit(separator: str) -> tuple[int, int]:
        index, hits = find_header(tops[separator], known)
        return hits, len(tops[separator][index][1]) if tops[separator] else 0

    best = max(tops, key=merit)
    return best, tops[best]


def _rows(text: str, separator: str) -> Iterator[Line]:
    """The filled rows one by one, each with its own length, for looking at a few of them."""
    csv.field_size_limit(2**31 - 1)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    line = 1
    for cells in reader:
        if any(cell.strip() for cell in cells):
            yield line, cells
        line = reader.line_num + 1


def _standardise(text: str, separator: str, name: str) -> str:
    """The text as RFC 4180 has it, which is all that polars reads rightly. Each row keeps its line.

    Spaces before a cell are dropped, a cell such as `5" nail` is quoted, and old Mac line ends are replaced.
    """
    padded = " " in text and (text.startswith(" ") or f"{separator} " in text or "\n " in text)
    if not (padded or '"' in text or ("\r" in text and _LONE_RETURN.search(text))):
        return text
    inside = rf"[^{re.escape(separator)}\r\n]"
    standard = re.compile(rf'(?:[^" \r]++|\r\n|(?<={inside}) ++|(?<!{inside}){_QUOTED_CELL}(?!{inside}))*+')
    loose_cell = re.compile(rf' *+(?:({_QUOTED_CELL})|(?!")({inside}*+))(?!{inside})')
    parts: list[str] = []
    done = 0
    while (run := standard.match(text, done)) and (at := run.end()) < len(text):
        if text[at] == "\r":
            parts += text[done:at], "\n"
            done = at + 1
            continue
        start = max(done, *(text.rfind(mark, done, at) + 1 for mark in (separator, "\n")))
        if not (cell := loose_cell.match(text, start)):
            line = len(re.findall(_LINE_END, text[:start])) + 1
            raise TrialbookError(
                f"{name}, line {line}: a quoted cell is not closed, or has text after its closing quote. "
                'Put the whole cell in quotes, and write a quote inside it as "".'
            )
        parts += text[done:start], cell[1] or '"{}"'.format(cell[2].replace('"', '""'))
        done = cell.end()
    return "".join([*parts, text[done:]]) if parts else text


def _parse(text: str, separator: str, width: int, header: Line, name: str) -> pl.DataFrame:
    """A row of `width` cells for each row of the text, empty ones included."""

    def parse(truncate: bool) -> pl.DataFrame:
        return pl.read_csv(
            text.encode("utf-8", "backslashreplace"),
            separator=separator,
            has_header=False,
            schema={str(at): pl.String for at in range(width)},
            missing_columns="insert",
            truncate_ragged_lines=truncate,
        )

    try:
        return parse(truncate=False)
    except pl.exceptions.PolarsError:
        # A row is longer than the first ones. That does no harm if its further cells are empty.
        for line, cells in _rows(text, separator):
            if any(cell.strip() for cell in cells[width:]):
                raise too_many_cells(name, (line, cells), len(header[1])) from None
        return parse(truncate=True)


def _cells_in_unended_row(text: str, separator: str, cells: pl.DataFrame) -> int:
    """How many cells the last row has if no line end follows it, and else 0."""
    if text.endswith("\n"):
        return 0
    start = len(text)
    for _ in range(1 + sum(cell.count("\n") for cell in cells.row(-1) if cell)):
        start = text.rfind("\n", 0, start)
    return sum(len(row) for _, row in _rows(text[start + 1 :], separator))
