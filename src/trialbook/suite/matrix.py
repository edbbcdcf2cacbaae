"""A matrix of models, harnesses and efforts, and how it is expanded into systems."""

import itertools
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from trialbook.records.errors import TrialbookError, suggest
from trialbook.records.registry import AGENTS
from trialbook.suite.endpoints import EndpointSpec, Protocol, mismatch, shared_protocol
from trialbook.suite.mistakes import Mistakes, Place
from trialbook.suite.systems import AgentSpec, AnyAgentSpec, SystemSpec, read_agent
from trialbook.suite.traces import Traces
from trialbook.suite.values import Name, Spec

LOOP = "loop"
_LOOP_SPEAKS: tuple[Protocol, ...] = ("chat", "responses", "anthropic")

Endpoints = Annotated[
    list[EndpointSpec],
    BeforeValidator(
        lambda value: value if isinstance(value, list | tuple) else [value],
        json_schema_input_type=EndpointSpec | list[EndpointSpec],
    ),
]


class MatrixModel(Spec):
    model: Name
    endpoint: Endpoints = Field(default_factory=list)
    """One or several. Each harness takes the first that speaks its protocol."""


class MatrixHarness(Spec):
    name: Name | None = None
    """By default, the name of the preset, program or function."""
    agent: AnyAgentSpec | None = None
    """Without one, `name` is a preset, or `loop` for the built-in tool loop at the model's endpoint."""
    traces: Traces = None
    """As a system's `traces`."""


class Exclusion(Spec):
    """Leaves out the cells that have all of these values."""

    model: Name | None = None
    harness: Name | None = None
    effort: Name | None = None


def _model(value: Any) -> Any:
    return {"model": value} if isinstance(value, str) else value


def _harness(value: Any) -> Any:
    if isinstance(value, dict) and "agent" not in value and value.keys() - {"name", "traces"}:
        own = {key: value[key] for key in ("name", "traces") if key in value}
        return {"name": None, **own, "agent": {key: value[key] for key in value if key not in own}}
    return {"name": value} if isinstance(value, str) else value


_Model = Annotated[MatrixModel, BeforeValidator(_model, json_schema_input_type=str | MatrixModel)]
_Harness = Annotated[
    MatrixHarness, BeforeValidator(_harness, json_schema_input_type=str | MatrixHarness | AnyAgentSpec)
]


class MatrixSpec(Spec):
    """Each cell becomes a system."""

    models: Annotated[list[_Model], Field(min_length=1)]
    harnesses: Annotated[list[_Harness], Field(min_length=1)]
    efforts: Annotated[list[Name | None], Field(min_length=1)] = [None]  # noqa: RUF012
    """A null stands for the harness's default."""
    endpoint: Endpoints = Field(default_factory=list)
    """For the models that name none."""
    exclude: list[Exclusion] = Field(default_factory=list)


def expand(matrix: MatrixSpec, mistakes: Mistakes) -> Iterator[tuple[SystemSpec, Place]]:
    """Yields each cell's system, with the place in the suite that an error about it should name."""
    names = [_name_of(harness) for harness in matrix.harnesses]
    _check_exclusions(matrix, names, mistakes)
    for model, at, effort in itertools.product(matrix.models, range(len(names)), matrix.efforts):
        cell = {"model": model.model, "harness": names[at], "effort": effort}
        if not any(rule.model_dump(exclude_none=True).items() <= cell.items() for rule in matrix.exclude):
            place = ("matrix", "harnesses", at)
            with mistakes.at(*place):
                endpoints = model.endpoint or matrix.endpoint
                parts = _agent_and_endpoint(matrix.harnesses[at].agent, names[at], model.model, endpoints)
                if traces := matrix.harnesses[at].traces:
                    parts["traces"] = traces
                name = "+".join(filter(None, cell.values()))
                yield SystemSpec.model_validate({"name": name, **cell, **parts}), place


def _name_of(harness: MatrixHarness) -> str:
    return harness.name or (harness.agent.default_name if harness.agent else "")


def _check_exclusions(matrix: MatrixSpec, harnesses: list[str], mistakes: Mistakes) -> None:
    known = {
        "model": [model.model for model in matrix.models],
        "harness": harnesses,
        "effort": list(filter(None, matrix.efforts)),
    }
    for at, rule in enumerate(matrix.exclude):
        for key, value in rule.model_dump(exclude_none=True).items():
            if value not in known[key]:
                message = f"the matrix has no {key} '{value}' to exclude. {suggest(value, known[key])}"
                mistakes.add(("matrix", "exclude", at, key), message)


def _agent_and_endpoint(
    agent: AgentSpec | None, name: str, model: str, endpoints: list[EndpointSpec]
) -> dict[str, Any]:
    if agent is None and name == LOOP:
        return {"agent": _fitting(name, _LOOP_SPEAKS, model, endpoints).model_dump(exclude_unset=True)}
    if agent is None:
        if name not in (presets := AGENTS["harness"].presets):
            raise TrialbookError(f"'{name}' is not a harness preset. {suggest(name, [*presets, LOOP])}")
        agent = read_agent({"harness": name})
    if agent.protocols:
        return {"agent": agent, "endpoint": _fitting(name, agent.protocols, model, endpoints)}
    if not (agent.takes_endpoint and endpoints):
        return {"agent": agent}
    return {"agent": agent, "endpoint": endpoints[0]}


def _fitting(
    name: str, spoken: tuple[Protocol, ...], model: str, endpoints: list[EndpointSpec]
) -> EndpointSpec:
    if not endpoints:
        raise TrialbookError(
            f"the model '{model}' has no endpoint. Give it or the matrix one: endpoint: {{openai: URL}}"
        )
    for endpoint in endpoints:
        if shared_protocol(spoken, endpoint):
            return endpoint
    raise TrialbookError(
        f"{mismatch(name, spoken, model, endpoints)} Add a translating proxy, such as LiteLLM's, to the "
        f"model's endpoints, or leave the cell out: exclude: [{{model: {model}, harness: {name}}}]"
    )
