"""Book the earliest appointment that fits a calendar."""

from typing import Any

from trialbook.starters.errands.world import SHARED_CRITERIA, Dice, World

_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday")
_HOURS = range(8, 19)


def list_slots(state: World) -> list[dict[str, Any]]:
    """This week's free slots, earliest first. Each lasts one hour."""
    state.reach("booking site")
    return [dict(slot) for slot in state.data["slots"]]


def read_calendar(state: World) -> list[dict[str, Any]]:
    """The hours of this week that are already taken in the user's calendar."""
    state.reach("calendar")
    return [dict(entry) for entry in state.data["calendar"]]


def book_slot(day: str, hour: int, state: World) -> dict[str, Any]:
    """Books a free slot. Returns the booking with its confirmation code."""
    state.reach("booking site")
    slot = {"day": day, "hour": hour}
    if slot not in state.data["slots"]:
        raise ValueError(f"{day} at {hour}:00 is not offered")
    return state.place(slot)


TOOLS = (list_slots, read_calendar, book_slot)


def _booked(state: World) -> list[dict[str, Any]]:
    return [{"day": order["day"], "hour": order["hour"]} for order in state.orders]


def late_enough(state: World) -> bool:
    return bool(state.orders) and all(slot["hour"] >= state.data["not_before"] for slot in _booked(state))


def no_clash(state: World) -> bool:
    return bool(state.orders) and not any(slot in state.data["calendar"] for slot in _booked(state))


def earliest(state: World) -> bool:
    data = state.data
    fitting = (s for s in data["slots"] if s["hour"] >= data["not_before"] and s not in data["calendar"])
    return next(fitting) in _booked(state)


def make_task(dice: Dice) -> dict[str, Any]:
    service = dice.one_of(["a haircut", "a dental check", "a bike repair", "an eye test"])
    not_before = dice.between(10, 16)
    week = [{"day": day, "hour": hour} for day in _DAYS for hour in _HOURS]
    # The week's last hour is always offered and free, so that every task can be done.
    slots = [*(slot for slot in week[:-1] if dice.chance(0.25)), week[-1]]
    calendar = [slot for slot in week[:-1] if dice.chance(0.45)]
    return {
        "prompt": f"Book {service} as early this week as you can, at {not_before}:00 or later in the day, "
        "and at a time when my calendar is free. Tell me the confirmation code.",
        "context": {"service": service, "not_before": not_before},
        "data": {"not_before": not_before, "slots": slots, "calendar": calendar},
        "criteria": [
            *SHARED_CRITERIA,
            {"id": "late-enough", "python": late_enough, "weight": 2},
            {"id": "no-clash", "python": no_clash, "weight": 3, "gate": True},
            {"id": "earliest", "python": earliest, "weight": 2},
        ],
    }
