"""How a system says that its agent's OpenTelemetry spans are to be taken."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from trialbook.suite.values import Bare, Name, Seconds, Spec


class TracesSpec(Spec):
    instrument: list[Name] = Field(default_factory=list)
    """For a Python agent: installed instrumentors to switch on, such as `bedrock`, or functions to call."""
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    """The port of 127.0.0.1 to which an HTTP agent sends its spans, by OTLP over HTTP."""
    wait: Seconds = 10.0
    """The most seconds to wait for an HTTP agent's spans after its reply. They are no part of its time."""


def _switched(value: Any) -> Any:
    value = value.value() if isinstance(value, Bare) else value
    return {} if value is True else None if value is False else value


Traces = Annotated[
    TracesSpec | None, BeforeValidator(_switched, json_schema_input_type=bool | TracesSpec | None)
]
