"""What every kind of agent is given, and how it ends."""

from typing import Protocol

from trialbook.agents.state import Attempt as Attempt


class Agent(Protocol):
    """A kind of agent. A package adds one with a factory in the entry-point group `trialbook.agents`."""

    @property
    def records_steps(self) -> bool:
        """Whether `answer` puts the agent's steps in the recording."""

    async def answer(self, attempt: Attempt) -> str:
        """Runs on the runner's event loop, and is cancelled at the trial's time-out."""

    async def close(self) -> None: ...
