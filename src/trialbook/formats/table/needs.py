"""Refuses a table that lacks the task or the outcome, and tells a slip from a table of something else."""

import difflib
import re

from trialbook.formats.base import NoTrialsError, Reading
from trialbook.formats.table import columns as table_columns
from trialbook.formats.table.cells import Sheet
from trialbook.formats.table.statuses import is_failure
from trialbook.records.errors import TrialbookError
from trialbook.records.text import shorten
from trialbook.tables.cells import is_flag, is_unknown, number_in

_OF_A_TASK_FILE = frozenset({"prompt", "expect", "expected", "target", "instruction", "problem_statement"})
#: Yes-or-no columns that describe a task.
_OF_A_TASK = re.compile(
    r"(has|needs|requires|uses)_.+|(is_)?(hidden|public|private|enabled|active|skip|hard)"
)


def require(sheet: Sheet, roles: dict[str, str], has_outcome: bool, reading: Reading) -> None:
    listed = shorten(", ".join(sheet.frame.columns), 300) or "none"
    if "prompt" in sheet.frame.columns and roles.keys() & {*table_columns.OUTCOMES, "met"} == {"criteria"}:
        # A suite's tasks have criteria too, and no verdicts on them.
        has_outcome = sheet.strings(roles["criteria"]).str.contains('"met"', literal=True).any()
    if "task" in roles and has_outcome:
        return
    if "task" in roles:
        meant = _has_unnamed_outcome(sheet, roles)
        message = (
            f"{sheet.name} has no outcome: no 'passed', 'reward' or 'criteria' column (it has: {listed}). "
            "Name one with --column passed=NAME. If each column is a run, call them 'run 1', 'run 2', …"
        )
    elif has_outcome:
        meant = bool(_misspelt(sheet, roles, "task")) or ("passed" in roles and sheet.kind != "data")
        message = f"{sheet.name} has no 'task' column (it has: {listed}). Name it with --column task=NAME."
    else:
        from trialbook.formats.registry import known_formats

        meant = bool(_misspelt(sheet, roles, "task") and _misspelt(sheet, roles, "passed", "reward"))
        message = (
            f"{sheet.name} has no column for the task or the outcome (it has: {listed}). If it is a table of "
            f"trials, name them with --column task=NAME --column passed=NAME. {known_formats()}"
        )
    # In a folder, a table of something else is passed over. One that was meant to hold trials must not be.
    raise (TrialbookError if meant and sheet.frame.height and not reading.alone else NoTrialsError)(message)


def _misspelt(sheet: Sheet, roles: dict[str, str], *wanted: str) -> list[str]:
    names = [name for role in wanted for name in table_columns.names_of(role)]
    free = (column for column in sheet.frame.columns if column not in roles.values())
    return [column for column in free if difflib.get_close_matches(column, names, cutoff=0.75)]


def _has_unnamed_outcome(sheet: Sheet, roles: dict[str, str]) -> bool:
    def cells(column: str) -> list[str]:
        return [cell for cell in sheet.text(column).drop_nulls().head(50) if not is_unknown(cell)]

    def holds_flags(column: str) -> bool:
        return any(map(is_flag, found := cells(column))) and all(is_flag(c) or is_failure(c) for c in found)

    for column in _misspelt(sheet, roles, "passed", "reward"):
        if any(is_flag(cell) or number_in(cell) is not None for cell in cells(column)):
            return True
    if roles["task"] == "id" or not _OF_A_TASK_FILE.isdisjoint(sheet.frame.columns):
        return False
    free = (name for name in sheet.frame.columns if name not in roles.values())
    return any(holds_flags(column) for column in free if not _OF_A_TASK.fullmatch(column))
