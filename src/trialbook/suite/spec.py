"""How a suite and its judges are written, and the JSON Schema of a suite file for editors."""

import ast
import inspect
from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import ModelSchema

from trialbook.records.registry import BENCHMARKS
from trialbook.records.trial import CODE, PANEL, is_person
from trialbook.suite.criteria import AnyCriterion
from trialbook.suite.endpoints import VENDORS, ModelSpec
from trialbook.suite.matrix import MatrixSpec
from trialbook.suite.metering import CapsSpec, FaultsSpec, PriceSpec
from trialbook.suite.sandbox import Sandboxing, SandboxSpec
from trialbook.suite.systems import SystemSpec
from trialbook.suite.tasks import Solution, TaskSpec
from trialbook.suite.tools import McpSpec, Tools
from trialbook.suite.values import JsonObject, Name, Reference, Seconds, Spec
from trialbook.suite.vendors import KNOWN_VENDORS, vendor_at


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
    return [value] if isinstance(value, dict | str) else value


Judges = Annotated[
    list[JudgeSpec],
    BeforeValidator(_listed, json_schema_input_type=str | JudgeSpec | list[str | JudgeSpec]),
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
    """Functions, built-in tools, and JSON Schemas with a function that serves them."""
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
    criteria: list[AnyCriterion] = Field(default_factory=list)
    """Added to every task, after its own."""
    reference: Solution | None = Field(default=None, exclude=True)
    """An agent that solves every task that has no `reference` of its own, for `run --validate`."""
    tasks: Annotated[list[TaskSpec], Field(min_length=1)]
    """Tasks, paths of task files, and data sets: `from` with a task's keys as templates over each row."""


def own_prices(suite: SuiteSpec) -> dict[str, PriceSpec]:
    """The suite's prices by the names that requests carry, where `VENDOR/NAME` has become `NAME`."""
    called = [(system.metered_endpoint, system.model) for system in suite.systems]
    called += [(each, each.model) for each in (*suite.judges, suite.user_model) if each]
    # If a model is really called `openai/x`, as at OpenRouter, a price under that name is its own.
    unused = suite.prices.keys() - {model for _, model in called}
    short = {f"{vendor_at(at.url)}/{model}": model for at, model in called if at and model}
    return {**{short[name]: suite.prices[name] for name in unused & short.keys()}, **suite.prices}


def json_schema() -> dict[str, Any]:
    schema = SuiteSpec.model_json_schema(schema_generator=_Described)
    tasks = schema["properties"]["tasks"]
    path = {"type": "string"}
    files = {
        "description": "A path, a glob, or a list of them.",
        "anyOf": [path, {"type": "array", "items": path}],
    }
    # A template may stand for a value of any type, so only the keys are known.
    keys = {
        key: {"description": each.get("description", "")}
        for key, each in schema["$defs"]["TaskSpec"]["properties"].items()
    }
    data_set = {
        "type": "object",
        "properties": {"from": files, **keys},
        "required": ["from"],
        "additionalProperties": False,
    }
    schema["$defs"]["DataSet"] = data_set
    sources = [path, {"$ref": "#/$defs/DataSet"}]
    tasks["items"] = {"anyOf": [tasks["items"], *sources]}
    benchmarks = [{"type": "object", "required": [key]} for key in BENCHMARKS]
    forms = [tasks, *sources, *benchmarks]
    schema["properties"]["tasks"] = {"description": tasks.pop("description"), "anyOf": forms}
    # The short form `VENDOR/NAME` stands for a model's endpoint, and for a system's name and agent.
    schema["properties"]["user_model"]["anyOf"].append({"type": "string"})
    loop = schema["$defs"]["LoopAgentSpec"]["properties"]
    settings = {key: setting for key, setting in loop.items() if key not in VENDORS}
    system = schema["$defs"]["SystemSpec"]
    system["anyOf"] = [{"required": system.pop("required")}, {"required": ["model"]}]
    system["properties"]["agent"]["anyOf"] = [
        {"oneOf": system["properties"]["agent"].pop("oneOf")},
        {"type": "object", "properties": settings, "additionalProperties": False},
    ]
    system["properties"]["endpoint"]["anyOf"].append({"enum": list(KNOWN_VENDORS)})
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
