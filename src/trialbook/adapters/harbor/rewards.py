"""Reads the reward that a verifier wrote."""

import json
import math
from pathlib import Path

from trialbook.grading.base import CannotGrade
from trialbook.records.text import shorten

_MOST_BYTES = 2**20


def reward_in(folder: Path) -> float | None:
    """None where there is no reward file. Raises CannotGrade for anything but a number from 0 to 1."""
    for file in (folder / "reward.json", folder / "reward.txt"):
        if file.is_symlink() or file.exists():
            return _read(file)
    return None


def _read(file: Path) -> float:
    named = f"the verifier's {file.name}"
    if file.is_symlink() or not file.is_file() or file.stat().st_size > _MOST_BYTES:
        raise CannotGrade(f"{named} is not an ordinary file of at most 1 MiB")
    if not (text := file.read_text("utf-8-sig", "replace").strip()):
        raise CannotGrade(f"{named} is empty")
    try:
        reward = _named_reward(text) if file.suffix == ".json" else float(text)
    except (ValueError, RecursionError):
        raise CannotGrade(f"{named} holds no reward: {shorten(text, 200)}") from None
    # A sum of tenths may miss 1 by a hair.
    if math.isclose(reward, 1, rel_tol=1e-9):
        return 1.0
    if not 0 <= reward <= 1:
        raise CannotGrade(f"{named} holds {reward}, and a reward is a number from 0 to 1")
    return reward


def _named_reward(text: str) -> float:
    rewards = json.loads(text, parse_int=float)
    if not isinstance(rewards, dict) or not rewards:
        raise ValueError
    if not all(isinstance(value, int | float) and math.isfinite(value) for value in rewards.values()):
        raise ValueError
    if len(rewards) > 1 and "reward" not in rewards:
        raise CannotGrade(
            f"the verifier's reward.json has {shorten(', '.join(rewards), 200)}. Name one of them 'reward'"
        )
    return float(rewards.get("reward", next(iter(rewards.values()))))
