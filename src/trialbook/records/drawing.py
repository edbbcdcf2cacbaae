"""The random order in which a run with `--until` takes its tasks, and the rule at which it stops.

A draw is one task and one trial number, tried by every system.
"""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

#: Columns of the trial table: a trial's place in the draw, and its task's `relative_weights`.
DRAW = "until_draw"
DRAW_WEIGHTS = {"weight": "until_weight", "domain": "until_domain_weight"}


@dataclass(frozen=True, slots=True)
class Until:
    """The rule of a run, as its book keeps it."""

    rule: Literal["decided", "width", "end"]
    seed: int
    margin: float | None = None
    width: float | None = None
    #: The number of draws after which the rule held, and the run ended.
    reached: int | None = None

    def flags(self) -> str:
        rule = f"width={self.width:g}" if self.width else self.rule
        return f"--until {rule}" + (f" --margin {self.margin:g}" if self.margin else "")


def draws(tasks: Collection[str], trials: int, seed: int) -> Iterator[tuple[str, int]]:
    """Every task once for each trial number. A hash orders each round, so every version of Python agrees."""
    for number in range(1, trials + 1):
        start = f"{seed} {number} ".encode()
        places = {task: hashlib.sha256(start + task.encode(errors="replace")).digest() for task in tasks}
        yield from ((task, number) for task in sorted(places, key=places.__getitem__))


def relative_weights(weighting: str, labels: Mapping[str, Any]) -> dict[str, float]:
    """Each task's weight as a share of the heaviest. `labels` holds each task's `weight` or `domain`."""
    if weighting == "domain":
        sizes = Counter(labels.values())
        labels = {task: 1 / sizes[domain] for task, domain in labels.items()}
    heaviest = max(labels.values()) or 1
    return {task: weight / heaviest for task, weight in labels.items()}
