"""Generates the `engineering` suite from a seed."""

from typing import Any

from trialbook.starters import seeded
from trialbook.starters.dice import Dice
from trialbook.starters.engineering import baselines
from trialbook.starters.engineering.checks import criteria_of
from trialbook.starters.engineering.model import Kind
from trialbook.starters.engineering.prompts import KINDS, write_prompt

#: The number of tasks of each kind in each split.
_TASKS = 5
_REWORK_STEP = 100


def engineering_suite(seed: int | str = 0) -> dict[str, Any]:
    """The suite as `trialbook.run` takes it, with the baseline agents as its systems.

    The seed decides the hidden split. The public one is the same for everybody.
    """
    splits = [("public", seeded.PUBLIC_SEED)] * _TASKS + [("hidden", seed)] * _TASKS
    return {
        "name": "engineering",
        "trials": 3,
        "timeout": 900,
        "scheme": "ple",
        "about": seeded.about(seed),
        "tools": ["calculator"],
        "reference": {"python": f"{baselines.__name__}:reference"},
        "systems": [
            {"name": name, "agent": {"python": f"{baselines.__name__}:{name}"}}
            for name in ("careful", "thrifty", "hasty")
        ],
        "tasks": [
            {**make_task(domain, number, split_seed), "split": split}
            for number, (split, split_seed) in enumerate(splits, 1)
            for domain in KINDS
        ],
    }


def make_task(domain: str, number: int, seed: int | str) -> dict[str, Any]:
    name = f"{domain}-{number:02}"
    dice = Dice(seed, name)
    while (task := _drawn(KINDS[domain], dice)) is None:
        continue
    return {"id": seeded.task_id(name, seed, task["prompt"]), "domain": domain, **task}


def _drawn(kind: Kind, dice: Dice) -> dict[str, Any] | None:
    """None where no design meets everything, or where the requirements beside the gates cost nothing."""
    figures = kind.draw(dice)
    problem = kind.problem(figures)
    best = problem.solve(problem.requirements)
    if best is None or problem.review(best.design).missed:
        return None
    safe = problem.solve({name for name, gate in problem.requirements.items() if gate})
    if safe is None or safe.cost == best.cost:
        return None
    # One rework costs more than all that skipping requirements can save, so no safe design beats `best`.
    rework_price = ((best.cost - safe.cost) // _REWORK_STEP + 1) * _REWORK_STEP
    return {
        "prompt": write_prompt(kind, {"rework_price": rework_price, **figures}),
        "bound": best.cost,
        "criteria": criteria_of(problem),
    }
