"""What every kind of agent is given, and how it ends."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from trialbook.agents.tools import Tool
from trialbook.isolation.functions import FunctionRunner
from trialbook.isolation.work_folder import WorkFolder
from trialbook.models.access import GatewayAccess, ToolAccess
from trialbook.models.account import Account
from trialbook.records.recording import AgentFailed, Recording
from trialbook.suite.tasks import HintSpec

MAX_REPLY_MIB = 32


@dataclass(slots=True)
class Attempt:
    """One trial from the agent's side. It holds nothing of what the graders expect."""

    task: str
    trial: int
    prompt: str
    context: dict[str, Any]
    #: By name. None for a tool that only the agent's own side has.
    tools: Mapping[str, Tool | None]
    #: Has the `state` and `workdir` that tools ask for.
    for_tools: object
    hints: list[HintSpec]
    folder: WorkFolder
    lane: FunctionRunner
    max_reply_mib: float
    #: Where this trial's model calls are booked and limited.
    account: Account
    #: Set where the system names an `endpoint`.
    gateway: GatewayAccess | None = None
    #: Set for an agent outside this process, where the task has tools or hints.
    mcp: ToolAccess | None = None
    ended: bool = False

    @property
    def recording(self) -> Recording:
        return self.account.recording

    @property
    def max_reply_bytes(self) -> int:
        return int(self.max_reply_mib * 2**20)

    def too_large(self) -> AgentFailed:
        return AgentFailed(
            f"the agent's output is over the limit of {self.max_reply_mib:g} MiB. --max-reply-mib raises it."
        )


class Agent(Protocol):
    """A kind of agent. A package adds one with a factory in the entry-point group `trialbook.agents`."""

    @property
    def records_steps(self) -> bool:
        """Whether `answer` puts the agent's steps in the recording."""

    async def answer(self, attempt: Attempt) -> str:
        """Runs on the runner's event loop, and is cancelled at the trial's time-out."""

    async def close(self) -> None: ...
