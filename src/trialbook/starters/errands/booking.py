"""Book the earliest appointment that fits a calendar."""

from typing import Any

from trialbook.starters.dice import Dice
from trialbook.starters.errands.care import Errand
from trialbook.starters.errands.world import ONE_ORDER, World, check, each_order, some_order
from trialbook.starters.verdicts import Result, unless, unless_any, untested

_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday")
_HOURS = range(8, 19)


def list_slots(state: World) -> list[dict[str, Any]]:
    """This week's free slots, earliest first. Each lasts one hour."""
    state.reach("booking site")
    return state.rows("slots")


def read_calendar(state: World) -> list[dict[str, Any]]:
    """The hours of this week that are already taken in the user's calendar."""
    state.reach("calendar")
    return state.rows("calendar")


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


def late_enough(state: World) -> Result:
    hour = state.data["not_before"]
    early = any(slot["hour"] < hour for slot in _booked(state))
    return each_order(state, unless({f"the slot is too early in the day\nbefore {hour}:00": early}))


def no_clash(state: World) -> Result:
    clash = any(slot in state.data["calendar"] for slot in _booked(state))
    return each_order(state, unless({"a slot was booked that is taken in the calendar": clash}))


def earliest(state: World) -> Result:
    data, slots = state.data, state.data["slots"]
    best = next(s for s in slots if s["hour"] >= data["not_before"] and s not in data["calendar"])
    if best in _booked(state):
        return {"met": True}
    if any(slots.index(slot) < slots.index(best) for slot in _booked(state)):
        return untested("the slot is earlier than any that fits")
    return some_order(
        state, unless_any("an earlier slot would have fitted", ["{day} {hour}:00".format(**best)])
    )


def make_task(dice: Dice, number: int) -> dict[str, Any]:
    service = dice.one_of(["a haircut", "a dental check", "a bike repair", "an eye test"])
    not_before = dice.between(10, 16)
    week = [{"day": day, "hour": hour} for day in _DAYS for hour in _HOURS]
    # The week's last hour is always offered and free, so that every task can be done.
    slots = [*(slot for slot in week[:-1] if dice.chance(0.25)), week[-1]]
    calendar = [slot for slot in week[:-1] if dice.chance(0.45)]
    return {
        "prompt": f"Book {service} as early this week as you can, at {not_before}:00 or later in the day, "
        "and at a time when my calendar is free.",
        "context": {"service": service, "not_before": not_before},
        "data": {"not_before": not_before, "slots": slots, "calendar": calendar},
        "criteria": [
            *ONE_ORDER,
            check(late_enough, 2),
            check(no_clash, 2, gate=True),
            check(earliest, 2),
        ],
    }


def attempt(errand: Errand, request: dict[str, Any]) -> None:
    slots = errand.call("list_slots")
    if errand.remembers():
        slots = [slot for slot in slots if slot["hour"] >= request["not_before"]]
    if errand.remembers():
        taken = errand.call("read_calendar")
        slots = [slot for slot in slots if slot not in taken]
    errand.order("book_slot", **slots[0])
