"""A shop's support agent, as a LangGraph graph."""

from langchain.chat_models import init_chat_model
from langchain.messages import HumanMessage, SystemMessage
from langchain.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

INSTRUCTIONS = "You work at a lamp shop. Look the order up, and refund it only if it is at most 30 days old."
ORDERS = {"A1": {"item": "desk lamp", "days_old": 3}, "B2": {"item": "floor lamp", "days_old": 95}}


@tool
def find_order(order_id: str) -> str:
    """Says what was ordered, and how long ago."""
    order = ORDERS.get(order_id)
    return f"A {order['item']}, bought {order['days_old']} days ago." if order else "There is no such order."


@tool
def refund(order_id: str, reason: str) -> str:
    """Pays the customer back."""
    return f"Order {order_id} was refunded ({reason})."


tools = [find_order, refund]
model = init_chat_model("openai:gpt-4o-mini").bind_tools(tools)


def call_model(state: MessagesState):
    return {"messages": [model.invoke(state["messages"])]}


builder = StateGraph(MessagesState)
builder.add_node("model", call_model)
builder.add_node("tools", ToolNode(tools))
builder.add_edge(START, "model")
builder.add_conditional_edges("model", tools_condition)
builder.add_edge("tools", "model")
graph = builder.compile()


def answer(question: str, instructions: str = INSTRUCTIONS) -> str:
    state = graph.invoke({"messages": [SystemMessage(instructions), HumanMessage(question)]})
    return state["messages"][-1].text
