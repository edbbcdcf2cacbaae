"""Generates the `professional` suite from a seed."""

from typing import Any

from trialbook.starters import seeded
from trialbook.starters.dice import Dice
from trialbook.starters.professional import baselines
from trialbook.starters.professional.checks import criteria_of
from trialbook.starters.professional.kinds import KINDS, prompt_of

#: The numbers of tasks are unequal, so that weighting by domain differs from weighting by task.
_TASKS = {"finance": 12, "law": 10, "data": 5, "electronics": 4, "projects": 3, "payroll": 2}


def professional_suite(seed: int | str = 0) -> dict[str, Any]:
    """The suite as `trialbook.run` takes it, with the baseline agents as its systems."""
    return {
        "name": "professional",
        "trials": 3,
        "timeout": 900,
        "scheme": "gdpx",
        "about": seeded.about(seed),
        "tools": ["list_files", "read_file", "write_file", "edit_file", "calculator"],
        "reference": {"python": f"{baselines.__name__}:reference"},
        "systems": [
            {"name": name, "agent": {"python": f"{baselines.__name__}:{name}"}}
            for name in ("specialist", "generalist", "hasty")
        ],
        "tasks": [
            make_task(domain, number, seed)
            for number in range(1, max(_TASKS.values()) + 1)
            for domain, count in _TASKS.items()
            if number <= count
        ],
    }


def make_task(domain: str, number: int, seed: int | str) -> dict[str, Any]:
    kind = KINDS[domain]
    name = f"{kind.name}-{number:02}"
    files, right = kind.draw(Dice(seed, name))
    return {
        "id": seeded.task_id(name, seed, *files.values()),
        "domain": domain,
        "prompt": prompt_of(kind),
        "files": files,
        "data": {"domain": domain, "rows": right},
        "criteria": criteria_of(kind, right),
    }
