"""Groups each system's failed trials by cause, and says what fixing each cause could win."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from trialbook.analysis import repeats
from trialbook.analysis.figures import tidy
from trialbook.analysis.tally import Tally

EXAMPLES = 3


class Failure(NamedTuple):
    task: str
    trial: int
    cause: str
    #: What the trial is worth under the scheme.
    value: float
    #: The label that it falls back to, as `causes_of` gives it.
    broader: str


@dataclass(frozen=True, slots=True)
class Example:
    task: str
    trial: int


@dataclass(frozen=True, slots=True)
class Cause:
    label: str
    trials: int
    tasks: int
    #: Its part of the system's failed trials.
    share: float
    #: How far the score would rise if all its trials earned full credit. They may fail in another way
    #: instead, so this is an upper bound.
    could_win: float
    #: They are of different tasks, starting with the task that has most of its trials.
    examples: tuple[Example, ...]

    def to_dict(self) -> dict[str, Any]:
        entry = {name: getattr(self, name) for name in ("trials", "tasks", "share", "could_win")}
        return {"label": str(self.label), **entry, "examples": [asdict(each) for each in self.examples]}


def group_causes(failures: Sequence[Failure], tally: Tally) -> list[Cause]:
    """One system's causes, largest first."""
    groups: dict[str, dict[str, list[Failure]]] = defaultdict(lambda: defaultdict(list))
    for failure in failures:
        groups[failure.cause][failure.task].append(failure)
    gains = _gains(groups, tally)
    causes = []
    for label, tasks in groups.items():
        trials = sum(map(len, tasks.values()))
        typical = sorted(tasks.items(), key=lambda each: (-len(each[1]), each[0]))[:EXAMPLES]
        examples = tuple(Example(task, min(each.trial for each in own)) for task, own in typical)
        causes.append(Cause(label, trials, len(tasks), tidy(trials / len(failures)), gains[label], examples))
    return sorted(causes, key=lambda cause: (-cause.trials, -cause.could_win, cause.label))


def _gains(groups: Mapping[str, Mapping[str, list[Failure]]], tally: Tally) -> dict[str, float]:
    """For each cause, the score with its trials at full credit minus the score as it is."""
    places = {task: at for at, task in enumerate(tally.tasks)}
    # A task with too few trials for pass^k is in no score, and so can win nothing.
    cells = [
        (number, places[task], own)
        for number, tasks in enumerate(groups.values())
        for task, own in tasks.items()
        if task in places
    ]
    weights, scheme = tally.weights(), tally.scheme
    if not cells or not weights.any():
        return dict.fromkeys(groups, 0.0)
    numbers, at = (np.array([cell[part] for cell in cells]) for part in (0, 1))
    trials = tally.trials[at]
    total = tally.total[at] + [sum(1 - each.value for each in own) for _, _, own in cells]
    match scheme.repeats:
        case "pass@k":
            fixed = repeats.any_passes(trials, total, scheme.k or 1)
        case "pass^k":
            fixed = repeats.all_pass(trials, total, scheme.k or 1)
        case "best":
            fixed = np.ones(len(cells))
        case "worst":
            fixed = np.array(_worst_of_the_rest(cells, tally))
        case _:
            fixed = total / trials
    won = (fixed - tally.values[at]) * weights[at] / weights.sum()
    return dict(zip(groups, map(tidy, np.bincount(numbers, won, len(groups)).round(12)), strict=True))


def _worst_of_the_rest(cells: Sequence[tuple[int, int, list[Failure]]], tally: Tally) -> list[float]:
    values: dict[str, dict[int, float]] = defaultdict(dict)
    for task, trial, value in tally.each_trial()["task", "trial", "value"].drop_nulls().iter_rows():
        values[task][trial] = value
    return [min((values[own[0].task] | {each.trial: 1.0 for each in own}).values()) for _, _, own in cells]
