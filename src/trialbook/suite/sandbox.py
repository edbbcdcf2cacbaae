"""How the sandbox's settings are written."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from trialbook.records.errors import suggest
from trialbook.records.secrets import names_a_secret
from trialbook.suite.endpoints import Variable
from trialbook.suite.values import Spec, Text

Mode = Literal["auto", "required", "off"]
_MODES = ("auto", "required", "off")


class MountSpec(Spec):
    path: Annotated[str, Field(min_length=1)]
    """A file or folder: absolute, under ~, or relative to the suite. It has the same path inside."""
    writable: bool = False
    """All trials then share what is written there."""


def _mount(value: Any) -> Any:
    return {"path": value} if isinstance(value, str) else value


def _by_name(value: Any) -> Any:
    named = isinstance(value, list | tuple) and all(isinstance(name, str) for name in value)
    return dict.fromkeys(value) if named else value


def _without_keys(values: dict[str, str | None]) -> dict[str, str | None]:
    for name, value in values.items():
        if value is not None and names_a_secret(name):
            raise ValueError(f"'{name}': a key must not stand in a suite. Give its name alone: env: [{name}]")
    return values


_Values = dict[Variable, Text | None]
Mount = Annotated[MountSpec, BeforeValidator(_mount, json_schema_input_type=str | MountSpec)]
Passed = Annotated[
    _Values,
    BeforeValidator(_by_name, json_schema_input_type=list[str] | _Values),
    AfterValidator(_without_keys),
]


class SandboxSpec(Spec):
    """How commands are confined."""

    mode: Mode = "auto"
    """`auto` confines where bubblewrap works and warns elsewhere. `required` refuses to run there."""
    network: bool = False
    """Share this machine's network. Without it, only the gateway can be reached."""
    mounts: list[Mount] = Field(default_factory=list)
    """More files and folders to show, read-only unless marked."""
    env: Passed = Field(default_factory=dict)
    """The names of variables to pass on, or names with their values."""
    memory_mib: Annotated[float, Field(gt=0)] = 4096
    """For a command and all that it starts, together."""
    keep_mib: Annotated[float, Field(ge=0)] = 8
    """How much of the files that a trial made or changed is kept in the book."""


def _short(value: Any) -> Any:
    if not isinstance(value, str | bool):
        return value
    mode = {"true": "required", "false": "off"}.get(str(value).lower(), str(value))
    if mode not in _MODES:
        raise ValueError(f"'{value}' is not a mode. {suggest(mode, _MODES)}")
    return {"mode": mode}


Sandboxing = Annotated[SandboxSpec, BeforeValidator(_short, json_schema_input_type=Mode | bool | SandboxSpec)]
