"""What meters a run: its budget, its endpoints and its gateway."""

from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from trialbook.models.access import GatewayAccess
from trialbook.models.account import Account, Budget
from trialbook.models.call import unpriced
from trialbook.models.pool import ModelPool
from trialbook.models.upstream import Upstream
from trialbook.records.errors import TrialbookError
from trialbook.suite.commands import CommandAgentSpec, HarnessAgentSpec
from trialbook.suite.loops import LoopAgentSpec
from trialbook.suite.metering import CapsSpec
from trialbook.suite.systems import SystemSpec

if TYPE_CHECKING:
    from trialbook.gateway.server import Gateway


@dataclass(slots=True)
class Meters:
    pool: ModelPool = field(default_factory=lambda: ModelPool({}))
    budget: Budget = field(default_factory=Budget)
    caps: CapsSpec | None = None
    _needs_gateway: bool = False
    _gateway: "Gateway | None" = None

    def upstream_of(self, system: SystemSpec) -> Upstream | None:
        """Where the gateway sends this system's calls."""
        if system.endpoint is None:
            return None
        if isinstance(system.agent, LoopAgentSpec):
            raise TrialbookError("the tool loop calls the URL under `agent` itself. Remove `endpoint`.")
        self._needs_gateway = True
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
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self.pool.close)
            if self._needs_gateway:
                from trialbook.gateway.server import serving_gateway

                self._gateway = await stack.enter_async_context(serving_gateway())
            yield

    @contextmanager
    def metering(self, upstream: Upstream | None, account: Account) -> Iterator[GatewayAccess | None]:
        try:
            if upstream and self._gateway:
                with self._gateway.admitting(upstream, account) as access:
                    yield access
            else:
                yield None
        finally:
            account.close()
