"""What a seed means for a generated suite's task ids and its `about`."""

import hashlib
from typing import Any

#: Anyone can generate this seed's tasks.
PUBLIC_SEED = 0


def is_public(seed: int | str) -> bool:
    return str(seed) == str(PUBLIC_SEED)


def task_id(name: str, seed: int | str, *shown: str) -> str:
    """Comparisons pair tasks by id, so tasks of different seeds must not share one.

    The mark comes from text that the agent is shown anyway, and so says nothing more about the seed.
    """
    return name if is_public(seed) else f"{name}-{hashlib.sha256(''.join(shown).encode()).hexdigest()[:6]}"


def about(seed: int | str) -> dict[str, Any]:
    """A private seed is left out, because books and reports get passed around."""
    stated = {"built_by": "trialbook", "judged_by": "code", "tasks_public": is_public(seed)}
    return {**stated, "seed": PUBLIC_SEED} if is_public(seed) else stated
