"""What meters a run: its budget, its endpoints and its gateway."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from trialbook.models.account import Budget
from trialbook.models.call import unpriced
from trialbook.models.pool import ModelPool
from trialbook.models.upstream import Upstream
from trialbook.records.errors import TrialbookError
from trialbook.suite.commands import CommandAgentSpec, HarnessAgentSpec
from trialbook.suite.loops import LoopAgentSpec
from trialbook.suite.metering import CapsSpec
from trialbook.suite.systems import SystemSpec

if TYPE_CHECKING:
    from trialbook.models.gateway.server import Gateway


@dataclass(slots=True)
class Meters:
    pool: ModelPool = field(default_factory=lambda: ModelPool({}))
    budget: Budget = field(default_factory=Budget)
    caps: CapsSpec | None = None
    _stack: AsyncExitStack = field(init=False)
    _starting: asyncio.Lock = field(init=False)
    _gateway: "Gateway | None" = None

    def upstream_of(self, system: SystemSpec) -> Upstream | None:
        """Where the gateway sends this system's calls."""
        if system.endpoint is None:
            return None
        if isinstance(system.agent, LoopAgentSpec):
            raise TrialbookError("the tool loop calls the URL under `agent` itself. Remove `endpoint`.")
        return self.pool.upstream(system.endpoint)

    def check_priced(self, system: SystemSpec) -> None:
        """A limit in USD is refused where it is already plain that it could not hold."""
        if self.budget.limit is None and not (self.caps and self.caps.usd):
            return
        endpoint = system.agent if isinstance(system.agent, LoopAgentSpec) else system.endpoint
        if endpoint is None and isinstance(system.agent, CommandAgentSpec | HarnessAgentSpec):
            raise TrialbookError(
                f"system '{system.name}' is not metered, so a budget or a cap in USD cannot hold. "
                "Give it an `endpoint`."
            )
        if endpoint and system.model and self.pool.prices.find(endpoint.url, system.model) is None:
            raise TrialbookError(unpriced(system.model))

    def check_clients_priced(self) -> None:
        for url, model in self.pool.called if self.budget.limit is not None else ():
            if self.pool.prices.find(url, model) is None:
                raise TrialbookError(unpriced(model))

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        self._gateway, self._starting = None, asyncio.Lock()
        async with AsyncExitStack() as self._stack:
            self._stack.push_async_callback(self.pool.close)
            yield

    async def gateway(self) -> "Gateway":
        """Started at first need, since most runs have none."""
        async with self._starting:
            if self._gateway is None:
                from trialbook.models.gateway.server import serving_gateway

                self._gateway = await self._stack.enter_async_context(serving_gateway())
        return self._gateway
