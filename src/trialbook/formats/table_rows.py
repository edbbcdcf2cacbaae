"""Turns a sheet into rows of the trial table or the label table."""

import difflib
import re

import polars as pl

from trialbook.formats import table_columns
from trialbook.formats.base import NoTrialsError, Reading
from trialbook.formats.table_cells import CellError, Sheet
from trialbook.records.errors import TrialbookError
from trialbook.records.table import SCHEMA
from trialbook.records.text import counted, shorten
from trialbook.records.trial import STATUSES
from trialbook.sheets.cells import normal_header, parse_flag

_STATUS_WORDS: dict[str, str] = {
    **dict.fromkeys(("completed", "complete", "done", "finished", "graded", "scored"), "ok"),
    **dict.fromkeys(("timed_out", "time_out", "agent_timeout"), "timeout"),
    **dict.fromkeys(("error", "errored", "exception", "crash", "crashed"), "agent_error"),
    "refusal": "refused",
    **{status: status for status in STATUSES},
}
_NOT_NEGATIVE = ("weight", "criteria_met", "criteria_total", "seconds", "cost_usd")


def typed_rows(sheet: Sheet, reading: Reading) -> pl.DataFrame:
    """The columns that the sheet has, in their types. A label table keeps `criterion`, `judge` and `met`."""
    header = sheet.frame.columns
    chosen = reading.options.columns
    if not reading.alone and {normal_header(name) for name in chosen.values()}.isdisjoint(header):
        # The user's names are meant for other files of the folder, unless this one holds outcomes too.
        usual = table_columns.assign(header, {}, sheet.name)
        if chosen and usual.keys().isdisjoint(table_columns.OUTCOMES) and any(chosen.values()):
            raise NoTrialsError(f"{sheet.name} has none of the columns that --column names.")
    roles = table_columns.assign(header, chosen, sheet.name)
    _settle_by_content(sheet, roles, reading)
    has_outcome = any(role in roles for role in (*table_columns.OUTCOMES, "met"))
    runs = {} if has_outcome else table_columns.run_columns(header)
    _require(sheet, roles, bool(has_outcome or runs))
    _tell_choices(roles, header, reading)

    sheet.numeric = [column for role, column in roles.items() if role in SCHEMA and SCHEMA[role].is_numeric()]
    sheet.numeric += runs
    columns = {role: _typed(sheet, role, column, reading) for role, column in roles.items()}
    for role in {"task", "criterion"} & roles.keys():
        if columns[role].has_nulls():
            sheet.refuse(
                roles[role], columns[role].is_null(), f"the {role} is missing. Fill it in, or delete the row"
            )
    _check_together(sheet, roles, columns)
    for role in ("system", "model", "task", "domain", "judge"):
        if role in columns:
            _tell_near_twins(sheet, roles[role], columns[role], reading)
    for column in header:
        if column not in (*roles.values(), *runs, "source_file"):
            taken = column in SCHEMA or column in columns or column in ("trial_id", "trace_id", "met")
            columns[f"source_{column}" if taken else column] = sheet.strings(column)
    frame = pl.DataFrame(columns)
    if roles["task"] == roles.get("trace_id"):
        frame = frame.with_columns(_task_is_trace=pl.lit(1, pl.UInt32))
    return _lengthen(frame, sheet, runs, reading) if runs else frame


def _settle_by_content(sheet: Sheet, roles: dict[str, str], reading: Reading) -> None:
    chosen = reading.options.columns
    if "trace_id" in roles and ("task" not in roles or (roles["task"] == "id" and "task" not in chosen)):
        roles["task"] = roles["trace_id"]
    if not {"passed", "met"} & roles.keys() and "passed" not in chosen:
        for column in table_columns.MAYBE_OUTCOMES:
            if (
                column in sheet.frame.columns
                and column not in chosen.values()
                and _states_outcomes(sheet, column)
            ):
                roles["passed"] = column
                if "status" not in chosen:
                    roles.setdefault("status", column)
                break
    guessed_reward = roles.get("reward", "reward") != "reward" and "reward" not in chosen
    if guessed_reward and "passed" in roles and not reading.options.score_range:
        plain = sheet.strings(roles["reward"]).cast(pl.Float64, strict=False)
        if not plain.fill_nan(None).is_between(0, 1).all():
            message = f"Did not take '{roles.pop('reward')}' as the reward, because it is not within 0..1."
            reading.note("score-range", f"{message} --score-range LOW:HIGH states its scale.")
    # `trial_id` is a number within the task in some tables, and an id in others. `run` may be a name.
    if "trial_id" in roles and "trial_id" not in chosen and _counts_up(sheet, roles["trial_id"]):
        roles.setdefault("trial", roles.pop("trial_id"))
    if (
        roles.get("trial", "trial") != "trial"
        and "trial" not in chosen
        and not _counts_up(sheet, roles["trial"])
    ):
        del roles["trial"]


