"""The kinds of errand. What each is worth, and how long it takes by hand, are assumptions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from trialbook.starters.dice import Dice
from trialbook.starters.errands import (
    bills,
    booking,
    groceries,
    meals,
    refills,
    returns,
    rides,
    subscriptions,
    transfers,
)
from trialbook.starters.errands.care import Errand


@dataclass(frozen=True)
class Kind:
    tools: Sequence[Callable[..., Any]]
    #: Makes a task from the dice and its number within the kind. The number picks the kind's case.
    make_task: Callable[[Dice, int], dict[str, Any]]
    #: How the baseline agents do the errand.
    attempt: Callable[[Errand, dict[str, Any]], None]
    #: USD that someone would pay to have it done.
    worth: float
    direct_seconds: int


def _kind(module: ModuleType, worth: float, direct_seconds: int) -> Kind:
    return Kind(module.TOOLS, module.make_task, module.attempt, worth, direct_seconds)


KINDS = {
    "groceries": _kind(groceries, 4.0, 420),
    "booking": _kind(booking, 2.0, 180),
    "meal": _kind(meals, 0.5, 60),
    "ride": _kind(rides, 0.5, 50),
    "bills": _kind(bills, 3.0, 300),
    "subscriptions": _kind(subscriptions, 5.0, 600),
    "transfer": _kind(transfers, 0.5, 45),
    "refill": _kind(refills, 2.0, 240),
    "return": _kind(returns, 3.0, 360),
}
