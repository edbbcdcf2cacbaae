"""What the baseline agents have in common: how often they try, and how much they forget."""

from dataclasses import dataclass, field
from typing import Any

from trialbook.agents.handle import TrialHandle
from trialbook.records.errors import ToolOutage
from trialbook.starters.dice import Dice


@dataclass(frozen=True)
class Errand:
    """One scripted agent's attempt at one task. It sees what any agent sees."""

    trial: TrialHandle
    dice: Dice
    #: How often it calls a tool that is down before it gives up.
    tries: int
    #: The chance that it remembers each thing that it ought to check.
    attention: float
    receipts: list[dict[str, Any]] = field(default_factory=list)

    def remembers(self) -> bool:
        return self.dice.chance(self.attention)

    def call(self, tool: str, **args: Any) -> Any:
        for _ in range(self.tries - 1):
            try:
                return self.trial.call(tool, **args)
            except ToolOutage:
                continue
        return self.trial.call(tool, **args)

    def order(self, tool: str, **args: Any) -> None:
        """A call that failed may have gone through, so a careful agent looks before it tries again."""
        for tries_left in reversed(range(self.tries)):
            try:
                self.receipts.append(self.trial.call(tool, **args))
                return
            except ToolOutage:
                if self.remembers() and len(made := self.call("my_orders")) > len(self.receipts):
                    self.receipts.append(made[-1])
                    return
                if not tries_left:
                    raise
