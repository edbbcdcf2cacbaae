"""What `run --validate` finds out about a task."""

from dataclasses import dataclass
from typing import Literal

#: `error` is no verdict at all, and `unjudged` has met every criterion but those that need a judge.
Ending = Literal["passed", "failed", "error", "unjudged"]
#: In an `unproven` task both idle agents fail, and no reference has shown that it can be passed.
Standing = Literal["faulty", "unvalidated", "unproven", "sound"]

#: An idle agent that fails with this much of the reward, or more, is pointed out.
MUCH_CREDIT = 0.5


@dataclass(frozen=True, slots=True)
class Probe:
    """How one agent did on one task."""

    ending: Ending
    reason: str | None = None
    #: None where some criterion was not decided.
    reward: float | None = None


@dataclass(frozen=True, slots=True)
class ValidatedTask:
    task: str
    nop: Probe
    claims_success: Probe
    #: None where the task has none.
    reference: Probe | None

    @property
    def passes_for_nothing(self) -> bool:
        return "passed" in (self.nop.ending, self.claims_success.ending)

    @property
    def error(self) -> Probe | None:
        """The first attempt that could not be graded."""
        probes = (self.reference, self.nop, self.claims_success)
        return next((probe for probe in probes if probe and probe.ending == "error"), None)

    @property
    def reference_fails(self) -> bool:
        """A grader that erred for another agent is not trusted to fail the reference."""
        return self.reference is not None and self.reference.ending == "failed" and not self.error

    @property
    def obstacle(self) -> Probe | None:
        """The attempt that keeps the task from being validated."""
        unjudged = (probe for probe in (self.nop, self.claims_success) if probe.ending == "unjudged")
        return self.error or next(unjudged, None)

    @property
    def idle_credit(self) -> float | None:
        """The larger reward of the idle agents, if both fail and it is much."""
        most = max(self.nop.reward or 0, self.claims_success.reward or 0)
        return most if most >= MUCH_CREDIT and not self.passes_for_nothing else None

    @property
    def standing(self) -> Standing:
        if self.passes_for_nothing or self.reference_fails:
            return "faulty"
        if self.obstacle:
            return "unvalidated"
        return "sound" if self.reference and self.reference.ending == "passed" else "unproven"
