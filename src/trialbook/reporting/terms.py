"""What schemes, metrics and statuses are called in each language."""

from trialbook.analysis.figures import Figure
from trialbook.analysis.schemes import K_REPEATS, Scheme
from trialbook.analysis.sensitivity import Move
from trialbook.reporting import meanings
from trialbook.reporting.language import Language
from trialbook.reporting.translation import using_language

STATUSES = {
    "ok": ("ok", "ok"),
    "timeout": ("timed out", "Zeit überschritten"),
    "refused": ("refused", "verweigert"),
    "agent_error": ("agent error", "Fehler des Agenten"),
    "infra_error": ("infrastructure error", "Fehler der Infrastruktur"),
    "grader_error": ("grader error", "Fehler der Bewertung"),
}
_FAULTS = {
    "timeout": ("time-out", "Zeitüberschreitung"),
    "connection": ("broken connection", "Verbindungsabbruch"),
    "rate_limit": ("rate limit", "Ratenlimit"),
    "server_error": ("server error", "Serverfehler"),
    "cut_stream": ("cut stream", "abgerissener Datenstrom"),
    "tool_outage": ("tool outage", "Werkzeugausfall"),
}
_WEIGHTINGS = {
    "task": ("tasks count equally", "Aufgaben zählen gleich"),
    "domain": ("domains count equally", "Fachgebiete zählen gleich"),
    "weight": ("tasks count by weight", "Aufgaben zählen nach Gewicht"),
    "trial": ("trials count equally", "Versuche zählen gleich"),
}
_VALUES = {
    "pass": ("all or nothing", "alles oder nichts"),
    "reward": ("partial credit", "mit Teilpunkten"),
    "gated": ("gates weigh in", "Pflichtkriterien zählen mit"),
    "gated-reward": ("a missed gate earns 0", "Pflichtkriterium verfehlt: 0"),
}
_EXTREMES = {
    "mean": ("one try", "ein Versuch"),
    "best": ("the best try", "bester Versuch"),
    "worst": ("the worst try", "schlechtester Versuch"),
}


def status(say: Language, name: str) -> str:
    return say.pick(*STATUSES[name])


def fault(say: Language, kind: str) -> str:
    return say.pick(*_FAULTS.get(kind, (kind, kind)))


def interval_title(say: Language) -> str:
    return say.pick("95% interval", "95-%-Intervall")


def scheme_title(scheme: Scheme) -> str:
    return f"tau (k={scheme.k})" if scheme.name == "tau" else meanings.label(scheme.name)


def meaning(say: Language, scheme: Scheme) -> str:
    """One sentence on what the scheme's number says."""
    with using_language(say.code):
        return meanings.meaning(scheme)


def after(say: Language, move: Move) -> str:
    """What holds after one step of a bridge."""
    scheme = move.scheme
    match move.choice:
        case "repeats" if scheme.repeats == "pass@k" and scheme.k != 1:
            return say.pick(f"best of {scheme.k} tries", f"bester von {scheme.k} Versuchen")
        case "repeats" if scheme.repeats == "pass^k" and scheme.k != 1:
            return say.pick(f"all of {scheme.k} tries", f"alle {scheme.k} Versuche")
        case "repeats":
            return say.pick(*_EXTREMES["mean" if scheme.repeats in K_REPEATS else scheme.repeats])
        case "weighting":
            return say.pick(*_WEIGHTINGS[scheme.weighting])
        case "errors" if scheme.errors == "exclude":
            return say.pick("errors left out", "ohne Fehler")
        case "errors":
            return say.pick("errors count as 0", "Fehler zählen 0")
        case "split" if scheme.split is None:
            return say.pick("all tasks", "alle Aufgaben")
        case "split":
            return say.pick(f"only {scheme.split} tasks", f"nur Teilmenge {scheme.split}")
    others = "".join(f", {value} in {domain}" for domain, value in scheme.domains)
    return say.pick(*_VALUES[scheme.value]) + others


def in_the_long_run(say: Language, figure: Figure) -> str:
    """What the figure's interval is for. That of a run which could stop early is for its own suite."""
    if figure.any_stop:
        return say.pick(
            "after many trials of every task of this suite",
            "nach vielen Versuchen an jeder Aufgabe dieser Suite",
        )
    return say.pick("on many more tasks like these", "bei vielen weiteren Aufgaben dieser Art")
