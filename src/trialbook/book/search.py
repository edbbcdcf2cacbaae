"""The viewer's queries, which find trials without reading the whole book into memory."""

import json
import re
import sqlite3
from dataclasses import asdict, dataclass
from typing import NamedTuple

from trialbook.book.database import TRIALS_IN_ORDER
from trialbook.book.verdicts import PASSED, SPOILERS, as_condition

PAGE = 100

# An undecided criterion is not listed as missed: the trial's status already says that its grader failed.
_MISSED = as_condition(lambda verdict: verdict.met is not None and verdict.missed)
_OUTCOMES = {"passed": PASSED, "failed": f"NOT t.waiting AND NOT {PASSED}", "waiting": "t.waiting"}


def _holds(*columns: str, pattern: str = ":pattern") -> str:
    return " OR ".join(f"{column} LIKE {pattern} ESCAPE '\\'" for column in columns)


# A step's input and output are stored as JSON, where quotes, line breaks and accents are spelled differently.
# Steps from format 1 have their accents escaped, and later ones do not.
_FOUND = f"""(
    {_holds("t.task", "t.system", "t.answer", "t.error", "t.stderr", "json_extract(k.spec, '$.prompt')")}
    OR EXISTS (SELECT 1 FROM criteria c WHERE c.trial_id = t.id AND ({_holds("c.criterion", "c.reason")}))
    OR EXISTS (SELECT 1 FROM steps p WHERE p.trial_id = t.id AND (
        {_holds("p.name", "p.error", "p.input", "p.output")}
        OR {_holds("p.input", "p.output", pattern=":as_json")}
        OR :as_ascii <> :as_json AND ({_holds("p.input", "p.output", pattern=":as_ascii")})))
    OR EXISTS (SELECT 1 FROM messages m WHERE m.trial_id = t.id AND (
        {_holds("m.content", "m.reasoning")}))
    OR EXISTS (SELECT 1 FROM tool_calls u WHERE u.trial_id = t.id AND (
        {_holds("u.name", "u.arguments")} OR {_holds("u.arguments", pattern=":as_json")}))
    OR EXISTS (SELECT 1 FROM attachments a WHERE a.trial_id = t.id AND {_holds("a.name")}))"""


@dataclass(frozen=True, slots=True)
class Filter:
    """An empty field lets every trial through."""

    system: str = ""
    task: str = ""
    #: A trial's status, or `passed`, `failed` or `waiting`.
    status: str = ""
    #: A criterion that the trial missed.
    criterion: str = ""
    search: str = ""


class Row(NamedTuple):
    id: int
    system: str
    task: str
    trial: int
    status: str
    waiting: bool
    passed: bool
    seconds: float | None
    cost_usd: float | None
    missed: str | None
    error: str | None


class Progress(NamedTuple):
    system: str
    planned: int
    finished: int
    passed: int


def matching(db: sqlite3.Connection, wanted: Filter) -> list[int]:
    """The ids of the trials that get through the filter, in the suite's order."""
    conditions = {
        "system": "t.system = :system",
        "task": "t.task = :task",
        "status": _OUTCOMES.get(wanted.status, "t.status = :status AND NOT t.waiting"),
        "criterion": f"t.id IN (SELECT trial_id FROM criteria c WHERE criterion = :criterion AND {_MISSED})",
        "search": _FOUND,
    }
    given = asdict(wanted)
    narrowing = "".join(f" AND {condition}" for name, condition in conditions.items() if given[name])
    patterns = {
        "pattern": _pattern(wanted.search),
        "as_json": _pattern(json.dumps(wanted.search, ensure_ascii=False)[1:-1]),
        "as_ascii": _pattern(json.dumps(wanted.search)[1:-1]),
    }
    return [
        found for (found,) in db.execute(f"SELECT t.id {TRIALS_IN_ORDER.format(narrowing)}", given | patterns)
    ]


def _pattern(text: str) -> str:
    return "%" + re.sub(r"[\\%_]", r"\\\g<0>", text) + "%"


def rows(db: sqlite3.Connection, ids: list[int]) -> list[Row]:
    query = f"""SELECT id, system, task, trial, status, waiting, {PASSED}, seconds, cost_usd,
                       (SELECT group_concat(c.criterion, ', ') {SPOILERS}), substr(error, 1, 300)
                FROM trials t WHERE id = ? AND NOT replaced"""
    return [Row(*row) for each in ids for row in db.execute(query, (each,))]


def progress(db: sqlite3.Connection, trials: int) -> list[Progress]:
    """`trials` is the number of attempts that the run makes at each task."""
    found = db.execute(
        f"""SELECT s.name, ? * (SELECT count(*) FROM plan WHERE system = s.name), count(t.id),
                   count(t.id) FILTER (WHERE {PASSED})
            FROM systems s LEFT JOIN trials t ON t.system = s.name AND NOT t.replaced AND NOT t.waiting
            GROUP BY s.rowid ORDER BY s.rowid""",
        (trials,),
    )
    return [Progress(*row) for row in found]


def finished(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT count(*) FROM trials WHERE NOT replaced AND NOT waiting").fetchone()[0])


def task_ids(db: sqlite3.Connection, most: int) -> list[str]:
    return [task for (task,) in db.execute("SELECT id FROM tasks ORDER BY rowid LIMIT ?", (most,))]


def missed_criteria(db: sqlite3.Connection, most: int) -> list[str]:
    """The criteria that some trial missed, the most often missed first."""
    query = f"""SELECT criterion FROM criteria c WHERE {_MISSED}
                GROUP BY criterion ORDER BY count(*) DESC, criterion LIMIT ?"""
    return [criterion for (criterion,) in db.execute(query, (most,))]
