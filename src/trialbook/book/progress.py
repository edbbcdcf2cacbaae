"""How far a book's run has come, and which of its trials have changed since the last look."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from trialbook.book.database import Header, header_of, reading

_TRIALS = pl.Schema(
    {
        "id": pl.Int64(),
        "system": pl.String(),
        "task": pl.String(),
        "trial": pl.Int64(),
        "waiting": pl.Int8(),
        "stamp": pl.String(),
    }
)


@dataclass(frozen=True, slots=True)
class Progress:
    header: Header
    #: How many trials the run set out to make with each system.
    planned: dict[str, int]
    #: A row for each trial, also for those in no figure yet. `stamp` changes with its verdicts and notes.
    trials: pl.DataFrame

    @property
    def finished(self) -> int:
        return self.trials.height - int(self.trials["waiting"].sum())

    @property
    def complete(self) -> bool:
        return self.finished >= sum(self.planned.values()) or bool(self.header.until.get("reached"))


def read_progress(path: Path) -> Progress:
    with reading(path) as db:
        header = header_of(db)
        planned = db.execute(
            "SELECT name, ? * (SELECT count(*) FROM plan WHERE system = name) FROM systems ORDER BY rowid",
            (header.trials,),
        ).fetchall()
        trials = db.execute(
            """SELECT id, system, task, trial, waiting, printf('%d %d %s %d %s', id, waiting,
                   (SELECT total(wording) || ' ' || total(length(reason))
                    FROM criteria WHERE trial_id = t.id),
                   (SELECT count(*) FROM verdicts WHERE trial_id = t.id),
                   (SELECT count(*) || ' ' || total(given) FROM annotations WHERE trial_id = t.id))
               FROM trials t WHERE NOT replaced"""
        ).fetchall()
    return Progress(header, dict(planned), pl.DataFrame(trials, _TRIALS, orient="row"))
