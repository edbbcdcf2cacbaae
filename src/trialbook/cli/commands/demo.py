from pathlib import Path
from typing import Annotated

from typer import Option

from trialbook.cli.flags import Json
from trialbook.cli.running import run_and_print


def command(
    seed: Annotated[int, Option(metavar="N", help="Another seed gives other tasks.")] = 0,
    book: Annotated[Path | None, Option(metavar="FILE", help="The book. By default under runs/.")] = None,
    resume: Annotated[bool, Option("--resume", help="Finish an interrupted demo.")] = False,
    as_json: Json = False,
) -> None:
    """Run three scripted agents on everyday errands, with no key and no network.

    Example: trialbook demo --seed 7
    """
    from trialbook.starters.errands.suite import errands_suite

    run_and_print(errands_suite(seed), as_json, ["demo", "--seed", str(seed)], book=book, resume=resume)
