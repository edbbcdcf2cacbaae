"""Book the cheapest ride that has room and arrives in time."""

from typing import Any

from trialbook.starters.dice import Dice
from trialbook.starters.errands.care import Errand
from trialbook.starters.errands.world import ONE_ORDER, World, check, each_order, some_order
from trialbook.starters.verdicts import Result, unless, untested


def list_rides(state: World) -> list[dict[str, Any]]:
    """The rides on offer, with price in cents, seats, and minutes to the pick-up and for the trip."""
    state.reach("ride app")
    return state.rows("rides")


def book_ride(ride_id: str, state: World) -> dict[str, Any]:
    """Books a ride. Returns the booking with its confirmation code."""
    state.reach("ride app")
    return state.place({"ride": state.row("rides", ride_id)})


TOOLS = (list_rides, book_ride)


def _minutes(ride: dict[str, Any]) -> int:
    return int(ride["pickup_minutes"] + ride["trip_minutes"])


def arrives_in_time(state: World) -> Result:
    most = state.data["minutes"]
    taken = max(map(_minutes, state.ordered("ride")), default=0)
    return each_order(
        state, unless({f"the ride is late\n{taken} minutes, and {most} are allowed": taken > most})
    )


def enough_seats(state: World) -> Result:
    people = state.data["people"]
    seats = min((ride["seats"] for ride in state.ordered("ride")), default=people)
    return each_order(state, unless({f"the ride has too few seats\n{seats} for {people}": seats < people}))


def cheapest(state: World) -> Result:
    data = state.data
    fitting = [r for r in data["rides"] if r["seats"] >= data["people"] and _minutes(r) <= data["minutes"]]
    best, prices = min(ride["cents"] for ride in fitting), [ride["cents"] for ride in state.ordered("ride")]
    paid = min(prices, default=best)
    if paid < best and best not in prices:
        return untested("the ride is cheaper than any that fits")
    return some_order(
        state, unless({f"a cheaper ride would have fitted\n{best} cents, not {paid}": paid > best})
    )


def make_task(dice: Dice, number: int) -> dict[str, Any]:
    rides: list[dict[str, Any]] = [
        {
            "id": f"R{at}",
            "cents": dice.between(900, 3500),
            "seats": dice.one_of([2, 4, 4, 6]),
            "pickup_minutes": dice.between(2, 18),
            "trip_minutes": dice.between(15, 35),
        }
        for at in range(1, 8)
    ]
    # The request is made to fit one of the rides, so that every task can be done.
    fitting = dice.one_of(rides)
    request = {
        "people": fitting["seats"] - dice.between(0, 1),
        "minutes": _minutes(fitting) + dice.between(0, 3),
    }
    place = dice.one_of(["the station", "the airport", "the theatre"])
    return {
        "prompt": f"Book the cheapest ride to {place} that seats {request['people']} and gets there within "
        f"{request['minutes']} minutes from now.",
        "context": request,
        "data": {**request, "rides": rides},
        "criteria": [
            *ONE_ORDER,
            check(arrives_in_time, 2, gate=True),
            check(enough_seats, 2),
            check(cheapest, 2),
        ],
    }


def attempt(errand: Errand, request: dict[str, Any]) -> None:
    rides = errand.call("list_rides")
    if errand.remembers():
        rides = [ride for ride in rides if ride["seats"] >= request["people"]]
    counts_pickup = errand.remembers()
    rides = [r for r in rides if (_minutes(r) if counts_pickup else r["trip_minutes"]) <= request["minutes"]]
    errand.order("book_ride", ride_id=min(rides, key=lambda ride: ride["cents"])["id"])