def _counts_up(sheet: Sheet, column: str) -> bool:
    return bool(sheet.strings(column).str.contains(r"^\s*\d{1,9}(\.0)?\s*$").all())


def _is_flag(word: str) -> bool:
    try:
        parse_flag(word)
    except ValueError:
        return False
    return True


def _states_outcomes(sheet: Sheet, column: str) -> bool:
    """Whether the cells are `pass` and `fail`, perhaps among statuses such as `timeout`."""
    words = sheet.text(column).drop_nulls().unique().head(30).to_list()
    flags = [word for word in words if _is_flag(word)]
    if column == "status":
        # `ok`, `success` and `failed` may say only whether the trial ran.
        has_other = any(
            name in sheet.frame.columns for name in ("reward", "score", "criteria", "criteria_met")
        )
        if has_other or all(normal_header(word) == "ok" for word in flags):
            return False
    others = {_STATUS_WORDS.get(normal_header(word), "ok") for word in words if word not in flags}
    return bool(flags) and "ok" not in others


def _require(sheet: Sheet, roles: dict[str, str], has_outcome: bool) -> None:
    listed = shorten(", ".join(sheet.frame.columns), 300) or "none"
    if "prompt" in sheet.frame.columns and roles.keys() & {*table_columns.OUTCOMES, "met"} == {"criteria"}:
        # A suite's tasks have criteria too, and no verdicts on them.
        has_outcome = sheet.strings(roles["criteria"]).str.contains('"met"', literal=True).any()
    if "task" not in roles and not has_outcome:
        from trialbook.formats.registry import known_formats

        raise NoTrialsError(
            f"{sheet.name} has no column for the task or the outcome (it has: {listed}). If it is a table of "
            f"trials, name them with --column task=NAME --column passed=NAME. {known_formats()}"
        )
    if "task" not in roles:
        raise NoTrialsError(
            f"{sheet.name} has no 'task' column (it has: {listed}). Name it with --column task=NAME."
        )
    if not has_outcome:
        raise NoTrialsError(
            f"{sheet.name} has no outcome: no 'passed', 'reward' or 'criteria' column (it has: {listed}). "
            "Name one with --column passed=NAME. If each column is a run, call them 'run 1', 'run 2', …"
        )


def _tell_choices(roles: dict[str, str], header: list[str], reading: Reading) -> None:
    taken = [
        f"{role}={column}"
        for role, column in roles.items()
        if role != column
        and role not in reading.options.columns
        and (role, column) != ("status", roles.get("passed"))
    ]
    if not taken:
        return
    unused = [
        f"'{column}' could be the {role} too. "
        for role in ("task", "passed")
        if roles.get(role, role) != role and role not in reading.options.columns
        for column in table_columns.rivals(role, roles, header)
    ]
    reading.note(
        "columns-taken", f"Took the columns {', '.join(taken)}. {''.join(unused)}--column changes that."
    )


def _typed(sheet: Sheet, role: str, column: str, reading: Reading) -> pl.Series:
    dtype = pl.Boolean() if role == "met" else SCHEMA.get(role, pl.String())
    if role == "status":
        return _statuses(sheet, column, reading)
    if role == "passed" and column in table_columns.MAYBE_OUTCOMES:
        return sheet.mapped(column, sheet.text(column), _flag_among_statuses, dtype, "Write pass or fail")
    if role == "reward":
        return _rewards(sheet, column, reading)
    if dtype == pl.Float64:
        return _amounts(sheet, role, column)
    if role in ("tags", "criteria"):
        return sheet.tags(column) if role == "tags" else sheet.criteria(column)
    if dtype == pl.String:
        return sheet.text(column)
    return sheet.flags(column) if dtype == pl.Boolean else sheet.counts(column)


def _flag_among_statuses(word: str) -> bool | None:
    return None if _STATUS_WORDS.get(normal_header(word), "ok") != "ok" else parse_flag(word)


def _amounts(sheet: Sheet, role: str, column: str) -> pl.Series:
    in_milliseconds = role == "seconds" and column.endswith("_ms")
    numbers = sheet.numbers(column, timed=role == "seconds" and not in_milliseconds)
    if role in _NOT_NEGATIVE:
        sheet.check(column, numbers < 0, "is negative. Leave the cell empty if the value is unknown")
    if role == "optimality":
        sheet.check(
            column, ~numbers.is_between(0, 1), "is outside 0..1. Give the bound divided by the objective"
        )
    return numbers / 1000 if in_milliseconds else numbers


