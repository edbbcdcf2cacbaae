"""Where processes that run trials can be started."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from trialbook.runner.executors.cluster.lines import Line
from trialbook.runner.executors.cluster.process import TrialProcess


class Workers(Protocol):
    async def names(self) -> Sequence[str]:
        """Those that are there now."""

    async def start(self, name: str, patience: float) -> Line:
        """A new process on that worker. Raises `Lost`, or `TrialbookError` if it can run no trials."""


@dataclass(frozen=True, slots=True)
class LocalWorkers:
    """They need no scheduler and no port: each is a child of the coordinator."""

    count: int

    async def names(self) -> Sequence[str]:
        return [str(number) for number in range(1, self.count + 1)]

    async def start(self, name: str, patience: float) -> Line:
        await (process := TrialProcess()).start(patience)
        return process
