"""How prices, caps and injected faults are written."""

from typing import Annotated, Self, get_args

from pydantic import Field, model_validator

from trialbook.records.trial import FaultKind
from trialbook.suite.values import Seconds, Spec

Dollars = Annotated[float, Field(ge=0)]
Chance = Annotated[float, Field(ge=0, le=1)]

#: The faults that strike a model call. The one remaining kind strikes a tool call.
CALL_FAULTS: tuple[FaultKind, ...] = tuple(kind for kind in get_args(FaultKind) if kind != "tool_outage")


class PriceSpec(Spec):
    """USD for a million tokens."""

    input: Dollars
    output: Dollars
    """Reasoning tokens are output."""
    cached_input: Dollars | None = None
    """By default the price of input."""
    cache_write: Dollars | None = None
    """By default the price of input."""


class CapsSpec(Spec):
    """Once a trial has used this much, its next model call fails it."""

    usd: Annotated[float, Field(gt=0)] | None = None
    tokens: Annotated[int, Field(ge=1)] | None = None
    """Input and output together."""
    calls: Annotated[int, Field(ge=1)] | None = None


class FaultsSpec(Spec):
    """The chance of each kind of fault, at each call."""

    timeout: Chance = 0.0
    rate_limit: Chance = 0.0
    server_error: Chance = 0.0
    connection: Chance = 0.0
    cut_stream: Chance = 0.0
    tool_outage: Chance = 0.0
    seed: int = 0
    hang: Seconds = 10.0
    """Seconds of silence in a time-out."""
    clean: bool = True
    """Also run each system without faults, to measure the drop."""

    @property
    def call_chance(self) -> float:
        return float(sum(getattr(self, kind) for kind in CALL_FAULTS))

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.call_chance > 1 + 1e-9:
            raise ValueError("a call meets one fault at most, so these chances must add up to 1 or less.")
        if not self.call_chance and not self.tool_outage:
            raise ValueError("no fault has a chance. Give one, such as rate_limit: 0.2.")
        return self
