"""Puts the sections together, as one HTML page or as a summary in Markdown."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from trialbook.records.version import __version__
from trialbook.reporting import terms as wording
from trialbook.reporting.contents import Contents
from trialbook.reporting.document import (
    Aside,
    Block,
    Bullets,
    Cards,
    Heading,
    Paragraph,
    Section,
    finding_list,
)
from trialbook.reporting.language import GERMAN, Language
from trialbook.reporting.render.html import embedded, render
from trialbook.reporting.render.markdown import markdown
from trialbook.reporting.sections import notices
from trialbook.reporting.sections.audit import questions_section
from trialbook.reporting.sections.choose import cost_section
from trialbook.reporting.sections.completion import completion
from trialbook.reporting.sections.domains import domains
from trialbook.reporting.sections.effects import harnesses_section
from trialbook.reporting.sections.failures import failures
from trialbook.reporting.sections.judges import judges_section
from trialbook.reporting.sections.leaderboard import leaderboard, standings
from trialbook.reporting.sections.repeats import repeats
from trialbook.reporting.sections.schemes import schemes
from trialbook.reporting.sections.trials import trials
from trialbook.reporting.sections.verdict import verdict


def _notes(say: Language, found: Contents) -> Iterator[Block]:
    if lines := list(
        notices.notice_lines([each for each in found.notices if each.code not in notices.ALERT_CODES])
    ):
        yield Bullets(lines)
        if say == GERMAN:
            yield Aside("Die betroffenen Dateien und Zahlen nennt `trialbook score`.")


#: In the order of the page: each section's id, its titles, and what fills it.
_SECTIONS: dict[str, tuple[str, str, Callable[..., Iterable[Block]]]] = {
    "leaderboard": ("Leaderboard", "Rangliste", leaderboard),
    "questions": ("The five questions", "Die fünf Fragen", questions_section),
    "repeats": ("Once, or every time", "Einmal oder jedes Mal", repeats),
    "schemes": ("Other ways to count", "Andere Zählweisen", schemes),
    "completion": ("Completion", "Erledigung", completion),
    "domains": ("Domains", "Fachgebiete", domains),
    "trials": ("Tasks and trials", "Aufgaben und Versuche", trials),
    "harnesses": ("Model and harness", "Modell und Harness", harnesses_section),
    "cost": ("Cost against score", "Kosten und Ergebnis", cost_section),
    "judges": ("Judges", "Bewerter", judges_section),
    "failures": ("Failed trials", "Gescheiterte Versuche", failures),
    "notes": ("Notes on the data", "Hinweise zu den Daten", _notes),
}


def as_html(say: Language, found: Contents, score: dict[str, Any]) -> str:
    """`score` is the JSON of `trialbook score`, which the page carries for programs to read."""
    sections = [
        Section(name, say.pick(english, german), parts)
        for name, (english, german, fill) in _SECTIONS.items()
        if (parts := list(_call(fill, say, found)))
    ]
    return render(
        "report.html",
        say=say,
        title=found.title,
        verdict=verdict(say, found),
        sections=sections,
        data=embedded({**score, "systems": [_without_groups(each) for each in score["systems"]]}),
        version=__version__,
    )


def _call(section: Callable[..., Iterable[Any]], say: Language, found: Contents) -> Iterable[Any]:
    return section(say, found) if "say" in inspect.signature(section).parameters else section(found)


def _without_groups(system: dict[str, Any]) -> dict[str, Any]:
    """Those can be as many as the tasks."""
    return {key: entry for key, entry in system.items() if key not in ("by", "domains", "recovery")}


def as_markdown(say: Language, found: Contents) -> str:
    return "\n".join(_summary(say, found))


def _summary(say: Language, found: Contents) -> Iterator[str]:
    said = verdict(say, found)
    yield markdown([Heading(found.title), *map(Paragraph, (*said.alerts, said.headline))])
    yield markdown([Cards(cards)] if (cards := [card for card in said.cards if not card.warns]) else [])
    if found.ranked():
        scope = Paragraph(f"{said.scope}. {wording.meaning(say, found.scores.scheme)}")
        yield markdown([standings(say, found), scope])
    if findings := [each for question in questions_section(found) for each in question.findings]:
        yield markdown([Heading(said.cards[-1].title)])
        yield markdown([finding_list(findings)])
    if lines := list(
        notices.notice_lines([each for each in found.notices if each.code not in notices.ALERT_CODES])
    ):
        yield markdown([Heading(say.pick(*_SECTIONS["notes"][:2]))])
        yield markdown([Bullets(lines)])
