"""Label tables with one column for each judge, or with verdicts on whole trials."""

from dataclasses import replace

import polars as pl

from trialbook.formats.base import Reading
from trialbook.formats.table import columns as table_columns
from trialbook.formats.table.cells import Sheet
from trialbook.records.trial import is_person
from trialbook.tables.cells import is_flag, is_unknown

#: The criterion of a verdict that names none.
WHOLE_TRIAL = "pass"


def as_label_rows(sheet: Sheet, reading: Reading) -> Sheet:
    """With a row for each verdict, and a criterion in each. Any other table is returned as it is."""
    chosen, header = reading.options.columns, sheet.frame.columns
    roles = table_columns.assign(header, chosen, sheet.name)

    def has(role: str) -> bool:
        return bool(chosen.get(role)) or any(name in header for name in table_columns.names_of(role))

    if "task" not in roles or not roles.keys().isdisjoint({*table_columns.OUTCOMES, "met"}):
        return sheet
    if has("judge"):
        if not (chosen.get("met") or "met" in header):
            return sheet
    elif len(judges := _judge_columns(sheet, roles)) > (0 if has("criterion") else 1):
        sheet = _lengthen(sheet, judges, reading)
    else:
        return sheet
    if has("criterion"):
        return sheet
    return replace(sheet, frame=sheet.frame.with_columns(criterion=pl.lit(WHOLE_TRIAL)))


def _judge_columns(sheet: Sheet, roles: dict[str, str]) -> list[str]:
    """The columns of verdicts, if a person's is among them and none reads as a trial's own outcome."""
    free = [name for name in sheet.frame.columns if name not in roles.values()]
    people = [name for name in free if is_person(_as_typed(sheet, name).lower())]
    if not people or table_columns.run_columns(free):
        return []
    judges = [name for name in free if _holds_verdicts(sheet, name)]
    plain = set(judges).isdisjoint(table_columns.MAYBE_OUTCOMES)
    return judges if plain and not set(judges).isdisjoint(people) else []


def _as_typed(sheet: Sheet, column: str) -> str:
    return sheet.typed.get(column, column).strip()


def _holds_verdicts(sheet: Sheet, column: str) -> bool:
    """Most cells are enough, so that a slip in one is refused and does not drop the judge."""
    cells = [cell for cell in sheet.strings(column).drop_nulls().head(500) if not is_unknown(cell)]
    return 5 * sum(map(is_flag, cells)) > 4 * len(cells)


def _lengthen(sheet: Sheet, judges: list[str], reading: Reading) -> Sheet:
    rest = sheet.frame.drop(judges).with_row_index("_row")
    parts = (
        rest.with_columns(judge=pl.lit(_as_typed(sheet, name)), met=sheet.flags(name)) for name in judges
    )
    long = pl.concat(parts).drop_nulls("met")
    listed = ", ".join(_as_typed(sheet, name) for name in judges)
    reading.note("judge-columns", f"Took the columns {listed} as one judge each.")
    lines = sheet.lines and [sheet.lines[row] for row in long["_row"]]
    return replace(sheet, frame=long.drop("_row"), lines=lines, distinct={})
