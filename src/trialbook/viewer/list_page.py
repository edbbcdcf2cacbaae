"""The list of the trials that get through the filter."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from trialbook.analysis.diagnosis.causes import UNEXPLAINED
from trialbook.records.trial import Verdict
from trialbook.reporting.translation import translate
from trialbook.viewer.pages import Visit, new_trials, number_in, page
from trialbook.viewer.passages import PLACES, Excerpt, excerpts

PAGE = 100


@dataclass(frozen=True, slots=True)
class Line:
    row: Mapping[str, Any]
    link: str
    why: str
    #: Each with the name of its place, and its link.
    excerpts: list[tuple[str, str, Excerpt]]


def list_page(visit: Visit) -> str:
    found, table = visit.selection.places, visit.catalogue.table
    last = max(-(-len(found) // PAGE), 1)
    number = min(max(number_in(visit.query.get("page", "1")), 1), last)
    places = found[(number - 1) * PAGE : number * PAGE]
    return page(
        "list.html",
        visit,
        lines=[_line(visit, int(at), row) for at, row in zip(places, table.rows_at(places), strict=True)],
        found=len(found),
        new=new_trials(visit),
        systems=_systems(visit),
        page=number,
        last=last,
    )


def _line(visit: Visit, place: int, row: Mapping[str, Any]) -> Line:
    indexed, words, ref = visit.catalogue.indexed[place], visit.selection.words, row["_ref"]
    found = excerpts(visit.library.index.passages(indexed.document), words) if words and indexed else []
    # With a sign in the filter, the link leads to where the trial shows it.
    entry = visit.catalogue.signs(place).get(visit.selection.wanted.sign)
    return Line(
        row,
        visit.trial_link(ref, entry=entry),
        _why(row, visit.catalogue.cause(place)),
        [(translate(PLACES[each.place]), visit.trial_link(ref, entry=each.entry), each) for each in found],
    )


def _why(row: Mapping[str, Any], cause: str | None) -> str:
    if row["error"] or row["_outcome"] != "failed":
        return str(row["error"] or "")
    if cause:
        return "" if cause in UNEXPLAINED else translate(cause)
    verdicts = (
        Verdict(
            each["id"], each["met"], 1.0 if each["weight"] is None else each["weight"], bool(each["gate"])
        )
        for each in row["criteria"] or ()
    )
    return ", ".join(verdict.criterion or "?" for verdict in verdicts if verdict.spoils_pass)


def _systems(visit: Visit) -> list[tuple[str, int, int]]:
    """Each system of the chosen run, with how many of its trials passed and how many count."""
    totals: dict[str, tuple[int, int]] = {}
    for run, system, passed, count in visit.catalogue.table.passes:
        if visit.selection.wanted.run in ("", run):
            before = totals.get(system, (0, 0))
            totals[system] = before[0] + passed, before[1] + count
    return [(system, *counts) for system, counts in totals.items()]


def finished(visit: Visit) -> int:
    """How many of the filter's trials have finished, and wait for no judge."""
    waiting = visit.catalogue.facets["status"].having("waiting", visit.catalogue.size)
    return int((visit.selection.mask & ~waiting).sum())
