"""How a suite is written."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from trialbook.suite.systems import SystemSpec
from trialbook.suite.tasks import TaskSpec
from trialbook.suite.values import JsonObject, Name, Reference, Seconds, Spec, reference_name


def _tools_by_name(value: Any) -> Any:
    if not isinstance(value, list | tuple):
        return value
    if not all(isinstance(tool, str) or callable(tool) for tool in value):
        raise ValueError("list the tools as module:function, or map each tool's name to one.")
    tools = {reference_name(tool).replace(":", ".").rpartition(".")[2]: tool for tool in value}
    if len(tools) < len(value):
        raise ValueError("two tools have the same name. Map a name of your own to each.")
    return tools


class SuiteSpec(Spec):
    """Tasks, with the systems to try on them and how often."""

    name: Name | None = None
    """By default, the file's name."""
    trials: Annotated[int, Field(ge=1)] = 1
    """Attempts at each task."""
    timeout: Seconds = 300.0
    """Seconds for the agent in one trial. Set-up, each check and tear-down get as long again."""
    concurrency: Annotated[int, Field(ge=1)] = 8
    """Trials in flight at once."""
    scheme: Name | None = None
    """The scheme of the headline figure. By default pass@1."""
    about: JsonObject = Field(default_factory=dict)
    """Who built the suite, and whatever else a reader of its figures should know."""
    setup: Reference | None = None
    """Runs before each trial. What it returns is the trial's `state`."""
    teardown: Reference | None = None
    """Runs after each trial's grading, however the trial ended."""
    tools: Annotated[
        dict[Name, Reference],
        BeforeValidator(_tools_by_name, json_schema_input_type=dict[str, Reference] | list[Reference]),
    ] = Field(default_factory=dict)
    """Functions that Python agents may call."""
    systems: Annotated[list[SystemSpec], Field(min_length=1)]
    tasks: Annotated[list[TaskSpec], Field(min_length=1)]
    """The tasks, or the path of a CSV, JSONL or xlsx file that holds them."""


def json_schema() -> dict[str, Any]:
    """The JSON Schema of a suite file, for editors."""
    schema = SuiteSpec.model_json_schema()
    tasks = schema["properties"]["tasks"]
    schema["properties"]["tasks"] = {
        "description": tasks.pop("description"),
        "anyOf": [tasks, {"type": "string"}],
    }
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "trialbook suite"}
