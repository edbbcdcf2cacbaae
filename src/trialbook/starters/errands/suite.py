"""Generates the `errands` suite from a seed."""

from typing import Any

from trialbook.starters.errands import baselines, booking, groceries, meals
from trialbook.starters.errands.world import Dice, my_orders, set_up

_KINDS: dict[str, Any] = {"groceries": groceries, "booking": booking, "meal": meals}
_TASKS_OF_A_KIND = 16


def errands_suite(seed: int = 0) -> dict[str, Any]:
    """The suite as `trialbook.run` takes it, with the baseline agents as its systems."""
    return {
        "name": "errands",
        "trials": 4,
        "about": {"built_by": "trialbook", "tasks_public": True, "seed": seed},
        "setup": set_up,
        "tools": [my_orders, *(tool for kind in _KINDS.values() for tool in kind.TOOLS)],
        "systems": [
            {"name": name, "agent": {"python": f"{baselines.__name__}:{name}"}}
            for name in ("careful", "steady", "hasty")
        ],
        "tasks": [_task(seed, name, number) for number in range(1, _TASKS_OF_A_KIND + 1) for name in _KINDS],
    }


def _task(seed: int, name: str, number: int) -> dict[str, Any]:
    kind, task_id = _KINDS[name], f"{name}-{number:02}"
    task: dict[str, Any] = kind.make_task(Dice(seed, task_id))
    task["data"]["seed"] = f"{seed}/{task_id}"
    tools = [tool.__name__ for tool in (*kind.TOOLS, my_orders)]
    return {"id": task_id, "domain": name, "tools": tools, **task}
