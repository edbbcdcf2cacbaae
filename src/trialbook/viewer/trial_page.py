"""One trial in full, or two side by side, and the whole texts and files that those pages link to."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import urlencode

from aiohttp import web

from trialbook.records.search_words import words_of
from trialbook.records.trial import Trial
from trialbook.reporting.render.transcript.side_by_side import side_by_side
from trialbook.reporting.render.transcript.texts import Text
from trialbook.reporting.render.transcript.view import TrialView
from trialbook.reporting.sections.trial import trial_facts
from trialbook.reporting.translation import _
from trialbook.viewer.label_form import picked_form
from trialbook.viewer.library import Library
from trialbook.viewer.navigation import opened, place_of, whole_trials
from trialbook.viewer.pages import NoSuchPage, Visit, page


def trial_page(visit: Visit) -> str:
    found = opened(visit)
    shown = list(zip(found.trials, found.rows, ("", "b-"), strict=False))
    return page(
        "trials.html",
        visit,
        opened=found,
        views=[view_of(visit, *each) for each in shown],
        facts=[list(trial_facts(trial, row["_reward"])) for trial, row, _prefix in shown],
        side_by_side=side_by_side,
        form=picked_form(visit, *shown[0][:2]) if len(shown) == 1 else None,
    )


def view_of(visit: Visit, trial: Trial, row: Mapping[str, Any], prefix: str = "") -> TrialView:
    return TrialView(
        replace(trial, status=row["_status"]),
        failed=row["_passed"] is False,
        annotations=trial.annotations,
        signs=visit.catalogue.signs(visit.catalogue.table.places[row["_ref"]]),
        words=words_of(visit.selection.wanted.search),
        link=lambda key: f"/part?{urlencode({'id': row['_ref'], 'key': key}, safe=':/@')}",
        prefix=prefix,
    )


def part(visit: Visit) -> web.Response:
    [row] = visit.catalogue.table.rows_at([place_of(visit, visit.query.get("id", ""))])
    return recorded_part(visit, _recorded(visit.library, row["_ref"], row["_version"]))


def recorded_part(visit: Visit, view: TrialView) -> web.Response:
    """A whole text, an attachment or a file. Whatever its stated type, none is sent as one that can run."""
    found = view.recorded(visit.query.get("key", ""))
    if isinstance(found, Text):
        return web.Response(text=found.readable())
    if found is None or found.data is None:
        raise NoSuchPage(_("The trial has no such text or file."))
    if found.picture_type:
        return web.Response(body=found.data, content_type=found.picture_type)
    if found.text:
        return web.Response(body=found.data, content_type="text/plain", charset="utf-8")
    return web.Response(body=found.data, headers={"Content-Disposition": "attachment"})


@functools.lru_cache(maxsize=2)
def _recorded(library: Library, ref: str, version: int) -> TrialView:
    """A page asks for each of its images, and the trial is read once for all of them."""
    [trial] = whole_trials(library, [ref])
    return TrialView(trial, annotations=trial.annotations)
