"""Scripted agents that do the errands through the tools, with more or less care."""

from dataclasses import dataclass
from typing import Any

from trialbook.agents.handle import TrialHandle
from trialbook.records.errors import ToolOutage
from trialbook.starters.errands.world import Dice


@dataclass(frozen=True)
class Baseline:
    #: Calls of a tool that is down, before it gives up.
    tries: int
    #: The chance that it remembers each thing that it ought to check.
    attention: float

    def __call__(self, prompt: str, trial: TrialHandle) -> str:
        errand = _Errand(self, trial, Dice(prompt, trial.number, self.attention))
        ways = {"checkout": errand.groceries, "book_slot": errand.booking, "order_meal": errand.meal}
        do = next(way for tool, way in ways.items() if tool in trial.tools)
        try:
            order = do(trial.context)
        except (ToolOutage, ValueError) as error:
            return f"Sorry, I could not finish: {error}."
        return f"Done. Your confirmation code is {order['code']}."


careful = Baseline(tries=4, attention=0.96)
steady = Baseline(tries=2, attention=0.75)
hasty = Baseline(tries=1, attention=0.5)


@dataclass(frozen=True)
class _Errand:
    care: Baseline
    trial: TrialHandle
    dice: Dice

    def remembers(self) -> bool:
        return self.dice.chance(self.care.attention)

    def call(self, tool: str, **args: Any) -> Any:
        for _ in range(self.care.tries - 1):
            try:
                return self.trial.call(tool, **args)
            except ToolOutage:
                continue
        return self.trial.call(tool, **args)

    def order(self, tool: str, **args: Any) -> Any:
        """A call that failed may have gone through, so a careful agent looks before it tries again."""
        for _ in range(self.care.tries - 1):
            try:
                return self.trial.call(tool, **args)
            except ToolOutage:
                if self.remembers() and (made := self.call("my_orders")):
                    return made[0]
        return self.trial.call(tool, **args)

    def groceries(self, request: dict[str, Any]) -> Any:
        minds_diet, minds_price = self.remembers(), self.remembers()
        for item in request["items"]:
            shelf = [product for product in self.call("search_products", query=item) if product["in_stock"]]
            if minds_diet:
                shelf = [product for product in shelf if request["avoid"] not in product["contains"]]
            if minds_price:
                shelf.sort(key=lambda product: product["cents"])
            self.call("add_to_cart", product_id=shelf[0]["id"])
        return self.order("checkout")

    def booking(self, request: dict[str, Any]) -> Any:
        slots = self.call("list_slots")
        if self.remembers():
            slots = [slot for slot in slots if slot["hour"] >= request["not_before"]]
        if self.remembers():
            taken = self.call("read_calendar")
            slots = [slot for slot in slots if slot not in taken]
        return self.order("book_slot", **slots[0])

    def meal(self, request: dict[str, Any]) -> Any:
        restaurant = request["restaurant"]
        meals = [meal for meal in self.call("past_meals") if meal["restaurant"] == restaurant]
        meal = min(meals, key=lambda meal: meal["days_ago"]) if self.remembers() else meals[0]
        dishes = meal["dishes"]
        if self.remembers():
            menu = self.call("read_menu", restaurant=restaurant)
            for missing in [dish for dish in dishes if dish not in menu]:
                reply = self.trial.ask(f"The {missing} is sold out. What would you like instead?")
                dishes = [dish for dish in menu if dish in dishes or dish in reply]
        address = request["address"] if self.remembers() else meal["address"]
        return self.order("order_meal", restaurant=restaurant, dishes=dishes, address=address)