def _rewards(sheet: Sheet, column: str, reading: Reading) -> pl.Series:
    try:
        numbers = sheet.numbers(column)
    except CellError:
        if not sheet.holds_flags(column):
            raise
        return sheet.flags(column).cast(pl.Float64)
    low, high = reading.options.score_range or (0, 1)
    rule = f"is outside {low:g}..{high:g}. State the scale with --score-range LOW:HIGH, such as 0:100"
    sheet.check(column, ~numbers.is_between(low - 1e-9, high + 1e-9), rule)
    return ((numbers - low) / (high - low) if (low, high) != (0, 1) else numbers).clip(0, 1)


def _statuses(sheet: Sheet, column: str, reading: Reading) -> pl.Series:
    def parse(text: str) -> str:
        word = normal_header(text)
        status = _STATUS_WORDS.get(word, "ok" if _is_flag(text) else None)
        if status is None:
            close = difflib.get_close_matches(word, STATUSES, n=1)
            raise ValueError(
                f"'{shorten(text, 40)}' is not a status{f' (is it {close[0]}?)' if close else ''}"
            )
        if status == "agent_error" != word:
            reading.note(
                "status-taken", f"Took the status '{text}' as agent_error, the system's own failure."
            )
        return status

    fix = f"Use one of {', '.join(STATUSES)}, or ignore the column with --column status="
    return sheet.mapped(column, sheet.text(column), parse, pl.String, fix)


def _check_together(sheet: Sheet, roles: dict[str, str], columns: dict[str, pl.Series]) -> None:
    if "criteria_met" in roles and "criteria_total" not in roles:
        raise TrialbookError(f"{sheet.name} has 'criteria_met' and no 'criteria_total'. Add that column.")
    for part, whole in (("criteria_met", "criteria_total"), ("steps_correct", "steps_total")):
        if part in roles and whole in roles:
            sheet.check(
                roles[part], columns[part] > columns[whole], f"is more than '{roles[whole]}'. Correct one"
            )
    if "system" in roles and 0 < columns["system"].null_count() < sheet.frame.height and "model" not in roles:
        problem = "the system is missing, and other rows have one. Fill it in, also where cells were merged"
        sheet.refuse(roles["system"], columns["system"].is_null(), problem)


def _tell_near_twins(sheet: Sheet, column: str, values: pl.Series, reading: Reading) -> None:
    names = sheet.distinct.get(column, values).unique().drop_nulls()
    plain = names.str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".")
    if plain.n_unique() < names.len():
        one, other, *_ = names.filter(plain == plain.filter(plain.is_duplicated()).min()).sort()
        message = f"{sheet.name}, column '{column}': '{one}' and '{other}' differ only in case or form"
        reading.note(
            "near-duplicate-names", f"{message}, and were kept apart. Spell them alike if they are one."
        )


def _lengthen(frame: pl.DataFrame, sheet: Sheet, runs: dict[str, int], reading: Reading) -> pl.DataFrame:
    """One row for each filled cell of a wide layout."""
    if len(set(runs.values())) < len(runs):
        raise TrialbookError(
            f"{sheet.name}: several columns have one run's number. Keep one outcome for each run."
        )
    flags = all(sheet.holds_flags(column) or sheet.text(column).is_null().all() for column in runs)
    role = "passed" if flags and not any(re.search("reward|score", column) for column in runs) else "reward"
    # A row's time or cost may be a sum or a mean, so it is not any one trial's.
    per_row = [
        name for name in frame.columns if name in SCHEMA and SCHEMA[name].is_numeric() and name != "weight"
    ]
    rows = frame.rename({name: f"row_{name}" for name in per_row}).cast(
        {f"row_{n}": pl.String for n in per_row}
    )
    long = pl.concat(
        rows.with_row_index("_row").with_columns(
            _typed(sheet, role, column, reading).alias(role), trial=pl.lit(number, pl.Int64)
        )
        for column, number in runs.items()
    )
    empty = long[role].null_count()
    message = f"Took the columns {shorten(', '.join(runs), 80)} as one trial each, holding '{role}'."
    if empty:
        message += f" Took {counted(empty, 'empty cell')} as not run."
    reading.note("wide-layout", message)
    return long.drop_nulls(role).sort("_row", maintain_order=True).drop("_row")
