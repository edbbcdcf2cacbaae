"""Words the notices of reading and counting for a report's reader."""

import re
from collections.abc import Sequence

from trialbook.records.messages import Notice
from trialbook.records.text import shorten
from trialbook.reporting.language import GERMAN, Language

#: The figures are not what they seem without these, so they stand above the verdict.
GRAVE = (
    "unfinished-run",
    "biased-subset",
    "task-subset",
    "missing-trials",
    "skipped-file",
    "code-changed",
    "labels-only",
    "stopped-early",
    "trials-ahead",
    "unjudged-trials",
)

_MOST_OF_A_KIND = 6

# Notices are written in English where they arise. A German report says what each kind means.
_GERMAN = {
    "about-not-read": "Ein Teil der Angaben unter „about“ war nicht lesbar.",
    "any-stop": "Der Lauf durfte vorzeitig enden. "
    "Die Intervalle gelten bei jedem Abbruch, und für die Aufgaben dieser Suite.",
    "best-of-headline": "Das Ergebnis zählt je Aufgabe nur den besten Versuch.",
    "biased-subset": "Dieser Lauf enthält nur zuvor gescheiterte Aufgaben. Seine Werte sind nicht das "
    "Ergebnis der Suite.",
    "cached-repeats": "Wiederholungen stammen aus einem Zwischenspeicher und sind keine eigenen Versuche.",
    "cell-formats": "Einige Zellen wurden vielleicht anders gelesen, als sie angezeigt werden.",
    "code-changed": "Der Code hat sich während des Laufs geändert. Die Versuche stammen aus "
    "mehreren Fassungen.",
    "columns-taken": "Einige Spalten wurden anhand ihrer Namen zugeordnet.",
    "cost-unknown": "Bei einigen Versuchen sind die Kosten unbekannt.",
    "cut-off-line": "Die letzte Zeile einer Datei ist abgeschnitten.",
    "different-task-sets": "Die Ergebnisse der Systeme beruhen auf verschiedenen Aufgaben.",
    "domain-unmatched": "Die Zählweise nennt ein Fachgebiet, zu dem keine Aufgabe gehört.",
    "duplicate-file": "Eine doppelt vorhandene Datei zählt einmal.",
    "duplicate-trials": "Einige Versuche oder Schritte kommen doppelt vor.",
    "error-cells": "Einige Zellen der Tabelle enthalten Fehlerwerte.",
    "error-with-pass": "Ein Erfolg zählt nicht, wenn im selben Versuch Infrastruktur oder "
    "Bewertung ausfielen.",
    "errors": "In einigen Versuchen fielen Infrastruktur oder Bewertung aus.",
    "faults-unreached": "Die eingestreuten Störungen haben ein System nicht erreicht.",
    "gate-unknown": "Bei einigen Versuchen ist offen, ob das Pflichtkriterium erfüllt ist. Es "
    "zählt als verfehlt.",
    "gate-unstated": "Bei einigen unbewerteten Aufgaben ist offen, ob sie ein Pflichtkriterium haben.",
    "headline-differs": "Eine Quelle nennt ein anderes Ergebnis, als ihre Versuche hier ergeben.",
    "identical-files": "Zwei Dateien haben denselben Inhalt.",
    "interventions-unknown": "ERR und DCR fehlen, weil die Daten nicht sagen, ob jemand geholfen hat.",
    "judge-columns": "Die Tabelle enthält für jeden Bewerter eine Spalte.",
    "judge-errors": "Ein Bewerter hat einige Kriterien nicht entschieden.",
    "kept-apart": "Gleichnamige Systeme aus verschiedenen Läufen oder Einstellungen bleiben getrennt.",
    "labels-left-out": "Eine Datei enthält nur Urteile zu Versuchen aus anderen Dateien.",
    "labels-not-random": "Die von Menschen geprüften Versuche wirken nicht wie eine Zufallsstichprobe.",
    "labels-only": "Eine Urteilstabelle enthält keine abgebrochenen Versuche. Ihre Quoten "
    "können zu hoch sein.",
    "process-crashed": "Der Prozess ist während des Laufs abgestürzt. Der verursachende Versuch gilt als "
    "gescheitert, andere laufende wurden neu begonnen.",
    "worker-crashed": "Ein Worker ist abgestürzt, und seine Versuche wurden neu begonnen. Falls ein Agent "
    "die Ursache war, ist sein Ergebnis zu hoch.",
    "run-suspended": "Der Lauf war zeitweise angehalten. Die gemessenen Zeiten können zu hoch sein.",
    "loop-blocked": "Ein Agent hat andere Versuche aufgehalten. Die gemessenen Zeiten können zu hoch sein.",
    "missing-trials": "Einige Versuche des Laufs fehlen in den Daten.",
    "mixed-scales": "Nicht alle Aufgaben werden auf der Skala der Zählweise bewertet.",
    "mixed-system": "Ein System vereint Versuche mit verschiedenen Modellen oder Einstellungen.",
    "mixed-task": "Dieselbe Kennung steht in mehreren Fachgebieten oder Teilmengen und zählt "
    "als eine Aufgabe.",
    "named-by-file": "Jede JUnit-Datei gilt als eigenes System.",
    "near-duplicate-names": "Fast gleich geschriebene Namen wurden getrennt gezählt.",
    "no-assertions": "Einige Versuche gelten als gelungen, obwohl nichts geprüft wurde.",
    "no-judge": "Urteile ohne Bewerter gelten als von Code gefällt.",
    "no-outcomes": "Für einen Teil der Daten gibt es keine Bewertung und daher keine Quote.",
    "no-prediction": "Aufgaben ohne eingereichte Lösung zählen als gescheitert.",
    "no-rows": "Eine Tabelle enthält keine Zeilen.",
    "no-samples": "Eine Datei enthält keine Versuche.",
    "no-weight": "Alle Aufgaben eines Systems haben das Gewicht 0.",
    "objective-below-bound": "Eine Aufgabe ist fehlerhaft: Ein Zielwert liegt unter seiner "
    "bewiesenen Schranke.",
    "other-sheets": "Aus einer Arbeitsmappe wurde nur ein Blatt gelesen.",
    "other-traces": "Traces ohne Aufruf eines Modells wurden ausgelassen.",
    "partial-labels": "Bei einigen Versuchen haben Menschen nur einen Teil der Kriterien geprüft.",
    "partly-labelled": "Der gewählte Bewerter hat nur einen Teil der Versuche bewertet.",
    "pass-at-unused": "Die Schwelle für den Erfolg gilt nur für Versuche, die allein Teilpunkte angeben.",
    "passed-over": "Einige Dateien wurden nicht als eigene Ergebnisse gelesen.",
    "pooled": "Versuche gleichnamiger Systeme aus mehreren Dateien wurden zusammengelegt.",
    "prompts": "Jedes Paar aus Anbieter und Prompt gilt als eigenes System.",
    "reference-ties": "Bei einigen Kriterien waren sich die Menschen uneins, ohne Mehrheit.",
    "repeated-trial-numbers": "Einige Versuchsnummern kommen mehrfach vor. Jede Zeile zählt als Versuch.",
    "repeats": "Nummerierte Tests gelten als Wiederholungen einer Aufgabe.",
    "retried-errors": "Einige Versuche liefen nach einem Fehler erneut. Es zählt der letzte Anlauf.",
    "scheme-not-applied": "Die Zählweise der Suite passt nicht zu den Daten. Gezählt wird pass@1.",
    "score-range": "Die Punktwerte wurden auf die Skala von 0 bis 1 umgerechnet.",
    "several-scorers": "Eine Quelle enthält mehrere Bewertungen, von denen eine zählt.",
    "skipped-file": "Beschädigte Dateien wurden ausgelassen.",
    "skipped-tests": "Übersprungene Tests zählen nicht mit.",
    "status-taken": "Ein unbekannter Status zählt als Fehler des Agenten.",
    "stopped-early": "Der Lauf endete nach seiner Regel vorzeitig. "
    "Die Intervalle gelten bei jedem Abbruch, und für die Aufgaben dieser Suite.",
    "stopped-labels": "Der Lauf durfte vorzeitig enden. "
    "Die Intervalle zu den Bewertern berücksichtigen das nicht.",
    "systems-left-out": "Einige Systeme haben keine Versuche, die hier zählen, und fehlen.",
    "systems-unlabelled": "Ohne von Menschen geprüfte Versuche hat ein System kein korrigiertes Ergebnis.",
    "task-subset": "Dieser Lauf umfasst nur einen Teil der Aufgaben. Seine Werte sind nicht "
    "das Ergebnis der Suite.",
    "tasks-left-out": "Das Ergebnis lässt Aufgaben aus, die für diese Zählweise zu wenige Versuche haben.",
    "too-few-trials": "Keine Aufgabe hat so viele Versuche, wie das gewählte k verlangt.",
    "totals-row": "Eine Zeile der Tabelle sieht aus wie eine Summenzeile.",
    "traces-joined": "Traces wurden den Zeilen einer Tabelle zugeordnet.",
    "trial-assumed": "Urteile ohne Versuchsnummer wurden dem ersten Versuch zugeordnet.",
    "trials-ahead": "Versuche, die vor früher gezogenen fertig wurden, zählen noch nicht mit.",
    "trials-without-labels": "Für einige Versuche liegen keine Urteile vor.",
    "trials-without-verdicts": "Für einige Versuche liegen keine Urteile vor.",
    "unconfined": "Programme liefen ohne Sandbox.",
    "unequal-grading": "Die Bewerter haben nicht dieselben Versuche bewertet.",
    "unequal-trials": "Die Aufgaben haben ungleich viele Versuche.",
    "unfinished-run": "Der Lauf ist nicht abgeschlossen. Die Werte gelten nur für die beendeten Versuche.",
    "ungraded-run": "Ein unbewerteter Lauf wurde ausgelassen.",
    "unjudged-trials": "Einige Versuche warten noch auf ihren Bewerter und zählen nicht mit.",
    "unreadable-scores": "Einige Bewertungen sind keine Zahlen. Ihre Versuche haben kein Ergebnis.",
    "wide-layout": "Die Tabelle enthält mehrere Versuche je Zeile, einen je Spalte.",
}
_COVERAGE = re.compile(r"cover ([\d,]+) of its ([\d,]+) trials")


def worded(say: Language, notices: Sequence[Notice]) -> list[str]:
    kinds: dict[str, list[str]] = {}
    for notice in notices:
        kinds.setdefault(notice.code, []).append(notice.message)
    if say == GERMAN:
        return [_in_german(code, messages) for code, messages in kinds.items()]
    return [line for messages in kinds.values() for line in _in_english(messages)]


def _in_english(messages: list[str]) -> list[str]:
    shown = [shorten(message, 600) for message in messages[:_MOST_OF_A_KIND]]
    rest = len(messages) - len(shown)
    return [*shown, f"{rest:,} more notices of this kind are left out."] if rest else shown


def _in_german(code: str, messages: list[str]) -> str:
    sentence = _GERMAN.get(code, f"Zu den Daten gibt es einen Hinweis der Art „{code}“.")
    shares = [" von ".join(map(GERMAN.digits, found)) for found in _COVERAGE.findall(" ".join(messages))]
    return f"{sentence} Beendet: {GERMAN.listed(shares, 3)}." if shares else sentence
