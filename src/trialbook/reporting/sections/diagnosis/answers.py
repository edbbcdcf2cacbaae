"""A judge's answers to questions about transcripts, and how far people agree with them."""

import os
import shlex
from collections.abc import Iterator, Sequence

from trialbook.analysis.diagnosis.answers import Answer, Question, Rate, Rates
from trialbook.records.annotation import Annotation
from trialbook.reporting import numbers
from trialbook.reporting.document import MISSING, Aside, Block, Heading, Paragraph, Verbatim, named, table
from trialbook.reporting.translation import _, ngettext

_EXAMPLES, _QUOTES = 3, 4


def answers_blocks(questions: Sequence[Question], top: int) -> Iterator[Block]:
    """For the page of `diagnose`."""
    for found in questions:
        yield from _opening(found)
        yield from _rates(found)
        yield from _agreement(found)
        if examples := found.examples[: min(top, _EXAMPLES)]:
            yield Paragraph(_("Examples of yes, with the messages that the judge cites:"))
            yield Verbatim("\n".join(line for each in examples for line in _example(each)), hanging=True)
    yield from _how_to_label(questions)


def audit_blocks(questions: Sequence[Question]) -> Iterator[Block]:
    """For the page of `judges`."""
    for found in questions:
        yield from _opening(found)
        yield from _agreement(found)
        yield from _rates(found)
    yield from _how_to_label(questions)


def annotations_blocks(annotations: Sequence[Annotation]) -> Iterator[Block]:
    """For the page of one trial."""
    rows = [
        [
            each.name or _("Note"),
            named(each.judge or ""),
            _said(each),
            each.reason or "",
            ", ".join(map(str, each.entries)),
        ]
        for each in annotations
    ]
    if rows:
        yield Heading(_("Annotations, which count in no score"))
        yield table([_("About"), _("Judge"), _("Answer"), _("Reason"), _("Cites")], rows, text=range(5))


def _said(annotation: Annotation) -> str:
    if annotation.kind == "note":
        return ""
    if annotation.met is None and annotation.score is not None:
        return numbers.percent(annotation.score, 0)
    said = _("unknown") if annotation.met is None else _("yes") if annotation.met else _("no")
    return said if annotation.score is None else f"{said} ({numbers.percent(annotation.score, 0)})"


def _opening(found: Question) -> Iterator[Block]:
    yield Heading(found.question)
    more = [part for part in (found.model, found.effort) if part and part != found.judge]
    judge = named(f"{found.judge} ({', '.join(more)})" if more else found.judge)
    read = ngettext(
        "{judge} was asked about {asked:,} of {count:,} trial: {yes:,} yes, {no:,} no, {unknown:,} unknown.",
        "{judge} was asked about {asked:,} of {count:,} trials: {yes:,} yes, {no:,} no, {unknown:,} unknown.",
        count=found.trials,
        judge=judge,
        asked=len(found.answers),
        yes=found.count(True),
        no=found.count(False),
        unknown=found.count(None),
    )
    if found.cost_usd is None:
        yield Paragraph(" ".join([read, _("What that cost is unknown.")]))
    else:
        yield Paragraph(" ".join([read, _("That cost {cost}.", cost=numbers.dollars(found.cost_usd))]))


def _rates(found: Question) -> Iterator[Block]:
    groups = [found.rates, *found.systems] if len(found.systems) > 1 else found.systems
    titles = [_("In all trials"), _("In failed"), _("In passed")]
    judged = [
        [
            _name(each),
            *(numbers.compact(rate.judged if rate else None) for rate in _three(each)),
            _trials(each.in_all),
        ]
        for each in groups
    ]
    if found.rates.in_all:
        yield table([_("Yes, by the judge"), *titles, _("Trials")], judged)
    corrected = [
        [
            _name(each),
            *(numbers.compact(rate.corrected if rate else None) for rate in _three(each)),
            numbers.count(each.in_all.labelled),
        ]
        for each in groups
        if each.in_all and each.in_all.corrected
    ]
    if corrected:
        yield table([_("Yes, corrected by people's labels"), *titles, _("Labelled")], corrected)


def _three(rates: Rates) -> tuple[Rate | None, ...]:
    return rates.in_all, rates.in_failed, rates.in_passed


def _name(rates: Rates) -> str:
    return _("All systems") if rates.system is None else named(rates.system)


def _trials(rate: Rate | None) -> str:
    return numbers.count(rate.judged.trials) if rate else MISSING


def _agreement(found: Question) -> Iterator[Block]:
    if it := found.agreement:
        kappa = numbers.decimal(round(it.kappa.value, 2) + 0.0, 2) if it.kappa else MISSING
        errors = map(numbers.compact, (found.false_yes, found.false_no))
        header = [_("Judge"), _("Labels"), _("Agreement"), _("Kappa"), _("False yes"), _("False no")]
        row = [named(found.judge), numbers.count(it.labels), numbers.compact(it.share), kappa, *errors]
        yield table(header, [row])
        yield Aside(
            _(
                "False yes is a share of the trials where people say no, and false no of those where they "
                "say yes."
            )
        )
    if found.hand_picked:
        yield Aside(
            ngettext(
                "{count:,} trial was labelled outside the random sample. That label is in no figure.",
                "{count:,} trials were labelled outside the random sample. Those labels are in no figure.",
                count=found.hand_picked,
            )
        )


def _example(answer: Answer) -> Iterator[str]:
    trial, reason = answer.trial, " ".join((answer.said.reason or "").split())
    yield f"{named(trial.task)} #{trial.trial} ({named(trial.system)}): {reason}"
    yield from (f"    {number}. {text}" for number, text in answer.quotes[:_QUOTES])
    if others := [number for number, _text in answer.quotes[_QUOTES:]]:
        yield "    " + _("It also cites: {numbers}", numbers=", ".join(map(str, others)))
    elif not answer.quotes:
        yield "    " + _("It cites no message.")


def _how_to_label(questions: Sequence[Question]) -> Iterator[Block]:
    if not (books := [_short(book) for book in dict.fromkeys(b for each in questions for b in each.books)]):
        return
    where = _("The answers are stored in {books}.", books=", ".join(books))
    if all(each.agreement or not each.rates.in_all for each in questions):
        yield Aside(where)
        return
    yield Aside(" ".join([where, _("To learn how often the judge is right, label a random sample:")]))
    yield Verbatim("\n".join(shlex.join(["trialbook", "label", book, "--questions"]) for book in books))


def _short(path: str) -> str:
    return min(path, os.path.relpath(path), key=len)
