"""The fast way through a large CSV file that a program wrote."""

from collections.abc import Collection, Mapping
from pathlib import Path

import polars as pl

from trialbook.formats.files import File
from trialbook.formats.table import columns as table_columns
from trialbook.formats.table.sheet import Sheet, as_text
from trialbook.records.table import SCHEMA
from trialbook.tables import grid
from trialbook.tables.cells import normal_header
from trialbook.tables.encoding import wide_encoding


def plain_sheet(file: File, known: Collection[str], chosen: Mapping[str, str]) -> Sheet | None:
    """The table as polars reads it, if it is so regular that the careful reader would find the same."""
    if wide_encoding(file.head) or b"\n" not in file.head or b"sep=" in file.head[:8].lower():
        return None
    separator, lines = grid.sniff(file.head.decode("utf-8-sig", "replace"), known)
    if (
        not lines
        or lines[0][0] != 1
        or grid.find_header(lines, known)[0]
        or f'{separator} "'.encode() in file.head
    ):
        return None
    top = grid.build_grid(lines[:1], known, file.name)
    header = top.header
    stored = [normal_header(cell) or f"_{at}" for at, cell in enumerate(lines[0][1])]
    if stored[-1] not in header:
        return None

    source = file.read() if file.gzipped or file.path is None else file.path.absolute()
    text: dict[str, pl.DataType] = dict.fromkeys(stored, pl.String())
    native = {
        column: SCHEMA[role]
        for role, column in table_columns.assign(header, chosen, file.name).items()
        if _reads_natively(role, stored.index(column), lines[1:])
    }
    try:
        frame = _read(source, separator, text | native)[header]
    except pl.exceptions.PolarsError:
        frame = _read(source, separator, text)[header]
    if all(series.has_nulls() for series in frame):
        frame = frame.filter(pl.any_horizontal(pl.all().is_not_null()))
    for row in frame.tail(1).rows():
        if grid.looks_like_totals([as_text(cell) or "" for cell in row]):
            return None
        if row[-1] is None and not _last_byte(source).isspace():
            return None
    return Sheet(file.name, frame, kind="csv", typed=top.typed)


def _reads_natively(role: str, at: int, rows: list[grid.Line]) -> bool:
    """Whether polars may parse the column as it reads. Any comma in the first rows may be a decimal one."""
    if role not in SCHEMA or any("," in cell and cell[:1].isdigit() for _, row in rows for cell in row):
        return False
    first = [row[at].lower() for _, row in rows if at < len(row) and row[at]]
    if SCHEMA[role] == pl.Boolean:
        return set(first) <= {"true", "false"}
    return SCHEMA[role] == pl.Float64 or (SCHEMA[role] == pl.Int64 and all(cell.isdigit() for cell in first))


def _read(source: bytes | Path, separator: str, types: dict[str, pl.DataType]) -> pl.DataFrame:
    return pl.read_csv(source, separator=separator, has_header=False, skip_rows=1, schema=types, glob=False)


def _last_byte(source: bytes | Path) -> bytes:
    if isinstance(source, bytes):
        return source[-1:]
    with source.open("rb") as stream:
        stream.seek(-1, 2)
        return stream.read()
