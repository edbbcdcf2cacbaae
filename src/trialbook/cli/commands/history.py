from trialbook.cli.counting import CountingFlags, SchemeFlag, SystemsFlag
from trialbook.cli.flags import Json
from trialbook.cli.output import emit
from trialbook.cli.sources import Paths, SourceFlags


def command(
    paths: Paths,
    *,
    scheme: SchemeFlag = None,
    system: SystemsFlag = None,
    counting: CountingFlags,
    source: SourceFlags,
    as_json: Json = False,
) -> None:
    """List runs or versions in order, each with its paired change from the one before.

    The order is that of the --system flags, else that of the paths. Within one path it is by start time, else
    by file name and row.

    \b
    Example:
      trialbook history runs
    """
    from trialbook.api.history import history

    with source.options() as reading:
        result = history(paths, scheme=scheme, system=system, reading=reading, **counting.choices())
    emit(result, as_json)
