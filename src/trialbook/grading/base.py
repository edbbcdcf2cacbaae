"""What every check is given, and what it decides."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from trialbook.isolation.functions import FunctionRunner
from trialbook.isolation.work_folder import WorkFolder
from trialbook.records.trial import Step
from trialbook.suite.tasks import TaskSpec


class CannotGrade(Exception):
    """The check could not decide, which is not the same as a wrong answer."""


@dataclass(slots=True)
class Outcome:
    """One trial from the suite's side: what set-up, checks and tear-down may look at."""

    system: str
    task: TaskSpec
    trial: int
    #: This trial's copy, which set-up may add to before the agent gets it.
    context: dict[str, Any]
    folder: WorkFolder
    lane: FunctionRunner
    max_bytes: int
    #: What set-up returned, as the tools have left it.
    state: Any = None
    answer: str = ""
    steps: tuple[Step, ...] = ()

    @property
    def workdir(self) -> Path:
        return self.folder.path

    @property
    def data(self) -> Any:
        return self.task.data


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
