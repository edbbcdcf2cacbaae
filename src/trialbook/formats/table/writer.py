"""Writes a table as CSV, JSONL, Parquet or xlsx."""

from typing import IO

import msgspec
import polars as pl

from trialbook.formats.table.sheet import FORMULA_START
from trialbook.records.errors import TrialbookError

_XLSX_ROWS, _XLSX_COLUMNS, _XLSX_LETTERS = 1_048_575, 16_384, 32_767


def write_table(frame: pl.DataFrame, out: IO[bytes], kind: str) -> None:
    if kind == "parquet":
        frame.write_parquet(out)
    elif kind == "jsonl":
        frame.write_ndjson(out)
    elif kind == "xlsx":
        _write_workbook(_flat(frame), out)
    else:
        # A spreadsheet runs a CSV cell that starts like a formula, and shows it as text after an apostrophe.
        guard = f"^({FORMULA_START})"
        guarded = _flat(frame).with_columns(pl.col(pl.String).str.replace(guard, "'${1}"))
        guarded.columns = pl.Series(frame.columns).str.replace(guard, "'${1}").to_list()
        guarded.write_csv(out, separator="\t" if kind == "tsv" else ",")


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame with its lists as JSON text, for formats that have no lists."""

    def as_json(series: pl.Series) -> pl.Series:
        if series.null_count() == series.len():
            return pl.repeat(None, series.len(), dtype=pl.String, eager=True).alias(series.name)
        texts = [None if value is None else msgspec.json.encode(value).decode() for value in series.to_list()]
        return pl.Series(series.name, texts, pl.String)

    return frame.with_columns(as_json(series) for series in frame if series.dtype.is_nested())


def _write_workbook(frame: pl.DataFrame, out: IO[bytes]) -> None:
    import xlsxwriter

    if frame.height > _XLSX_ROWS or frame.width > _XLSX_COLUMNS:
        raise TrialbookError(
            f"A sheet holds {_XLSX_ROWS:,} rows, and there are {frame.height:,}. Use CSV or Parquet."
        )
    for series in frame.select(pl.col(pl.String)):
        if (series.str.len_chars() > _XLSX_LETTERS).any():
            raise TrialbookError(
                f"The column '{series.name}' has more text than the {_XLSX_LETTERS:,} letters that a "
                "cell holds. Use CSV, JSONL or Parquet."
            )
    with xlsxwriter.Workbook(out, {"constant_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        bold = book.add_format({"bold": True})
        for at, name in enumerate(frame.columns):
            sheet.write_string(0, at, name, bold)
        # Each cell is written by its type: the general `write` would make formulas and links of some text.
        by_type = {pl.String: sheet.write_string, pl.Boolean: sheet.write_boolean}
        writers = [by_type.get(dtype.base_type(), sheet.write_number) for dtype in frame.dtypes]
        for line, row in enumerate(frame.iter_rows(), 1):
            for at, value in enumerate(row):
                if value is not None:
                    writers[at](line, at, value)
