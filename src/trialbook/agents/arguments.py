"""A tool's arguments as a model sees them: a JSON Schema, and the check of what the model then writes."""

import inspect
import json
import sys
import typing
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Annotated, Any, Protocol

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema

from trialbook.records.errors import TrialbookError
from trialbook.records.text import shorten

_MOST_FLAWS = 10


class BadArguments(Exception):
    """The message says what is wrong, for the model to read."""


@dataclass(frozen=True, slots=True)
class Checked:
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    #: Those that the model gave, as the tool gets them: "3" for an int is 3 here.
    given: dict[str, Any]


class Arguments(Protocol):
    @property
    def schema(self) -> dict[str, Any]: ...

    def check(self, written: dict[str, Any]) -> Checked:
        """Raises BadArguments."""


class _Untitled(GenerateJsonSchema):
    """A title repeats the name, and every request would pay for it."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class TypedArguments:
    """From a function's signature. A parameter without a type takes any JSON value."""

    def __init__(self, function: Callable[..., Any], signature: inspect.Signature) -> None:
        every = signature.parameters.values()
        named = [p for p in every if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        # Fields have names of our own, since pydantic keeps some, such as `schema` and `_x`, for itself.
        self._parameters = {f"p{at}": parameter for at, parameter in enumerate(named)}
        takes_more = any(p.kind is p.VAR_KEYWORD for p in every)
        try:
            types = _types_of(function, named)
            fields: dict[str, Any] = {
                key: _field(parameter, types.get(parameter.name, Any))
                for key, parameter in self._parameters.items()
            }
            config = ConfigDict(extra="allow" if takes_more else "forbid")
            self._model: type[BaseModel] = create_model("Arguments", __config__=config, **fields)
            self.schema = self._model.model_json_schema(schema_generator=_Untitled)
        except Exception as error:
            cause = str(error).partition("\n")[0].partition(". Set `")[0].rstrip(".")
            raise TrialbookError(
                f"its parameters cannot be described to a model ({cause}). "
                "Use types that JSON can hold, dataclasses or pydantic models."
            ) from error
        del self.schema["title"]

    def check(self, written: dict[str, Any]) -> Checked:
        try:
            valid = self._model.model_validate_json(json.dumps(written))
        except ValidationError as invalid:
            raise _flaws([(error["loc"], error["msg"]) for error in invalid.errors()]) from None
        args, kwargs = [], dict(valid.model_extra or {})
        for key, parameter in self._parameters.items():
            if parameter.kind is parameter.POSITIONAL_ONLY:
                args.append(getattr(valid, key))
            elif key in valid.model_fields_set or isinstance(parameter.default, FieldInfo):
                kwargs[parameter.name] = getattr(valid, key)
        given = valid.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False)
        return Checked(tuple(args), kwargs, given)


class SchemaArguments:
    """From a JSON Schema that an MCP server gave. The server checks them, being the judge of its schema."""

    def __init__(self, schema: dict[str, Any]) -> None:
        # OpenAI refuses an object without `properties`.
        self.schema = {"type": "object", "properties": {}, **schema}

    def check(self, written: dict[str, Any]) -> Checked:
        return Checked((), written, written)


def _field(parameter: inspect.Parameter, kind: Any) -> tuple[Any, Any]:
    default = ... if parameter.default is parameter.empty else parameter.default
    return Annotated[kind, Field(alias=parameter.name)], default


def _types_of(function: Callable[..., Any], parameters: list[inspect.Parameter]) -> dict[str, Any]:
    """Of these parameters alone: the type of `state` is often imported only for type checkers."""
    written = {p.name: p.annotation for p in parameters if p.annotation is not p.empty}
    inner = inspect.unwrap(getattr(function, "func", function))
    module = sys.modules.get(getattr(inner, "__module__", ""))
    names = getattr(inner, "__globals__", None) or (vars(module) if module else {})
    return typing.get_type_hints(SimpleNamespace(__annotations__=written), names, include_extras=True)


def _flaws(flaws: list[tuple[tuple[int | str, ...], str]]) -> BadArguments:
    lines = [f"{shorten('.'.join(map(str, place)), 80)}: {message}" for place, message in flaws[:_MOST_FLAWS]]
    return BadArguments(f"do not fit its parameters. {'; '.join(lines)}")
