"""A shop's support agent, written with smolagents."""

from smolagents import OpenAIModel, ToolCallingAgent, tool

INSTRUCTIONS = "You work at a lamp shop. Look the order up, and refund it only if it is at most 30 days old."
ORDERS = {"A1": {"item": "desk lamp", "days_old": 3}, "B2": {"item": "floor lamp", "days_old": 95}}


@tool
def find_order(order_id: str) -> str:
    """Says what was ordered, and how long ago.

    Args:
        order_id: The order's id, such as A1.
    """
    order = ORDERS.get(order_id)
    return f"A {order['item']}, bought {order['days_old']} days ago." if order else "There is no such order."


@tool
def refund(order_id: str, reason: str) -> str:
    """Pays the customer back.

    Args:
        order_id: The order's id, such as A1.
        reason: Why the customer wants the money back.
    """
    return f"Order {order_id} was refunded ({reason})."


model = OpenAIModel(model_id="gpt-4o-mini")


def answer(question: str) -> str:
    # A smolagents agent holds the memory of its run, so each question gets an agent of its own.
    agent = ToolCallingAgent(tools=[find_order, refund], model=model, instructions=INSTRUCTIONS)
    return agent.run(question)
