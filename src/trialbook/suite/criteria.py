"""How a criterion is written: one check, what it looks at, and what it is worth."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from trialbook.suite.json_paths import JsonPath
from trialbook.suite.values import (
    Bare,
    Command,
    Json,
    JsonObject,
    Name,
    Pattern,
    Reference,
    Spec,
    Text,
    WorkPath,
)

#: These look at the answer, or at what `file` and `json_path` pick.
VALUE_CHECKS = (
    *("equals", "not_equals", "contains", "not_contains", "matches", "not_matches"),
    *("number", "json_schema"),
)
STEP_CHECKS = ("called", "not_called", "steps")
CHECKS = (*VALUE_CHECKS, *STEP_CHECKS, "command", "python", "plugin", "judge")

_GOES_WITH = {
    "file": (*VALUE_CHECKS, "exists", "judge"),
    "sees": ("judge",),
    "json_path": (*VALUE_CHECKS, "exists"),
    "ignore_case": VALUE_CHECKS[:6],
    "tolerance": ("number",),
    "relative_tolerance": ("number",),
    "exit_code": ("command",),
    "args": ("python", "plugin"),
}


class ExpectedStep(Spec):
    tool: Name
    """The tool or action."""
    args: JsonObject = Field(default_factory=dict)
    """Arguments that the call must have. It may have others."""


def _named_step(value: Any) -> Any:
    return {"tool": value} if isinstance(value, str) else value


StepMatch = Annotated[ExpectedStep, BeforeValidator(_named_step, json_schema_input_type=str | ExpectedStep)]
Seen = Annotated[
    list[Literal["steps", "files"]],
    BeforeValidator(
        lambda value: [value] if isinstance(value, str) else value,
        json_schema_input_type=Literal["steps", "files"] | list[Literal["steps", "files"]],
    ),
]


class CriterionSpec(Spec):
    """One checkable requirement."""

    id: Name | None = None
    """Its name in results. By default, the name of its check."""
    weight: float = 1.0
    """Its share of the reward. A negative weight is a penalty, incurred when the check is met."""
    gate: bool = False
    """Whether the trial is spoilt without it."""

    file: WorkPath | None = None
    """Check this file in the work folder, and not the answer. Alone: the file exists."""
    json_path: JsonPath | None = None
    """Read the answer or file as JSON, and check the value at this path. Alone: the path exists."""

    equals: Json = None
    """Equal after trimming. With `json_path`, an equal JSON value."""
    not_equals: Json = None
    contains: Annotated[Text, Field(min_length=1)] | None = None
    not_contains: Annotated[Text, Field(min_length=1)] | None = None
    matches: Pattern | None = None
    """A Python regular expression, found anywhere."""
    not_matches: Pattern | None = None
    ignore_case: bool = False
    number: float | None = None
    """The last number in the text is this one, within the tolerance."""
    tolerance: Annotated[float, Field(ge=0)] = 0.0
    relative_tolerance: Annotated[float, Field(ge=0)] = 0.0
    """A share of `number`. The larger of the two tolerances applies."""
    json_schema: Json = None
    """A JSON Schema, or the path of a file that holds one."""

    called: StepMatch | None = None
    """The agent called this tool without an error."""
    not_called: StepMatch | None = None
    """The agent never tried this tool."""
    steps: Annotated[list[StepMatch], Field(min_length=1)] | None = None
    """These steps came in this order. They are also what multi-step accuracy is measured against."""

    command: Command | None = None
    """Runs in the work folder with the answer on standard input."""
    exit_code: int = 0
    python: Reference | None = None
    """A function that returns a bool, or a mapping with `met`, `reason`, `objective` and `bound`."""
    plugin: Name | None = None
    """A check that an installed package provides."""
    args: JsonObject = Field(default_factory=dict)
    """Keyword arguments for `python` or `plugin`."""

    judge: Text | None = None
    """A statement about the trial, which the suite's `judges` find true or false."""
    sees: Seen = Field(default_factory=list)
    """What a judge is shown beside the prompt and the answer. `file` shows one file."""

    @property
    def check(self) -> str:
        return next(iter(self._checks()), "exists")

    def _checks(self) -> list[str]:
        given = self.model_fields_set
        return [name for name in CHECKS if name in given and getattr(self, name) is not None]

    @model_validator(mode="before")
    @classmethod
    def _keep_text(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        stated = data.get("judge", "a statement")
        if isinstance(stated, dict | Bare) or (isinstance(stated, str) and not stated.strip()):
            raise ValueError(
                "'judge' takes a statement, such as: The reply apologises. The model goes under the suite's "
                "`judges`."
            )
        if empty := [name for name in CHECKS if name in data and data[name] is None]:
            raise ValueError(f"'{empty[0]}' has no value. Give one; for the text null, write \"null\".")
        if "json_path" in data:
            return data
        typed = {name: data[name] for name in ("equals", "not_equals") if name in data}
        if any(isinstance(value, dict | list) for value in typed.values()):
            return {**data, "json_path": "$"}
        return {**data, **{name: str(value) for name, value in typed.items() if isinstance(value, Bare)}}

    @model_validator(mode="after")
    def _one_check(self) -> Self:
        checks = self._checks()
        if len(checks) > 1:
            raise ValueError(f"this criterion has the checks {' and '.join(checks)}. Give each its own.")
        if not checks and self.file is None and self.json_path is None:
            raise ValueError(f"this criterion checks nothing. Add one of: {', '.join(CHECKS)}, file.")
        for name in sorted(self.model_fields_set & _GOES_WITH.keys()):
            if self.check not in _GOES_WITH[name]:
                raise ValueError(f"'{name}' has no effect on '{self.check}'. Remove it.")
        if self.gate and self.weight < 0:
            raise ValueError("a gate must hold, so it cannot be a penalty. Negate the check, or drop `gate`.")
        return self
