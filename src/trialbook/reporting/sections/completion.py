"""The completion metrics, and recovery from faults."""

from collections.abc import Iterator, Sequence

from trialbook.analysis.scoring import SystemScore
from trialbook.reporting import terms as wording
from trialbook.reporting.contents import Contents
from trialbook.reporting.document import Aside, Block, Cell, Heading, matrix, named, table
from trialbook.reporting.language import Language
from trialbook.reporting.meanings import label, shown_metrics
from trialbook.reporting.numbers import figure_cell
from trialbook.reporting.translation import translate, using_language

_STEP_RULES = {
    "expected": (
        "it matches the task's expected steps",
        "er den erwarteten Schritten der Aufgabe entspricht",
    ),
    "no_error": ("it ended without an error", "er ohne Fehler endete"),
}
_MOST_KINDS = 12


def completion(say: Language, found: Contents) -> Iterator[Block]:
    systems = [system for system in found.systems if "tcr" in system.metrics]
    if not systems:
        return
    metrics = shown_metrics([system.metrics for system in systems])
    keys = [key for key, metric in metrics.items() if metric.in_report]
    with using_language(say.code):
        header = [Cell(translate(metrics[key].title or label(key)), label(key)) for key in keys]
    rows = [
        [
            Cell(named(system.system)),
            *(figure_cell(system.metrics.get(key)) for key in keys),
            *(Cell(say.seconds(seconds)) for seconds in system.facts.ttc_quantiles or ()),
            *([] if system.facts.ttc_quantiles else [figure_cell(None)] * 2),
        ]
        for system in systems
    ]
    yield table(["System", *header, Cell("Median", "TTC"), Cell("p95", "TTC")], rows)
    yield Aside(" ".join(_small_print(say, systems)))
    yield from _statuses(say, systems)
    yield from _recovery(say, found)


def _small_print(say: Language, systems: Sequence[SystemScore]) -> Iterator[str]:
    yield say.pick(
        "These figures pool all trials. With each stands its 95% interval.",
        "Diese Werte fassen alle Versuche zusammen. Bei jedem steht sein 95-%-Intervall.",
    )
    if any("dcr" in system.metrics for system in systems):
        yield say.pick(
            "Help is a person's answer, approval or hint.",
            "Hilfe ist die Antwort, die Freigabe oder der Hinweis einer Person.",
        )
    if any("err" in system.metrics for system in systems):
        yield say.pick(
            "ERR is the share that passed with no help, of the trials that met a fault such as a time-out.",
            "ERR ist der Anteil der Versuche mit einer Störung, die dennoch ohne Hilfe gelangen.",
        )
    used = {rule for system in systems if "msa" in system.metrics for rule in system.facts.step_rules}
    if rules := [say.pick(*words) for rule, words in _STEP_RULES.items() if rule in used]:
        yield say.pick(
            f"A step is correct if {' or, where there are none, if '.join(rules)}.",
            f"Ein Schritt ist richtig, wenn {' oder, wo es keine gibt, wenn '.join(rules)}.",
        )


def _statuses(say: Language, systems: Sequence[SystemScore]) -> Iterator[Block]:
    kinds = [kind for kind in wording.STATUSES if kind != "ok"]
    rows = [
        [
            named(system.system),
            *(say.count(counts[kind]) if kind in counts else "" for kind in kinds),
            say.count(system.trials),
        ]
        for system in systems
        if (counts := system.facts.statuses).keys() - {"ok"}
    ]
    if rows:
        yield Heading(say.pick("Trials that did not end normally", "Versuche ohne reguläres Ende"))
        titles = [(word := wording.status(say, kind))[0].upper() + word[1:] for kind in kinds]
        yield table(["System", *titles, say.pick("All trials", "Alle Versuche")], rows)


def _recovery(say: Language, found: Contents) -> Iterator[Block]:
    recoveries = {system.system: system.recovery for system in found.systems if system.recovery}
    met = {name: each.by_kind for name, each in recoveries.items() if each.by_kind}
    kinds = sorted({kind for by_kind in met.values() for kind in by_kind})
    # With one kind, this would only repeat ERR.
    if 1 < len(kinds) <= _MOST_KINDS:
        yield Heading(say.pick("Recovery by kind of fault (ERR)", "Erholung nach Art der Störung (ERR)"))
        figures = list(met.values())
        yield from matrix(
            "System",
            [Cell(named(name)) for name in met],
            [Cell(named(wording.fault(say, kind))) for kind in kinds],
            lambda row, at: figure_cell(figures[row].get(kinds[at]), shaded=True),
        )
    rows = [
        [
            named(str(each.clean_system)),
            say.value(pair.baseline),
            say.value(pair.candidate),
            say.change(pair.difference.change.value, pair.baseline.unit),
            say.change_interval(pair.difference.change),
        ]
        for each in recoveries.values()
        if (pair := each.against_clean)
    ]
    if rows:
        scheme = wording.scheme_title(found.scores.scheme)
        yield Heading(say.pick(f"What faults do to {scheme}", f"Wie Störungen {scheme} verändern"))
        header = say.pick(["Clean", "With faults", "Change"], ["Ohne Störungen", "Mit Störungen", "Änderung"])
        yield table(["System", *header, wording.interval_title(say)], rows)
