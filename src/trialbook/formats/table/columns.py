"""Decides what each of a table's columns means, and in which unit it is.

A role is a column of the trial table or the label table that one of the user's columns may fill.
"""

import re
from collections.abc import Mapping

import polars as pl

from trialbook.formats.base import WrongOptionError
from trialbook.records.errors import TrialbookError, suggest
from trialbook.records.table import SCHEMA
from trialbook.tables.cells import normal_header, other_currency
from trialbook.tables.sheet import Sheet

#: Usual names, best first. A name that leaves the unit open, such as `duration`, is not among them.
_USUAL = {
    "system": "system_name system_id",
    "model": "model_name model_id llm",
    "harness": "harness_name agent agent_name scaffold",
    "effort": "reasoning_effort",
    "task": "task_id task_name instance_id problem_id question_id sample_id test_id case_id test_name "
    "test_case problem test case id",
    "trial": "trial_number trial_no trial_index attempt epoch repeat repetition run run_number run_index",
    "domain": "category",
    "weight": "task_weight",
    "passed": "success pass resolved correct solved is_success is_correct is_resolved succeeded successful "
    "score_binarized",
    "reward": "score partial_credit",
    "seconds": "execution_time_sec duration_seconds duration_sec duration_s elapsed_seconds elapsed_sec "
    "elapsed_s time_seconds time_sec time_s latency_seconds latency_s runtime_seconds runtime_s "
    "duration_ms elapsed_ms latency_ms time_ms",
    "cost_usd": "total_cost_usd cost total_cost usd",
    "input_tokens": "n_input_tokens prompt_tokens total_input_tokens tokens_in",
    "output_tokens": "n_output_tokens completion_tokens total_output_tokens tokens_out",
    "cached_tokens": "n_cache_tokens cache_read_tokens",
    "criterion": "criterion_id requirement",
    "judge": "grader rater annotator labeller labeler",
    "met": "satisfied verdict label",
}
#: METR's names for its runs. They count only beside its `score_binarized`, as other tables mean other things.
_METR = {"system": "alias", "cluster": "task_family"}
LABEL_ROLES = ("criterion", "judge", "met", "score")
ROLES = (*(name for name in SCHEMA if name != "source_file"), "trial_id", "trace_id", *LABEL_ROLES)
#: Columns that hold the outcome in some tables and something else in others: their cells decide.
MAYBE_OUTCOMES = ("result", "outcome", "verdict", "pass_fail", "grade", "status")
OUTCOMES = ("passed", "reward", "criteria", "criteria_met", "optimality", "objective", "gate")
KNOWN = frozenset({*ROLES, *" ".join(_USUAL.values()).split(), *MAYBE_OUTCOMES})
_RUN = re.compile(
    r"(?:(?:passed|pass|success|reward|score|result)_?)?"
    r"(?:run|trial|attempt|try|epoch|repeat|rep|seed|sample|lauf|versuch|r|t)_?(\d{1,9})"
    r"(?:_(?:passed|pass|success|reward|score|result))?"
    r"|(?:(?:passed|success|reward|score|result)_?)?(\d{1,3})"
)
_SECONDS_IN = {
    r"ns|nanos(ec(ond)?s?)?": 1e-9,
    r"us|μs|micros(ec(ond)?s?)?": 1e-6,
    r"ms|msecs?|millis(ec(ond)?s?)?": 1e-3,
    r"m|mins?|minutes?|minuten": 60,
    r"h|hrs?|hours?|stunden": 3600,
    r"d|days?": 86400,
}
_NOT_DOLLARS = re.compile(
    r"eur|euros?|gbp|jpy|cny|rmb|chf|cad|aud|inr|krw|brl|sek|nok|dkk|pln|cents?|credits"
)
_MULTIPLE = re.compile(r"k|m|1k|1m|1000s?|000s?|thousands?|millions?")


