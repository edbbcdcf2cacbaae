import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from trialbook.cli.counting import share
from trialbook.cli.flags import Json, as_words, given_in
from trialbook.cli.output import emit, say
from trialbook.cli.ready_made import ReadyMadeFlags
from trialbook.cli.running import run_to_the_end, stdout_reserved
from trialbook.cli.workers import WorkerFlags


@dataclass(frozen=True)
class RunFlags:
    book: Annotated[
        Path | None, Option(metavar="FILE", help="The book to write or resume. By default under runs/.")
    ] = None
    resume: Annotated[bool, Option("--resume", help="Finish --book, or this suite's latest book.")] = False
    retry_errors: Annotated[
        bool, Option("--retry-errors", help="With --resume, run infrastructure and grader errors again.")
    ] = False
    task: Annotated[
        list[str] | None, Option(metavar="GLOB", help="Only tasks whose id matches. Repeatable.")
    ] = None
    system: Annotated[list[str] | None, Option(metavar="NAME", help="Only this system. Repeatable.")] = None
    limit: Annotated[int | None, Option(metavar="N", help="Only the first N tasks.")] = None
    trials: Annotated[int | None, Option(metavar="N", help="Attempts at each task.")] = None
    only_failed: Annotated[
        Path | None, Option(metavar="BOOK", help="Only tasks that failed in this book: a biased subset.")
    ] = None
    concurrency: Annotated[int | None, Option(metavar="N", help="Trials in flight at once.")] = None
    budget: Annotated[
        float | None, Option(metavar="USD", help="Start no model call once the whole run has cost this much.")
    ] = None
    until: Annotated[
        str | None,
        Option(
            metavar="RULE",
            help="Draw tasks at random and stop early: `decided` once one of two systems wins, or "
            "`width=0.05` once every score's interval is that narrow. `end` runs the rest of such a book.",
        ),
    ] = None
    margin: Annotated[
        float | None,
        Option(
            parser=share, metavar="X", help="With --until decided: also stop once a larger gap is ruled out."
        ),
    ] = None
    draw_seed: Annotated[
        int | None, Option(metavar="N", help="With --until: the seed of the draw. By default a new one.")
    ] = None
    max_reply_mib: Annotated[
        float | None, Option(metavar="MIB", min=0.001, help="The limit on one reply or output. [default: 32]")
    ] = None
    max_suite_mib: Annotated[
        float | None, Option(metavar="MIB", min=0.001, help="The limit on the suite file. [default: 64]")
    ] = None


def command(
    flags: RunFlags,
    ready_made: ReadyMadeFlags,
    worker_flags: WorkerFlags,
    suite: Annotated[
        str,
        Argument(
            metavar="SUITE",
            help="A YAML file, a folder of Harbor tasks, or starter:errands, starter:engineering or "
            "starter:professional.",
        ),
    ] = "suite.yaml",
    dry: Annotated[
        bool, Option("--dry-run", help="Show the trials and their likely cost, and run none.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Run a suite, grade and store its trials, and score them.

    \b
    Examples:
      trialbook run suite.yaml --task 'refund-*' --trials 5
      trialbook run suite.yaml --until decided --margin 3%
      trialbook run starter:engineering --agent my_agent:solve
      trialbook run suite.yaml --workers 4
    """
    given = given_in(flags)
    source = ready_made.suite(suite)
    if dry:
        from trialbook.api.dry_run import dry_run

        with stdout_reserved():
            foreseen = dry_run(source, **given)
        emit(foreseen, as_json)
        return
    again = ["run", suite, *as_words(ready_made), *as_words(worker_flags)]
    run = run_to_the_end(source, as_json, again, **given, **given_in(worker_flags))
    emit(run, as_json)
    say(f"To see where it fails: {shlex.join(['trialbook', 'show', str(run.book)])}")
