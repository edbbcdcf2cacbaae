"""What the starters' checks return.

The first line of a reason has the same words whenever the fault is the same, so that `diagnose` groups the
trials. Names and figures go on a second line.
"""

from collections.abc import Iterable, Mapping
from typing import Any

Result = dict[str, Any]


def unless(faults: Mapping[str, object]) -> Result:
    """Met unless one of the faults, each given by its reason, is true. The reason lists those that are."""
    found = [reason for reason, happened in faults.items() if happened]
    return {"met": not found, "reason": "; ".join(found) or None}


def unless_any(reason: str, names: Iterable[str]) -> Result:
    """Met unless the fault happened to something."""
    listed = ", ".join(f"'{name}'" for name in sorted(set(names)))
    return unless({f"{reason}\n{listed}": listed})


def untested(why: str) -> Result:
    """For a rule that the trial had no occasion to break.

    To call it missed would report a fault that did not happen, and to pay for it would reward doing nothing.
    Another criterion always fails such a trial.
    """
    return {"met": True, "score": 0, "reason": f"not broken, but it earns nothing: {why}"}
