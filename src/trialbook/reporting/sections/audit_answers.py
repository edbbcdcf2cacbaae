"""The five questions and their answers, in words."""

from collections.abc import Iterator

from trialbook.analysis.audit.findings import (
    Amounts,
    Answer,
    Counts,
    Interests,
    Runs,
    Setup,
    Success,
    Weighting,
)
from trialbook.analysis.figures import Unit
from trialbook.analysis.schemes import Scheme
from trialbook.reporting.language import Language
from trialbook.reporting.meanings import gloss, label

_QUESTIONS = {
    "success": ("What counts as success?", "Was zählt als Erfolg?"),
    "runs": ("How often did it run?", "Wie oft wurde getestet?"),
    "weighting": (
        "Do tasks or domains count equally, and on one scale?",
        "Zählen Aufgaben oder Fachgebiete gleich, und auf derselben Skala?",
    ),
    "interests": (
        "Who built it, who judged, who profits? Can others check it?",
        "Wer hat den Test gebaut, wer bewertet, wer profitiert? Ist er überprüfbar?",
    ),
    "setup": (
        "What exactly ran, at what price? Is it like your own work?",
        "Was genau lief, zu welchem Preis? Ähnelt es Ihrer eigenen Arbeit?",
    ),
}
_MOST_NAMES = 4


def question(id: str, say: Language) -> str:
    return say.pick(*_QUESTIONS[id])


def answer(facts: Answer, say: Language) -> str:
    match facts:
        case Success():
            sentences = _success(facts, say)
        case Runs():
            sentences = _runs(facts, say)
        case Weighting():
            sentences = _weighting(facts, say)
        case Interests():
            sentences = _interests(facts, say)
        case Setup():
            sentences = _setup(facts, say)
    return " ".join(sentences)


def _stated(say: Language, english: str, german: str, value: str | None) -> str:
    said = value or say.pick("not stated", "nicht angegeben")
    return f"{say.pick(english, german)}: {said.removesuffix('.')}."


def _worth(scheme: Scheme, say: Language) -> str:
    criteria, gates = (say.percent(share, 0) for share in scheme.gated_weights)
    name = label(scheme.name)
    worths = {
        "pass": (
            f"All or nothing ({name}): a trial passes, or it earns 0.",
            f"Alles oder nichts ({name}): Ein Versuch besteht, oder er zählt 0.",
        ),
        "reward": (
            f"Partial credit ({name}): half the work earns half the points, even if the result is of no use.",
            f"Teilpunkte ({name}): Die halbe Arbeit bringt die halben Punkte, auch wenn sie nichts nützt.",
        ),
        "gated": (
            f"A gate ({name}): {criteria} of the score is for the criteria met, and {gates} is earned only "
            "if every must-have holds.",
            f"Pflichtkriterien ({name}): {criteria} des Ergebnisses gibt es für erfüllte Kriterien und "
            f"{gates} nur, wenn jedes Pflichtkriterium hält.",
        ),
        "gated-reward": (
            f"Partial credit behind a gate ({name}): one missed must-have makes the trial worth 0.",
            f"Teilpunkte mit Pflichtkriterien ({name}): Wird eines verfehlt, zählt der Versuch 0.",
        ),
    }
    other = (
        f"The score is {name}: {gloss(scheme.value)}.",
        f"Das Ergebnis ist die Kennzahl {name}.",
    )
    return say.pick(*worths.get(scheme.value, other))


def _success(facts: Success, say: Language) -> Iterator[str]:
    if (scheme := facts.scheme) is None:
        yield say.pick("Not stated.", "Nicht angegeben.")
        return
    yield _worth(scheme, say)
    for value in sorted(scheme.values - {scheme.value}):
        domains = say.listed(domain for domain, own in scheme.domains if own == value)
        scale = scale_name(value, say)
        yield say.pick(f"In {domains}, the scale is {scale}.", f"In {domains} gilt stattdessen: {scale}.")
    if scheme.pass_at != 1 and "pass" in scheme.values:
        least = say.percent(scheme.pass_at, 0)
        yield say.pick(f"A reward of {least} is enough to pass.", f"Zum Bestehen genügen {least} der Punkte.")
    if scheme.values == {"pass"} and facts.partial_credit:
        yield say.pick(
            "The trials also record partial credit, which this score ignores.",
            "Die Versuche enthalten auch Teilpunkte, die hier nicht zählen.",
        )
    if scheme.value == "reward" and facts.partial_credit is False:
        yield say.pick("No trial earned a part, though.", "Allerdings erhielt kein Versuch Teilpunkte.")
    if scheme.values == {"reward"} and facts.gates:
        yield say.pick(
            "Some criteria are gates (must-haves), which this score treats like any other.",
            "Es gibt Pflichtkriterien, die hier wie alle anderen zählen.",
        )


def scale_name(value: str, say: Language) -> str:
    names = {
        "pass": ("all or nothing", "alles oder nichts"),
        "reward": ("partial credit", "Teilpunkte"),
        "gated": ("a gated score", "Wertung mit Pflichtkriterien"),
        "gated-reward": ("partial credit behind a gate", "Teilpunkte mit Pflichtkriterien"),
    }
    return say.pick(*names.get(value, (value, value)))


def between(counts: Counts, noun: str, say: Language) -> str:
    """`50 tasks`, or `8 to 89 tasks`."""
    fewest, most = counts
    start = "" if fewest == most else f"{say.count(fewest)} {say.pick('to', 'bis')} "
    return start + say.counted(most, noun)


