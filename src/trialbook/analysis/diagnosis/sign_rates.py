"""Each sign's rate in a system's failed trials and in its passed ones, and the difference."""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from trialbook.analysis import intervals
from trialbook.analysis.diagnosis.conduct import Conduct
from trialbook.analysis.diagnosis.signs import OwnSign, Sign, all_signs
from trialbook.analysis.figures import Figure, tidy
from trialbook.analysis.intervals import Floats, Ints, StudentT
from trialbook.records.timeline import Entry
from trialbook.records.trial import Trial

_EXAMPLES = 3
_UNKNOWN = -1


@dataclass(frozen=True, slots=True)
class SignExample:
    task: str
    trial: int | None
    passed: bool
    #: The number of the entry that shows the sign, if one does.
    at: int | None


@dataclass(frozen=True, slots=True)
class SignRates:
    """A rate is over the trials in which the sign can be told, and is None if there is no such trial."""

    sign: str
    label: str
    meaning: str
    in_failed: Figure | None
    in_passed: Figure | None
    #: The rate in failed trials minus that in passed ones.
    difference: Figure | None
    #: The trials in which the sign cannot be told.
    unknown: int
    #: Failed trials and then passed ones, each of another task.
    examples: list[SignExample]

    def to_dict(self) -> dict[str, Any]:
        figures = {"in_failed": self.in_failed, "in_passed": self.in_passed, "difference": self.difference}
        missing = {"value": None, "low": None, "high": None, "tasks": 0, "trials": 0}
        return {
            "sign": self.sign,
            "label": str(self.label),
            "meaning": str(self.meaning),
            **{name: figure.to_dict() if figure else dict(missing) for name, figure in figures.items()},
            "unknown": self.unknown,
            "examples": [asdict(example) for example in self.examples],
        }


@dataclass(slots=True)
class _Marks:
    """One system's trials. Each has a row of `cells`: its task, whether it passed, and a mark for each sign."""

    cells: "array[int]" = field(default_factory=lambda: array("i"))
    tasks: dict[str, int] = field(default_factory=dict)
    #: For each task, the name of its cluster, or else its own number.
    clusters: list[str | int] = field(default_factory=list)
    proven: set[str] = field(default_factory=set)
    examples: dict[tuple[str, bool], dict[str, SignExample]] = field(default_factory=dict)


class SignTally:
    """Takes the trials one at a time, and keeps a few bytes of each."""

    def __init__(self, extra: Iterable[OwnSign] = ()) -> None:
        self._signs = all_signs(extra)
        self._systems: dict[str, _Marks] = {}

    def add(self, trial: Trial, entries: Sequence[Entry], passed: bool) -> None:
        marks = self._systems.get(trial.system) or self._systems.setdefault(trial.system, _Marks())
        if trial.task not in marks.tasks:
            marks.tasks[trial.task] = len(marks.clusters)
            marks.clusters.append(trial.cluster or len(marks.clusters))
        marks.cells.extend((marks.tasks[trial.task], passed))
        conduct = Conduct(trial, entries)
        for sign in self._signs:
            seen, proven = sign.look(conduct)
            marks.cells.append(_UNKNOWN if seen is None else bool(seen.present))
            if proven:
                marks.proven.add(sign.name)
            if seen and seen.present:
                examples = marks.examples.setdefault((sign.name, passed), {})
                if len(examples) < _EXAMPLES:
                    examples.setdefault(trial.task, SignExample(trial.task, trial.trial, passed, seen.at))

    def rates(self, system: str) -> list[SignRates]:
        """Every sign, in the order of the registry."""
        marks = self._systems.get(system, _Marks())
        task, passed, *columns = np.array(marks.cells, dtype=np.int64).reshape(-1, len(self._signs) + 2).T
        numbers = {name: number for number, name in enumerate(dict.fromkeys(marks.clusters))}
        clusters = np.array([numbers[name] for name in marks.clusters], dtype=np.int64)
        return [
            _rates(
                sign,
                marks,
                column if sign.name in marks.proven else column * 0 + _UNKNOWN,
                task,
                passed,
                clusters,
            )
            for sign, column in zip(self._signs, columns, strict=True)
        ]


def _rates(sign: Sign, marks: _Marks, column: Ints, task: Ints, passed: Ints, clusters: Ints) -> SignRates:
    def by_task(outcome: bool) -> tuple[Floats, Floats]:
        told = (column != _UNKNOWN) & (passed == outcome)
        hits, trials = (np.bincount(task, each, len(clusters)) for each in (told * column, told))
        return hits.astype(np.float64), trials.astype(np.float64)

    failures, passes = by_task(False), by_task(True)
    units = None if len(clusters) == clusters.max(initial=-1) + 1 else clusters
    in_failed, in_passed = (
        _figure(intervals.padded_t(*side, clusters=units), side[1], 0) if side[1].any() else None
        for side in (failures, passes)
    )
    difference = None
    if in_failed and in_passed:
        difference = _figure(difference_t(failures, passes, units), failures[1] + passes[1], -1)
    examples = [
        example
        for outcome in (False, True)
        for example in marks.examples.get((sign.name, outcome), {}).values()
        if sign.name in marks.proven
    ]
    unknown = int(np.count_nonzero(column == _UNKNOWN))
    return SignRates(sign.name, sign.label, sign.meaning, in_failed, in_passed, difference, unknown, examples)


def difference_t(
    failures: tuple[Floats, Floats], passes: tuple[Floats, Floats], clusters: Ints | None = None
) -> StudentT:
    """The first rate minus the second. Each side has, for every task, its trials with the sign and in all."""
    return intervals.paired_t(passes, failures, intervals.RATE_DIFFERENCE, clusters)


def _figure(fit: StudentT, trials: Floats, floor: float) -> Figure:
    low, high = fit.bounds(floor, 1)
    return Figure(tidy(fit.value), tidy(low), tidy(high), int(np.count_nonzero(trials)), int(trials.sum()))
