"""Queries on a book's verdicts: which of them count, who gave them, and which trials are sampled."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from trialbook.book.database import header_of
from trialbook.records.trial import (
    OWN_FAILURES,
    UNRECOVERED,
    Status,
    Trial,
    TrialKey,
    Verdict,
    is_person,
    verdicts_pass,
)

#: Each stored trial's status, and whether it passed. The status is `ok` where only a judge failed, because
#: the judge can be asked again without running the agent.
Finished = dict[TrialKey, tuple[Status, bool]]


def as_condition(rule: Callable[[Verdict], bool]) -> str:
    """A rule about one verdict, as a condition on the row `c` of `criteria`.

    The rule is asked about each possible kind of verdict, so scoring is defined in one place and SQLite need
    not call Python for each row. Of a verdict's weight, a rule may use only the sign.
    """

    def given(weight: float, gate: bool) -> str:
        values = {"NULL": None, "0": False, "1": True}
        found = [sql for sql, met in values.items() if rule(Verdict("", met, weight, gate))]
        return " OR ".join(f"c.met IS {sql}" for sql in found) or "0"

    def by_gate(weight: float) -> str:
        if_gate, otherwise = given(weight, True), given(weight, False)
        return if_gate if if_gate == otherwise else f"iif(c.gate, {if_gate}, {otherwise})"

    return (
        f"CASE WHEN c.weight > 0 THEN {by_gate(1)} WHEN c.weight < 0 THEN {by_gate(-1)} ELSE {by_gate(0)} END"
    )


#: The decided criteria that keep the trial `t` from passing. With an undecided one, its status is not `ok`.
SPOILERS = "FROM criteria c WHERE c.trial_id = t.id AND " + as_condition(
    lambda verdict: verdict.met is not None and verdict.spoils_pass
)
#: Whether the trial `t` passed.
PASSED = f"""(
    (t.status = 'ok'
     OR t.status IN {OWN_FAILURES} AND (SELECT min(met NOT NULL) FROM criteria WHERE trial_id = t.id) IS 1)
    AND NOT t.waiting AND NOT EXISTS (SELECT 1 {SPOILERS}))"""

_JUDGED = "SELECT 1 FROM criteria WHERE judge NOT NULL"
# The trials that can be labelled. One whose agent failed has no criteria, and scores 0 whoever looks at it.
_IN_POPULATION = f"""NOT t.replaced AND EXISTS (
    SELECT 1 FROM criteria WHERE trial_id = t.id AND (judge NOT NULL OR NOT EXISTS ({_JUDGED})))"""

#: Each row starts with the trial's id, and ends with whether the judge has yet to be asked.
_COUNTED = """
    SELECT c.trial_id, c.criterion, c.weight, c.met, c.gate, c.judge {more}, 0 FROM criteria c {where}
    ORDER BY c.trial_id, c.position
"""
# A person overrules any grader where they gave a label. A model stands in for the other models everywhere.
_COUNTED_BY_JUDGE = """
    SELECT c.trial_id, c.criterion, c.weight, iif({takes}, v.met, c.met), c.gate,
           iif({takes}, :judge, c.judge) {more}, {takes} AND v.trial_id IS NULL
    FROM criteria c LEFT JOIN latest v
        ON (v.trial_id, v.criterion, v.wording, v.judge) = (c.trial_id, c.criterion, c.wording, :judge)
    {where} ORDER BY c.trial_id, c.position
