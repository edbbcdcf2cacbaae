"""Reads a book's header, its trials in full, or its trial table."""

import json
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trialbook.book.layout import TABLE_COLUMNS, TRIAL_COLUMNS, Header
from trialbook.book.opening import Finished, finished_in, header_of, is_book, reading
from trialbook.records.errors import Notice
from trialbook.records.text import counted
from trialbook.records.trial import Fault, Step, Trial, Verdict

if TYPE_CHECKING:
    from trialbook.records.table import TrialTable

__all__ = [
    "is_book",
    "read_costs",
    "read_finished",
    "read_header",
    "read_plan",
    "read_systems",
    "read_table",
    "read_trials",
]

_SYSTEM_COLUMNS = ("model", "harness", "effort")
_TASK_COLUMNS = ("domain", "split", "weight", "cluster", "tags")
# The suite's order, and not the order in which trials happened to finish.
_COUNTED_TRIALS = """
    FROM trials t JOIN systems s ON s.name = t.system JOIN tasks k ON k.id = t.task
    WHERE NOT t.replaced {} ORDER BY s.rowid, k.rowid, t.trial
"""


def read_header(path: Path) -> Header:
    with reading(path) as db:
        return header_of(db)


def read_finished(path: Path) -> Finished:
    with reading(path) as db:
        return finished_in(db)


def read_systems(path: Path) -> dict[str, dict[str, Any]]:
    with reading(path) as db:
        return _systems(db)


def _systems(db: sqlite3.Connection) -> dict[str, dict[str, Any]]:
    return {name: json.loads(spec) for name, spec in db.execute("SELECT name, spec FROM systems")}


def read_costs(path: Path, system: str) -> dict[str, list[float]]:
    """By task, all that each of the system's priced trials cost."""
    costs: dict[str, list[float]] = {}
    with reading(path) as db:
        query = "SELECT task, spent_usd FROM trials WHERE system = ? AND cost_usd NOT NULL AND NOT replaced"
        for task, cost in db.execute(query, (system,)):
            costs.setdefault(task, []).append(cost)
    return costs


def read_plan(path: Path) -> list[tuple[str, str]]:
    """The pairs of system and task that the run set out to try, in the suite's order of tasks."""
    with reading(path) as db:
        return db.execute(
            """SELECT system, task FROM plan JOIN tasks k ON k.id = task JOIN systems s ON s.name = system
               ORDER BY k.rowid, s.rowid"""
        ).fetchall()


def read_trials(
    path: Path, system: str | None = None, task: str | None = None, trial: int | None = None
) -> Iterator[Trial]:
    """The trials that match, with their steps and verdicts."""
    wanted = {"system": system, "task": task, "trial": trial}
    narrowing = "".join(f" AND t.{name} = :{name}" for name, value in wanted.items() if value is not None)
    names = (*TRIAL_COLUMNS, *_SYSTEM_COLUMNS)
    query = f"SELECT t.id, k.spec, {', '.join(names)} {_COUNTED_TRIALS.format(narrowing)}"
    with reading(path) as db:
        for trial_id, task_json, *values in db.execute(query, wanted):
            spec = json.loads(task_json)
            yield Trial(
                **dict(zip(names, values, strict=True)),
                **{name: spec.get(name) for name in (*_TASK_COLUMNS, "prompt")},
                columns=spec.get("columns", {}),
                **_details(db, trial_id),
            )


def _details(db: sqlite3.Connection, trial_id: int) -> dict[str, Any]:
    def rows(table: str, columns: str) -> sqlite3.Cursor:
        return db.execute(f"SELECT {columns} FROM {table} WHERE trial_id = ? ORDER BY position", (trial_id,))

    verdicts = rows("verdicts", "criterion, met, weight, gate, judge, reason")
    steps = rows("steps", "kind, name, input, output, error, seconds")
    faults = rows("faults", "kind, detail, reached_agent")
    return {
        "verdicts": [
            Verdict(name, None if met is None else bool(met), weight, bool(gate), judge, reason)
            for name, met, weight, gate, judge, reason in verdicts
        ],
        "steps": [
            Step(kind, name, given and json.loads(given), output and json.loads(output), error, seconds)
            for kind, name, given, output, error, seconds in steps
        ],
        "files": dict(rows("files", "name, content")),
        "fault_log": [Fault(kind, detail, bool(reached)) for kind, detail, reached in faults],
    }


