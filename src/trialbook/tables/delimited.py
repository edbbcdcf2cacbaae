"""Reads CSV and other delimited text, for task files and trial tables of any size.

Every file takes the same steps. Its first rows show the separator and the header. Whatever people write that
the CSV standard does not allow is rewritten. Polars then splits the text into cells.
"""

import csv
import io
import itertools
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress

import polars as pl

from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Message, Notice
from trialbook.tables.grid import (
    LINE,
    TOP_ROWS,
    Grid,
    Line,
    build_grid,
    find_header,
    named_columns,
    no_table,
    too_many_cells,
)

_SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(rb'"?sep=([\t!#-~])"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
_FENCED = re.compile(rb"\A\s*?```.*?(?=[\r\n])(.*)```\s*\Z", re.DOTALL)
_LINE_END = r"\r\n|\r|\n"
_QUOTED_CELL = r'"(?:[^"]++|"")*+"'
#: The header is looked for in this many bytes from the start.
_TOP_SIZE = 200_000
#: Polars copies the text that it searches, so it is given about this many bytes at a time.
_SEARCH_SIZE = 1 << 20
#: How a cell looks that polars can parse as each type.
_PLAIN_CELL = {pl.Boolean(): "(?i)true|false", pl.Int64(): r"\d+", pl.Float64(): r"[-+.\deE]+"}
#: Gives the types that some of a header's columns are expected to have.
Types = Callable[[list[str]], Mapping[str, pl.DataType]]


def read_delimited(text: bytes, known: Collection[str], name: str, types: Types | None = None) -> Grid:
    """The table in this UTF-8 text. `known` holds the expected column names, by which the header is found.

    The cells are text. To save time and memory, the columns that `types` names have those types instead if
    all of their cells are plain, such as `0.5` or `true`.
    """
    if fenced := _FENCED.match(text):
        text = fenced[1]
    separator, top = sniff(text, known)
    if stated := _SEPARATOR_LINE.match(text):
        text = text[stated.end() :]
    if not top:
        raise no_table(name)
    header, *below = top[find_header(top, known)[0] :]
    text = _standardise(text, separator, name)
    rows = _parse(text, separator, header, _plain_types(header, below, types, name) if types else {}, name)
    grid = build_grid(rows, header, name)
    if grid.frame.height and 0 < _cells_in_unended_row(text, separator, rows) < grid.frame.width:
        message = Message(
            "{file}, line {line}: the last row is short, so the file may have been cut off.",
            file=name,
            line=rows[LINE][-1],
        )
        grid.notices.append(Notice("cut-off-line", message))
    return grid


def sniff(text: bytes, known: Collection[str]) -> tuple[str, list[Line]]:
    """The separator under which the text's first rows make the best header, and those rows."""
    stated = _SEPARATOR_LINE.match(text)
    start = text[stated.end() if stated else 0 : _TOP_SIZE]
    tops = {
        separator: list(itertools.islice(_rows(start, separator), TOP_ROWS))
        for separator in (stated[1].decode() if stated else _SEPARATORS)
    }

    def merit(separator: str) -> tuple[int, int]:
        index, hits = find_header(tops[separator], known)
        return hits, len(tops[separator][index][1]) if tops[separator] else 0

    best = max(tops, key=merit)
    return best, tops[best]


def _rows(text: bytes, separator: str) -> Iterator[Line]:
    """The filled rows one by one, each with its own length, for looking at a few of them."""
    csv.field_size_limit(2**31 - 1)
    stream = io.TextIOWrapper(io.BytesIO(text), "utf-8", "replace", newline="")
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True)
    line = 1
    for cells in reader:
        if any(cell.strip() for cell in cells):
            yield line, cells
        line = reader.line_num + 1


def _standardise(text: bytes, separator: str, name: str) -> bytes:
    """The text as RFC 4180 has it, which is all that polars reads rightly. Each row keeps its line.

    Spaces before a cell are dropped, a cell such as `5" nail` is quoted, and old Mac line ends are replaced.
    """
    if _is_standard(text, separator):
        return text
    mark = separator.encode()
    inside = rf"[^{re.escape(separator)}\r\n]"
    quoted = rf"(?<!{inside}){_QUOTED_CELL}(?!{inside})"
    standard = re.compile(rf'(?:[^" \r]++|\r\n|(?<={inside}) ++|{quoted})*+'.encode())
    loose_cell = re.compile(rf' *+(?:({_QUOTED_CELL})|(?!")({inside}*+))(?!{inside})'.encode())
    mended, done = bytearray(), 0
    while (run := standard.match(text, done)) and (at := run.end()) < len(text):
        if text.startswith(b"\r", at):
            mended += text[done:at] + b"\n"
            done = at + 1
            continue
        start = max(done, text.rfind(mark, done, at) + 1, text.rfind(b"\n", done, at) + 1)
        if not (cell := loose_cell.match(text, start)):
            line = len(re.findall(_LINE_END.encode(), text[:start])) + 1
            raise TrialbookError(
                f"{name}, line {line}: a quoted cell is not closed, or has text after its closing quote. "
                'Put the whole cell in quotes, and write a quote inside it as "".'
            )
        mended += text[done:start] + (cell[1] or b'"%b"' % cell[2].replace(b'"', b'""'))
        done = cell.end()
    return bytes(mended + text[done:]) if done else text