"""
_WORDING = "(SELECT text FROM wordings WHERE id = c.wording)"


def finished_in(db: sqlite3.Connection) -> Finished:
    """Where the book keeps no content, no judge can be asked later, so only the agent can finish a trial."""
    rows = db.execute(
        f"""SELECT system, task, trial,
                   iif(waiting OR :kept AND status = 'grader_error' AND (
                       SELECT min(judge NOT NULL) FROM criteria WHERE trial_id = t.id AND met IS NULL),
                       'ok', status),
                   {PASSED}
            FROM trials t WHERE NOT replaced AND (:kept OR NOT waiting)""",
        {"kept": header_of(db).keeps_content},
    )
    return {(system, task, trial): (status, bool(passed)) for system, task, trial, status, passed in rows}


def counted_rows(db: sqlite3.Connection, judge: str | None, trial_id: int | None = None) -> sqlite3.Cursor:
    """The verdicts that count, or would with this judge. With `trial_id`, the other fields are added."""
    takes = "(v.met NOT NULL)" if is_person(judge) else "(c.judge NOT NULL)"
    reason, score = (f"iif({takes}, v.{n}, c.{n})" if judge else f"c.{n}" for n in ("reason", "score"))
    if is_person(judge):
        # A yes or no that confirms a check leaves the check's score standing.
        score = f"coalesce({score}, iif(c.judge IS NULL AND v.met = c.met, c.score, NULL))"
    query = (_COUNTED_BY_JUDGE if judge else _COUNTED).format(
        takes=takes,
        more=f", {score}" if trial_id is None else f", {reason}, {_WORDING}, NULL, NULL, NULL, {score}",
        where="" if trial_id is None else "WHERE c.trial_id = :trial",
    )
    return db.execute(query, {"judge": judge, "trial": trial_id})


def counted_verdicts(db: sqlite3.Connection, trial_id: int, judge: str | None) -> list[Verdict]:
    return [_verdict(*row[1:-1]) for row in counted_rows(db, judge, trial_id)]


def label_rows(db: sqlite3.Connection) -> sqlite3.Cursor:
    """Each grader's latest verdict on each criterion's present wording, in the form of `counted_rows`.

    A person's undecided verdict takes their label back.
    """
    return db.execute(
        """SELECT c.trial_id, c.criterion, c.weight, v.met, c.gate, v.judge, v.score, 0
           FROM criteria c JOIN latest v USING (trial_id, criterion, wording)
           WHERE v.met NOT NULL OR v.judge IS NULL OR v.judge || ':' NOT GLOB 'human:*'
           ORDER BY c.trial_id, c.position, v.judge"""
    )


def given_verdicts(db: sqlite3.Connection, trial_id: int) -> list[Verdict]:
    """Every verdict that the trial was ever given, the earliest first."""
    rows = db.execute(
        f"""SELECT criterion, weight, met, gate, judge, reason, {_WORDING},
                   cost_usd, input_tokens, output_tokens, score
            FROM verdicts c WHERE trial_id = ? ORDER BY position""",
        (trial_id,),
    )
    return [_verdict(*row) for row in rows]


def _verdict(criterion: str, weight: float, met: int | None, gate: int, *rest: Any) -> Verdict:
    return Verdict(criterion, None if met is None else bool(met), weight, bool(gate), *rest)


def lacking(db: sqlite3.Connection, judges: Sequence[str], again: bool) -> list[int]:
    """The ids of the trials in which a judge is yet to be asked, or with `again`, yet to decide."""
    query = f"""
        SELECT DISTINCT c.trial_id FROM criteria c JOIN trials t ON t.id = c.trial_id
        WHERE c.judge NOT NULL AND NOT t.replaced AND ? > (
            SELECT count(*) FROM latest v
            WHERE (v.trial_id, v.criterion, v.wording) = (c.trial_id, c.criterion, c.wording)
            AND v.judge IN ({", ".join("?" * len(judges))}) AND (v.met NOT NULL OR NOT ?))
        ORDER BY c.trial_id"""
    return [trial_id for (trial_id,) in db.execute(query, (len(judges), *judges, again))]


def judge_specs(db: sqlite3.Connection) -> dict[str, dict[str, Any]]:
    return {name: json.loads(spec) for name, spec in db.execute("SELECT name, spec FROM judges")}


def judge_names(db: sqlite3.Connection) -> list[str]:
    """The models and people whose verdicts could count."""
    rows = db.execute("SELECT name FROM judges UNION SELECT judge FROM verdicts WHERE judge NOT NULL")
    return [name for (name,) in rows]


def judging_costs(db: sqlite3.Connection) -> dict[int, float | None]:
    """By trial, what all of its model judges cost. None where a call's cost is unknown."""
    rows = db.execute(
        """SELECT trial_id, iif(count(cost_usd) = count(*), total(cost_usd), NULL) FROM verdicts
           WHERE judge IN (SELECT name FROM judges) GROUP BY trial_id"""
    )
    return dict(rows)


