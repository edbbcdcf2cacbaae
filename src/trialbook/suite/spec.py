"""How a suite and its judges are written, and the JSON Schema of a suite file for editors."""

import ast
import inspect
from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import ModelSchema

from trialbook.records.trial import CODE, PANEL, is_person
from trialbook.suite.endpoints import ModelSpec
from trialbook.suite.matrix import MatrixSpec
from trialbook.suite.metering import CapsSpec, FaultsSpec, PriceSpec
from trialbook.suite.sandbox import Sandboxing, SandboxSpec
from trialbook.suite.systems import SystemSpec
from trialbook.suite.tasks import TaskSpec
from trialbook.suite.tools import McpSpec, Tools
from trialbook.suite.values import JsonObject, Name, Reference, Seconds, Spec


class JudgeSpec(ModelSpec):
    """A model that decides `judge` criteria."""

    name: Name | None = None
    """Its name in results. By default, the model's."""
    timeout: Seconds = 300.0
    """Seconds for one verdict, with all of its tries."""
    max_tokens: Annotated[int, Field(ge=1)] | None = None
    """The limit on one reply, reasoning included."""
    params: JsonObject = Field(default_factory=dict)
    """Added to each request's body, such as `temperature`."""

    @property
    def called(self) -> str:
        return self.name or self.model

    @model_validator(mode="after")
    def _own_name(self) -> Self:
        if self.called in (CODE, PANEL) or is_person(self.called):
            raise ValueError(f"'{self.called}' is kept for other graders. Give this judge another `name`.")
        return self


def _distinct(judges: list[JudgeSpec]) -> list[JudgeSpec]:
    names = [judge.called for judge in judges]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"two judges are called '{twice[0]}'. Give one of them another `name`.")
    return judges


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, dict) else value


Judges = Annotated[
    list[JudgeSpec],
    BeforeValidator(_listed, json_schema_input_type=JudgeSpec | list[JudgeSpec]),
    AfterValidator(_distinct),
]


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
    tools: Tools = Field(default_factory=dict)
    """Functions and built-in tools that Python agents and the tool loop may call."""
    mcp: dict[Name, McpSpec] = Field(default_factory=dict)
    """MCP servers, whose tools join the suite's."""
    user_model: ModelSpec | None = None
    """The model that plays the user, in tasks that ask for one."""
    judges: Judges = Field(default_factory=list)
    """The model that decides `judge` criteria, or several, whose majority counts."""
    sandbox: Sandboxing = Field(default_factory=SandboxSpec)
    """How commands, harnesses and the shell tool are confined."""
    keep_content: bool = True
    """False keeps only figures, verdicts and names in the book, and no prompt, answer or other content."""
    prices: dict[Name, PriceSpec] = Field(default_factory=dict)
    """By model. These come before the prices that genai-prices lists."""
    caps: CapsSpec | None = None
    """What one trial may use."""
    faults: FaultsSpec | None = None
    """Faults to inject."""
    matrix: MatrixSpec | None = None
    """Models × harnesses × efforts, each cell of which becomes a system."""
    systems: list[SystemSpec] = Field(default_factory=list)
    tasks: Annotated[list[TaskSpec], Field(min_length=1)]
    """The tasks, or the path of a CSV, JSONL or xlsx file that holds them."""


def json_schema() -> dict[str, Any]:
    schema = SuiteSpec.model_json_schema(schema_generator=_Described)
    tasks = schema["properties"]["tasks"]
    schema["properties"]["tasks"] = {
        "description": tasks.pop("description"),
        "anyOf": [tasks, {"type": "string"}],
    }
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "trialbook suite"}


class _Described(GenerateJsonSchema):
    """Describes each key by the docstring below it. pydantic's option for that would slow every start."""

    def model_schema(self, schema: ModelSchema) -> JsonSchemaValue:
        made = super().model_schema(schema)
        for name, text in _descriptions(schema["cls"]).items():
            made["properties"][name]["description"] = text
        return made


def _descriptions(model: type) -> dict[str, str]:
    found = {}
    bases = [base for base in model.__mro__ if issubclass(base, Spec)]
    for base in reversed(getattr(model, "key_sources", bases)):
        (source,) = ast.parse(inspect.getsource(base)).body
        for statements in pairwise(ast.iter_child_nodes(source)):
            match statements:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    found[name] = inspect.cleandoc(text)
    return found
