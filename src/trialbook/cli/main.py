"""The `trialbook` command: loads the commands, and turns errors into messages and exit codes."""

import gc
import importlib
import io
import os
import sys
from typing import Annotated

import typer

from trialbook.cli.commands import COMMAND_GROUPS, WITHOUT_LANGUAGE
from trialbook.cli.flags import spread_groups, with_language
from trialbook.cli.help import GroupedCommand, GroupedCommands
from trialbook.cli.output import Exit, say
from trialbook.isolation.supervisor import exit_past_hung_threads, supervise
from trialbook.records.errors import TrialbookError
from trialbook.records.version import __version__

# Python's own threshold is below what the trials in flight hold, so it would search them again and again.
_OBJECTS_BETWEEN_COLLECTIONS = 20_000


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


def build_app(wanted: str | None = None) -> typer.Typer:
    """Where `wanted` names a command, the others are not loaded."""
    app = typer.Typer(
        cls=GroupedCommands, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    app.callback()(_root)
    commands = {name: (job, line) for job, group in COMMAND_GROUPS.items() for name, line in group.items()}
    for name in [wanted] if wanted in commands else commands:
        job, line = commands[name]
        module = importlib.import_module(f"trialbook.cli.commands.{name}")
        command = spread_groups(module.command)
        app.command(name, cls=GroupedCommand, short_help=line, rich_help_panel=job)(
            command if name in WITHOUT_LANGUAGE else with_language(command)
        )
    return app


def main() -> None:
    try:
        build_app(next(iter(sys.argv[1:]), None))(prog_name="trialbook")
    except TrialbookError as error:
        say(f"error: {error}")
        sys.exit(Exit.BAD_INPUT)


def run_program() -> None:
    """`main`, in a process that is ours to tune and to end."""
    _admit_any_text()
    if sys.argv[1:2] == ["run"]:
        supervise()
    # Or numpy's import leaves a thread spinning on each further core for a tenth of a second.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        main()
    except SystemExit as ending:
        if sys.argv[1:2] != ["run"]:
            # Python's last search for garbage would visit every object of polars and numpy, for nothing.
            gc.freeze()
        exit_past_hung_threads(int(ending.code or 0))
        raise


def _admit_any_text() -> None:
    """Restarts the process in Python's UTF-8 mode if the locale is C.

    In that locale, Python can otherwise neither print nor name a file beyond ASCII.
    """
    if sys.getfilesystemencoding() == "ascii" and "utf8" not in sys._xoptions:
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding.lower() != "utf-8":
        sys.stdout.reconfigure(errors="backslashreplace")
