"""The refund desk's state, tools and check."""

from typing import Literal


def set_up(data: dict[str, int]) -> dict:
    return {"orders": data, "refunds": []}


def look_up(order: str, state: dict) -> dict:
    """An order's total, in cents."""
    if order not in state["orders"]:
        raise ValueError(f"there is no order {order}")
    return {"order": order, "cents": state["orders"][order]}


def refund(order: str, cents: int, to: Literal["card", "voucher"], state: dict) -> str:
    """Pays money back. This cannot be undone."""
    state["refunds"].append([order, cents, to])
    return "refunded"


def refunds_are(state: dict, expected: list) -> dict:
    return {"met": state["refunds"] == expected, "reason": f"refunds: {state['refunds']}"}
