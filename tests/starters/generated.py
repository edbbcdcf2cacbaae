"""Helpers for the tests of generated suites."""

import hashlib
import json
import re

import trialbook
from tests.conftest import ROOT
from tests.manual import blocks

#: Both kinds of seed.
SEEDS = [*range(100), *(f"private-{number}" for number in range(100))]


def digest(suite):
    return hashlib.sha256(json.dumps(suite["tasks"]).encode()).hexdigest()[:12]


def run_with(suite, agents, tasks=slice(None)):
    """One trial of each agent: a function, or a whole system without its name."""
    systems = [
        {"name": name, **(agent if isinstance(agent, dict) else {"agent": {"python": agent}})}
        for name, agent in agents.items()
    ]
    return trialbook.run({**suite, "trials": 1, "systems": systems, "tasks": suite["tasks"][tasks]})


def documented(page, system):
    """The percentages in the system's row of the page's table."""
    (row,) = re.findall(rf"^\| `{system}` \|.*", (ROOT / "docs" / page).read_text(), re.MULTILINE)
    return [int(number) for number in re.findall(r"\| (\d+) % (?=\|)", row)]


def snippet(page):
    (code,) = blocks(f"docs/{page}", "python")
    return code


def chat_reply(text=None, **calls):
    """A chat completion with this text, or with these calls of tools."""
    made = [
        {"id": name, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for name, arguments in calls.items()
    ]
    message = {"role": "assistant", "content": text, **({"tool_calls": made} if made else {})}
    return {"choices": [{"message": message, "finish_reason": "tool_calls" if made else "stop"}]}
