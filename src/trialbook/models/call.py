"""One call to a model, from its turn at the endpoint to its entry in the trial's account."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from trialbook.models.account import Account
from trialbook.models.upstream import Upstream
from trialbook.models.usage import Usage, UsageReader
from trialbook.records.recording import SystemStopped
from trialbook.records.trial import Step


def unpriced(model: str | None) -> str:
    return (
        f"the model '{model}' has no price, so a budget or a cap in USD cannot hold. "
        f"Add it to the suite: prices: {{{model}: {{input: USD, output: USD}}}}, for a million tokens."
    )


class Call:
    def __init__(self, upstream: Upstream, account: Account, model: str | None) -> None:
        self.reader = UsageReader(upstream.vendor)
        self.step = Step("model", model or "model")
        self.usage = Usage()
        #: The HTTP status, once there is one.
        self.status: int | None = None
        #: False where the request never left, and so cost nothing.
        self.sent = True
        self._upstream, self.account, self._model = upstream, account, model
        self._started = time.monotonic()

    def settle(self) -> None:
        """Books the call, once. One that the endpoint turned down is free, and is no step of the agent's."""
        account = self.account
        if self not in account.shared.flying:
            return
        account.shared.flying.remove(self)
        account.update_clock()
        if not self.sent or (self.status is not None and self.status >= 300):
            return
        self.usage = usage = self.reader.usage()
        price = self._upstream.prices.find(self._upstream.url, self._model, self.reader.model)
        cost = price(usage) if price else None
        account.spend(cost or 0.0)
        account.recording.add_call(usage.input_tokens, usage.output_tokens, usage.cached_tokens, cost)
        if self.reader.complete and not self.reader.error:
            account.calls += 1
            self.step.seconds = time.monotonic() - self._started
            account.recording.steps.append(self.step)
            if cost is None and account.needs_prices:
                account.shared.halt = account.shared.halt or SystemStopped(
                    f"{self._upstream.origin} reports no usage, so a budget or a cap in USD cannot hold."
                )


@asynccontextmanager
async def calling(upstream: Upstream, account: Account, model: str | None) -> AsyncIterator[Call]:
    """Waits for a turn, and checks the budget and the caps only then."""
    if account.needs_prices and upstream.prices.find(upstream.url, model) is None:
        account.halt(SystemStopped(unpriced(model)))
    account.shared.queued += 1
    account.update_clock()
    call = None
    try:
        ticket = await upstream.limiter.enter()
    finally:
        account.shared.queued -= 1
        account.update_clock()
    try:
        account.admit()
        account.shared.flying.add(call := Call(upstream, account, model))
        account.update_clock()
        yield call
    finally:
        upstream.limiter.leave(ticket, call.status if call else None)
        if call:
            call.settle()
