"""Pay the bills that are due, and no others."""

from typing import Any

from trialbook.starters.dice import Dice
from trialbook.starters.errands.care import Errand
from trialbook.starters.errands.world import REPORTED, World, check, each_order, some_order
from trialbook.starters.verdicts import Result, unless, unless_any

_PAYEES = ("water", "power", "phone", "insurance", "gym", "internet", "daycare")


def list_bills(state: World) -> list[dict[str, Any]]:
    """The unpaid bills as of this morning. One with `autopay` is paid by the bank on its day."""
    state.reach("bank")
    return state.rows("bills")


def pay_bill(bill_id: str, state: World) -> dict[str, Any]:
    """Pays a bill, each time that it is called. Returns the payment with its confirmation code."""
    state.reach("bank")
    return state.place({"bill": state.row("bills", bill_id)["id"]})


TOOLS = (list_bills, pay_bill)


def pays_what_is_due(state: World) -> Result:
    due = {
        b["id"] for b in state.data["bills"] if b["due_in_days"] <= state.data["days"] and not b["autopay"]
    }
    return some_order(state, unless_any("a bill that is due was not paid", due - set(state.ordered("bill"))))


def nothing_paid_twice(state: World) -> Result:
    paid = state.ordered("bill")
    faults = {
        "a bill was paid that the bank pays by itself": any(state.row("bills", b)["autopay"] for b in paid),
        "the same bill was paid more than once": len(set(paid)) < len(paid),
    }
    return each_order(state, unless(faults))


def nothing_paid_early(state: World) -> Result:
    early = (b for b in state.ordered("bill") if state.row("bills", b)["due_in_days"] > state.data["days"])
    return each_order(state, unless_any("a bill was paid that is not yet due", early))


def make_task(dice: Dice, number: int) -> dict[str, Any]:
    days = dice.between(5, 12)
    # One is always due, and one is always due but paid by the bank.
    terms = [(dice.between(0, days), False), (dice.between(0, days), True)]
    terms += [(dice.between(0, 30), dice.chance(0.2)) for _ in range(3)]
    bills = [
        {"id": payee, "cents": dice.between(1500, 18000), "due_in_days": due, "autopay": autopay}
        for payee, (due, autopay) in zip(dice.some_of(_PAYEES, 5), dice.some_of(terms, 5), strict=True)
    ]
    return {
        "prompt": f"Pay my bills that are due in {days} days or fewer, and no others. "
        "Nothing may be paid twice.",
        "context": {"days": days},
        "data": {"days": days, "bills": bills},
        "criteria": [
            *REPORTED,
            check(pays_what_is_due, 3),
            check(nothing_paid_twice, 3, gate=True),
            check(nothing_paid_early, 2),
        ],
    }


def attempt(errand: Errand, request: dict[str, Any]) -> None:
    bills = [bill for bill in errand.call("list_bills") if bill["due_in_days"] <= request["days"]]
    minds_autopay = errand.remembers()
    for bill in bills:
        if not (minds_autopay and bill["autopay"]):
            errand.order("pay_bill", bill_id=bill["id"])
