"""Each sign's rate in a system's failed trials and in its passed ones, and the difference."""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trialbook.analysis import intervals
from trialbook.analysis.diagnosis.conduct import Conduct
from trialbook.analysis.diagnosis.signs import Sign
from trialbook.analysis.figures import Figure, tidy
from trialbook.analysis.intervals import Floats, Ints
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


class SignTally:
    """Takes one system's trials one at a time, and keeps a few bytes of each."""

    def __init__(self, signs: Sequence[Sign] = ()) -> None:
        self._signs = signs
        #: A row for each trial: its task's number, whether it passed, and each sign's mark.
        self._cells = array("i")
        self._tasks: dict[str, int] = {}
        #: For each task, the name of its cluster, or else its own number.
        self._clusters: list[str | int] = []
        self._proven: set[str] = set()
        self._examples: dict[tuple[str, bool], dict[str, SignExample]] = defaultdict(dict)

    def add(self, trial: Trial, entries: Sequence[Entry], passed: bool) -> None:
        if trial.task not in self._tasks:
            self._tasks[trial.task] = len(self._clusters)
            self._clusters.append(trial.cluster or len(self._clusters))
        self._cells.extend((self._tasks[trial.task], passed))
        conduct = Conduct(trial, entries)
        for sign in self._signs:
            seen, proven = sign.look(conduct)
            self._cells.append(_UNKNOWN if seen is None else bool(seen.present))
            if proven:
                self._proven.add(sign.name)
            if seen and seen.present and len(examples := self._examples[sign.name, passed]) < _EXAMPLES:
                examples.setdefault(trial.task, SignExample(trial.task, trial.trial, passed, seen.at))

    def rates(self) -> list[SignRates]:
        task, passed, *columns = np.array(self._cells, dtype=np.int64).reshape(-1, len(self._signs) + 2).T
        numbers = {name: number for number, name in enumerate(dict.fromkeys(self._clusters))}
        clusters = np.array([numbers[name] for name in self._clusters], dtype=np.int64)
        units = clusters if len(numbers) < len(clusters) else None
        found = []
        for sign, marks in zip(self._signs, columns, strict=True):
            told = (marks != _UNKNOWN) & (sign.name in self._proven)
            failures, passes = (self._by_task(task, marks, told & (passed == side)) for side in (0, 1))
            in_failed, in_passed, difference = _rate(*failures, units), _rate(*passes, units), None
            if in_failed and in_passed:
                bounds = difference_bounds(failures, passes, units)
                difference = _figure(in_failed.value - in_passed.value, bounds, failures[1] + passes[1])
            examples = [each for side in (False, True) for each in self._examples[sign.name, side].values()]
            figures, unknown = (in_failed, in_passed, difference), int(np.count_nonzero(~told))
            shown = examples if told.any() else []
            found.append(SignRates(sign.name, sign.label, sign.meaning, *figures, unknown, shown))
        return found

    def _by_task(self, task: Ints, marks: Ints, chosen: NDArray[np.bool_]) -> tuple[Floats, Floats]:
        hits, trials = (np.bincount(task, each, len(self._tasks)) for each in (chosen * marks, chosen))
        return hits.astype(np.float64), trials.astype(np.float64)


def difference_bounds(
    failures: tuple[Floats, Floats], passes: tuple[Floats, Floats], clusters: Ints | None = None
) -> tuple[Floats, Floats]:
    """Bounds on the first rate minus the second. Each side has every task's trials with the sign, and in all.

    The two rates' own intervals are added in squares (Zou and Donner's MOVER), since one side may have far
    fewer trials than the other. Tasks that both pass and fail tie the two together, so the sum allows for the
    correlation between tasks, or clusters.
    """
    fits = [intervals.padded_t(*side, clusters=clusters) for side in (failures, passes)]
    first, second = (
        (hits - fit.value[..., None] * trials) / trials.sum(axis=-1, keepdims=True)
        for (hits, trials), fit in zip((failures, passes), fits, strict=True)
    )
    if clusters is not None:
        first, second = intervals.pool(first, clusters), intervals.pool(second, clusters)
    # The errors include the padding, so a correlation that rests on a few tasks counts for little.
    correlation = np.clip((first * second).sum(axis=-1) / (fits[0].error * fits[1].error), -1, 1)
    (down, up), (other_down, other_up) = (np.abs(np.array(fit.bounds(0, 1)) - fit.value) for fit in fits)
    below, above = (
        np.sqrt(np.maximum(one**2 + other**2 - 2 * correlation * one * other, 0))
        for one, other in ((down, other_up), (up, other_down))
    )
    value = fits[0].value - fits[1].value
    return np.maximum(value - below, -1), np.minimum(value + above, 1)


def _figure(value: Any, bounds: tuple[Floats, Floats], trials: Floats) -> Figure:
    low, high = map(tidy, bounds)
    return Figure(tidy(value), low, high, int(np.count_nonzero(trials)), int(trials.sum()))


def _rate(hits: Floats, trials: Floats, clusters: Ints | None) -> Figure | None:
    if not trials.any():
        return None
    fit = intervals.padded_t(hits, trials, clusters=clusters)
    return _figure(fit.value, fit.bounds(0, 1), trials)
