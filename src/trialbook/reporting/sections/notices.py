"""Shows notices in the current language, one by one or as the report's alerts and notes."""

import os
from collections.abc import Iterable, Iterator, Sequence

from trialbook.records.messages import Message, Notice
from trialbook.records.text import shorten
from trialbook.reporting.translation import ENGLISH, _, current_language, ngettext, translate

#: A reader would misread the figures without these notices, so a report shows them above its verdict.
ALERT_CODES = (
    "unfinished-run",
    "validation",
    "crashes",
    "biased-subset",
    "task-subset",
    "selected",
    "task-sample",
    "baseline-lacks-tasks",
    "missing-trials",
    "skipped-file",
    "code-changed",
    "labels-only",
    "stopped-early",
    "trials-ahead",
    "unjudged-trials",
)

_MOST_OF_A_KIND = 6
_LONGEST = 600

#: What the notices that a book stores mean. An older book holds them only as English text, which no
#: catalogue has, so another language gives this meaning and then quotes the text.
_STORED = {
    "biased-subset": Message(
        "This run holds only tasks that failed before. Its figures are not the suite's score."
    ),
    "code-changed": Message("The code changed during the run, so its trials come from several versions."),
    "loop-blocked": Message("An agent held up other trials, so the measured times may be too high."),
    "not-graded-again": Message("Some criteria could not be graded again with the corrected rubric."),
    "process-crashed": Message(
        "The process crashed during the run. The trial that caused it counts as failed, and the others "
        "that were running started over."
    ),
    "run-suspended": Message("The run was suspended for a while, so the measured times may be too high."),
    "task-subset": Message("This run covers only some of the tasks. Its figures are not the suite's score."),
    "unfinished-grading": Message(
        "Grading with a corrected rubric is unfinished, so the trials are under two rubrics."
    ),
    "worker-crashed": Message(
        "A worker crashed, and its trials started over. If an agent caused that, its score is too high."
    ),
}


def notice_text(notice: Notice) -> str:
    text = translate(notice.message)
    if current_language() == ENGLISH or text != notice.message or notice.code not in _STORED:
        return text
    return _("{meaning} As recorded: “{text}”", meaning=_STORED[notice.code], text=notice.message)


def notice_lines(notices: Iterable[Notice], hidden_folders: Sequence[str] = ()) -> Iterator[str]:
    """The first few notices of each kind, for a report. Paths lose any of the `hidden_folders`."""
    by_code: dict[str, list[Notice]] = {}
    for notice in notices:
        by_code.setdefault(notice.code, []).append(notice)
    for alike in by_code.values():
        for text in map(notice_text, alike[:_MOST_OF_A_KIND]):
            yield shorten(without_folders(text, hidden_folders), _LONGEST)
        if rest := len(alike[_MOST_OF_A_KIND:]):
            yield ngettext(
                "{count:,} more notice of this kind is left out.",
                "{count:,} more notices of this kind are left out.",
                count=rest,
            )


def without_folders(text: str, folders: Sequence[str]) -> str:
    for folder in folders:
        text = text.replace(f"{folder}{os.sep}", "")
    return text
