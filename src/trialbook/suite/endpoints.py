"""How a model's endpoint is written."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from trialbook.suite.addresses import Headers, Url, Variable
from trialbook.suite.values import Name, Seconds, Spec

Vendor = Literal["openai", "anthropic", "gemini"]
VENDORS: tuple[Vendor, ...] = ("openai", "anthropic", "gemini")


class EndpointSpec(Spec):
    """One of `openai`, `anthropic` and `gemini` gives the URL, and says which protocol it speaks."""

    openai: Url | None = None
    """The base URL, with its /v1."""
    anthropic: Url | None = None
    """The base URL, without /v1."""
    gemini: Url | None = None
    """The base URL, without /v1beta."""
    api: Literal["chat", "responses"] | None = None
    """The OpenAI API to use, or the only one that this endpoint serves."""
    key_env: Variable | None = None
    """The variable that holds the key. At a known vendor, that vendor's usual one by default."""
    headers: Headers = Field(default_factory=dict)
    requests_per_minute: Annotated[float, Field(gt=0)] | None = None
    """A limit that all of this endpoint's callers share."""

    @property
    def vendor(self) -> Vendor:
        return next(vendor for vendor in VENDORS if getattr(self, vendor))

    @property
    def url(self) -> str:
        return str(getattr(self, self.vendor)).rstrip("/")

    @model_validator(mode="after")
    def _one_url(self) -> Self:
        if sum(getattr(self, vendor) is not None for vendor in VENDORS) != 1:
            raise ValueError(f"an endpoint has one URL, under one of: {', '.join(VENDORS)}.")
        if self.api and not self.openai:
            raise ValueError("'api' chooses among OpenAI's APIs. Remove it.")
        return self


class CalledEndpointSpec(EndpointSpec):
    """An endpoint that trialbook calls itself."""

    tries: Annotated[int, Field(ge=1)] = 3
    backoff: Annotated[float, Field(ge=0)] = 0.5
    """Seconds before the second try. Each later wait doubles."""
    request_timeout: Seconds | None = None
    """Seconds for one request, after which it is tried again. By default, all the time that is left."""


class ModelSpec(CalledEndpointSpec):
    """A model that works for the suite, and is not measured."""

    model: Name
    effort: Name | None = None
