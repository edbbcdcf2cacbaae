"""How a suite's tools and MCP servers are written."""

from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    Field,
    ValidatorFunctionWrapHandler,
    WithJsonSchema,
    WrapValidator,
    model_validator,
)

from trialbook.records.errors import suggest
from trialbook.suite.endpoints import Environment, Headers, Url, Variable
from trialbook.suite.values import Command, Name, Reference, Spec, reference_name

BUILT_IN_TOOLS = ("calculator", "shell", "list_files", "read_file", "write_file", "edit_file")


def _built_in_or(value: Any, function: ValidatorFunctionWrapHandler) -> Any:
    if not isinstance(value, str) or ":" in value:
        return function(value)
    if value not in BUILT_IN_TOOLS:
        raise ValueError(
            f"'{value}' is not a built-in tool. {suggest(value, BUILT_IN_TOOLS)} "
            "For a function of your own, write module:function."
        )
    return str(value)


def _tools_by_name(value: Any) -> Any:
    if not isinstance(value, list | tuple):
        return value
    if not all(isinstance(tool, str) or callable(tool) for tool in value):
        raise ValueError("list the tools as module:function, or map each tool's name to one.")
    tools = {reference_name(tool).replace(":", ".").rpartition(".")[2]: tool for tool in value}
    if len(tools) < len(value):
        raise ValueError("two tools have the same name. Map a name of your own to each.")
    return tools


_Tool = Annotated[
    Reference,
    WrapValidator(_built_in_or),
    WithJsonSchema(
        {"anyOf": [{"enum": [*BUILT_IN_TOOLS]}, {"type": "string", "pattern": r"^[^:]+:[\w.]+$"}]}
    ),
]
Tools = Annotated[
    dict[Name, _Tool], BeforeValidator(_tools_by_name, json_schema_input_type=dict[str, _Tool] | list[_Tool])
]


class McpSpec(Spec):
    """An MCP server: a `command` that speaks on standard input and output, or a `url`."""

    command: Command | None = None
    """Started anew for each trial, in its work folder, which {workdir} stands for."""
    url: Url | None = None
    """A server that speaks streamable HTTP."""
    env: Environment = Field(default_factory=dict)
    """Variables to add to the command's environment."""
    headers: Headers = Field(default_factory=dict)
    key_env: Variable | None = None
    """The variable that holds the key. A command gets the variable, and a URL a Bearer token."""
    prefix: str = ""
    """Put before the name of each of this server's tools."""

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("give an MCP server either a command or a url.")
        if self.env and self.url:
            raise ValueError("'env' is for a command. Remove it, or use headers.")
        if self.headers and self.command:
            raise ValueError("'headers' are for a url. Remove them, or use env.")
        return self
