"""The viewer's two pages: a list of trials, and one or two trials in full."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from typing import Any
from urllib.parse import urlencode

from trialbook.book import search
from trialbook.book.database import Database, header_of
from trialbook.book.no_content import no_content_notice
from trialbook.book.reading import trials_in
from trialbook.book.search import PAGE, Filter, Row
from trialbook.records.messages import Message
from trialbook.reporting.render.html import render
from trialbook.reporting.sections.trial import IN_VIEWER, outcome_mark, outcome_word, trial_card, trial_name
from trialbook.reporting.terms import FAILED_STATUSES
from trialbook.reporting.translation import _, translate

#: How many names a field of the filter suggests. Any other name can still be typed.
_MOST_SUGGESTIONS = 1_000
#: The choices of the filter's field "Status".
_STATUSES = {
    "passed": Message("passed"),
    "failed": Message("failed"),
    **FAILED_STATUSES,
    "ok": Message("ran to its end"),
    "waiting": Message("waits for a judge"),
}


class NoSuchPage(Exception):
    """Its message tells the reader why there is no such page."""


def list_page(db: Database, query: Mapping[str, str]) -> str:
    wanted = Filter(**{field.name: query.get(field.name, "")[:2_000] for field in fields(Filter)})
    ids = search.matching(db, wanted)
    last = max(-(-len(ids) // PAGE), 1)
    page = min(max(_number(query.get("page", "1")), 1), last)
    given = {name: value for name, value in asdict(wanted).items() if value}
    header = header_of(db)
    return _page(
        "viewer_list.html",
        header.name,
        progress=search.progress(db, header.trials),
        wanted=wanted,
        filtered=bool(given),
        statuses={value: translate(word) for value, word in _STATUSES.items()},
        tasks=search.task_ids(db, _MOST_SUGGESTIONS),
        criteria=search.missed_criteria(db, _MOST_SUGGESTIONS),
        rows=search.rows(db, ids[(page - 1) * PAGE : page * PAGE]),
        found=len(ids),
        page=page,
        last=last,
        page_link=lambda number: f"/?{urlencode({**given, 'page': number})}",
    )


def trials_page(db: Database, ids: Sequence[str]) -> str:
    if not 1 <= len(ids) <= 2:
        raise NoSuchPage(_("Tick one or two trials, not {count}.", count=len(ids)))
    rows = search.rows(db, [_number(each) for each in ids])
    if len(rows) < len(ids):
        raise NoSuchPage(_("The book has no such trial. It may have been run again since."))
    cards = [
        trial_card(trial, bool(row.passed), None, IN_VIEWER)
        for row in rows
        for trial in trials_in(db, id=row.id)
    ]
    others = [each for each in search.matching(db, Filter(task=rows[0].task)) if each != rows[0].id]
    header = header_of(db)
    return _page(
        "viewer_trials.html",
        header.name,
        rows=rows,
        cards=cards,
        note=None if header.keeps_content else translate(no_content_notice(header).message),
        others=search.rows(db, others[:PAGE]),
        more=len(others) > PAGE,
    )


def error_page(message: str) -> str:
    return _page("viewer.html", "trialbook", message=message)


def _page(template: str, name: str, **values: Any) -> str:
    return render(template, name=name, trial_name=trial_name, outcome=_outcome, **values)


def _outcome(row: Row) -> tuple[str, str]:
    """The class that colours the trial's outcome, and the word for it."""
    if row.waiting:
        return "void", translate(_STATUSES["waiting"])
    return outcome_mark(row.status, row.passed), outcome_word(row.status, bool(row.passed))


def _number(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 18):
        raise NoSuchPage(_("'{text}' is not the number of a page or a trial.", text=text[:40]))
    return int(text)
