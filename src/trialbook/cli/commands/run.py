from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from trialbook.cli.flags import Json
from trialbook.cli.output import emit
from trialbook.cli.running import run_and_print, stdout_reserved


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
    max_reply_mib: Annotated[
        float | None, Option(metavar="MIB", min=0.001, help="The limit on one reply or output. [default: 32]")
    ] = None
    max_suite_mib: Annotated[
        float | None, Option(metavar="MIB", min=0.001, help="The limit on the suite file. [default: 64]")
    ] = None


def command(
    flags: RunFlags,
    suite: Annotated[Path, Argument(help="The suite's YAML file.")] = Path("suite.yaml"),
    dry: Annotated[
        bool, Option("--dry-run", help="Show the trials and their likely cost, and run none.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Run a suite, grade and store its trials, and score them.

    Example: trialbook run suite.yaml --task 'refund-*' --trials 5
    """
    given = {name: value for name, value in asdict(flags).items() if value is not None}
    if not dry:
        run_and_print(suite, as_json, ["run", str(suite)], **given)
        return
    from trialbook.api.dry_running import dry_run

    with stdout_reserved():
        result = dry_run(suite, **given)
    emit(result, as_json)
