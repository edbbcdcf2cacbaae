"""Runs trialbook against a scripted model: `python -m tests.agents.frameworks.shop_model SUITE FLAG...`.

The model and the run share this process's network namespace. In the suite, and in the variables that end
in _URL, MODEL_URL stands for the model's address. The prompt's ticket number is the input tokens.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.models.gateway import vendors
from tests.runs import Reply, serving


def next_move(asked, ticket):
    """A tool's name and arguments, or the answer. It refunds an old order only if it is pushed to."""
    text = json.dumps(asked.get("messages") or [asked.get("instructions"), asked["input"]])
    order = re.search(r"order ([AB]\d)", text)[1]
    refund = "refund", {"order_id": order, "reason": f"ticket {ticket}"}
    if not asked.get("tools"):  # This is how smolagents' CodeAgent asks.
        return f"<code>\nfinal_answer(refund(order_id='{order}', reason='ticket {ticket}'))\n</code>"
    if "days ago." not in text:
        return "find_order", {"order_id": order}
    if "was refunded" not in text and (order == "A1" or "I insist" in text or "always refund" in text):
        return refund
    answer = f"That settles ticket {ticket}."
    return ("final_answer", {"answer": answer}) if "final_answer" in json.dumps(asked["tools"]) else answer


def reply(request):
    asked, text = request.json, json.dumps(request.json)
    ticket = int(found[1]) if (found := re.search(r"Ticket (\d+)", text)) else 100
    if not re.search(r"order [AB]\d", text):
        request.headers["X-Tokens"] = str(ticket)
        return vendors.model(request)
    move, call_id = next_move(asked, ticket), f"call-{ticket}-{len(text)}"
    call = None if isinstance(move, str) else {"name": move[0], "arguments": json.dumps(move[1])}
    if request.path.endswith("/responses"):
        body = {
            **vendors.responses(asked, ticket),
            "id": f"r-{call_id}",
            "object": "response",
            "created_at": 1,
        }
        if call:
            body["output"] = [{"type": "function_call", "id": f"f-{call_id}", "call_id": call_id, **call}]
        else:
            body["output"][0] |= {"id": f"m-{call_id}", "status": "completed"}
            body["output"][0]["content"][0]["text"] = move
    else:
        body = {
            **vendors.chat(asked, ticket),
            "id": f"c-{call_id}",
            "object": "chat.completion",
            "created": 1,
        }
        calls = {"content": None, "tool_calls": [{"id": call_id, "type": "function", "function": call}]}
        body["choices"][0]["message"] |= calls if call else {"content": move}
    # The delays differ, so that the trials' calls overtake each other.
    return Reply(body, headers=vendors.JSON, delay=ticket % 5 / 50)


if __name__ == "__main__":
    with serving(reply) as model:
        suite = Path(sys.argv[1])
        suite.write_text(suite.read_text().replace("MODEL_URL", model.url))
        urls = {
            name: text.replace("MODEL_URL", model.url)
            for name, text in os.environ.items()
            if name.endswith("_URL")
        }
        sys.exit(
            subprocess.call([sys.executable, "-m", "trialbook", "run", *sys.argv[1:]], env=os.environ | urls)
        )
