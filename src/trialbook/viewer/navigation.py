"""Finds the trials that a link names, and the way from them to the trials around them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from trialbook.analysis.diagnosis.causes import UNEXPLAINED
from trialbook.book.no_content import no_content_notice
from trialbook.records.trial import Trial
from trialbook.reporting.translation import _, translate
from trialbook.viewer.filters import as_sent
from trialbook.viewer.library import Library
from trialbook.viewer.list_page import PAGE
from trialbook.viewer.pages import NoSuchPage, Visit, number_in, value_label

#: The most trials of the same task that a trial's page offers.
_MOST_OTHERS = 100


@dataclass(frozen=True, slots=True)
class Opened:
    """One or two trials that a link names."""

    #: `Sources` describes their columns.
    rows: list[dict[str, Any]]
    #: It is empty if the reader's page already shows the trials as they are, so that only the rest is sent.
    trials: list[Trial]
    #: It changes whenever the trials do.
    stamp: str
    #: What a reader of these trials must know.
    notes: list[str]
    #: Other trials of the first one's task, and whether there are still more.
    others: list[dict[str, Any]]
    more_others: bool
    #: The first one's cause and signs: each one's label, and the link to all trials that have it.
    alike: list[tuple[str, str]]
    #: The links to the trials before and after the first within the filter, and to its page of the list.
    previous: str | None
    next: str | None
    listed: str
    #: Its number among the trials of the filter, or None if it does not get through.
    number: int | None


def opened(visit: Visit) -> Opened:
    ids, table, selection = visit.query.getall("id", []), visit.catalogue.table, visit.selection
    if not 1 <= len(ids) <= 2:
        raise NoSuchPage(_("Tick one or two trials, not {count}.", count=len(ids)))
    places = [place_of(visit, each) for each in ids]
    rows = table.rows_at(places)
    stamp = " ".join(str(row["_version"]) for row in rows)
    shown = visit.headers.get("X-Stamp") == stamp
    trials = [] if shown else whole_trials(visit.library, [row["_ref"] for row in rows])
    same_task = np.flatnonzero(visit.catalogue.facets["task"].having(rows[0]["task"], visit.catalogue.size))
    others = same_task[same_task != places[0]]
    previous, following, before = selection.neighbours(places[0])
    books = (table.sources.books.get(origin) for origin in {row["_origin"] for row in rows})
    headers = [book.progress.header for book in books if book]
    return Opened(
        rows,
        trials,
        stamp,
        [translate(no_content_notice(header).message) for header in headers if not header.keeps_content],
        table.rows_at(others[:_MOST_OTHERS]),
        len(others) > _MOST_OTHERS,
        _alike(visit, places[0]),
        *_links(visit, [previous, following]),
        visit.link(page=before // PAGE + 1 if before >= PAGE else None),
        before + 1 if selection.mask[places[0]] else None,
    )


def whole_trials(library: Library, refs: Sequence[str]) -> list[Trial]:
    """Raises if a book has dropped one of them since it was read."""
    found = [trial for trial in library.trials(refs) if trial]
    if len(found) < len(refs):
        raise NoSuchPage(_("The book has no such trial. It may have been run again since."))
    return found


def place_of(visit: Visit, ref: str) -> int:
    """The place in the catalogue of the trial with this `_ref`, or with this id in its book."""
    table = visit.catalogue.table
    if ref in table.places:
        return table.places[ref]
    if "\\" in ref and (sent := [at for each, at in table.places.items() if as_sent(each) == ref]):
        return sent[0]
    if ":" not in ref:
        return _by_number(visit, number_in(ref))
    run = ref.partition(":")[0]
    if any(book.progress.header.id.startswith(run) for book in table.sources.books.values()) or (
        table.rows["_ref"].str.starts_with(f"{run}:").any()
    ):
        raise NoSuchPage(_("This run has no such trial, or the viewer's flags leave it out."))
    raise NoSuchPage(_("This link is to a trial of another run, which this viewer does not show."))


def _by_number(visit: Visit, number: int) -> int:
    """A number is a trial's id in the book that the list starts with. Else it counts the rows."""
    table, run = visit.catalogue.table, visit.library.first_run
    if run or (table.sources.books and len(visit.catalogue.facets["run"].names) == 1):
        found = table.rows.select(
            pl.arg_where((pl.col("_id") == number) & ((pl.col("_run") == run) | (not run)))
        )
        if found.height:
            return int(found.item(0, 0))
    elif 1 <= number <= visit.catalogue.size:
        return number - 1
    raise NoSuchPage(_("The book has no such trial. It may have been run again since."))


def _alike(visit: Visit, place: int) -> list[tuple[str, str]]:
    cause, signs = visit.catalogue.cause(place), visit.catalogue.signs(place)
    values = [("cause", cause)] if cause and cause not in UNEXPLAINED else []
    rest = {name: None for name in visit.selection.wanted.given() if name != "run"}
    return [
        (value_label(field, value), visit.link(**{**rest, field: value}))
        for field, value in [*values, *(("sign", sign) for sign in signs)]
    ]


def _links(visit: Visit, places: Sequence[int | None]) -> tuple[str | None, str | None]:
    refs = visit.catalogue.table.rows["_ref"]
    first, second = (None if at is None else visit.trial_link(refs[at]) for at in places)
    return first, second
