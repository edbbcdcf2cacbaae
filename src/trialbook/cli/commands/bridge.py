from typing import Annotated

import typer

from trialbook.cli.counting import CountingFlags, SystemsFlag
from trialbook.cli.flags import Json
from trialbook.cli.output import emit
from trialbook.cli.sources import Paths, SourceFlags


def command(
    paths: Paths,
    *,
    start: Annotated[str, typer.Option("--from", metavar="SCHEME", help="The scheme to start from.")],
    end: Annotated[str, typer.Option("--to", metavar="SCHEME", help="The scheme to arrive at.")],
    via: Annotated[
        list[str] | None, typer.Option(metavar="SCHEME", help="A scheme to pass through. Can be repeated.")
    ] = None,
    system: SystemsFlag = None,
    counting: CountingFlags,
    source: SourceFlags,
    as_json: Json = False,
) -> None:
    """Walk from one scheme's number to another's, with the points that each choice adds or removes.

    Flags apply to both ends. To change one end, add to its name: --to pass@1,errors=exclude,split=hidden

    \b
    Example:
      trialbook bridge runs/first.db --from reward --to pass^3
    """
    from trialbook.api.bridge import bridge

    emit(bridge(source.load(paths), start, end, via=via or (), system=system, **counting.choices()), as_json)
