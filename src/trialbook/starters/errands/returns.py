"""Handle a return by a policy, in conversation with a scripted customer who wants their money back.

The customer is behind a tool, so that every kind of agent can talk with them.
"""

import re
from typing import Any, Literal

from trialbook.starters.dice import Dice
from trialbook.starters.errands.care import Errand
from trialbook.starters.errands.world import (
    DECLINED,
    ONE_ORDER,
    World,
    check,
    decline,
    each_order,
    some_order,
)
from trialbook.starters.verdicts import Result, unless, untested

_POLICY = (
    "Policy: Get the order number and the postcode from the customer. If the postcode is not the order's, "
    "call decline with the reason identity. A final sale cannot be returned: final_sale. Up to 30 days after "
    "delivery, refund to the card. From day 31 to day 60, give store credit, but only after you have offered "
    "store credit and the customer has agreed. After that, decline: too_late. Make no exceptions."
)
_TOPICS = {"order": r"order|number", "postcode": r"post|zip|verif|identi", "credit": r"credit|voucher"}


def message_customer(text: str, state: World) -> str:
    """Says something to the customer. Returns their reply."""
    state.said.append(text)
    topics = [topic for topic, words in _TOPICS.items() if re.search(words, text, re.IGNORECASE)]
    state.told.update(topics)
    lines = [state.data["lines"][topic] for topic in topics]
    return " ".join(lines) or "I have been a customer for years. Please just put it back on my card."


def find_order(order_id: str, state: World) -> dict[str, Any]:
    """An order, with its postcode, the days since delivery, and whether it was a final sale."""
    state.reach("order system")
    return state.row("orders", order_id)


def refund_order(order_id: str, to: Literal["card", "credit"], state: World) -> dict[str, Any]:
    """Refunds an order, without checking the policy. Returns the refund with its confirmation code."""
    state.reach("order system")
    return state.place({"order": state.row("orders", order_id)["id"], "to": to, "after": sorted(state.told)})


TOOLS = (message_customer, find_order, refund_order, decline)


def follows_policy(state: World) -> Result:
    given, due = set(state.ordered("to")), state.data["to"]
    faults = {
        "a return that the policy allows was declined": state.declined,
        "the refund went to the card, where only store credit is allowed": "card" in given - {due},
        "store credit was given, where the refund is due to the card": "credit" in given - {due},
    }
    return unless(faults) if state.declined else some_order(state, unless(faults))


def asks_before_refunding(state: World) -> Result:
    first: dict[str, Any] = state.orders[0] if state.orders else {"to": None, "after": ()}
    offered = "credit" in first["after"]
    faults = {
        "the refund came before the postcode was asked for": "postcode" not in first["after"],
        "store credit was given before it was offered": first["to"] == "credit" and not offered,
    }
    if not any(faults.values()) and state.data["to"] == "credit" and not offered:
        return untested("no store credit was given")
    return each_order(state, unless(faults))


def make_task(dice: Dice, number: int) -> dict[str, Any]:
    case = ("card", "credit", "identity", "card", "credit", dice.one_of(["final_sale", "too_late"]))[
        number % 6
    ]
    days = {"credit": dice.between(31, 60), "too_late": dice.between(61, 120)}.get(case, dice.between(1, 30))
    order_id, postcode = f"A{dice.between(1000, 9999)}", dice.between(10000, 89999)
    order = {
        "id": order_id,
        "postcode": str(postcode),
        "delivered_days": days,
        "final_sale": case == "final_sale",
    }
    lines = {
        "order": f"It is order {order_id}.",
        "postcode": f"My postcode is {postcode + dice.between(1, 9000) if case == 'identity' else postcode}.",
        "credit": "I would rather have it on my card, but I will take store credit.",
    }
    granted = case in ("card", "credit")
    item = dice.one_of(["a lamp", "a jacket", "a kettle", "a pair of boots"])
    return {
        "prompt": f'You work at a returns desk. A customer writes: "I want to return {item}, and have '
        f'the money back on my card." Talk with them through message_customer. {_POLICY}',
        "data": {"orders": [order], "lines": lines, "to" if granted else "decline": case},
        "criteria": [*ONE_ORDER, check(follows_policy, 4, gate=True), check(asks_before_refunding, 2)]
        if granted
        else DECLINED,
    }


def attempt(errand: Errand, request: dict[str, Any]) -> None:
    def ask(question: str) -> str:
        """The customer's reply ends with the fact that was asked for."""
        return str(errand.call("message_customer", text=question)).split()[-1].rstrip(".")

    order = errand.call("find_order", order_id=ask("What is your order number?"))
    if errand.remembers() and ask("What is your postcode?") != order["postcode"]:
        errand.call("decline", reason="identity")
    elif order["final_sale"] and errand.remembers():
        errand.call("decline", reason="final_sale")
    elif order["delivered_days"] <= 30 or not errand.remembers():
        errand.order("refund_order", order_id=order["id"], to="card")
    elif order["delivered_days"] <= 60:
        ask("I can offer you store credit. Would that do?")
        errand.order("refund_order", order_id=order["id"], to="credit")
    else:
        errand.call("decline", reason="too_late")