def _runs(facts: Runs, say: Language) -> Iterator[str]:
    tasks = facts.tasks and between(facts.tasks, "task", say)
    trials = facts.trials_per_task and between(facts.trials_per_task, "trial", say)
    if tasks and trials:
        yield say.pick(f"{tasks}, with {trials} of each.", f"{tasks}, je {trials}.")
    else:
        yield _stated(say, "Tasks", "Aufgaben", facts.tasks and say.count(facts.tasks[1]))
        tries = facts.trials_per_task and say.count(facts.trials_per_task[1])
        yield _stated(say, "Tries at each", "Versuche je Aufgabe", tries)
    if facts.trials_per_task == (1, 1):
        return
    if (scheme := facts.scheme) is None:
        yield _stated(say, "Which try counts", "Welcher Versuch zählt", None)
        return
    k = scheme.k or "k"
    rules = {
        "mean": ("The score is the mean of the tries.", "Das Ergebnis ist der Mittelwert der Versuche."),
        "pass@k": (
            f"A task counts as solved if any one of {k} tries passes.",
            f"Eine Aufgabe gilt als gelöst, wenn einer von {k} Versuchen besteht.",
        ),
        "pass^k": (
            f"A task counts as solved only if all of {k} tries pass.",
            f"Eine Aufgabe gilt nur als gelöst, wenn alle {k} Versuche bestehen.",
        ),
        "best": ("Only each task's best try counts.", "Je Aufgabe zählt nur der beste Versuch."),
        "worst": ("Only each task's worst try counts.", "Je Aufgabe zählt nur der schlechteste Versuch."),
    }
    yield say.pick(*rules["mean" if k == 1 else scheme.repeats])


def _weighting(facts: Weighting, say: Language) -> Iterator[str]:
    if facts.scheme is None:
        yield say.pick("Not stated.", "Nicht angegeben.")
        return
    weightings = {
        "task": ("Every task counts equally", "Jede Aufgabe zählt gleich"),
        "domain": ("Every domain counts equally, whatever its size", "Jedes Fachgebiet zählt gleich"),
        "weight": ("Each task counts by its weight", "Jede Aufgabe zählt nach ihrem Gewicht"),
        "trial": ("Every trial counts equally", "Jeder Versuch zählt gleich"),
    }
    one, several = (
        ("all on one scale", "auf derselben Skala"),
        ("on different scales", "auf verschiedenen Skalen"),
    )
    yield (
        f"{say.pick(*weightings[facts.scheme.weighting])}, "
        f"{say.pick(*(one if facts.one_scale else several))}."
    )
    if (facts.domains or 0) > 1:
        domains = say.counted(facts.domains or 0, "domain", dative=True)
        yield say.pick(f"The tasks come from {domains}.", f"Die Aufgaben stammen aus {domains}.")
    if facts.same_tasks:
        yield say.pick("All systems had the same tasks.", "Alle Systeme hatten dieselben Aufgaben.")


def _yes_or_no(flag: bool | None, say: Language) -> str | None:
    return None if flag is None else say.pick("yes", "ja") if flag else say.pick("no", "nein")


def _interests(facts: Interests, say: Language) -> Iterator[str]:
    yield _stated(say, "Built by", "Erstellt von", say.listed(facts.built_by))
    if facts.funded_by:
        yield _stated(say, "Funded by", "Finanziert von", say.listed(facts.funded_by))
    others = {
        say.pick("people", "Menschen"): facts.judged_by_people,
        say.pick("code", "Code"): facts.judged_by_code,
    }
    judges = say.listed([*facts.judges, *(name for name, judged in others.items() if judged)], _MOST_NAMES)
    yield _stated(say, "Judged by", "Bewertet von", judges)
    if facts.judges:
        checked = _yes_or_no(facts.judge_checked, say)
        yield _stated(say, "Judge checked against people", "Bewerter an Menschen geprüft", checked)
    sells = _yes_or_no(facts.vendor_built, say)
    yield _stated(say, "Made by a seller of a tested system", "Vom Anbieter eines getesteten Systems", sells)
    yield _stated(say, "Tasks public", "Aufgaben öffentlich", _yes_or_no(facts.tasks_public, say))


def _extent(amounts: Amounts | None, unit: Unit, say: Language) -> str:
    ends = dict.fromkeys(say.amount(end, unit) for end in amounts or ())
    return say.pick(" to ", " bis ").join(ends)


def _setup(facts: Setup, say: Language) -> Iterator[str]:
    parts = {
        "model": ("Model", "Modell", say.listed(facts.models, _MOST_NAMES)),
        "harness": ("Harness", "Harness", say.listed(facts.harnesses, _MOST_NAMES)),
        "effort": ("Effort", "Denkaufwand", say.listed(facts.efforts, _MOST_NAMES)),
        "cost": ("Cost of a task", "Kosten je Aufgabe", _extent(facts.cost_per_task, "usd", say)),
    }
    for key, (english, german, value) in parts.items():
        if value and (lacking := facts.unstated.get(key)):
            systems = say.counted(lacking, "system")
            value += say.pick(f" (not stated for {systems})", f" (für {systems} nicht angegeben)")
        yield _stated(say, english, german, value)
    if facts.seconds_per_task:
        yield _stated(say, "Time", "Dauer", _extent(facts.seconds_per_task, "seconds", say))
    yield _stated(say, "Source of the tasks", "Herkunft der Aufgaben", say.listed(facts.tasks_from))
