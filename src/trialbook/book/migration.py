"""Books of format 1: they are read as they are, and migrated when something is first written to them."""

import sqlite3

from trialbook.book.schema import ADDED_IN_FORMAT_2, FORMAT_VERSION


def _nulls(columns: str) -> str:
    return ", ".join(f"NULL AS {name}" for name in columns.split())


def _empty(columns: str) -> str:
    return f"SELECT {_nulls(columns)} WHERE 0"


_MESSAGE_COLUMNS = "trial_id position role content reasoning tool_call_id is_error parent"
_STEP_COLUMNS = "started parent input_tokens output_tokens cached_tokens cost_usd call_id message"

#: Format 1 counted model calls as steps, except against expected steps. This selects what `is_action` does.
_ACTIONS = """FROM main.steps s WHERE s.trial_id = trials.id
    AND s.kind <> 'model' AND NOT (s.kind = 'person' AND s.name = 'user')"""
_RECOUNTED = {
    name: f"CASE WHEN step_rule = 'no_error' THEN (SELECT {value} {_ACTIONS}) ELSE {name} END"
    for name, value in {
        "steps_total": "nullif(count(*), 0)",
        "steps_correct": "sum(s.error IS NULL)",
        "step_rule": "CASE WHEN count(*) > 0 THEN 'no_error' END",
    }.items()
}
_OTHER_TRIAL_COLUMNS = """id, system, task, trial, status, reward, objective, bound, faults, agent_faults,
    interventions, seconds, cost_usd, input_tokens, output_tokens, cached_tokens, error, started, answer,
    traceback, stderr, user_cost_usd, spent_usd, unkept, waiting, replaced"""
_COUNTS = ", ".join(f"{value} AS {name}" for name, value in _RECOUNTED.items())

#: What a book of format 1 lacks. A temporary view hides a table of the same name, and is not in the file.
_STAND_INS = {
    **{name: f"SELECT *, NULL AS score FROM main.{name}" for name in ("criteria", "verdicts", "latest")},
    "trials": f"SELECT {_OTHER_TRIAL_COLUMNS}, {_COUNTS} FROM main.trials",
    "steps": f"SELECT *, {_nulls(_STEP_COLUMNS)} FROM main.steps",
    "messages": _empty(_MESSAGE_COLUMNS),
    "openings": _empty(_MESSAGE_COLUMNS),
    "tool_calls": _empty("trial_id message position call_id name arguments"),
    "attachments": _empty("trial_id message position type name content url"),
    "extras": _empty("trial_id key value"),
    "annotations": _empty(
        "id trial_id kind name wording judge met score value reason cited sample "
        "cost_usd input_tokens output_tokens given"
    ),
}

# Long values stay in their rows, which the views allow. Only those that are written later are shared.
_MIGRATION = f"""
BEGIN IMMEDIATE;
{" ".join(f"DROP VIEW temp.{name};" for name in _STAND_INS)}
UPDATE trials SET {", ".join(f"{name} = {value}" for name, value in _RECOUNTED.items())}
WHERE step_rule = 'no_error';
ALTER TABLE criteria ADD COLUMN score REAL;
ALTER TABLE verdicts ADD COLUMN score REAL;
ALTER TABLE steps RENAME TO old_steps;
ALTER TABLE files RENAME TO old_files;
{ADDED_IN_FORMAT_2}
INSERT INTO stored_steps (
    trial_id, position, kind, name, input, input_is_text, output, output_is_text, error, seconds
) SELECT trial_id, position, kind, name, input, 0, output, 0, error, seconds FROM old_steps;
DROP TABLE old_steps;
INSERT INTO stored_files SELECT trial_id, position, name, content FROM old_files;
DROP TABLE old_files;
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


def format_of(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def present_as_current(db: sqlite3.Connection) -> None:
    """Lets this connection read a book of an earlier format with the queries of the present one."""
    if format_of(db) < FORMAT_VERSION:
        for name, query in _STAND_INS.items():
            db.execute(f"CREATE TEMP VIEW {name} AS {query}")


def migrate(db: sqlite3.Connection) -> None:
    """Migrates in one transaction, after `present_as_current`. On an error, the caller rolls it back."""
    db.executescript(_MIGRATION)
