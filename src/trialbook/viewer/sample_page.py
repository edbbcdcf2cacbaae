"""The random samples of `trialbook label`: drawing one, and labelling its trials blind.

A sampled trial's address and page name neither its system nor its number, and do not link to its own page.
"""

import shlex
from dataclasses import dataclass
from urllib.parse import urlencode

from aiohttp import web

from trialbook.api.label import Labelling
from trialbook.book.reading import read_header
from trialbook.grading.judges.evidence import as_recorded
from trialbook.grading.judges.samples import USUAL_SIZE, Item
from trialbook.records.text import encodable
from trialbook.reporting.render.transcript.view import TrialView
from trialbook.reporting.translation import _
from trialbook.viewer.label_form import NOTE, ask_with, filled_in, label_form
from trialbook.viewer.pages import NoSuchPage, Visit, digest, number_in, page
from trialbook.viewer.trial_page import recorded_part


@dataclass(frozen=True, slots=True)
class Sample:
    """A book's sample, as far as one person has labelled it."""

    #: It names the book in links, and tells it from its copies.
    book_id: str
    labelling: Labelling
    items: list[Item]

    @property
    def done(self) -> int:
        return sum(item.is_labelled for item in self.items)

    @property
    def next_open(self) -> Item | None:
        return next((item for item in self.items if not item.is_labelled), None)

    @property
    def audit_command(self) -> str:
        return shlex.join(["trialbook", "judges", *self.labelling.paths_to_audit()])

    def link(self, item: Item, path: str = "/label/trial", **more: str) -> str:
        """A key names the trial, since its number changes when the sample grows."""
        return f"{path}?{urlencode({'book': self.book_id, 'item': item.asks[0].key, **more})}"


def samples_page(visit: Visit) -> str:
    samples = [
        Sample(id_, each, [*each.items()]) for id_, each in _labellings(visit).items() if each.can_draw()
    ]
    books = [sample.labelling.book for sample in samples]
    is_distinct = len({book.name for book in books}) == len(books)
    titles = [encodable(book.name if is_distinct else str(book)) for book in books]
    return page("samples.html", visit, samples=[*zip(titles, samples, strict=True)], usual_size=USUAL_SIZE)


def draw(visit: Visit) -> None:
    _labelling(visit).draw(max(number_in(visit.query.get("size", "")), 1), seed=None)


def sampled_page(visit: Visit) -> str:
    sample, item = _sampled(visit)
    trial, shown = item.read()
    own = [each for each in trial.annotations if (each.kind, each.judge) == ("note", sample.labelling.person)]
    return page(
        "sampled.html",
        visit,
        read_header(item.book).name,
        sample=sample,
        item=item,
        view=TrialView(
            as_recorded(trial, shown, whole=item.criteria is None),
            link=lambda key: sample.link(item, "/label/part", key=key),
            blind=True,
        ),
        has_steps="steps" in shown,
        absent_files=[name for name in shown.get("files", ()) if name not in trial.files],
        form=label_form(visit, sample.link(item), item.asks, (own[0].reason or "") if own else "", None),
    )


def sampled_part(visit: Visit) -> web.Response:
    _sample, item = _sampled(visit)
    return recorded_part(visit, TrialView(as_recorded(*item.read(), item.criteria is None), blind=True))


def save_sampled(visit: Visit) -> None:
    (sample, item), filled = _sampled(visit), filled_in(visit)
    if filled.key == NOTE:
        sample.labelling.save_note(item, filled.text)
    else:
        ask = ask_with(filled.key, item.asks)
        sample.labelling.save(ask, filled.answer_to(ask), filled.text)


def _labellings(visit: Visit) -> dict[str, Labelling]:
    """By `Sample.book_id`, the newest first."""
    if visit.labeller is None:
        raise NoSuchPage(_("This viewer only reads. Start it with --label to label trials."))
    headers = {book: read_header(book) for book in visit.catalogue.table.sources.books_to_label()}
    newest_first = sorted(headers, key=lambda book: -headers[book].started)
    return {digest(headers[book].id, book): Labelling(book, visit.labeller.person) for book in newest_first}


def _labelling(visit: Visit) -> Labelling:
    if found := _labellings(visit).get(visit.query.get("book", "")):
        return found
    raise NoSuchPage(_("This link is to a trial of another run, which this viewer does not show."))


def _sampled(visit: Visit) -> tuple[Sample, Item]:
    labelling = _labelling(visit)
    sample = Sample(visit.query["book"], labelling, [*labelling.items()])
    for item in sample.items:
        if any(ask.key == visit.query.get("item") for ask in item.asks):
            return sample, item
    raise NoSuchPage(_("The sample has no such trial. It may have been run or graded again since."))
