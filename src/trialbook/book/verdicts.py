"""Which of a book's verdicts count, and who gave them."""

import json
import sqlite3
from collections.abc import Iterable, Sequence
from typing import Any

from trialbook.records.trial import Trial, Verdict, is_person

#: A row starts with the trial's id, and ends with whether the judge is yet to be asked.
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


def counted_rows(db: sqlite3.Connection, judge: str | None, trial_id: int | None = None) -> sqlite3.Cursor:
    """The verdicts that count, or that would with this judge. Those of one trial come with more columns."""
    takes = "(v.met NOT NULL)" if is_person(judge) else "(c.judge NOT NULL)"
    reason = f"iif({takes}, v.reason, c.reason)" if judge else "c.reason"
    query = (_COUNTED_BY_JUDGE if judge else _COUNTED).format(
        takes=takes,
        more="" if trial_id is None else f", {reason}, {_WORDING}",
        where="" if trial_id is None else "WHERE c.trial_id = :trial",
    )
    return db.execute(query, {"judge": judge, "trial": trial_id})


def counted_verdicts(db: sqlite3.Connection, trial_id: int, judge: str | None) -> list[Verdict]:
    return [_verdict(*row[1:-1]) for row in counted_rows(db, judge, trial_id)]


def label_rows(db: sqlite3.Connection) -> sqlite3.Cursor:
    """As `counted_rows`, but each grader's latest verdict on the criteria as they are worded now."""
    return db.execute(
        """SELECT c.trial_id, c.criterion, c.weight, v.met, c.gate, v.judge, 0
           FROM criteria c JOIN latest v USING (trial_id, criterion, wording)
           ORDER BY c.trial_id, c.position, v.judge"""
    )


def given_verdicts(db: sqlite3.Connection, trial_id: int) -> list[Verdict]:
    """All that the trial was ever given, the earliest first."""
    rows = db.execute(
        f"""SELECT criterion, weight, met, gate, judge, reason, {_WORDING},
                   cost_usd, input_tokens, output_tokens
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


def samples_in(db: sqlite3.Connection) -> list[dict[str, Any]]:
    rows = db.execute(
        """SELECT method, seed, (SELECT count(*) FROM sampled WHERE sample = samples.id), population, drawn
           FROM samples ORDER BY id"""
    )
    return [dict(zip(("method", "seed", "size", "population", "drawn"), row, strict=True)) for row in rows]


def settle_status(trial: Trial, verdicts: Iterable[Verdict]) -> None:
    """Puts these verdicts in place of the trial's own. One that is undecided makes it a grader error."""
    trial.verdicts = list(verdicts)
    undecided = [verdict for verdict in trial.verdicts if verdict.met is None]
    if not undecided:
        trial.status, trial.error, trial.traceback = "ok", None, None
    else:
        first = min(undecided, key=lambda verdict: verdict.judge is not None)
        trial.status = "grader_error"
        trial.error = f"criterion '{first.criterion}': {first.reason or 'it awaits its judge'}"
