"""The starter suites by name, each imported only when it is asked for."""

import importlib
from typing import Any

from trialbook.records.errors import TrialbookError, suggest

STARTERS = ("errands", "engineering", "professional")


def starter_suite(name: str, seed: int | str) -> dict[str, Any]:
    if name not in STARTERS:
        raise TrialbookError(f"there is no starter suite '{name}'. {suggest(name, STARTERS)}")
    module = importlib.import_module(f"trialbook.starters.{name}.suite")
    suite: dict[str, Any] = getattr(module, f"{name}_suite")(seed)
    return suite
