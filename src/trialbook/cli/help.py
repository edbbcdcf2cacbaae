"""Lays `--help` out in groups, as plain text.

Typer draws groups only through rich, whose import would double the time that `--help` takes.
"""

from collections.abc import Iterable
from typing import Any

from typer.core import TyperCommand, TyperGroup

from trialbook.runner.options import LIMITS as LIMITS

#: Headings that several commands share. A flag joins one with `typer.Option(rich_help_panel=...)`.
COUNTING = "How to count"
READING = "Reading logs and tables"
OUTPUT = "Output"

#: A command's own groups come before these, in the order of their first flags.
_LAST = (COUNTING, READING, OUTPUT, LIMITS)


class GroupedCommand(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        groups: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for parameter in self.get_params(ctx):
            if row := parameter.get_help_record(ctx):
                ungrouped = "Arguments" if parameter.param_type_name == "argument" else "Options"
                groups.setdefault(getattr(parameter, "rich_help_panel", None) or ungrouped, []).append(row)
        own = [heading for heading in groups if heading not in _LAST]
        _write(formatter, ((heading, groups.get(heading, [])) for heading in (*own, *_LAST)))


class GroupedCommands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        groups: dict[str, list[tuple[str, str]]] = {}
        width = max(map(len, self.commands))
        for name, command in self.commands.items():
            heading = getattr(command, "rich_help_panel", None) or "Commands"
            groups.setdefault(heading, []).append((name.ljust(width), command.short_help or ""))
        _write(formatter, groups.items())


def _write(formatter: Any, groups: Iterable[tuple[str, list[tuple[str, str]]]]) -> None:
    for heading, rows in groups:
        if rows:
            with formatter.section(heading):
                formatter.write_dl(rows)