def _is_standard(text: bytes, separator: str) -> bool:
    if not any(mark in text for mark in (b'"', b" ", b"\r")):
        return True
    end = rf"\x{ord(separator):02x}"
    cell = rf'(?:"(?:[^"]|"")*"|[^" {end}\r\n][^"{end}\r\n]*)?'
    pattern = rf"\A(?:{cell}(?:{end}|\r?\n))*{cell}\z"
    # Polars matches a pattern many times quicker than `re` does.
    return all(pl.Series([rows]).cast(pl.String).str.contains(pattern).item() for rows in _runs_of_rows(text))


def _runs_of_rows(text: bytes) -> Iterator[bytes]:
    start = 0
    while start < len(text):
        end = text.find(b"\n", start + _SEARCH_SIZE) + 1 or len(text)
        quotes = text.count(b'"', start, end)
        # After an odd number of quotes, the line end lies inside a cell.
        while quotes % 2 and end < len(text):
            before, end = end, text.find(b"\n", end) + 1 or len(text)
            quotes += text.count(b'"', before, end)
        yield text[start:end]
        start = end


def _plain_types(header: Line, below: list[Line], types: Types, name: str) -> dict[str, pl.DataType]:
    """The expected type of each column, by its place, whose first cells are all plain."""
    places = named_columns(header, name)

    def is_plain(at: int, dtype: pl.DataType) -> bool:
        return all(re.fullmatch(_PLAIN_CELL[dtype], row[at]) for _, row in below if any(row[at : at + 1]))

    expected = types(list(places))
    return {
        str(places[column]): dtype for column, dtype in expected.items() if is_plain(places[column], dtype)
    }


def _parse(
    text: bytes, separator: str, header: Line, types: dict[str, pl.DataType], name: str
) -> pl.DataFrame:
    """Each row below the header, empty ones included, with its line and a cell for each of the header's."""
    width = len(header[1])
    last_line = header[0] + sum(len(re.findall(_LINE_END, cell)) for cell in header[1])
    line_ends = itertools.islice(re.finditer(_LINE_END.encode(), text), last_line - 1, None)
    start = found.end() if (found := next(line_ends, None)) else None
    as_text: dict[str, pl.DataType] = {str(at): pl.String() for at in range(width)}

    def parse(schema: dict[str, pl.DataType], truncate: bool = False) -> pl.DataFrame:
        rows = pl.read_csv(
            text if start else b"",
            separator=separator,
            has_header=False,
            skip_lines=text.count(b"\n", 0, start) if start else 0,
            schema=schema,
            missing_columns="insert",
            truncate_ragged_lines=truncate,
            extra_columns="ignore" if truncate else "raise",
            raise_if_empty=False,
            row_index_name=LINE,
            row_index_offset=last_line + 1,
        )
        return _settle_quoted_cells(rows) if b'"' in text else rows

    with suppress(pl.exceptions.PolarsError):
        if types and not _has_comma_numbers(rows := parse(as_text | types), text, separator):
            return rows
    with suppress(pl.exceptions.PolarsError):
        return parse(as_text)
    # A row is longer than the header. That does no harm if its further cells are empty.
    for line, cells in _rows(text, separator):
        if line > last_line and any(cell.strip() for cell in cells[width:]):
            raise too_many_cells(name, (line, cells), width)
    return parse(as_text, truncate=True)


def _has_comma_numbers(rows: pl.DataFrame, text: bytes, separator: str) -> bool:
    """One cell such as `0,5` decides whether `1.300` is a thousand, so then all cells must stay text."""
    may_hold_commas = (b'"' if separator == "," else b",") in text
    return may_hold_commas and any(
        cells.str.contains(",[0-9]").any() for cells in rows.select(pl.col(pl.String))
    )


def _settle_quoted_cells(rows: pl.DataFrame) -> pl.DataFrame:
    """Makes `""` null like any other empty cell, and corrects the lines after a cell that spans several."""
    for column in rows.select(pl.col(pl.String)):
        if (column == "").any():
            rows = rows.with_columns(column.replace("", None))
        if column.str.contains(r"[\r\n]").any():
            breaks = column.str.count_matches(_LINE_END).fill_null(0)
            rows = rows.with_columns(pl.col(LINE) + breaks.cum_sum() - breaks)
    return rows


def _cells_in_unended_row(text: bytes, separator: str, rows: pl.DataFrame) -> int:
    """How many cells the last row has if no line end follows it, and else 0."""
    if text.endswith(b"\n"):
        return 0
    start = len(text)
    for _ in range(1 + sum(cell.count("\n") for cell in rows.row(-1) if isinstance(cell, str))):
        start = text.rfind(b"\n", 0, start)
    return sum(len(row) for _, row in _rows(text[start + 1 :], separator))
