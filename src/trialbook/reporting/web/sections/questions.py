"""The five questions, with their answers and findings."""

import re
from collections.abc import Iterator

from trialbook.reporting.contents import Contents
from trialbook.reporting.document import Question
from trialbook.reporting.language import Language
from trialbook.reporting.render.markdown import COMMAND
from trialbook.reporting.sections.audit import worded

#: By code, with those first that can mislead the most. The verdict names the first few.
_TITLES = {
    "best-of-headline": ("Only the best try counts", "Nur der beste Versuch zählt"),
    "self-judging": ("A model judges its own family", "Ein Modell bewertet die eigene Familie"),
    "public-hidden-gap": ("The splits disagree", "Die Teilmengen weichen voneinander ab"),
    "vendor-built": ("A vendor built the test", "Ein Anbieter hat den Test gebaut"),
    "different-task-sets": ("The systems had different tasks", "Die Systeme hatten verschiedene Aufgaben"),
    "too-few-tasks": ("Too few tasks", "Zu wenige Aufgaben"),
    "rank-flips": ("The order depends on the counting", "Die Reihenfolge hängt von der Zählweise ab"),
    "judge-unchecked": ("Nobody checked the judge", "Niemand hat den Bewerter geprüft"),
    "saturated": ("Too easy for the leaders", "Zu leicht für die Besten"),
    "single-run": ("Each task ran only once", "Jede Aufgabe lief nur einmal"),
    "flaky-tasks": ("Results swing between tries", "Die Ergebnisse schwanken"),
    "partial-credit-gap": ("Partial credit flatters", "Teilpunkte schönen das Bild"),
    "gate-failures": ("Must-haves were missed", "Pflichtkriterien wurden verfehlt"),
    "mixed-scales": ("Scales are mixed", "Skalen sind vermischt"),
    "errors": ("The test rig or a grader failed", "Testaufbau oder Bewertung fielen aus"),
    "refusals": ("Tasks were refused", "Aufgaben wurden verweigert"),
    "domain-imbalance": ("Domains differ in size", "Die Fachgebiete sind ungleich groß"),
    "unequal-trials": ("Tasks had unequal tries", "Ungleich viele Versuche"),
    "harness-differs": ("The harnesses differ", "Die Harnesses unterscheiden sich"),
    "private-tasks": ("The tasks are private", "Die Aufgaben sind nicht öffentlich"),
    "cost-unknown": ("Costs are missing", "Kosten fehlen"),
    "effort-unstated": ("The effort is not stated", "Der Denkaufwand ist nicht angegeben"),
}


def questions(say: Language, found: Contents) -> Iterator[Question]:
    for each in worded(found.examination, say.code):
        findings = [
            (say.pick(*_TITLES[it.code]), it.message, _keys_quoted(say, it.advice)) for it in each.findings
        ]
        yield Question(each.question, each.answer, findings)


def _keys_quoted(say: Language, advice: str) -> str:
    """A page marks up commands, and no other word in backticks."""
    advice = re.sub("`(?=[a-z]+ --)", "`trialbook ", advice)
    return re.sub("`([^`]+)`", lambda it: it[0] if COMMAND.fullmatch(it[0]) else say.quoted(it[1]), advice)


def finding_titles(say: Language, found: Contents) -> list[str]:
    codes = sorted((finding.code for finding in found.examination.findings), key=list(_TITLES).index)
    return [say.pick(*_TITLES[code]) for code in codes]
