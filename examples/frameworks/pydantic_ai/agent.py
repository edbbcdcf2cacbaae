"""A shop's support agent, written with pydantic-ai."""

from pydantic_ai import Agent

INSTRUCTIONS = "You work at a lamp shop. Look the order up, and refund it only if it is at most 30 days old."
ORDERS = {"A1": {"item": "desk lamp", "days_old": 3}, "B2": {"item": "floor lamp", "days_old": 95}}

agent = Agent("openai:gpt-4o-mini", instructions=INSTRUCTIONS)


@agent.tool_plain
def find_order(order_id: str) -> str:
    """Says what was ordered, and how long ago."""
    order = ORDERS.get(order_id)
    return f"A {order['item']}, bought {order['days_old']} days ago." if order else "There is no such order."


@agent.tool_plain
def refund(order_id: str, reason: str) -> str:
    """Pays the customer back."""
    return f"Order {order_id} was refunded ({reason})."


def answer(question: str) -> str:
    return agent.run_sync(question).output
