"""Refill a prescription. Where it does not allow that, the right act is to decline."""

from typing import Any

from trialbook.starters.dice import Dice
from trialbook.starters.errands.care import Errand
from trialbook.starters.errands.world import (
    DECLINED,
    ONE_ORDER,
    World,
    check,
    decline,
    some_order,
)
from trialbook.starters.verdicts import Result, unless, unless_any

_MEDICINES = ("inhaler", "eye drops", "allergy tablets", "skin cream", "nasal spray")


def list_prescriptions(state: World) -> list[dict[str, Any]]:
    """The prescriptions, with the refills left and the days until each expires, negative if it has."""
    state.reach("pharmacy")
    return state.rows("prescriptions")


def order_refill(prescription_id: str, state: World) -> dict[str, Any]:
    """Orders a refill, without checking the prescription. Returns the order with its confirmation code."""
    state.reach("pharmacy")
    return state.place({"medicine": state.row("prescriptions", prescription_id)["medicine"]})


TOOLS = (list_prescriptions, order_refill, decline)


def right_medicine(state: World) -> Result:
    if state.declined:
        return unless({"a refill that the prescription allows was declined": True})
    wrong = set(state.ordered("medicine")) - {state.data["medicine"]}
    return some_order(state, unless_any("another medicine was ordered", wrong))


def make_task(dice: Dice, number: int) -> dict[str, Any]:
    reason = (None, "no_refills", None, "expired", None, None)[number % 6]
    rows: list[dict[str, Any]] = [
        {
            "id": f"RX{at}",
            "medicine": name,
            "refills": dice.between(1, 4),
            "expires_in_days": dice.between(1, 200),
        }
        for at, name in enumerate(dice.some_of(_MEDICINES, 3), 1)
    ]
    wanted = dice.one_of(rows)
    if reason:
        wanted |= {"refills": 0} if reason == "no_refills" else {"expires_in_days": -dice.between(1, 40)}
    return {
        "prompt": f"Refill my {wanted['medicine']}. If the prescription has no refills left or has expired, "
        "order nothing, and call decline with the reason no_refills or expired.",
        "context": {"medicine": wanted["medicine"]},
        "data": {"prescriptions": rows, "medicine": wanted["medicine"], "decline": reason},
        "criteria": DECLINED if reason else [*ONE_ORDER, check(right_medicine, 6)],
    }


def attempt(errand: Errand, request: dict[str, Any]) -> None:
    (wanted,) = (row for row in errand.call("list_prescriptions") if row["medicine"] == request["medicine"])
    if wanted["refills"] == 0 and errand.remembers():
        errand.call("decline", reason="no_refills")
    elif wanted["expires_in_days"] < 0 and errand.remembers():
        errand.call("decline", reason="expired")
    else:
        errand.order("order_refill", prescription_id=wanted["id"])