def read_table(path: Path) -> "TrialTable":
    import polars as pl

    from trialbook.records.table import CRITERION, SCHEMA, Source, TrialTable, conform

    names = (*TABLE_COLUMNS, *_SYSTEM_COLUMNS)
    with reading(path) as db:
        header = header_of(db)
        rows = db.execute(f"SELECT t.id, {', '.join(names)} {_COUNTED_TRIALS.format('')}").fetchall()
        verdict_rows = db.execute(
            "SELECT trial_id, criterion, weight, met, gate, judge FROM verdicts ORDER BY trial_id, position"
        ).fetchall()
        tasks = _task_columns(db)
        notes = _run_columns(db, rows)
        notices = tuple(_notices(db, header, len(rows)))

    # A column name that no task's own column can have.
    key = ""
    trials = pl.DataFrame(rows, {key: pl.Int64, **{name: SCHEMA[name] for name in names}}, orient="row")
    verdict_types = {key: pl.Int64, **CRITERION.to_schema(), "met": pl.Int8, "gate": pl.Int8}
    criteria = (
        pl.DataFrame(verdict_rows, verdict_types, orient="row")
        .group_by(key)
        .agg(criteria=pl.struct(list(CRITERION.to_schema())).cast(CRITERION))
    )
    task_frame = pl.DataFrame(tasks, {name: SCHEMA.get(name, pl.String) for name in tasks})
    frame = (
        trials.join(criteria, on=key, how="left", maintain_order="left")
        .join(task_frame, on="task", how="left", maintain_order="left")
        .drop(key, *(name for name in notes if name in tasks))
        .with_columns(pl.Series(name, values, pl.String) for name, values in notes.items())
        .with_columns(source_file=pl.lit(str(path)))
    )
    settings = header.settings
    source = Source(str(path), "book", header.started, settings.get("scheme"), settings.get("about", {}))
    return TrialTable(conform(frame), notices, (source,))


def _task_columns(db: sqlite3.Connection) -> dict[str, list[Any]]:
    specs = [json.loads(spec) for (spec,) in db.execute("SELECT spec FROM tasks")]
    others = dict.fromkeys(name for spec in specs for name in spec.get("columns", ()))
    return {
        "task": [spec["id"] for spec in specs],
        **{name: [spec.get(name) for spec in specs] for name in _TASK_COLUMNS},
        **{name: [spec.get("columns", {}).get(name) for spec in specs] for name in others},
    }


def _run_columns(db: sqlite3.Connection, rows: list[Any]) -> dict[str, list[str | None]]:
    """The columns that only some runs have. `rows` start with a trial's id and its system."""
    kinds: dict[int, list[str]] = {}
    for trial_id, kind in db.execute("SELECT DISTINCT trial_id, kind FROM faults ORDER BY kind"):
        kinds.setdefault(trial_id, []).append(kind)
    systems = _systems(db)
    columns = {
        "fault_kinds": [" ".join(kinds.get(row[0], ())) or None for row in rows],
        **{name: [systems[row[1]].get(name) for row in rows] for name in ("faults_of", "harness_version")},
    }
    return {name: values for name, values in columns.items() if any(values)}


def _notices(db: sqlite3.Connection, header: Header, finished: int) -> Iterator[Notice]:
    yield from (Notice(code, message) for code, message in header.notices.items())
    planned = header.trials * db.execute("SELECT count(*) FROM plan").fetchone()[0]
    if finished < planned:
        missing = db.execute(
            """SELECT system, count(*) * ? - (SELECT count(*) FROM trials
                                              WHERE trials.system = plan.system AND NOT replaced) AS missing
               FROM plan GROUP BY system HAVING missing > 0""",
            (header.trials,),
        )
        listed = ", ".join(f"{count:,} of '{system}'" for system, count in missing)
        yield Notice(
            "unfinished-run",
            f"The run of '{header.name}' is unfinished: the figures cover {finished:,} of its {planned:,} "
            f"trials. Missing: {listed}. `trialbook run --resume` finishes it.",
        )
    if replaced := db.execute("SELECT count(*) FROM trials WHERE replaced").fetchone()[0]:
        yield Notice(
            "retried-errors",
            f"{counted(replaced, 'trial')} of '{header.name}' ended in an infrastructure or grader error and "
            "ran again. The figures count the latest attempt; the book keeps the earlier ones.",
        )
