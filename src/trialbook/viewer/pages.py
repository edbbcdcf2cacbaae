"""What every page of the viewer has: the request as a `Visit`, and the frame around the page's content."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import numpy as np
import polars as pl
from multidict import MultiMapping

from trialbook.analysis.diagnosis.signs import sign_label
from trialbook.records.messages import Message
from trialbook.records.text import encodable
from trialbook.reporting.render.html import render
from trialbook.reporting.sections.notices import ALERT_CODES, notice_lines
from trialbook.reporting.sections.trial import outcome_word, trial_name
from trialbook.reporting.terms import FAILED_STATUSES
from trialbook.reporting.translation import _, translate
from trialbook.viewer.catalogue import Catalogue
from trialbook.viewer.filters import Filter, Selection
from trialbook.viewer.labeller import Labeller
from trialbook.viewer.library import Library

#: The pages that the header links to.
TABS = {"/": Message("Trials"), "/grid": Message("Grid"), "/causes": Message("Causes")}

#: These notices are no cause for alarm while a run goes on.
_WHILE_RUNNING = ("unfinished-run", "unjudged-trials", "trials-ahead", "missing-trials")
#: How many values a field of the filter offers.
_MOST_CHOICES = 200
#: The choices of the filter's field "Outcome".
_STATUSES = {
    "passed": Message("passed"),
    "failed": Message("failed"),
    **FAILED_STATUSES,
    "ok": Message("ran to its end"),
    "waiting": Message("waits for a judge"),
    "ungraded": Message("not graded"),
    "uncounted": Message("not counted"),
}
_FIELDS = {
    "run": Message("Run"),
    "system": Message("System"),
    "task": Message("Task"),
    "status": Message("Outcome"),
    "criterion": Message("Missed criterion"),
    "cause": Message("Cause"),
    "sign": Message("Sign"),
    "suspect": Message("Suspect tasks"),
}


class NoSuchPage(Exception):
    """Its message tells the reader why there is no such page."""


@dataclass(frozen=True, slots=True)
class Field:
    """One field of the filter. Each choice is a value, its label and its count."""

    name: str
    title: str
    chosen: str
    choices: list[tuple[str, str, int]]


@dataclass(frozen=True)
class Visit:
    """One request, and the trials as they are for all of it."""

    library: Library
    catalogue: Catalogue
    path: str
    query: MultiMapping[str]
    headers: Mapping[str, str]
    body: bytes = b""
    #: None if the viewer only reads.
    labeller: Labeller | None = None

    @cached_property
    def selection(self) -> Selection:
        wanted = Filter.of(self.query, self.library.first_run)
        return Selection(self.catalogue, self.library.index, wanted, self.query.get("sort", ""))

    def frame(self) -> pl.DataFrame:
        """The rows that get through the filter, in the list's order. `Sources` describes the columns."""
        return self.catalogue.table.rows[self.selection.places]

    def kept(self, **changes: object) -> dict[str, str]:
        """The query that keeps the filter and the order. A change to None or to no text takes a key out."""
        query = {**self.selection.wanted.given(), "sort": self.selection.sort, **changes}
        kept = {name: str(value) for name, value in query.items() if value not in (None, "")}
        if kept.setdefault("run", "") == self.library.first_run == "":
            del kept["run"]
        return kept

    def link(self, path: str = "/", /, **changes: object) -> str:
        return f"{path}?{_encoded(self.kept(**changes))}".removesuffix("?")

    def trial_link(self, *refs: str, entry: int | None = None) -> str:
        """The page of one trial or two, by their `_ref`, from which Next and Previous keep to the filter."""
        ids = "&".join(f"id={quote(ref, ':/@')}" for ref in refs)
        return f"/trials?{ids}{self._kept_after}{f'#m{entry}' if entry else ''}"

    @cached_property
    def _kept_after(self) -> str:
        return f"&{_encoded(self.kept())}".removesuffix("&")

    @cached_property
    def since(self) -> int:
        """The number of the table that the reader's page began with. Trials that arrived later are new."""
        instance, _, number = self.headers.get("X-Since", "").partition(" ")
        known = instance == self.library.instance and number.isdecimal() and len(number) < 18
        return int(number) if known else self.catalogue.table.number

    def fields(self) -> Iterator[Field]:
        """The fields that can tell some trials from others."""
        for name, title in _FIELDS.items():
            chosen = getattr(self.selection.wanted, name)
            if (
                chosen
                or len(self.catalogue.facets[name].names) > (name in ("run", "system"))
                or name == "task"
            ):
                counts = self.selection.counts(name, _MOST_CHOICES)
                choices = [(value, value_label(name, value), count) for value, count in counts.items()]
                if name == "status":
                    choices.sort(key=lambda choice: [*_STATUSES, choice[0]].index(choice[0]))
                elif name in ("criterion", "cause", "sign"):
                    choices.sort(key=lambda choice: -choice[2])
                yield Field(name, translate(title), chosen, choices)


