"""A run's endpoints."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

from trialbook.models.limiter import Limiter
from trialbook.models.prices import Prices
from trialbook.models.upstream import Upstream
from trialbook.records.errors import TrialbookError
from trialbook.suite.endpoints import CalledEndpointSpec, EndpointSpec
from trialbook.suite.metering import PriceSpec

if TYPE_CHECKING:
    from trialbook.models.client import ModelClient


class ModelPool:
    def __init__(
        self, prices: dict[str, PriceSpec], new_limiter: Callable[[str], Limiter] = lambda _: Limiter()
    ) -> None:
        """`new_limiter` is called with an endpoint's URL."""
        self.prices = Prices(prices)
        #: The URL and model of each client that was made.
        self.called: list[tuple[str, str]] = []
        #: The variables that hold the endpoints' keys. One set, which grows, so that a holder sees all.
        self.key_variables: set[str] = set()
        self.limiter_of = functools.cache(new_limiter)
        self._upstreams: list[Upstream] = []

    @property
    def keys(self) -> set[str]:
        return {upstream.key for upstream in self._upstreams if upstream.key}

    def upstream(self, spec: EndpointSpec) -> Upstream:
        limiter = self.limiter_of(spec.url)
        limiter.limit_to(spec.requests_per_minute)
        self._upstreams.append(upstream := Upstream(spec, limiter, self.prices))
        if upstream.key_env:
            self.key_variables.add(upstream.key_env)
        return upstream

    def client(self, spec: CalledEndpointSpec, model: str) -> "ModelClient":
        from trialbook.models.client import ModelClient

        if spec.gemini:
            raise TrialbookError(
                "trialbook calls Gemini through its OpenAI endpoint. Give that URL as `openai`."
            )
        upstream = self.upstream(spec)
        self.called.append((upstream.url, model))
        return ModelClient(spec, upstream, model)

    async def close(self) -> None:
        for upstream in self._upstreams:
            await upstream.close()
