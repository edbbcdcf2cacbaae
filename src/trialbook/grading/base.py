"""What every check is given, and what it decides."""

from dataclasses import dataclass
from typing import Protocol

from trialbook.agents.state import TrialState

#: What a check is given.
Outcome = TrialState


class CannotGrade(Exception):
    """The check could not decide, which is not the same as a wrong answer."""


@dataclass(frozen=True, slots=True)
class Decision:
    met: bool
    reason: str | None = None
    objective: float | None = None
    bound: float | None = None
    #: Partial credit that the grader states itself, as a Harbor task's verifier does.
    reward: float | None = None


class Check(Protocol):
    """A kind of check. A package adds one with a factory in the entry-point group `trialbook.checks`."""

    async def decide(self, outcome: Outcome) -> Decision:
        """Runs on the runner's event loop. Slow or blocking work belongs in `outcome.lane`."""
