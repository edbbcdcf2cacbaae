from typing import Annotated

import typer

from trialbook.cli.counting import ErrorsFlag, PassAtFlag, SplitFlag
from trialbook.cli.flags import Json
from trialbook.cli.output import emit
from trialbook.cli.sources import Paths, SourceFlags


def command(
    paths: Paths,
    *,
    task: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Print a trial of this task: by default the first that failed."),
    ] = None,
    system: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this system. Takes a glob.")
    ] = None,
    trial: Annotated[
        int | None, typer.Option(metavar="N", help="With --task: the trial of this number.")
    ] = None,
    top: Annotated[int, typer.Option(metavar="N", help="The length of each list.")] = 10,
    full: Annotated[bool, typer.Option("--full", help="With --task: cut no long text.")] = False,
    errors: ErrorsFlag = None,
    split: SplitFlag = None,
    pass_at: PassAtFlag = None,
    source: SourceFlags,
    as_json: Json = False,
) -> None:
    """List the hardest and flakiest tasks and the criteria most missed, or print one trial.

    \b
    Example:
      trialbook show runs --system ours --task refund-1
    """
    from trialbook.api.show import show

    with source.options() as reading:
        result = show(
            paths,
            task=task,
            system=system,
            trial=trial,
            top=top,
            full=full,
            errors=errors,
            split=split,
            pass_at=pass_at,
            reading=reading,
        )
    emit(result, as_json)