def has_judged_criteria(db: sqlite3.Connection) -> bool:
    return db.execute(_JUDGED).fetchone() is not None


def has_decided(db: sqlite3.Connection, judge: str) -> bool:
    """Whether this judge has ever found a criterion met or not met."""
    return (
        db.execute("SELECT 1 FROM verdicts WHERE judge = ? AND met NOT NULL", (judge,)).fetchone() is not None
    )


def graded_ids(db: sqlite3.Connection) -> list[int]:
    """The trials that count and have criteria, which are those whose agent did not fail."""
    query = "SELECT id FROM trials WHERE NOT replaced AND id IN (SELECT trial_id FROM criteria)"
    return [trial_id for (trial_id,) in db.execute(query)]


def failed_ids(db: sqlite3.Connection) -> list[int]:
    """The trials that count, and whose agent failed after it had taken a step."""
    query = """SELECT id FROM trials t WHERE NOT replaced AND id NOT IN (SELECT trial_id FROM criteria)
               AND EXISTS (SELECT 1 FROM steps WHERE trial_id = t.id)"""
    return [trial_id for (trial_id,) in db.execute(query)]


def wordings_in(db: sqlite3.Connection) -> list[str]:
    return [text for (text,) in db.execute("SELECT text FROM wordings")]


def count_labels(db: sqlite3.Connection) -> int:
    """The number of people's labels that answer a criterion's present wording."""
    query = """SELECT count(*) FROM criteria JOIN latest v USING (trial_id, criterion, wording)
               WHERE v.judge NOT IN (SELECT name FROM judges) AND v.judge NOT NULL AND v.met NOT NULL"""
    return int(db.execute(query).fetchone()[0])


def population_ids(db: sqlite3.Connection) -> list[int]:
    """The trials from which a sample for labels is drawn."""
    query = f"SELECT id FROM trials t WHERE {_IN_POPULATION} ORDER BY system, task, trial"
    return [trial_id for (trial_id,) in db.execute(query)]


def has_population(db: sqlite3.Connection) -> bool:
    return db.execute(f"SELECT 1 FROM trials t WHERE {_IN_POPULATION} LIMIT 1").fetchone() is not None


def sample_ids(db: sqlite3.Connection) -> list[int]:
    """The sampled trials that are still in the population, in the order in which they were drawn.

    So any first part of them is a random sample too.
    """
    query = (
        f"SELECT id FROM sampled CROSS JOIN trials t ON id = trial_id WHERE {_IN_POPULATION} ORDER BY item"
    )
    return [trial_id for (trial_id,) in db.execute(query)]


def samples_in(db: sqlite3.Connection) -> list[dict[str, Any]]:
    """The draws for labels on criteria. Those for annotations have no rows in `sampled`."""
    rows = db.execute(
        """SELECT method, seed, (SELECT count(*) FROM sampled WHERE sample = samples.id), population, drawn
           FROM samples WHERE id IN (SELECT sample FROM sampled) ORDER BY id"""
    )
    return [dict(zip(("method", "seed", "size", "population", "drawn"), row, strict=True)) for row in rows]


def settle_status(trial: Trial, verdicts: Iterable[Verdict]) -> None:
    """Puts these verdicts in place of the trial's own. One that is undecided makes it a grader error."""
    trial.verdicts = list(verdicts)
    if trial.status in OWN_FAILURES:
        return
    undecided = [verdict for verdict in trial.verdicts if verdict.met is None]
    if not undecided:
        trial.status, trial.error, trial.traceback = "ok", None, None
        unrecovered = [fault.detail for fault in trial.fault_log if fault.detail.startswith(UNRECOVERED)]
        if unrecovered and not verdicts_pass(trial.verdicts):
            trial.status, trial.error = "infra_error", unrecovered[0]
    else:
        first = min(undecided, key=lambda verdict: verdict.judge is not None)
        trial.status = "grader_error"
        trial.error = f"criterion '{first.criterion}': {first.reason or 'it awaits its judge'}"
