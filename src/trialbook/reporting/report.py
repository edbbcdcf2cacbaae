"""Puts the report together from the sections, as one HTML page or as a summary in Markdown."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from trialbook.analysis.audit.findings import Crashes
from trialbook.records.messages import Message
from trialbook.records.version import __version__
from trialbook.reporting.contents import Contents
from trialbook.reporting.document import Block, Bullets, Cards, Heading, Paragraph, Section, finding_list
from trialbook.reporting.render.html import embedded_json, render
from trialbook.reporting.render.markdown import markdown
from trialbook.reporting.sections import verdict
from trialbook.reporting.sections.audit import questions_section
from trialbook.reporting.sections.choose import cost_section
from trialbook.reporting.sections.completion import completion_section
from trialbook.reporting.sections.diagnosis.page import diagnosis_section
from trialbook.reporting.sections.effects import harnesses_section
from trialbook.reporting.sections.failures import failures_section
from trialbook.reporting.sections.groups import domains_section
from trialbook.reporting.sections.judges import judges_section
from trialbook.reporting.sections.notices import ALERT_CODES, notice_lines, without_folders
from trialbook.reporting.sections.repeats import repeats_section
from trialbook.reporting.sections.schemes import schemes_section
from trialbook.reporting.sections.score import leaderboard_section, leaderboard_table
from trialbook.reporting.sections.task_grid import task_grid_section
from trialbook.reporting.translation import translate

_NOTES = Message("Notes on the data")


def _notes(found: Contents) -> Iterator[Block]:
    if lines := list(
        notice_lines((each for each in found.notices if each.code not in ALERT_CODES), found.folders)
    ):
        yield Bullets(lines)


#: In the order of the page: each section's id, its title, and the function that fills it.
_SECTIONS: tuple[tuple[str, Message, Callable[[Contents], Iterable[Block]]], ...] = (
    ("leaderboard", Message("Leaderboard"), leaderboard_section),
    ("questions", Message("The five questions"), questions_section),
    ("repeats", Message("Once, or every time"), repeats_section),
    ("schemes", Message("Other ways to count"), schemes_section),
    ("completion", Message("Completion"), completion_section),
    ("domains", Message("Domains"), domains_section),
    ("trials", Message("Tasks and trials"), task_grid_section),
    ("harnesses", Message("Model and harness"), harnesses_section),
    ("cost", Message("Cost against score"), cost_section),
    ("judges", Message("Judges"), judges_section),
    ("causes", Message("Why trials fail"), diagnosis_section),
    ("failures", Message("Failed trials"), failures_section),
    ("notes", _NOTES, _notes),
)


def html_report(found: Contents, score: dict[str, Any]) -> str:
    """`score` is the JSON of `trialbook score`, which the page carries for programs to read."""
    sections = [
        Section(name, translate(title), blocks)
        for name, title, fill in _SECTIONS
        if (blocks := list(fill(found)))
    ]
    return render(
        "report.html",
        title=translate(found.title),
        scope=verdict.scope(found),
        alerts=list(verdict.alerts(found)),
        headline=verdict.headline(found),
        caveats=list(verdict.narrow_ranking(found)),
        counting=verdict.counting(found),
        cards=Cards([*verdict.figure_cards(found), verdict.findings_card(found)]),
        sections=sections,
        data=embedded_json(_for_the_page(score, found.folders)),
        version=__version__,
    )


def markdown_summary(found: Contents) -> str:
    return markdown(_summary(found))


def _summary(found: Contents) -> Iterator[Block]:
    """The verdict, the leaderboard, the findings and the notes. It holds no prompt and no answer."""
    yield Heading(translate(found.title))
    yield from map(
        Paragraph, (*verdict.alerts(found), verdict.headline(found), *verdict.narrow_ranking(found))
    )
    findings = [each for question in questions_section(_without_errors(found)) for each in question.findings]
    about_findings = verdict.findings_card(found)
    if cards := [*verdict.figure_cards(found), *([] if findings else [about_findings])]:
        yield Cards(cards)
    if found.scored():
        yield leaderboard_table(found)
        yield Paragraph(f"{verdict.scope(found)}. {verdict.counting(found)}")
    if findings:
        yield from (Heading(about_findings.title), finding_list(findings))
    if notes := list(_notes(found)):
        yield from (Heading(translate(_NOTES)), *notes)


def _without_errors(found: Contents) -> Contents:
    """An error's text may quote a prompt or an answer."""
    findings = tuple(
        replace(each, kinds={}) if isinstance(each, Crashes) else each for each in found.examination.findings
    )
    return replace(found, examination=replace(found.examination, findings=findings))


def _for_the_page(score: dict[str, Any], folders: Sequence[str]) -> dict[str, Any]:
    """The JSON without the folders in its warnings, and without groups, which can be as many as the tasks."""

    def hidden(entry: Any) -> Any:
        if isinstance(entry, dict):
            return {key: hidden(inner) for key, inner in entry.items()}
        return without_folders(entry, folders) if isinstance(entry, str) else entry

    systems = [
        {key: entry for key, entry in system.items() if key not in ("by", "domains", "recovery")}
        for system in score["systems"]
    ]
    return {**score, "systems": systems, "warnings": list(map(hidden, score["warnings"]))}
