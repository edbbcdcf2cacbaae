"""How a suite's tools and MCP servers are written."""

from typing import Annotated, Any

from pydantic import BeforeValidator

from trialbook.suite.values import Name, Reference, Spec, reference_name


def _tools_by_name(value: Any) -> Any:
    if not isinstance(value, list | tuple):
        return value
    if not all(isinstance(tool, str) or callable(tool) for tool in value):
        raise ValueError("list the tools as module:function, or map each tool's name to one.")
    tools = {reference_name(tool).replace(":", ".").rpartition(".")[2]: tool for tool in value}
    if len(tools) < len(value):
        raise ValueError("two tools have the same name. Map a name of your own to each.")
    return tools


Tools = Annotated[
    dict[Name, Reference],
    BeforeValidator(_tools_by_name, json_schema_input_type=dict[str, Reference] | list[Reference]),
]


class McpSpec(Spec):
    """An MCP server."""
