"""Where the systems fail, and some failed trials in full."""

from collections.abc import Iterator

from trialbook.analysis.diagnosis import Diagnosis
from trialbook.reporting.contents import Contents
from trialbook.reporting.document import Aside, Block, Cell, Heading, Paragraph, named, table
from trialbook.reporting.language import Language
from trialbook.reporting.sections.trial import Room, trial_card

_ROOM = Room(text=2_000, detail=300, items=30)


def failures(say: Language, found: Contents) -> Iterator[Block]:
    if not found.failures:
        return
    failed, every = say.count(found.failures), say.counted(found.diagnosis.trials, "trial", dative=True)
    yield Paragraph(say.pick(f"{failed} of {every} failed.", f"Gescheitert: {failed} von {every}."))
    yield from _diagnosis(say, found.diagnosis)
    cards = [trial_card(say, trial, False, reward, _ROOM) for trial, reward in found.failed]
    if not any(card.has_details for card in cards):
        yield Aside(
            say.pick(
                "Single trials are left out: the data holds no answers, steps or verdicts for them.",
                "Einzelne Versuche sind ausgelassen: Die Daten enthalten für sie keine Antworten, Schritte "
                "oder Urteile.",
            )
        )
        return
    yield Heading(say.pick("Failed trials in detail", "Gescheiterte Versuche im Einzelnen"))
    text = say.pick(
        "Open one to read it as it was recorded.", "Aufgezeichnetes steht im Wortlaut, unübersetzt."
    )
    if rest := found.failures - len(cards):
        reader = "view" if any(source.format == "book" for source in found.sources) else "show --task"
        text += say.pick(
            f" These {len(cards)} are from the tasks that each system failed most often. Left out: "
            f"{say.count(rest)} more, which `trialbook {reader}` shows.",
            f" Diese {len(cards)} stammen aus den Aufgaben, an denen jedes System am häufigsten scheiterte. "
            f"Ausgelassen: {say.count(rest)} weitere, die `trialbook {reader}` zeigt.",
        )
    yield Aside(text)
    yield from cards  # type: ignore[misc]


def _diagnosis(say: Language, found: Diagnosis) -> Iterator[Block]:
    def share(part: int, whole: int) -> str:
        return f"{say.count(part)} {say.pick('of', 'von')} {say.count(whole)}"

    partial = any(task.reward != task.pass_rate for task in found.hardest)
    yield Heading(say.pick("The hardest tasks", "Die schwersten Aufgaben"))
    yield table(
        say.pick(["Task", "Trials passed", "Mean reward"], ["Aufgabe", "Gelungene Versuche", "Teilpunkte"]),
        [
            [named(task.task), share(task.passes, task.trials), say.percent(task.reward) if partial else ""]
            for task in found.hardest
        ],
    )
    if not found.missed:
        return
    gate = say.pick("gate", "Pflichtkriterium")
    yield Heading(say.pick("The criteria most missed", "Die am häufigsten verfehlten Kriterien"))
    yield table(
        say.pick(
            ["Criterion", "Most often in", "Missed", "Tasks"],
            ["Kriterium", "Am häufigsten in", "Verfehlt", "Aufgaben"],
        ),
        [
            [
                Cell(named(each.criterion), gate if each.gate else ""),
                named(each.worst_task),
                share(each.missed, each.verdicts),
                say.count(each.tasks),
            ]
            for each in found.missed
        ],
        text=(0, 1),
    )
