"""The rules at which a run stops. Each takes the draws one by one, and says whether it holds for them all."""

from collections import Counter
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from trialbook.analysis.betting import DIFFERENCES, RATES, Bets, Wager
from trialbook.records.drawing import Until


class Rule(Protocol):
    def add(self, worths: Sequence[float], weight: float) -> None:
        """One draw: what each system's trial was worth, and the weight of the task."""

    def holds(self) -> bool: ...


def rule_for(until: Until, systems: int) -> Rule:
    if until.rule == "decided":
        return Decided(until.margin)
    return Narrow(until.width, systems) if until.width else Never()


class Decided:
    """The interval of the difference excludes 0, or lies within the margin. Later draws only narrow it."""

    def __init__(self, margin: float | None = None) -> None:
        self._winners = [Wager(0.0, end) for end in DIFFERENCES]
        self._within = [Wager(margin * end, end) for end in DIFFERENCES] if margin else []

    def add(self, worths: Sequence[float], weight: float) -> None:
        baseline, candidate = worths
        for wager in (*self._winners, *self._within):
            wager.add(candidate - baseline, weight)

    def holds(self) -> bool:
        within = bool(self._within) and all(wager.won for wager in self._within)
        return within or any(wager.won for wager in self._winners)


class Narrow:
    """No system's interval is wider than `width`, from end to end."""

    def __init__(self, width: float, systems: int) -> None:
        self._width = width
        self._seen: list[Counter[tuple[float, float]]] = [Counter() for _ in range(systems)]
        self._draws = 0
        self._next_look = 1.0

    def add(self, worths: Sequence[float], weight: float) -> None:
        self._draws += 1
        for seen, worth in zip(self._seen, worths, strict=True):
            seen[worth, weight] += 1

    def holds(self) -> bool:
        if self._draws < self._next_look:
            return False
        widest = max(map(_width, self._seen))
        # An interval is costly to find, and twice the draws at best halve it, so most looks can be skipped.
        self._next_look = self._draws * min(widest / self._width, 2)
        return widest <= self._width


class Never:
    def add(self, worths: Sequence[float], weight: float) -> None:
        pass

    def holds(self) -> bool:
        return False


def _width(seen: Counter[tuple[float, float]]) -> float:
    values, weights = np.array(list(seen), dtype=np.float64).T
    low, high = Bets(values, weights, RATES, np.array(list(seen.values()), dtype=np.float64)).bounds()
    return high - low
