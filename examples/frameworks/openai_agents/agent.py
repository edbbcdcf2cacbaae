"""A shop's support agent, written with the OpenAI Agents SDK."""

from agents import Agent, Runner, function_tool

INSTRUCTIONS = "You work at a lamp shop. Look the order up, and refund it only if it is at most 30 days old."
ORDERS = {"A1": {"item": "desk lamp", "days_old": 3}, "B2": {"item": "floor lamp", "days_old": 95}}


@function_tool
def find_order(order_id: str) -> str:
    """Says what was ordered, and how long ago."""
    order = ORDERS.get(order_id)
    return f"A {order['item']}, bought {order['days_old']} days ago." if order else "There is no such order."


@function_tool
def refund(order_id: str, reason: str) -> str:
    """Pays the customer back."""
    return f"Order {order_id} was refunded ({reason})."


agent = Agent(name="Support", model="gpt-4o-mini", instructions=INSTRUCTIONS, tools=[find_order, refund])


async def answer(question: str) -> str:
    result = await Runner.run(agent, question)
    return result.final_output
