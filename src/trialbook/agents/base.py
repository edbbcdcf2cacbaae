"""What every kind of agent is given, and how it ends."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from trialbook.agents.tools import Tool
from trialbook.host.lane import Lane
from trialbook.host.work_folder import WorkFolder
from trialbook.records.trial import Fault, Status, Step
from trialbook.suite.tasks import HintSpec

MAX_REPLY_MIB = 32


class AgentFailed(Exception):
    """The trial ends without an answer."""

    def __init__(self, message: str, status: Status = "agent_error") -> None:
        super().__init__(message)
        self.status = status


class SystemStopped(Exception):
    """No trial of this system can work until the user acts. Its trials are left for `--resume`."""


@dataclass(slots=True)
class Recording:
    """What an agent did, noted as it happens, so that a trial that times out still has it."""

    steps: list[Step] = field(default_factory=list)
    #: None where this kind of agent gives no view of its faults.
    faults: list[Fault] | None = field(default_factory=list)
    interventions: int = 0
    seconds: float | None = None
    #: Totals by column name. One that the agent never reported stays unknown.
    usage: dict[str, Any] = field(default_factory=dict)
    #: Requests sent, and the last whole reply, for an agent behind an endpoint.
    tries: int = 0
    reply: Any = None

    def add_fault(self, fault: Fault) -> None:
        self.faults = [*(self.faults or ()), fault]

    def add_usage(self, **amounts: float | None) -> None:
        """Adds all of the amounts, or raises ValueError and adds none."""
        given = {name: amount for name, amount in amounts.items() if amount is not None}
        for name, amount in given.items():
            number = isinstance(amount, int | float) and not isinstance(amount, bool)
            if not number or not 0 <= amount < 1e15 or (name != "cost_usd" and amount % 1):
                raise ValueError(f"{name} must be a count or an amount of 0 or more, not {amount!r}")
        for name, amount in given.items():
            self.usage[name] = self.usage.get(name, 0) + (
                float(amount) if name == "cost_usd" else int(amount)
            )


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
    lane: Lane
    #: When the trial times out, on the event loop's clock.
    deadline: float
    max_reply_mib: float
    recording: Recording = field(default_factory=Recording)
    ended: bool = False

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
