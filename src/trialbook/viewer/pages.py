"""The viewer's two pages: a list of trials, and one or two trials in full."""

import sqlite3
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from typing import Any
from urllib.parse import urlencode

from trialbook.book import search
from trialbook.book.database import header_of
from trialbook.book.reading import trials_in
from trialbook.book.search import PAGE, Filter, Row
from trialbook.records.trial import STATUSES
from trialbook.reporting import terms as wording
from trialbook.reporting.language import ENGLISH
from trialbook.reporting.render.html import render
from trialbook.reporting.sections.trial import Room, mark, trial_card

_ROOM = Room(text=200_000, detail=20_000, items=2_000)
#: Names that a field offers. Any other can still be typed.
_OFFERED = 1_000
_STATUSES: dict[str, str] = {
    "passed": "passed",
    "failed": "failed",
    **{str(status): wording.status(ENGLISH, status) for status in STATUSES if status != "ok"},
    "ok": "ran to its end",
    "waiting": "waits for a judge",
}


class NoSuchPage(Exception):
    """The message says why, to the reader."""


def list_page(db: sqlite3.Connection, query: Mapping[str, str]) -> str:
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
        statuses=_STATUSES,
        tasks=search.task_ids(db, _OFFERED),
        criteria=search.missed_criteria(db, _OFFERED),
        rows=search.rows(db, ids[(page - 1) * PAGE : page * PAGE]),
        found=len(ids),
        page=page,
        last=last,
        page_link=lambda number: f"/?{urlencode({**given, 'page': number})}",
    )


def trials_page(db: sqlite3.Connection, ids: Sequence[str]) -> str:
    if not 1 <= len(ids) <= 2:
        raise NoSuchPage(f"Tick one or two trials, not {len(ids)}.")
    rows = search.rows(db, [_number(each) for each in ids])
    if len(rows) < len(ids):
        raise NoSuchPage("The book has no such trial. It may have been run again since.")
    cards = [
        trial_card(ENGLISH, trial, row.passed, None, _ROOM)
        for row in rows
        for trial in trials_in(db, id=row.id)
    ]
    others = [each for each in search.matching(db, Filter(task=rows[0].task)) if each != rows[0].id]
    return _page(
        "viewer_trials.html",
        header_of(db).name,
        rows=rows,
        cards=cards,
        others=search.rows(db, others[:PAGE]),
        more=len(others) > PAGE,
    )


def error_page(message: str) -> str:
    return _page("viewer.html", "trialbook", message=message)


def _page(template: str, name: str, **values: Any) -> str:
    return render(template, name=name, say=ENGLISH, outcome=_outcome, **values)


def _outcome(row: Row) -> tuple[str, str]:
    """The mark and the word."""
    if row.waiting:
        return "void", _STATUSES["waiting"]
    word = _STATUSES[row.status] if row.status != "ok" else "passed" if row.passed else "failed"
    return mark(row.status, row.passed), word


def _number(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 18):
        raise NoSuchPage(f"'{text[:40]}' is not the number of a page or a trial.")
    return int(text)
