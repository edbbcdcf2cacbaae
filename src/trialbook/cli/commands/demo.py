from pathlib import Path
from typing import Annotated

from typer import Option

from trialbook.cli.flags import Json
from trialbook.cli.output import emit, show
from trialbook.cli.running import run_to_the_end
from trialbook.runner.options import RunOptions


def command(
    seed: Annotated[str, Option(metavar="TEXT", help="Another seed gives other tasks.")] = "0",
    book: Annotated[Path | None, Option(metavar="FILE", help="The book. By default under runs/.")] = None,
    resume: Annotated[bool, Option("--resume", help="Finish an interrupted demo.")] = False,
    as_json: Json = False,
) -> None:
    """Run three scripted agents on everyday errands, with no key and no network.

    It writes a book and an HTML report under runs/.

    \b
    Example:
      trialbook demo --seed 7
    """
    from trialbook.api.counting import prepare
    from trialbook.api.report import report
    from trialbook.api.top_causes import top_causes_of
    from trialbook.reporting.render.terminal import Terminal
    from trialbook.reporting.sections.demo import demo_page, next_steps
    from trialbook.starters.errands.baselines import DESCRIPTIONS
    from trialbook.starters.errands.suite import errands_suite

    suite = errands_suite(seed)
    # These agents never wait, so more at once would only slow each other.
    options = RunOptions(book=book, resume=resume, concurrency=1)
    run = run_to_the_end(suite, as_json, ["demo", "--seed", seed], options)
    page = run.book.with_name(f"{run.book.name.removesuffix('.db')}.html")
    report(run, page)
    if as_json or run.score is None:
        emit(run, as_json)
        return
    causes = top_causes_of(run, prepare(run.table, {}), 1)
    story = demo_page(run.score.scores, DESCRIPTIONS, suite["trials"], causes)
    show(Terminal([*story, next_steps(page, run.book)]))