def assign(header: list[str], chosen: Mapping[str, str], name: str) -> dict[str, str]:
    """The table's column for each role that it fills.

    That is the one that the user chose, else the one with the role's own name, else one with a usual name.
    """
    roles: dict[str, str] = {}
    for role, typed in chosen.items():
        if typed and normal_header(typed) not in header:
            raise WrongOptionError(f"{name} has no column '{typed}'. {suggest(normal_header(typed), header)}")
        if typed:
            roles[role] = normal_header(typed)
    free = [column for column in header if column not in roles.values()]
    open_roles = [role for role in ROLES if role not in chosen]
    roles |= {role: role for role in open_roles if role in free}
    for role in open_roles:
        if role in LABEL_ROLES[1:] and "criterion" not in roles:
            continue
        usual = (column for column in _USUAL.get(role, "").split() if column in free)
        if role not in roles and (column := next(usual, None)):
            roles[role] = column
        elif role not in roles and "score_binarized" in free and _METR.get(role) in free:
            roles[role] = _METR[role]
    if (
        "criteria" not in roles
        and roles.get("criterion") == "criterion"
        and "met" not in roles
        and "passed" in roles
    ):
        roles["met"] = roles.pop("passed")
    if "criteria" in roles or not {"criterion", "met"} <= roles.keys():
        if chosen.get("score") and "criterion" not in roles and "met" not in roles:
            raise WrongOptionError(
                f"--column score=… is for a label table, and {name} is none. A trial's score is its 'reward'."
            )
        roles = {role: column for role, column in roles.items() if role not in LABEL_ROLES}
    elif "score" in roles and roles.get("reward") == roles["score"]:
        del roles["reward"]
    return roles


def check_roles(columns: Mapping[str, str]) -> None:
    for role in columns:
        if role not in ROLES:
            raise WrongOptionError(
                f"--column {role}=…: the trial table has no '{role}'. {suggest(role, ROLES)}"
            )


def names_of(role: str) -> list[str]:
    return [role, *_USUAL.get(role, "").split()]


def amounts(header: list[str], chosen: Mapping[str, str], name: str) -> set[str]:
    """The columns that hold numbers or outcomes, and not names."""
    roles = assign(header, chosen, name)
    counted = [role for role in SCHEMA if SCHEMA[role].is_numeric()] + ["passed", "gate", "met", "score"]
    named = (roles[role] for role in counted if role in roles)
    return {*named, *MAYBE_OUTCOMES, *run_columns(header)}


def types(header: list[str], chosen: Mapping[str, str]) -> dict[str, pl.DataType]:
    """The types of the columns that are meant to hold numbers or flags."""
    if run_columns(header) or not {normal_header(name) for name in chosen.values() if name} <= set(header):
        return {}
    roles = assign(header, chosen, "")
    # A column such as `run`, or `score` beside an outcome, is kept as text if its cells do not fit the role.
    guessed = {role for role in ("trial", "reward") if roles.get(role) != role and role not in chosen}
    unsure = guessed if "passed" in roles else guessed - {"reward"}
    typed = {role: dtype for role, dtype in SCHEMA.items() if dtype.is_numeric() or dtype == pl.Boolean}
    return {column: typed[role] for role, column in roles.items() if role in typed and role not in unsure}


def rivals(role: str, roles: Mapping[str, str], header: list[str]) -> list[str]:
    """The unused columns that could have filled this role too."""
    return [column for column in names_of(role)[1:] if column in header and column not in roles.values()]


def run_columns(header: list[str]) -> dict[str, int]:
    """The columns of a wide layout, such as `Run 1` and `Run 2`, with their numbers."""
    matches = {column: found for column in header if (found := _RUN.fullmatch(column))}
    return {column: int(found[1] or found[2]) for column, found in matches.items()}


def seconds_in_unit(column: str) -> float:
    """How many seconds a 1 in this column is, by the unit at the end of its name."""
    last = column.rpartition("_")[2]
    return next((size for names, size in _SECONDS_IN.items() if re.fullmatch(names, last)), 1)


def check_unit(sheet: Sheet, role: str, column: str) -> None:
    """Refuses a column whose name says that it holds something other than the role's unit."""
    typed, words = sheet.typed.get(column, column), column.split("_")
    unit = next(filter(_MULTIPLE.fullmatch, words[1:]), None)
    if role == "cost_usd":
        unit, wanted = (
            other_currency(typed) or next(filter(_NOT_DOLLARS.fullmatch, words), unit),
            "US dollars",
        )
    elif role.endswith("_tokens"):
        wanted = "single tokens"
    else:
        return
    if unit or "%" in typed:
        raise TrialbookError(
            f"{sheet.name}, column '{typed.strip()}': its unit is '{unit or '%'}', and {role} is in "
            f"{wanted}. Convert the column and rename it, or leave it out with --column {role}="
        )
