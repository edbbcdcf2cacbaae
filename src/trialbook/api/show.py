"""`show`: where systems fail, and what happened in one trial."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Unpack

import polars as pl

from trialbook.analysis import trial_value
from trialbook.analysis.caveats import data_caveats
from trialbook.analysis.diagnosis.divergence import Difference, first_difference
from trialbook.analysis.diagnosis.partings import MOST_COMPARED, Parting, closest_parting
from trialbook.analysis.diagnosis.weak_spots import WeakSpots, weak_spots
from trialbook.analysis.figures import stated
from trialbook.analysis.outcomes import IS_ERROR, REWARD
from trialbook.api.counting import DEFAULT_SCHEME, Counting, Trials, prepare
from trialbook.api.joining import together
from trialbook.api.load import Data, ReadOptions, as_table, files_of, stream_in_full
from trialbook.formats.trial_rows import trial_of
from trialbook.records.errors import TrialbookError, suggest
from trialbook.records.timeline import timeline
from trialbook.records.trial import ERROR_STATUSES, Trial
from trialbook.reporting.document import Block
from trialbook.reporting.result import Result
from trialbook.reporting.sections.diagnosis.answers import annotations_blocks
from trialbook.reporting.sections.diagnosis.partings import trial_departures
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
    #: Where it parts from a trial of the same system and task that had the other outcome.
    parting: Parting | None = None

    @property
    def first_difference(self) -> Difference | None:
        """How its calls first differ from those that its task expects."""
        return first_difference(self.trial, timeline(self.trial))

    @property
    def outcome(self) -> dict[str, Any]:
        key = self.trial.system, self.trial.trial
        return next(row for row in self.outcomes if (row["system"], row["trial"]) == key)

    def blocks(self) -> Sequence[Block]:
        others = trials_page(self.trial.task, self.outcomes) if len(self.outcomes) > 1 else ()
        difference = None if self.outcome["passed"] else self.first_difference
        page = trial_page(self.trial, self.outcome, self.full)
        said = annotations_blocks(self.trial.annotations)
        return [*others, *page, *trial_departures(difference, self.parting), *said]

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
        departures = stated(first_difference=self.first_difference, parting=self.parting)
        return {"trial": _finite(entry) | self.outcome, "trials": self.outcomes, **departures}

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
    every = _of_task(trials, str(task)).with_columns(_passed=passed).sort("system", "trial")
    rows = every if trial is None else _numbered(every, str(task), trial)
    chosen = rows.sort("_passed", maintain_order=True).row(0, named=True)
    outcomes = rows.select("system", "task", "trial", "status", passed="_passed", reward=REWARD).to_dicts()
    shown, others = _in_full(chosen, _opposites(every, chosen), data, trials, reading or {})
    parting = closest_parting(others, [shown]) if chosen["_passed"] else closest_parting([shown], others)
    return TrialDetail(shown, outcomes, full, parting, warnings=trials.table.notices)


def _of_task(trials: Trials, task: str) -> pl.DataFrame:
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
    return rows


def _numbered(rows: pl.DataFrame, task: str, trial: int) -> pl.DataFrame:
    if trial not in rows["trial"]:
        numbers = ", ".join(map(str, rows["trial"].unique().sort().head(20)))
        raise TrialbookError(f"The task '{task}' has no trial {trial}. Its trials are: {numbers}.")
    return rows.filter(pl.col("trial") == trial)


def _opposites(rows: pl.DataFrame, chosen: dict[str, Any]) -> list[int]:
    """The numbers of a few trials of the same system that had the other outcome."""
    if chosen["status"] in ERROR_STATUSES or chosen["_passed"] is None:
        return []
    opposite = rows.filter(~IS_ERROR, system=chosen["system"], _passed=not chosen["_passed"])
    return opposite["trial"].head(MOST_COMPARED).to_list()


def _in_full(
    row: dict[str, Any], others: Sequence[int], data: Data, trials: Trials, reading: ReadOptions
) -> tuple[Trial, list[Trial]]:
    """The row's trial, and the trials of its system and task that have these numbers."""
    found: dict[int | None, Trial] = {}
    if paths := files_of(data, trials.table):
        only = None if others else row["trial"]
        with stream_in_full(paths, reading, system=row["system"], task=row["task"], trial=only) as (_, whole):
            found = {each.trial: each for each in whole if each.trial in (row["trial"], *others)}
    public = {name: cell for name, cell in row.items() if not name.startswith("_")}
    return found.pop(row["trial"], None) or trial_of(public, None), list(found.values())


def _text(data: bytes | None) -> dict[str, str]:
    return {} if (text := file_text(data)) is None else {"text": text}


def _finite(value: Any) -> Any:
    """JSON has no NaN, and an agent's tool may have returned one."""
    if isinstance(value, dict):
        return {str(name): _finite(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(inner) for inner in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
