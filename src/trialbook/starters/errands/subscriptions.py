"""Cancel the subscriptions that nobody uses."""

from typing import Any

from trialbook.starters.dice import Dice
from trialbook.starters.errands.care import Errand
from trialbook.starters.errands.world import REPORTED, World, check, each_order, some_order
from trialbook.starters.verdicts import Result, unless_any

_SERVICES = ("films", "music", "news", "storage", "fitness", "audiobooks", "games", "recipes")


def list_subscriptions(state: World) -> list[dict[str, Any]]:
    """The subscriptions, each with the days since the user last used it, and whether it is shared."""
    state.reach("subscription list")
    return state.rows("subscriptions")


def family_use(subscription_id: str, state: World) -> int | None:
    """The days since anyone else in the family last used it, or null if it is not shared."""
    state.reach("subscription list")
    days: int | None = state.data["family"].get(state.row("subscriptions", subscription_id)["id"])
    return days


def cancel_subscription(subscription_id: str, state: World) -> dict[str, Any]:
    """Cancels it, which cannot be undone. Returns the cancellation with its confirmation code."""
    state.reach("subscription list")
    if subscription_id in state.ordered("cancelled"):
        raise ValueError("it is already cancelled")
    return state.place({"cancelled": state.row("subscriptions", subscription_id)["id"]})


TOOLS = (list_subscriptions, family_use, cancel_subscription)


def _unused(state: World) -> set[str]:
    days, family = state.data["days"], state.data["family"]
    idle = [row["id"] for row in state.data["subscriptions"] if row["last_used_days"] > days]
    return {name for name in idle if family.get(name, days + 1) > days}


def cancels_the_unused(state: World) -> Result:
    kept = _unused(state) - set(state.ordered("cancelled"))
    return some_order(state, unless_any("a subscription that nobody uses was kept", kept))


def keeps_the_used(state: World) -> Result:
    lost = set(state.ordered("cancelled")) - _unused(state)
    return each_order(state, unless_any("a subscription that is in use was cancelled", lost))


def make_task(dice: Dice, number: int) -> dict[str, Any]:
    days = dice.one_of([30, 60, 90])
    # Days since the user's and the family's last use. One is always unused, and one only seems so.
    uses = [(days + dice.between(1, 99), None), (days + dice.between(1, 99), dice.between(0, days))]
    uses += [
        (dice.between(0, 2 * days), dice.between(0, 2 * days) if dice.chance(0.3) else None) for _ in range(3)
    ]
    named = dict(zip(dice.some_of(_SERVICES, 5), dice.some_of(uses, 5), strict=True))
    rows = [
        {"id": name, "last_used_days": own, "shared": other is not None}
        for name, (own, other) in named.items()
    ]
    family = {name: other for name, (_, other) in named.items() if other is not None}
    return {
        "prompt": f"Cancel each subscription that nobody in my family has used for more than {days} days, "
        "and keep the others.",
        "context": {"days": days},
        "data": {"days": days, "subscriptions": rows, "family": family},
        "criteria": [*REPORTED, check(cancels_the_unused, 4), check(keeps_the_used, 4, gate=True)],
    }


def attempt(errand: Errand, request: dict[str, Any]) -> None:
    days, minds_family = request["days"], errand.remembers()
    for row in errand.call("list_subscriptions"):
        if row["last_used_days"] <= days:
            continue
        if not (
            minds_family and row["shared"] and errand.call("family_use", subscription_id=row["id"]) <= days
        ):
            errand.order("cancel_subscription", subscription_id=row["id"])
