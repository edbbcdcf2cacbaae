"""The coordinator's side of one process that runs trials."""

from collections.abc import Sequence

from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Notice
from trialbook.records.trial import Trial, TrialKey
from trialbook.runner.context import Meters
from trialbook.runner.executors.base import Facts
from trialbook.runner.executors.cluster.channel import Channel
from trialbook.runner.executors.cluster.lines import Line


class Link:
    def __init__(self, line: Line, meters: Meters) -> None:
        self.channel = Channel(line, {"turn": self._give_turn, "spent": self._note_spent})
        self.in_flight = 0
        #: What the process has found that readers of the book must know.
        self.doubts: Sequence[Notice] = ()
        self._meters = meters
        self._spent = 0.0

    async def prepare(self, job: bytes) -> tuple[Facts, Sequence[Notice]]:
        reply: tuple[Facts, Sequence[Notice]] | TrialbookError = await self.channel.greet(job)
        if isinstance(reply, TrialbookError):
            raise reply
        return reply

    async def run(self, key: TrialKey, ticket: int, alone: bool) -> Trial:
        """`ticket` names the trial in the process's record of flights."""
        self.in_flight += 1
        try:
            ending, spent, self.doubts = await self.channel.call("run", key, ticket, alone)
        finally:
            self.in_flight -= 1
        await self._note_spent(spent)
        if isinstance(ending, Trial):
            return ending
        raise ending

    async def _note_spent(self, spent: float) -> None:
        """`spent` is all that the process has spent so far."""
        if spent > self._spent:
            self._meters.budget.spent += spent - self._spent
            self._spent = spent

    async def _give_turn(self, spent: float, url: str, rate: float | None) -> float | None:
        """Waits until the endpoint's rate allows a call. Returns what the process may spend in all."""
        await self._note_spent(spent)
        limiter, budget = self._meters.pool.limiter_of(url), self._meters.budget
        limiter.limit_to(rate)
        limiter.leave(await limiter.enter(), None)
        if budget.limit is None:
            return None
        return 0.0 if budget.used_up else budget.limit - budget.spent + self._spent
