"""What schemes, metrics and statuses are called in each language."""

from trialbook.analysis.figures import Figure
from trialbook.analysis.schemes import K_REPEATS, PUBLISHED, Scheme
from trialbook.analysis.sensitivity import Move
from trialbook.reporting import meanings
from trialbook.reporting.language import GERMAN, Language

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
_GERMAN_MEASURES = {
    "criteria_met": "der mittlere Anteil erfüllter Kriterien einer Aufgabe, nach Gewicht",
    "gate_rate": "der Anteil der Versuche, die alle Pflichtkriterien erfüllen",
    "dcr": "der Anteil aller Versuche, die ohne fremde Hilfe gelingen",
    "msa": "der Anteil richtiger Schritte",
    "err": "der Anteil der Versuche, die nach einer Störung ohne Hilfe gelingen",
    "err_agent": "der Anteil der Versuche, die ohne Hilfe gelingen, nachdem der Agent eine Störung sah",
    "refusal_rate": "der Anteil aller Versuche, die das System verweigert hat",
    "ttc": "die mittlere Dauer eines gelungenen Versuchs",
    "seconds_per_task": "die mittlere Dauer eines Versuchs",
    "cost_per_task": "der mittlere Preis eines Versuchs",
    "cost_per_success": "die Summe aller bekannten Kosten, geteilt durch die Erfolge",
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
    if say != GERMAN:
        return meanings.meaning(scheme)
    sentence = f"{meanings.label(scheme.name)} ist {_german_measure(scheme)}"
    if scheme.domains:
        sentence += f" (aber {' und '.join(f'{value} in {domain}' for domain, value in scheme.domains)})"
    sentence += f"; {_WEIGHTINGS[scheme.weighting][1]}"
    if scheme.errors == "exclude":
        sentence += ", ohne Fehler der Infrastruktur und der Bewertung"
    if scheme.name in PUBLISHED:
        sentence += ". Das ist die Zählregel jenes Benchmarks auf diesen Versuchen, nicht sein Ergebnis"
    return sentence + "."


def _german_measure(scheme: Scheme) -> str:
    if scheme.value in _GERMAN_MEASURES:
        return _GERMAN_MEASURES[scheme.value]
    chance = "die Wahrscheinlichkeit, dass"
    if (scheme.k or 1) > 1 and scheme.repeats == "pass@k":
        return f"{chance} mindestens einer von {scheme.k} Versuchen an einer Aufgabe gelingt"
    if (scheme.k or 1) > 1:
        return f"{chance} alle {scheme.k} Versuche an einer Aufgabe gelingen"
    if scheme.repeats == "spread":
        return "der mittlere Abstand zwischen dem besten und dem schlechtesten Versuch einer Aufgabe"
    if scheme.value == "pass" and scheme.repeats not in ("best", "worst"):
        return f"{chance} ein Versuch an einer Aufgabe gelingt"
    criteria, gates = (GERMAN.percent(share, 0) for share in scheme.gated_weights)
    worth = {
        "pass": "alles oder nichts",
        "reward": "mit Teilpunkten",
        "gated": f"{criteria} für erfüllte Kriterien, {gates} nur bei allen Pflichtkriterien",
        "gated-reward": "mit Teilpunkten, aber 0 bei einem verfehlten Pflichtkriterium",
    }[scheme.value]
    which = {"best": "des besten", "worst": "des schlechtesten"}.get(scheme.repeats, "eines")
    return f"der mittlere Wert {which} Versuchs je Aufgabe ({worth})"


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
