from typing import Annotated

import typer

from trialbook.cli.counting import CountingFlags, SchemeFlag, SystemsFlag, share
from trialbook.cli.flags import Json
from trialbook.cli.output import emit
from trialbook.cli.sources import Paths, SourceFlags
from trialbook.records.errors import TrialbookError


def command(
    paths: Paths,
    *,
    reference: Annotated[
        str | None,
        typer.Option(
            metavar="JUDGE",
            help="Whose verdicts are right. With a glob, their majority. By default `human`: all people.",
        ),
    ] = None,
    family: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=FAMILY",
            help="The family of a judge, system or model: ours=anthropic. Takes a glob, and can be repeated.",
        ),
    ] = None,
    width: Annotated[
        float,
        typer.Option(
            parser=share, metavar="SHARE", help="Count the labels for a corrected interval this wide."
        ),
    ] = 0.1,
    scheme: SchemeFlag = None,
    system: SystemsFlag = None,
    counting: CountingFlags,
    source: SourceFlags,
    as_json: Json = False,
) -> None:
    """Audit judges: agreement with people, a judge swap, self-preference, and corrected scores.

    \b
    Example:
      trialbook judges runs/first.db --scheme reward --width 8%
    """
    from trialbook.api.judges import judges

    with source.options() as reading:
        found = judges(
            paths,
            reference=reference,
            scheme=scheme,
            system=system,
            families=_families(family or []),
            width=width,
            reading=reading,
            **counting.choices(),
        )
    emit(found, as_json)


def _families(given: list[str]) -> dict[str, str]:
    for pair in given:
        if "=" not in pair:
            raise TrialbookError(
                f"--family {pair}: write it as NAME=FAMILY, such as --family ours=anthropic."
            )
    return {name: family for name, _, family in (pair.rpartition("=") for pair in given)}
