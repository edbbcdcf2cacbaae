"""Where a run's trials take place: in this process, or with workers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from trialbook.records.messages import Notice
from trialbook.records.trial import Trial

LOOP_BLOCKED = Notice(
    "loop-blocked",
    "An async function blocked its event loop past a time-out. Other async trials that ran out of time "
    "behind it started over. Await slow calls, or use a plain def.",
)
RUN_SUSPENDED = Notice(
    "run-suspended",
    "The run was suspended, as by Ctrl-Z. Trials that ran out of time meanwhile started over. The others "
    "that were in flight have the pause in their seconds, and may have failed by it.",
)


class ExecutorClosed(Exception):
    """No trial can start any more. Those that are left await `--resume`."""


@dataclass(frozen=True, slots=True)
class SystemFacts:
    #: Its name in the suite, which a twin shares with its system.
    spec_name: str
    metered: bool
    #: Stored with the system.
    found: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Facts:
    """What can be found out only where the trials run."""

    systems: dict[str, SystemFacts]
    #: A hash of each of the user's source files that the suite names.
    code: dict[str, str]

    def difference_from(self, other: "Facts") -> str | None:
        """What would make trials there differ from trials here."""
        differences = [
            *(name for name, digest in self.code.items() if other.code.get(name) != digest),
            *(f"the harness of '{name}'" for name, own in self.systems.items() if own != other.systems[name]),
        ]
        return differences[0] if differences else None


class Executor(Protocol):
    @property
    def facts(self) -> Facts: ...

    async def run_trial(self, system: str, task: str, number: int) -> Trial:
        """Raises `SystemStopped`, `BudgetSpent` or `VenueClosed` for a trial that is left for later."""

    def notices(self) -> Sequence[Notice]:
        """About this sitting."""

    def doubts(self) -> Sequence[Notice]:
        """What every later reader of the book must know."""
