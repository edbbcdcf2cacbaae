"""The form in which a person labels a trial, and the saving of each of its fields."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pydantic
from markupsafe import Markup

from trialbook.api.picked_labels import OVERALL, Picked
from trialbook.book.annotations import home_of, identity_of
from trialbook.book.writing import BookWriteError
from trialbook.grading.judges.samples import Ask
from trialbook.records.errors import TrialbookError
from trialbook.records.trial import Trial
from trialbook.reporting.render.html import render
from trialbook.reporting.translation import _
from trialbook.viewer.navigation import place_of, whole_trials
from trialbook.viewer.pages import NoSuchPage, Visit, digest

NOTE = "note"


class Filled(pydantic.BaseModel):
    """One field of the form, as label.js sends it. What the person has left empty is absent."""

    #: An `Ask.key`, `NOTE` or `OVERALL`.
    key: str
    met: bool | None = None
    rating: int | None = None
    score: float | None = pydantic.Field(default=None, ge=0, le=1)
    text: str = ""

    def answer_to(self, ask: Ask) -> bool | int | None:
        return self.rating if ask.scale else self.met


@dataclass(frozen=True, slots=True)
class Choice:
    """A button of a field. `name` and `value` are those of `Filled`."""

    name: str
    value: str
    words: str
    chosen: bool


def choices_of(ask: Ask) -> list[Choice]:
    if ask.scale is None:
        return yes_or_no(ask.label.met)
    given = None if ask.label.score is None else ask.scale.rating_of(ask.label.score)
    return [Choice("rating", str(n), str(n), n == given) for n in range(1, ask.scale.top + 1)]


def yes_or_no(met: bool | None) -> list[Choice]:
    return [Choice("met", "true", _("Yes"), met is True), Choice("met", "false", _("No"), met is False)]


def label_form(visit: Visit, address: str, asks: list[Ask], note: str, picked: Picked | None) -> Markup:
    """`address` saves its fields. Without `picked`, it is the form for a trial of the random sample."""
    assert visit.labeller
    address += f"&form={_stamp(visit, picked)}"
    values = {"address": address, "asks": asks, "note": note, "picked": picked}
    helpers = {"choices_of": choices_of, "yes_or_no": yes_or_no, "NOTE": NOTE, "OVERALL": OVERALL}
    return Markup(render("viewer/label_form.html", person=visit.labeller.person, **values, **helpers))


def picked_form(visit: Visit, trial: Trial, row: Mapping[str, Any]) -> Markup | None:
    if visit.labeller is None:
        return None
    picked = Picked.of(trial, visit.labeller.person)
    return label_form(visit, visit.trial_link(row["_ref"]), picked.asks(), picked.note, picked)


def save_picked(visit: Visit) -> None:
    assert visit.labeller
    [row] = visit.catalogue.table.rows_at([place_of(visit, visit.query.get("id", ""))])
    [trial] = whole_trials(visit.library, [row["_ref"]])
    picked = Picked.of(trial, visit.labeller.person)
    filled = filled_in(visit, picked)
    try:
        if filled.key == NOTE:
            picked.save_note(filled.text)
        elif filled.key == OVERALL:
            picked.save_overall(filled.met, filled.score)
        else:
            ask = ask_with(filled.key, picked.asks())
            picked.save(ask, filled.answer_to(ask), filled.text)
    except BookWriteError as error:
        if home_of(trial).key:
            raise
        raise TrialbookError(
            f"{error} `trialbook view --label --save FILE` keeps labels elsewhere."
        ) from None


def _stamp(visit: Visit, picked: Picked | None) -> str:
    """Whom a form is for. A trial's link stays the same when it is run again, or when its book is copied."""
    assert visit.labeller
    return digest(visit.labeller.person, picked and (identity_of(picked.trial), home_of(picked.trial).book))


def filled_in(visit: Visit, picked: Picked | None = None) -> Filled:
    if visit.query.get("form") not in (None, _stamp(visit, picked)):
        raise TrialbookError(
            _("The trial, its book or the person who labels has changed since. Reload the page.")
        )
    try:
        return Filled.model_validate_json(visit.body)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        raise TrialbookError(": ".join([*map(str, first["loc"]), first["msg"]])) from None


def ask_with(key: str, asks: list[Ask]) -> Ask:
    if found := next((ask for ask in asks if ask.key == key), None):
        return found
    raise NoSuchPage(_("The trial no longer has this criterion. It may have been reworded since."))
