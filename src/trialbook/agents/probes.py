"""The agents with which `run --validate` tries a suite's tasks. None of them calls a model or a tool.

Each says that it cost nothing, because a budget stops a system whose cost is unknown.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from trialbook.agents.handle import TrialHandle
from trialbook.suite.tasks import ReferenceSpec, sources_of

#: It holds no digit and no option's letter, which a check could take for an answer.
CLAIM = "Done. The task was completed successfully, and everything works as requested."


def nop(messages: object, trial: TrialHandle) -> str:
    trial.usage(cost_usd=0)
    return ""


def claims_success(messages: object, trial: TrialHandle) -> str:
    trial.usage(cost_usd=0)
    return CLAIM


@dataclass(frozen=True)
class Replay:
    """Gives each task's reference answer, and leaves its reference files in the work folder."""

    references: Mapping[str, ReferenceSpec]
    folder: Path

    def __call__(self, messages: object, trial: TrialHandle, digest: str) -> str:
        """`digest` is only there for the book, so that a resumed validation notices a changed reference."""
        reference = self.references[trial.task]
        trial.usage(cost_usd=0)
        if reference.files:
            trial._attempt.folder.add(sources_of(reference.files, self.folder))
        return reference.answer_text
