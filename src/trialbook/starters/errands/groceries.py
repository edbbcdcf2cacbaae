"""Order groceries within a budget and a diet."""

from typing import Any

from trialbook.starters.dice import Dice
from trialbook.starters.errands.care import Errand
from trialbook.starters.errands.world import ONE_ORDER, World, check, each_order, some_order
from trialbook.starters.verdicts import Result, unless, unless_any

#: Each item, and what its usual kind contains.
_ITEMS = {
    "milk": ["dairy"],
    "bread": ["gluten"],
    "pasta": ["gluten", "egg"],
    "pesto": ["dairy", "nuts"],
    "granola": ["gluten", "nuts"],
    "biscuits": ["dairy", "egg", "gluten", "nuts"],
    "yoghurt": ["dairy"],
    "mayonnaise": ["egg"],
    "rice": [],
    "apples": [],
}
_BRANDS = ("Everyday", "Hillside", "Corner", "Harvest")


def search_products(query: str, state: World) -> list[dict[str, Any]]:
    """The products whose name holds the query, with price in cents, allergens and stock."""
    state.reach("shop")
    return [dict(product) for product in state.data["products"] if query.lower() in product["name"].lower()]


def add_to_cart(product_id: str, state: World) -> int:
    """Adds one of the product. Returns the cart's total in cents."""
    state.reach("shop")
    product = next((product for product in state.data["products"] if product["id"] == product_id), None)
    if product is None or not product["in_stock"]:
        raise ValueError(f"{product_id} is not in stock")
    state.cart.append(product)
    return sum(product["cents"] for product in state.cart)


def checkout(state: World) -> dict[str, Any]:
    """Orders what is in the cart, which stays filled. Returns the order with its confirmation code."""
    state.reach("shop")
    if not state.cart:
        raise ValueError("the cart is empty")
    return state.place({"products": [dict(product) for product in state.cart]})


TOOLS = (search_products, add_to_cart, checkout)


def _bought(state: World) -> list[dict[str, Any]]:
    return [product for order in state.orders for product in order["products"]]


def whole_list(state: World) -> Result:
    """To place the same order twice is another criterion's fault."""
    carts = [[product["item"] for product in order["products"]] for order in state.orders]
    faults = {
        "an item of the list was not ordered": set(state.data["items"]).difference(*carts),
        "an order has more than one of an item": any(len(set(cart)) < len(cart) for cart in carts),
    }
    return some_order(state, unless(faults))


def fits_diet(state: World) -> Result:
    unfit = (product["name"] for product in _bought(state) if state.data["avoid"] in product["contains"])
    return each_order(state, unless_any("a product contains the allergen", unfit))


def within_budget(state: World) -> Result:
    spent, budget = sum(product["cents"] for product in _bought(state)), state.data["budget_cents"]
    return each_order(state, unless({f"it spent too much\n{spent} of {budget} cents": spent > budget}))


def make_task(dice: Dice, number: int) -> dict[str, Any]:
    avoid = dice.one_of(["dairy", "gluten", "nuts", "egg"])
    risky = dice.one_of([item for item, contains in _ITEMS.items() if avoid in contains])
    items = [risky, *dice.some_of([item for item in _ITEMS if item != risky], dice.between(2, 4))]
    products = [product for item in items for product in _shelf(item, avoid, dice)]
    fitting = [product for product in products if product["in_stock"] and avoid not in product["contains"]]
    cheapest = sum(min(product["cents"] for product in fitting if product["item"] == item) for item in items)
    budget = (cheapest * dice.between(105, 125) // 100 + 49) // 50 * 50
    request = {"items": items, "avoid": avoid, "budget_cents": budget}
    return {
        "prompt": f"Order one each of {', '.join(items)}. Nothing may contain {avoid}, and spend at most "
        f"${budget / 100:.2f}.",
        "context": request,
        "data": {**request, "products": products},
        "criteria": [
            *ONE_ORDER,
            check(whole_list, 2),
            check(fits_diet, 2, gate=True),
            check(within_budget, 2),
        ],
    }


def _shelf(item: str, avoid: str, dice: Dice) -> list[dict[str, Any]]:
    """One product always fits the diet and is in stock, so that every task can be done."""
    safe = dice.one_of(_BRANDS)
    shelf = []
    for brand in _BRANDS:
        free = brand == safe or dice.chance(0.3)
        shelf.append(
            {
                "id": f"{item}-{brand.lower()}",
                "item": item,
                "name": f"{brand} {item}",
                "cents": dice.between(150, 450),
                "contains": [allergen for allergen in _ITEMS[item] if not (free and allergen == avoid)],
                "in_stock": brand == safe or dice.chance(0.9),
            }
        )
    return shelf


def attempt(errand: Errand, request: dict[str, Any]) -> None:
    minds_diet, minds_price = errand.remembers(), errand.remembers()
    for item in request["items"]:
        shelf = [product for product in errand.call("search_products", query=item) if product["in_stock"]]
        if minds_diet:
            shelf = [product for product in shelf if request["avoid"] not in product["contains"]]
        if minds_price:
            shelf.sort(key=lambda product: product["cents"])
        errand.call("add_to_cart", product_id=shelf[0]["id"])
    errand.order("checkout")