def value_label(field: str, value: str) -> str:
    if field == "suspect":
        return _("only these")
    if field == "sign":
        return translate(sign_label(value))
    return translate(_STATUSES.get(value, value) if field == "status" else value)


def outcome(row: Mapping[str, Any]) -> tuple[str, str]:
    """The class that colours a row's outcome, and the word for it."""
    mark = "fail" if row["_mark"] == "part" else row["_mark"]
    if row["_outcome"] == "waiting" or (row["_outcome"] == "uncounted" and row["_status"] == "ok"):
        return "void", translate(_STATUSES[row["_outcome"]])
    return mark, outcome_word(row["_status"], row["_passed"])


def page(template: str, visit: Visit, name: str = "", **values: Any) -> str:
    """Fills a template of `templates/`, which extends `viewer/frame.html`."""
    library, table = visit.library, visit.catalogue.table
    states = library.states
    shown = [book for book in table.sources.books.values() if visit.selection.wanted.run in ("", book.run)]
    # The header says how far a run has come, and whether it goes on.
    alerts = [each for each in table.sources.notices if each.code in ALERT_CODES]
    if "running" in states.values() or library.first_run:
        alerts = [each for each in alerts if each.code not in _WHILE_RUNNING]
    return render(
        f"viewer/{template}",
        visit=visit,
        name=name
        or (shown[0].progress.header.name if len(shown) == 1 == len(shown + _logs(visit)) else _name(visit)),
        state=state_of(library, visit.catalogue),
        tabs={path: translate(title) for path, title in TABS.items()},
        runs=[(book, states.get(book.run, "running")) for book in shown],
        alerts=list(notice_lines(alerts)),
        notes=list(notice_lines(each for each in table.sources.notices if each not in alerts)),
        outcome=outcome,
        trial_name=trial_name,
        **values,
    )


def error_page(visit: Visit, message: str) -> str:
    return page("frame.html", visit, message=message)


def state_of(library: Library, catalogue: Catalogue) -> dict[str, Any]:
    """What a page asks for every second. It fetches itself again when `version` has changed."""
    books = catalogue.table.sources.books.values()
    # A folder is the same source when another run appears in it, and a book is not when one replaces it.
    named = [book.progress.header.id for book in books if book.path in library.wanted.paths]
    paths = [str(path.absolute()) for path in library.wanted.paths]
    changes = (library.instance, catalogue.table.number, len(catalogue.unindexed), library.states)
    return {
        "since": f"{library.instance} {catalogue.table.number}",
        "source": digest(paths, named),
        "version": digest(changes, library.reading_error, library.index_error),
    }


def new_trials(visit: Visit) -> int:
    return int(np.count_nonzero(visit.selection.mask & (visit.catalogue.table.arrived > visit.since)))


def number_in(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 18):
        raise NoSuchPage(_("'{text}' is not the number of a page or a trial.", text=text[:40]))
    return int(text)


def _logs(visit: Visit) -> list[Any]:
    """The shown runs that are no books."""
    books = {book.run for book in visit.catalogue.table.sources.books.values()}
    runs = visit.catalogue.facets["run"].names
    return [run for run in runs if run not in books and visit.selection.wanted.run in ("", run)]


def _name(visit: Visit) -> str:
    names = [encodable(Path(path).resolve().name) for path in visit.library.wanted.paths]
    return ", ".join(names[:3]) + ", …" * (len(names) > 3)


def _encoded(query: Mapping[str, str]) -> str:
    return urlencode(query, safe=":/@")


def digest(*parts: object) -> str:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=6).hexdigest()
