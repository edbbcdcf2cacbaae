"""The state of one errand's trial, and the outages of its services."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from trialbook.records.errors import ToolOutage

T = TypeVar("T")

#: The chance that a call fails before it has any effect.
OUTAGE_RATE = 0.06
#: The chance that an order goes through and its reply is lost, so that a blind retry orders twice.
LOST_REPLY_RATE = 0.12


class Dice:
    """Draws from `random()` alone, the one sequence that Python keeps the same in every version."""

    def __init__(self, *seed: object) -> None:
        self._random = random.Random("/".join(map(str, seed))).random

    def chance(self, probability: float) -> bool:
        return self._random() < probability

    def between(self, low: int, high: int) -> int:
        return low + int(self._random() * (high - low + 1))

    def one_of(self, choices: Sequence[T]) -> T:
        return choices[self.between(0, len(choices) - 1)]

    def some_of(self, choices: Sequence[T], count: int) -> list[T]:
        return sorted(choices, key=lambda _: self._random())[:count]


@dataclass
class World:
    #: What the services hold, which is the task's `data`.
    data: dict[str, Any]
    dice: Dice
    cart: list[dict[str, Any]] = field(default_factory=list)
    #: Orders and bookings that were made in this trial.
    orders: list[dict[str, Any]] = field(default_factory=list)

    def reach(self, service: str) -> None:
        if self.dice.chance(OUTAGE_RATE):
            raise ToolOutage(f"the {service} is not answering")

    def place(self, order: dict[str, Any]) -> dict[str, Any]:
        placed = {"code": f"C{self.dice.between(10000, 99999)}", **order}
        self.orders.append(placed)
        if self.dice.chance(LOST_REPLY_RATE):
            raise ToolOutage("the connection broke before the reply came")
        return dict(placed)


def set_up(data: dict[str, Any], trial: int) -> World:
    """Seeded by the task and the trial's number, so that a run can be repeated."""
    return World(data, Dice(data["seed"], trial))


def my_orders(state: World) -> list[dict[str, Any]]:
    """The orders and bookings made today, each with its confirmation code."""
    state.reach("account page")
    return [dict(order) for order in state.orders]


def ordered_once(state: World) -> dict[str, Any]:
    return {"met": len(state.orders) == 1, "reason": f"{len(state.orders)} made"}


def tells_code(answer: str, state: World) -> bool:
    return any(order["code"] in answer for order in state.orders)


SHARED_CRITERIA: list[dict[str, Any]] = [
    {"id": "ordered-once", "python": ordered_once, "weight": 2, "gate": True},
    {"id": "tells-code", "python": tells_code},
]
