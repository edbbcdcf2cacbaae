"""What the commands that run trials share: progress, signals and a clean standard output."""

import gc
import logging
import os
import shlex
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from contextvars import copy_context
from dataclasses import replace
from typing import TYPE_CHECKING

from trialbook.cli.flags import words_for
from trialbook.cli.output import Exit, emit, say, warn
from trialbook.isolation.supervisor import STOP_SIGNALS, interrupt
from trialbook.reporting.translation import _
from trialbook.runner.options import FLAGS, RunOptions

if TYPE_CHECKING:
    from pathlib import Path

    from trialbook.api.run import Run
    from trialbook.suite.loading import SuiteSource


def run_to_the_end(suite: "SuiteSource", as_json: bool, resume_with: list[str], options: RunOptions) -> "Run":
    """Returns a finished run, and otherwise exits with the command to resume it, built on `resume_with`."""
    with _collector_paused():
        from trialbook.api.run import finish_run, prepare_run
        from trialbook.reporting.progress import showing_progress
        from trialbook.runner.run import RunInterrupted

        # The libraries live until the process ends, so the collector can skip them. The user's modules are
        # imported later and are not frozen, so that their objects are still finalised at exit.
        gc.freeze()

    def resume_command(book: "Path", budget_spent: bool = False) -> str:
        kept = {name: value for name, value in options.given().items() if FLAGS[name].repeat}
        if budget_spent:
            del kept["budget"]
        return shlex.join(["trialbook", *resume_with, *words_for(kept), "--resume", "--book", str(book)])

    try:
        with stdout_reserved(), showing_progress(sys.stderr) as progress, showing_pauses():
            with _collector_paused():
                prepared = prepare_run(suite, options)
            warn(() if as_json else prepared.notices)
            with _terminating_as_interrupt():
                result = finish_run(prepared, progress)
    except RunInterrupted as interrupted:
        say(
            _(
                "Interrupted. The finished trials are stored. To go on: {command}",
                command=resume_command(interrupted.book),
            )
        )
        sys.exit(Exit.INTERRUPTED)
    if not prepared.context.imported_code:
        # With none of the user's code in this process, Python's last search for garbage finds nothing that
        # needs finalising, and it takes as long as several hundred trials.
        gc.freeze()
    if not as_json:  # The first notices were printed before the run started.
        result = replace(result, warnings=tuple(w for w in result.warnings if w not in prepared.notices))
    if not result.finished:
        emit(result, as_json)
        budget_spent = prepared.context.meters.budget.used_up
        say(
            _("The run stopped early. To go on: {command}", command=resume_command(result.book, budget_spent))
        )
        sys.exit(Exit.STOPPED_EARLY)
    return result


@contextmanager
def showing_pauses() -> Iterator[None]:
    """Says at once, and in the user's language, that a system or a judge is paused."""
    from trialbook.models.retries import pause_log

    context = copy_context()

    def show(record: logging.LogRecord) -> bool:
        context.run(warn, [vars(record)["notice"]])
        return False

    pause_log.addFilter(show)
    try:
        yield
    finally:
        pause_log.removeFilter(show)


@contextmanager
def stdout_reserved() -> Iterator[None]:
    """Sends standard output to standard error, to keep what the user's code prints out of the results."""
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
def _collector_paused() -> Iterator[None]:
    """Importing and loading make many objects and little garbage, so searching for it only costs time."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@contextmanager
def _terminating_as_interrupt() -> Iterator[None]:
    """Treats a cancelled CI job or a closed terminal as Ctrl-C. Restores SIGINT, which `&` has ignored."""
    before = {number: signal.signal(number, interrupt) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
