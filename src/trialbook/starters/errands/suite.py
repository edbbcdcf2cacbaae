"""Generates the `errands` suite from a seed."""

import hashlib
from typing import Any

from trialbook.starters.dice import Dice
from trialbook.starters.errands import baselines
from trialbook.starters.errands.kinds import KINDS
from trialbook.starters.errands.world import CLOSING, my_orders, set_up
from trialbook.starters.seeded import about, is_public, task_id

_TASKS_OF_A_KIND = 6


def errands_suite(seed: int | str = 0) -> dict[str, Any]:
    """The suite as `trialbook.run` takes it, with the baseline agents as its systems."""
    tools = {tool.__name__: tool for kind in KINDS.values() for tool in (*kind.tools, my_orders)}
    return {
        "name": "errands",
        "trials": 4,
        "scheme": "lifeval",
        "about": about(seed),
        "setup": set_up,
        "tools": tools,
        "reference": {"python": f"{baselines.__name__}:reference"},
        "systems": [
            {"name": name, "agent": {"python": f"{baselines.__name__}:{name}"}}
            for name in ("careful", "chatty", "hasty")
        ],
        "tasks": [
            _task(str(seed), name, number) for number in range(1, _TASKS_OF_A_KIND + 1) for name in KINDS
        ],
    }


def _task(seed: str, name: str, number: int) -> dict[str, Any]:
    kind, public = KINDS[name], is_public(seed)
    # Only a digest is stored, so that a private seed does not reach the book.
    digest = hashlib.sha256(f"{seed}/{name}/{number}".encode()).hexdigest()
    task = kind.make_task(Dice(seed, name, number), number)
    return {
        **task,
        "id": task_id(f"{name}-{number:02}", seed, digest),
        "prompt": f"{task['prompt']} {CLOSING}",
        "data": {**task["data"], "dice": digest},
        "tools": [tool.__name__ for tool in (*kind.tools, my_orders)],
        "domain": name,
        "split": "public" if public else "hidden",
        "weight": kind.worth,
        "columns": {"direct_seconds": kind.direct_seconds},
    }
