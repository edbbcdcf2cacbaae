import sys
from dataclasses import dataclass
from typing import Annotated

import typer

from trialbook.cli.counting import CountingFlags, SchemeFlag, SystemsFlag
from trialbook.cli.flags import Json, given_in
from trialbook.cli.judging import AskFlags, JudgeFlags, ProgressLines
from trialbook.cli.output import Exit, emit, say
from trialbook.cli.sources import Paths, SourceFlags
from trialbook.reporting.translation import _


@dataclass(frozen=True)
class _Sources(SourceFlags):
    judge: Annotated[
        str | None,
        typer.Option(
            "--judge",
            metavar="NAME",
            help="With --ask, who answers: VENDOR/NAME, a book's judge, or a model at the URL given. "
            "Else the judge whose verdicts count.",
        ),
    ] = None


def command(
    paths: Paths,
    *,
    system: SystemsFlag = None,
    baseline: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The system or earlier book against which causes grew or are new."),
    ] = None,
    candidate: Annotated[
        str | None, typer.Option(metavar="NAME", help="The system to set against the baseline.")
    ] = None,
    sign: Annotated[
        list[str] | None,
        typer.Option(
            metavar="MODULE:FUNCTION", help="A sign of your own: a function of a trial. Repeatable."
        ),
    ] = None,
    top: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="The length of each list. By default 10, or 5 for each of several systems."
        ),
    ] = None,
    human_time: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN", help="The column with a person's time for a task, if not human_minutes."
        ),
    ] = None,
    scheme: SchemeFlag = None,
    asking: AskFlags,
    judge_keys: JudgeFlags,
    counting: CountingFlags,
    source: _Sources,
    as_json: Json = False,
) -> None:
    """Say why trials fail, and which tasks not to trust. Only --ask needs a model.

    \b
    Example:
      trialbook diagnose runs/first.db --system ours
    """
    from trialbook.api.diagnose import diagnose

    with source.options() as reading:
        result = diagnose(
            paths,
            system=system,
            baseline=baseline,
            candidate=candidate,
            scheme=scheme,
            signs=sign or (),
            top=top,
            human_time=human_time,
            judge=given_in(judge_keys) | ({"name": source.judge} if asking.ask and source.judge else {}),
            progress=ProgressLines(),
            reading={**reading, "judge": None} if asking.ask else reading,
            **given_in(asking),
            **counting.choices(),
        )
    emit(result, as_json)
    if not result.finished:
        say(_("The judge stopped early. Its answers are stored, and the same command goes on."))
        sys.exit(Exit.STOPPED_EARLY)
