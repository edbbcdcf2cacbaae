from pathlib import Path
from typing import Annotated

import typer

from trialbook.cli.counting import CountingFlags, SchemeFlag, SystemsFlag
from trialbook.cli.output import say, warn
from trialbook.cli.sources import Paths, SourceFlags
from trialbook.reporting.translation import _


def command(
    paths: Paths,
    *,
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="FILE", help="A .html page, a .md summary, or - to print the summary."
        ),
    ] = Path("report.html"),
    title: Annotated[
        str | None, typer.Option(metavar="TEXT", help="By default the name of the suite or the file.")
    ] = None,
    about: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="YAML with what the trials cannot tell, as a suite's `about`."),
    ] = None,
    scheme: SchemeFlag = None,
    system: SystemsFlag = None,
    counting: CountingFlags,
    source: SourceFlags,
) -> None:
    """Write one page that says how good each system is, how sure that is, its cost, and what to distrust.

    The page loads nothing from the network, so it can be mailed or kept as it is.

    \b
    Example:
      trialbook report runs/first.db -o report.html
    """
    from trialbook.api.report import report

    to_screen = str(output) == "-"
    with source.options() as reading:
        made = report(
            paths,
            None if to_screen else output,
            title=title,
            about=about,
            scheme=scheme,
            system=system,
            reading=reading,
            **counting.choices(),
        )
    warn(made.warnings)
    if to_screen:
        print(made.to_markdown(), end="")
    else:
        say(_("Wrote {path}", path=output))
