"""Where one trial's model calls are booked and limited."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NoReturn

from trialbook.models.clock import Clock
from trialbook.models.injection import INJECTED, Injector
from trialbook.records.errors import ToolOutage
from trialbook.records.recording import AgentFailed, Recording, SystemStopped
from trialbook.suite.metering import CapsSpec

if TYPE_CHECKING:
    from trialbook.models.call import Call


class BudgetSpent(Exception):
    """The run's budget cut this trial off. That is no failure: the trial is left for `--resume`."""


@dataclass(slots=True)
class Budget:
    """What a whole run has spent, and may."""

    limit: float | None = None
    spent: float = 0.0

    @property
    def used_up(self) -> bool:
        # Sums of cents are not exact in binary.
        return self.limit is not None and self.spent >= self.limit * (1 - 1e-9)


@dataclass(slots=True)
class _Shared:
    """What a trial's accounts have in common."""

    #: The known cost of all its calls. Unlike the trial's cost, this survives a call of unknown cost.
    spent: float = 0.0
    queued: int = 0
    flying: "set[Call]" = field(default_factory=set)
    halt: Exception | None = None
    asides: list[Recording] = field(default_factory=list)


@dataclass(slots=True)
class Account:
    clock: Clock
    max_reply_bytes: int
    budget: Budget = field(default_factory=Budget)
    caps: CapsSpec | None = None
    injector: Injector | None = None
    recording: Recording = field(default_factory=Recording)
    calls: int = 0
    shared: _Shared = field(default_factory=_Shared)

    def aside(self) -> "Account":
        """For a model that works for the suite. It spends the run's budget, and nothing of the agent's."""
        self.shared.asides.append(recording := Recording())
        return replace(self, caps=None, injector=None, recording=recording, calls=0)

    @property
    def needs_prices(self) -> bool:
        return self.budget.limit is not None or bool(self.caps and self.caps.usd)

    def reach_tool(self, name: str) -> None:
        if self.injector and self.injector.next_tool_is_down():
            raise ToolOutage(f"{name} is not available at the moment ({INJECTED})")

    def admit(self) -> None:
        """Raises, and ends the trial, unless another call may start."""
        if self.shared.halt:
            raise self.shared.halt
        if self.budget.used_up:
            self.halt(BudgetSpent())
        if self.caps:
            known = self.recording.usage
            tokens = known.get("input_tokens", 0) + known.get("output_tokens", 0)
            calls = self.calls + sum(call.account is self for call in self.shared.flying)
            for name, used in (("usd", known.get("cost_usd", 0)), ("tokens", tokens), ("calls", calls)):
                if (cap := getattr(self.caps, name)) is not None and used >= cap * (1 - 1e-9):
                    self.halt(AgentFailed(f"the trial reached its cap of {cap:,} {name}"))

    def end(self, reason: Exception) -> None:
        """The reason decides the trial, even if the agent goes on to answer after its call was refused."""
        self.shared.halt = self.shared.halt or reason
        self.clock.end_now()

    def halt(self, reason: BudgetSpent | SystemStopped | AgentFailed) -> NoReturn:
        self.end(reason)
        raise reason

    def spend(self, usd: float) -> None:
        self.shared.spent += usd
        self.budget.spent += usd

    def update_clock(self) -> None:
        self.clock.pause(self.shared.queued > 0 and not self.shared.flying)

    def close(self) -> None:
        """Books the calls that are still open with what they have shown so far."""
        for call in list(self.shared.flying):
            call.settle()
