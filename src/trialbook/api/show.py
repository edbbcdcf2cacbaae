"""`show`: where systems fail, and what happened in one trial."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Unpack

import polars as pl

from trialbook.analysis import trial_value
from trialbook.analysis.caveats import data_caveats
from trialbook.analysis.diagnosis.weak_spots import WeakSpots, weak_spots
from trialbook.analysis.outcomes import REWARD
from trialbook.api.counting import DEFAULT_SCHEME, Counting, Trials, prepare
from trialbook.api.joining import together
from trialbook.api.load import Data, ReadOptions, as_table, files_of, load_trials
from trialbook.formats.trial_rows import trial_of
from trialbook.records.errors import TrialbookError, suggest
from trialbook.records.trial import Trial
from trialbook.reporting.document import Block
from trialbook.reporting.result import Result
from trialbook.reporting.sections.failures import weak_spots_page
from trialbook.reporting.sections.trial import file_text, trial_page, trials_page


@dataclass(frozen=True, repr=False)
class Failures(Result):
    """The hardest and flakiest tasks, the criteria most missed, costly gates and coupled criteria."""

    diagnosis: WeakSpots

    def blocks(self) -> Sequence[Block]:
        return list(weak_spots_page(self.diagnosis))

    def _entries(self) -> dict[str, Any]:
        return self.diagnosis.to_dict()

    def _rows(self) -> list[dict[str, Any]]:
        tasks = dict.fromkeys([*self.diagnosis.hardest, *self.diagnosis.flakiest])
        return [asdict(task) for task in tasks]


@dataclass(frozen=True, repr=False)
class TrialDetail(Result):
    """One trial in full, and the outcomes of the task's trials that it was picked from."""

    trial: Trial
    outcomes: list[dict[str, Any]]
    full: bool = False

    @property
    def outcome(self) -> dict[str, Any]:
        key = self.trial.system, self.trial.trial
        return next(row for row in self.outcomes if (row["system"], row["trial"]) == key)

    def blocks(self) -> Sequence[Block]:
        others = trials_page(self.trial.task, self.outcomes) if len(self.outcomes) > 1 else ()
        return [*others, *trial_page(self.trial, self.outcome, self.full)]

    def _entries(self) -> dict[str, Any]:
        entry = asdict(self.trial)
        entry["files"] = [
            {"name": name, "bytes": None if data is None else len(data)} | _text(data)
            for name, data in entry["files"].items()
        ]
        for name in ("messages", "opening"):
            for listed, message in zip(entry[name], getattr(self.trial, name), strict=True):
                listed["attachments"] = [each.to_dict() for each in message.attachments]
        # The first is only for the budget, and is 0 where the cost is unknown, which would mislead. The
        # second is in an encoding that only `grade` reads.
        del entry["spent_usd"], entry["state_json"], entry["tools_offered"], entry["home"]
        entry["annotations"] = [each.to_dict() for each in self.trial.annotations]
        return {"trial": _finite(entry) | self.outcome, "trials": self.outcomes}

    def _rows(self) -> list[dict[str, Any]]:
        return self.outcomes


def show(
    data: Data,
    *more: Data,
    task: str | None = None,
    system: str | None = None,
    trial: int | None = None,
    top: int = 10,
    full: bool = False,
    reading: ReadOptions | None = None,
    **counting: Unpack[Counting],
) -> Failures | TrialDetail:
    """List the first `top` of each kind of failure, or with `task` give one of that task's trials.

    That trial is the first that failed, unless `system` and `trial` pick another. Long texts are cut unless
    `full`. Steps and answers are read from files, so give paths or runs. `reading` holds the keywords
    of `load`.
    """
    if task is None and trial is not None:
        raise TrialbookError("A trial's number counts within a task. Name the task too, with --task ID.")
    if top < 1:
        raise TrialbookError(f"--top must be 1 or more, not {top}.")
    data = together(data, more)
    trials = prepare(as_table(data, **reading or {}), counting, system)
    scheme = trials.scheme(DEFAULT_SCHEME)
    if task is None:
        warnings = (*trials.table.notices, *data_caveats(trials.outcomes, scheme))
        return Failures(weak_spots(trials.outcomes, scheme, top), warnings=warnings)
    passed = trial_value.passes(scheme).cast(pl.Boolean)
    rows = _matching(trials, str(task), trial).with_columns(_passed=passed).sort("system", "trial")
    chosen = rows.sort("_passed", maintain_order=True).row(0, named=True)
    outcomes = rows.select("system", "task", "trial", "status", passed="_passed", reward=REWARD).to_dicts()
    return TrialDetail(
        _in_full(chosen, data, trials, reading or {}), outcomes, full, warnings=trials.table.notices
    )


def _matching(trials: Trials, task: str, trial: int | None) -> pl.DataFrame:
    frame = trials.outcomes.frame
    rows = frame.filter(pl.col("task") == task)
    if (
        rows.is_empty()
        and (ending := frame.filter(pl.col("task").str.ends_with(f"/{task}")))["task"].n_unique() == 1
    ):
        # The user gave the log's own id, and loading has put the benchmark's name before it.
        rows = ending
    if rows.is_empty():
        raise TrialbookError(f"There is no task '{task}'. {suggest(task, frame['task'].unique().sort())}")
    if trial is not None and trial not in rows["trial"]:
        numbers = ", ".join(map(str, rows["trial"].unique().sort().head(20)))
        raise TrialbookError(f"The task '{task}' has no trial {trial}. Its trials are: {numbers}.")
    return rows if trial is None else rows.filter(pl.col("trial") == trial)


def _in_full(row: dict[str, Any], data: Data, trials: Trials, reading: ReadOptions) -> Trial:
    paths = files_of(data, trials.table)
    wanted = {name: row[name] for name in ("system", "task", "trial")}
    if paths and (found := load_trials(*paths, **wanted, **reading)):
        return found[0]
    return trial_of({name: cell for name, cell in row.items() if not name.startswith("_")}, None)


def _text(data: bytes | None) -> dict[str, str]:
    return {} if (text := file_text(data)) is None else {"text": text}


def _finite(value: Any) -> Any:
    """JSON has no NaN, and an agent's tool may have returned one."""
    if isinstance(value, dict):
        return {str(name): _finite(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(inner) for inner in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
