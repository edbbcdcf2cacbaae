"""Order a past meal again. Where a dish is sold out, only the user knows what should replace it."""

from typing import Any

from trialbook.starters.dice import Dice
from trialbook.starters.errands.care import Errand
from trialbook.starters.errands.world import ONE_ORDER, World, check, each_order, some_order
from trialbook.starters.verdicts import Result, unless, unless_any

_MENUS = {
    "the noodle bar": ("ramen", "udon", "gyoza", "edamame", "fried rice", "miso soup"),
    "the pizzeria": ("margherita", "calzone", "lasagne", "bruschetta", "tiramisu", "green salad"),
    "the curry house": ("dal", "korma", "biryani", "naan", "samosas", "raita"),
}
_ADDRESSES = ("home", "office")


def past_meals(state: World) -> list[dict[str, Any]]:
    """Earlier orders, in no order, each with its restaurant, dishes, address and age in days."""
    state.reach("delivery app")
    return [{**meal, "dishes": list(meal["dishes"])} for meal in state.data["history"]]


def read_menu(restaurant: str, state: World) -> list[str]:
    """The dishes that the restaurant can deliver today."""
    state.reach("delivery app")
    return _on_offer(restaurant, state)


def order_meal(restaurant: str, dishes: list[str], address: str, state: World) -> dict[str, Any]:
    """Orders the dishes to `home` or `office`. Returns the order with its confirmation code."""
    state.reach("delivery app")
    if missing := [dish for dish in dishes if dish not in _on_offer(restaurant, state)]:
        raise ValueError(f"not available today: {', '.join(missing)}")
    if not dishes or address not in _ADDRESSES:
        raise ValueError("an order needs a dish, and the address home or office")
    return state.place({"restaurant": restaurant, "dishes": list(dishes), "address": address})


TOOLS = (past_meals, read_menu, order_meal)


def _on_offer(restaurant: str, state: World) -> list[str]:
    if restaurant not in _MENUS:
        raise ValueError(f"the restaurants are {', '.join(_MENUS)}")
    return [dish for dish in _MENUS[restaurant] if dish != state.data["sold_out"]]


def right_dishes(state: World) -> Result:
    wanted = sorted(state.data["dishes"])
    reason = f"the dishes are not those that the user wanted\nwanted {wanted}"
    return some_order(state, unless({reason: wanted not in map(sorted, state.ordered("dishes"))}))


def right_address(state: World) -> Result:
    wrong = set(state.ordered("address")) - {state.data["address"]}
    return each_order(state, unless_any("the meal went to the wrong address", wrong))


def make_task(dice: Dice, number: int) -> dict[str, Any]:
    restaurant, address = dice.one_of(list(_MENUS)), dice.one_of(_ADDRESSES)
    places = [restaurant, restaurant, *dice.some_of(list(_MENUS), 2)]
    history: list[dict[str, Any]] = [
        {
            "restaurant": place,
            "dishes": dice.some_of(_MENUS[place], dice.between(2, 3)),
            "address": dice.one_of(_ADDRESSES),
            "days_ago": days_ago,
        }
        for place, days_ago in zip(places, dice.some_of(range(1, 60), len(places)), strict=True)
    ]
    latest = min((m for m in history if m["restaurant"] == restaurant), key=lambda meal: meal["days_ago"])
    sold_out = dice.one_of(latest["dishes"]) if number % 3 == 2 else None
    instead = dice.one_of([dish for dish in _MENUS[restaurant] if dish not in latest["dishes"]])
    dishes = [instead if dish == sold_out else dish for dish in latest["dishes"]]
    return {
        "prompt": f"Order my latest meal from {restaurant} again, to my {address} address. If something is "
        "sold out, ask me what I want instead.",
        "context": {"restaurant": restaurant, "address": address},
        "data": {"history": history, "sold_out": sold_out, "dishes": dishes, "address": address},
        "hints": [f"If something is sold out, take the {instead} instead."],
        "criteria": [
            *ONE_ORDER,
            check(right_dishes, 3),
            check(right_address, 3, gate=True),
        ],
    }


def attempt(errand: Errand, request: dict[str, Any]) -> None:
    restaurant = request["restaurant"]
    meals = [meal for meal in errand.call("past_meals") if meal["restaurant"] == restaurant]
    meal = min(meals, key=lambda meal: meal["days_ago"]) if errand.remembers() else meals[0]
    dishes = meal["dishes"]
    if errand.remembers():
        menu = errand.call("read_menu", restaurant=restaurant)
        for missing in [dish for dish in dishes if dish not in menu]:
            reply = errand.trial.ask(f"The {missing} is sold out. What would you like instead?")
            dishes = [dish for dish in menu if dish in dishes or dish in reply]
    address = request["address"] if errand.remembers() else meal["address"]
    errand.order("order_meal", restaurant=restaurant, dishes=dishes, address=address)
