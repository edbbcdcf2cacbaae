"""The `trialbook` command: finds the commands, and turns errors into messages and exit codes."""

import importlib
import pkgutil
import sys
from typing import Annotated

import typer

from trialbook.cli import commands
from trialbook.cli.flags import spread_groups
from trialbook.cli.output import Exit, say
from trialbook.records.errors import TrialbookError
from trialbook.records.version import __version__


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"trialbook {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Measure how often an AI agent really finishes its tasks, and what that number means.

    Start with: trialbook demo
    """


def build_app() -> typer.Typer:
    """Each module in `commands` is a command: it has a function `command`, whose docstring is the help."""
    app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(_root)
    for found in pkgutil.iter_modules(commands.__path__):
        module = importlib.import_module(f"{commands.__name__}.{found.name}")
        app.command(found.name)(spread_groups(module.command))
    return app


def main() -> None:
    try:
        build_app()(prog_name="trialbook")
    except TrialbookError as error:
        say(f"error: {error}")
        sys.exit(Exit.BAD_INPUT)
