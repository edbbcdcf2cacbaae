"""Gathers where failed trials first part from a passed trial of their task, or from its expected actions."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from trialbook.analysis.diagnosis.divergence import (
    Difference,
    Pair,
    argument_differences,
    paired,
    parting,
    shown_value,
)
from trialbook.analysis.outcomes import IS_ERROR
from trialbook.records.messages import Message
from trialbook.records.text import shorten
from trialbook.records.timeline import Entry, timeline
from trialbook.records.trial import Trial

#: So many passed trials of a task are set against so many failed ones.
MOST_COMPARED = 3
_LONGEST = 85


@dataclass(frozen=True, slots=True)
class Side:
    trial: int | None
    #: The entry's number. None if the trial does nothing more.
    at: int | None
    #: What the trial did there, in one line.
    did: str


@dataclass(frozen=True, slots=True)
class Parting:
    task: str
    failed: Side
    passed: Side
    #: Whether the two transcripts are alike throughout, which points to the grader or the environment.
    alike: bool = False

    def to_dict(self) -> dict[str, Any]:
        sides = {"failed": self.failed, "passed": self.passed}
        entries = {name: {"trial": one.trial, "at": one.at, "did": one.did} for name, one in sides.items()}
        return {"task": self.task, **entries, "alike": self.alike}


def closest_parting(failed: Sequence[Trial], passed: Sequence[Trial]) -> Parting | None:
    """Takes the two trials that stay alike the longest. None unless each side has a transcript."""
    sides = [[(trial, found) for trial in side if (found := timeline(trial))] for side in (failed, passed)]
    candidates = []
    for lost, first in sides[0]:
        for won, second in sides[1]:
            pairs = paired(first, second)
            candidates.append((parting(pairs), pairs, lost, won))
    if not candidates:
        return None
    at, pairs, lost, won = max(candidates, key=lambda each: len(each[1]) if each[0] is None else each[0])
    if at is None:
        return Parting(lost.task, Side(lost.trial, None, ""), Side(won.trial, None, ""), alike=True)
    one, other = _next_entries(pairs[at:])
    return Parting(lost.task, _side(lost, one, other), _side(won, other, one))


def _next_entries(rest: Sequence[Pair]) -> tuple[Entry | None, Entry | None]:
    """What each trial does next. Where one of them acts, that is the other's next action too."""
    acts = any(entry and entry.action for entry in (rest[0].first, rest[0].second))
    sides = [pair.first for pair in rest], [pair.second for pair in rest]
    one, other = (next((each for each in side if each and (each.action or not acts)), None) for side in sides)
    return one, other


def _side(trial: Trial, entry: Entry | None, other: Entry | None) -> Side:
    if entry is not None:
        return Side(trial.trial, entry.number, _did(entry, other))
    acts = other is not None and other.action is not None
    return Side(trial.trial, None, Message("takes no further action") if acts else Message("has ended"))


def _did(entry: Entry, other: Entry | None) -> str:
    """Shows the part of the entry in which it differs from the other."""
    action, counterpart = entry.action, other.action if other else None
    if action is None:
        role = entry.message.role if entry.message else entry.step.name if entry.step else ""
        return f"{role}: {_from_difference(entry, other)}"
    if counterpart is None or counterpart.name != action.name:
        given = action.arguments if isinstance(action.arguments, dict) else {"": action.arguments}
        shown = [f"{name}={shown_value(value)}" for name, value in given.items() if value is not None]
    elif differences := argument_differences(counterpart.arguments, action.arguments):
        differences.sort(key=lambda each: each.path)
        shown = [f"{each.path}={shown_value(each.actual, each.expected)}" for each in differences]
    else:
        return f"{action.name} → {_from_difference(entry, other)}"
    return shorten(f"{action.name}({', '.join(each.removeprefix('=') for each in shown)})", _LONGEST)


def _from_difference(entry: Entry, other: Entry | None) -> str:
    def said(each: Entry | None) -> Any:
        return each and ((each.step and each.step.error) or each.result)

    return shown_value(said(entry) or "", said(other))


@dataclass(frozen=True, slots=True)
class WentWrong:
    """Where one system's failed trials first went another way."""

    #: How many tasks it both passed and failed.
    mixed_tasks: int
    #: For the most evenly split of those.
    partings: list[Parting]
    #: The task and number of each failed trial whose calls differ from the expected ones, and how.
    differences: list[tuple[str, int | None, Difference]]

    def to_dict(self) -> dict[str, Any]:
        return {
            "mixed_tasks": self.mixed_tasks,
            "partings": [each.to_dict() for each in self.partings],
            "first_differences": [
                {"task": task, "trial": trial, **found.to_dict()} for task, trial, found in self.differences
            ],
        }


class WrongTurns:
    """Is given every trial in turn, and holds only those that it still has to compare."""

    def __init__(self, trials: pl.DataFrame, most: int) -> None:
        """`trials` are those that count, with `_passed`. It compares `most` tasks of each system."""
        passed, cell, nth = pl.col("_passed"), ("system", "task"), pl.int_range(pl.len())
        # A trial that an outage or a grader spoiled did not go wrong anywhere.
        mixed = trials.filter(~IS_ERROR).filter((passed.any() & ~passed.all()).over(cell))
        fewer = pl.min_horizontal(passed.sum(), (~passed).sum())
        tasks = mixed.group_by(cell, maintain_order=True).agg(fewer=fewer)
        self._mixed_tasks: dict[str, int] = dict(tasks["system"].value_counts().iter_rows())
        tasks = tasks.sort("fewer", descending=True, maintain_order=True).filter(nth.over("system") < most)
        chosen = mixed.join(tasks, on=cell, how="semi").sort("trial")
        chosen = chosen.filter(nth.over(*cell, "_passed") < MOST_COMPARED)
        self._partings: dict[tuple[str, str], Parting | None] = dict.fromkeys(tasks.select(cell).iter_rows())
        self._awaited: dict[tuple[str, str], set[int | None]] = defaultdict(set)
        for system, task, number in chosen.select(*cell, "trial").iter_rows():
            self._awaited[system, task].add(number)
        self._held: dict[tuple[str, str], tuple[list[Trial], list[Trial]]] = defaultdict(lambda: ([], []))

    def watching(self, trials: Iterable[tuple[Trial, bool, float]]) -> Iterator[tuple[Trial, bool, float]]:
        """Passes on each trial with whether it passed and its value, so that all are read only once."""
        for trial, passed, value in trials:
            self._add(trial, passed)
            yield trial, passed, value

    def _add(self, trial: Trial, passed: bool) -> None:
        cell = trial.system, trial.task
        if trial.trial in (awaited := self._awaited.get(cell, set())):
            awaited.remove(trial.trial)
            self._held[cell][passed].append(trial)
            if not awaited:
                self._partings[cell] = closest_parting(*self._held.pop(cell))

    def of(self, system: str, differences: list[tuple[str, int | None, Difference]]) -> WentWrong:
        partings = [found for (name, _), found in self._partings.items() if found and name == system]
        return WentWrong(self._mixed_tasks.get(system, 0), partings, differences)
