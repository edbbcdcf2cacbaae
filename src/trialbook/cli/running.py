"""What the commands that run trials share: progress, signals and a clean standard output."""

import gc
import os
import shlex
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

from trialbook.cli.flags import words_for
from trialbook.cli.output import Exit, emit, say, warn
from trialbook.isolation.supervisor import interrupt

if TYPE_CHECKING:
    from pathlib import Path

    from trialbook.api.run import Run
    from trialbook.suite.loading import SuiteSource

#: Limits that a resumed run has only if it is given them again.
_NOT_IN_THE_BOOK = ("budget", "concurrency", "max_reply_mib", "max_suite_mib")


def run_to_the_end(suite: "SuiteSource", as_json: bool, resume_with: list[str], **options: Any) -> "Run":
    """Prints and exits unless the run finishes. `resume_with` is the command that names the same suite."""
    from trialbook.api.run import finish_run, prepare_run
    from trialbook.reporting.progress import showing_progress
    from trialbook.runner.run import RunInterrupted

    gc.freeze()  # The libraries stay to the end, so no collection need search them.

    def resuming(book: "Path", budget_spent: bool = False) -> str:
        kept = {
            name: options.get(name) for name in _NOT_IN_THE_BOOK if not (name == "budget" and budget_spent)
        }
        return shlex.join(["trialbook", *resume_with, *words_for(kept), "--resume", "--book", str(book)])

    try:
        with stdout_reserved(), showing_progress(sys.stderr) as progress:
            prepared = prepare_run(
                suite, options.pop("book", None), options.pop("resume"), cast(Any, options)
            )
            warn(() if as_json else prepared.notices)
            with _terminating_as_interrupt():
                result = finish_run(prepared, progress)
    except RunInterrupted as interrupted:
        say(f"Interrupted. The finished trials are stored. To go on: {resuming(interrupted.book)}")
        sys.exit(Exit.INTERRUPTED)
    if not as_json:  # JSON holds them all.
        result = replace(result, warnings=result.warnings[len(prepared.notices) :])
    if not result.finished:
        emit(result, as_json)
        budget_spent = prepared.context.meters.budget.used_up
        say(f"The run stopped early. To go on: {resuming(result.book, budget_spent)}")
        sys.exit(Exit.STOPPED_EARLY)
    return result


@contextmanager
def stdout_reserved() -> Iterator[None]:
    """What the user's modules and their child processes print must not land among the results."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


@contextmanager
def _terminating_as_interrupt() -> Iterator[None]:
    """A CI job is cancelled with SIGTERM, and a shell starts background jobs with SIGINT ignored."""
    before = {number: signal.signal(number, interrupt) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
