"""Compares the table that an agent saved with the right one."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

from trialbook.agents.tools.built_in import read_file
from trialbook.agents.tools.function import ToolFailed
from trialbook.starters.professional.kinds import KINDS
from trialbook.starters.professional.model import Kind, Row
from trialbook.starters.verdicts import Result, unless, untested

_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?")


def criteria_of(kind: Kind, right: list[Row]) -> list[dict[str, Any]]:
    if kind.credit_by is None:
        return [{"id": f"{kind.name}-exact", "python": f"{__name__}:rows_match"}]
    return [
        *(
            {
                "id": re.sub("[ _]", "-", part.lower()),
                "python": f"{__name__}:rows_match",
                "args": {"part": part},
            }
            for part in sorted({_part(kind, row) for row in right})
        ),
        {"id": "no-other-rows", "python": f"{__name__}:no_other_rows"},
    ]


def rows_match(workdir: Path, data: dict[str, Any], part: str | None = None) -> Result:
    """Compares all rows, or with `part` only the rows that earn that part of the credit."""
    kind = KINDS[data["domain"]]
    try:
        saved = _saved(kind, workdir)
    except ValueError as error:
        return unless({str(error): True})
    found, right = (
        _counted(kind, (row for row in rows if part is None or _part(kind, row) == part))
        for rows in (saved, data["rows"])
    )
    missing, extra = right - found, found - right
    examples = "; ".join(
        f"{label}: {_quoted(next(iter(rows)))}"
        + (f" and {rows.total() - 1} more" if rows.total() > 1 else "")
        for label, rows in (("missing", missing), ("saved but not right", extra))
        if rows
    )
    fault = "wrong" if missing and extra else "missing" if missing else "extra"
    return unless({f"the table has {fault} rows\n{examples}": examples})


def _quoted(row: Sequence[object]) -> str:
    return repr(",".join(map(str, row)))


def no_other_rows(workdir: Path, data: dict[str, Any]) -> Result:
    """Met if every row belongs to a part. It takes one right row to earn its credit."""
    kind = KINDS[data["domain"]]
    try:
        saved = _saved(kind, workdir)
    except ValueError as error:
        return untested(str(error))
    parts = {_part(kind, row) for row in data["rows"]}
    if other := next((row for row in saved if _part(kind, row) not in parts), None):
        reason = f"the table has a row whose {kind.credit_by} is none of the right ones\n{_quoted(other)}"
        return unless({reason: True})
    if not _counted(kind, saved) & _counted(kind, data["rows"]):
        return untested("no row is right")
    return {"met": True}


def _saved(kind: Kind, workdir: Path) -> list[Row]:
    """The rows, with their columns in the kind's order. Raises ValueError if there is no such table."""
    try:
        text = read_file(kind.output, workdir=workdir).removeprefix("\ufeff")
        lines = [[cell.strip() for cell in line] for line in csv.reader(io.StringIO(text, newline=""))]
    except (ToolFailed, csv.Error) as error:
        raise ValueError(str(error)) from None
    header, *rows = [line for line in lines if any(line)] or [[]]
    if sorted(header) != sorted(kind.columns):
        raise ValueError(f"{kind.output} must start with the header {','.join(kind.columns)}")
    order = [header.index(column) for column in kind.columns]
    # A row of the wrong length stays as it is, and so matches nothing.
    return [[row[at] for at in order] if len(row) == len(order) else row for row in rows]


def _part(kind: Kind, row: Sequence[str]) -> str:
    return dict(zip(kind.columns, row, strict=False)).get(kind.credit_by or "", "")


def _counted(kind: Kind, rows: Iterable[Row]) -> Counter[tuple[str | Decimal, ...]]:
    """Numbers count by their value, so that 12.5 is 12.50."""
    numbers = {kind.columns.index(column) for column in kind.numbers}
    return Counter(
        tuple(
            Decimal(cell) if at in numbers and _NUMBER.fullmatch(cell) else cell
            for at, cell in enumerate(row)
        )
        for row in rows
    )
