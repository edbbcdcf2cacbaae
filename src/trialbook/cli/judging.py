"""The flags and the progress lines of the commands that ask a judge."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from trialbook.cli.output import say
from trialbook.reporting.translation import _

_SECONDS_BETWEEN_LINES = 5.0


@dataclass(frozen=True)
class JudgeFlags:
    openai: Annotated[str | None, Option(metavar="URL", help="The judge's endpoint, with its /v1.")] = None
    anthropic: Annotated[str | None, Option(metavar="URL", help="The judge's endpoint, without /v1.")] = None
    model: Annotated[str | None, Option(metavar="NAME", help="The judge's model. By default its name.")] = (
        None
    )
    key_env: Annotated[str | None, Option(metavar="VARIABLE", help="Where the judge's key is.")] = None
    effort: Annotated[str | None, Option(metavar="LEVEL", help="The judge's reasoning effort.")] = None
    max_tokens: Annotated[int | None, Option(metavar="N", help="The limit on one of its replies.")] = None


@dataclass(frozen=True)
class AskFlags:
    ask: Annotated[
        list[str] | None,
        Option(
            "--ask", metavar="QUESTION", help="Have a judge answer this about each transcript. Repeatable."
        ),
    ] = None
    sample: Annotated[
        int | None, Option(metavar="N", help="Ask about this many trials, drawn at random.")
    ] = None
    seed: Annotated[int, Option(metavar="N", help="The seed of that sample.")] = 0
    save: Annotated[
        Path | None, Option(metavar="FILE", help="Keep the answers about a log here, and not beside it.")
    ] = None
    budget: Annotated[float | None, Option(metavar="USD", help="Ask no more once this much is spent.")] = None
    concurrency: Annotated[int, Option(metavar="N", help="Trials that the judge reads at once.")] = 8
    max_pause: Annotated[
        float | None, Option(metavar="SECONDS", help="How long to wait out an outage of the judge.")
    ] = None


class ProgressLines:
    def __init__(self) -> None:
        self._next = time.monotonic() + 1

    def __call__(self, done: int, planned: int) -> None:
        if time.monotonic() >= self._next:
            self._next = time.monotonic() + _SECONDS_BETWEEN_LINES
            say(_("{done:,}/{planned:,} trials", done=done, planned=planned))
