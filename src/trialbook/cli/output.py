"""Results go to standard output; notices and errors go to standard error."""

import json
import sys
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import Any, Protocol

from trialbook.records.messages import Notice
from trialbook.records.text import printable
from trialbook.reporting.sections.notices import notice_text
from trialbook.reporting.translation import _

#: Wide enough that no table is folded in a pipe or a log.
_PIPE_WIDTH = 160


class Exit(IntEnum):
    CHECK_FAILED = 1
    BAD_INPUT = 2
    STOPPED_EARLY = 3
    INTERRUPTED = 130


class Result(Protocol):
    """What a command prints."""

    @property
    def notes(self) -> Sequence[Notice]: ...

    def to_dict(self) -> dict[str, Any]: ...

    def __rich__(self) -> Any: ...


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def warn(notices: Iterable[Notice]) -> None:
    for notice in notices:
        say(_("note: {notice}", notice=notice_text(notice)))


def emit(result: Result, as_json: bool) -> None:
    warn(result.notes)
    if as_json:
        print(json.dumps(result.to_dict(), indent=2, allow_nan=False))
    else:
        show(result)


def show(renderable: Any) -> None:
    from rich.console import Console

    width = None if sys.stdout.isatty() else _PIPE_WIDTH
    Console(width=width, markup=False, emoji=False, highlight=False).print(renderable)
