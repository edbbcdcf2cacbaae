"""How far the judges can be trusted."""

from collections.abc import Iterator

from trialbook.analysis.judges.agreement import Agreement
from trialbook.analysis.judges.audit import Audit
from trialbook.analysis.judges.correction import of_one_trial
from trialbook.reporting import terms as wording
from trialbook.reporting.contents import Contents
from trialbook.reporting.document import (
    MISSING,
    Aside,
    Block,
    Cell,
    Heading,
    Paragraph,
    Table,
    matrix,
    named,
    table,
)
from trialbook.reporting.language import Language
from trialbook.reporting.numbers import figure_cell

_MOST_JUDGES, _MOST_ROWS = 12, 40
_PREFERENCES = {
    "favours-own": ("favours its own", "bevorzugt die eigene"),
    "harder-on-own": ("harder on its own", "strenger zur eigenen"),
    "undecided": ("undecided", "unentschieden"),
}


def judges(say: Language, found: Contents) -> Iterator[Block]:
    if (audit := found.judges) is None:
        return
    cut = len({judge for each in audit.systems for judge in each.scores}) > _MOST_JUDGES
    for part in (
        *_agreement(say, audit),
        *_swap(say, audit),
        *_preference(say, audit),
        *_corrected(say, audit),
    ):
        if isinstance(part, Table) and len(part.rows) > _MOST_ROWS:
            part, cut = Table(part.header, part.rows[:_MOST_ROWS], part.align), True
        yield part
    if cut:
        yield Aside(
            say.pick(
                f"These tables stop at {_MOST_ROWS} rows and {_MOST_JUDGES} columns. `trialbook "
                "judges` gives all.",
                f"Diese Tabellen enden nach {_MOST_ROWS} Zeilen und {_MOST_JUDGES} Spalten. "
                "`trialbook judges` "
                "nennt alles.",
            )
        )


def _cells(say: Language, found: Agreement) -> list[Cell]:
    kappa = Cell(MISSING)
    if found.kappa:
        ends = (say.decimal(end, 2) for end in (found.kappa.low, found.kappa.high) if end is not None)
        kappa = Cell(say.decimal(found.kappa.value, 2), say.pick(" to ", " bis ").join(ends))
    return [Cell(say.count(found.labels)), figure_cell(found.share), kappa]


def _titles(say: Language) -> list[Cell | str]:
    chance = Cell("Kappa", say.pick("0 is chance, 1 is perfect", "0 ist Zufall, 1 perfekt"))
    return [say.pick("Verdicts", "Urteile"), say.pick("Agreement", "Übereinstimmung"), chance]


def _agreement(say: Language, audit: Audit) -> Iterator[Block]:
    rows: list[list[Cell | str]] = [
        [
            named(j.judge),
            *_cells(say, j.agreement),
            figure_cell(j.false_pass),
            figure_cell(j.false_fail),
        ]
        for j in audit.judges
        if j.agreement
    ]
    if not (audit.reference and rows):
        names = say.listed((named(judge.judge) for judge in audit.judges), 5)
        yield Paragraph(
            say.pick(
                f"Judged by {names}. No model's verdicts were checked against a person's, so "
                "nothing says how "
                "often a judge is right. `trialbook label` collects such labels.",
                f"Bewertet von {names}. Kein Urteil eines Modells wurde mit dem einer Person "
                "verglichen; wie oft "
                "ein Bewerter recht hat, ist daher offen. `trialbook label` sammelt solche Urteile.",
            )
        )
        return
    people = say.listed(map(named, audit.reference.members), 3)
    yield Paragraph(
        say.pick(
            f"A judge is a model that grades. Here is how often each agrees with people ({people}).",
            f"Ein Bewerter ist ein Modell, das urteilt. So oft stimmt jeder mit Menschen überein ({people}).",
        )
    )
    if audit.ceiling:
        rows.append(
            [
                say.pick("People with each other", "Menschen untereinander"),
                *_cells(say, audit.ceiling),
                "",
                "",
            ]
        )
    errors = say.pick(
        [Cell("Too lenient", "of what people fail"), Cell("Too strict", "of what people pass")],
        [Cell("Zu mild", "wo Menschen ablehnen"), Cell("Zu streng", "wo Menschen zustimmen")],
    )
    yield table([say.pick("Judge", "Bewerter"), *_titles(say), *errors], rows)


def _swap(say: Language, audit: Audit) -> Iterator[Block]:
    names = list(dict.fromkeys(judge for system in audit.systems for judge in system.scores))
    if len(names) < 2:
        return
    scheme = wording.scheme_title(audit.scheme)
    yield Heading(say.pick(f"{scheme} under each judge", f"{scheme} je Bewerter"))
    yield from matrix(
        "System",
        [Cell(named(each.system)) for each in audit.systems],
        [Cell(named(name)) for name in names[:_MOST_JUDGES]],
        lambda row, at: figure_cell(audit.systems[row].scores.get(names[at]), shaded=True),
    )
    # Agreement with the reference is in the first table, unless the pair has an order to add.
    reference = {audit.reference.name, *audit.reference.members} if audit.reference else set()
    rows: list[list[Cell | str]] = [
        [
            say.listed(map(named, pair.judges)),
            *_cells(say, pair.agreement),
            say.count(len(pair.order.flips)) if pair.order else MISSING,
        ]
        for pair in audit.pairs
        if pair.order or reference.isdisjoint(pair.judges)
    ]
    if rows:
        flips = say.pick("Pairs of systems that swap places", "Systempaare, die Plätze tauschen")
        yield table([say.pick("Judges", "Bewerter"), *_titles(say), flips], rows)


def _preference(say: Language, audit: Audit) -> Iterator[Block]:
    rows = [
        [
            named(each.judge),
            named(each.own),
            say.pick(*_PREFERENCES[each.verdict]),
            say.change(each.figure.value),
            say.change_interval(each.figure),
        ]
        for each in audit.preferences
        if each.figure
    ]
    if rows:
        yield Heading(
            say.pick("Does a judge favour its own family?", "Bevorzugt ein Bewerter die eigene Familie?")
        )
        header = say.pick(
            ["Judge", "Its own", "Finding", "Extra points"],
            ["Bewerter", "Eigene Familie", "Befund", "Bonuspunkte"],
        )
        yield table([*header, wording.interval_title(say)], rows, text=(0, 1, 2))


def _corrected(say: Language, audit: Audit) -> Iterator[Block]:
    if not audit.corrected:
        return
    scheme = wording.scheme_title(of_one_trial(audit.scheme))
    yield Heading(
        say.pick(f"{scheme}, corrected by people's labels", f"{scheme}, korrigiert mit Urteilen von Menschen")
    )
    yield Paragraph(
        say.pick(
            "This estimates what people would give on all trials, if the labelled ones are a random sample.",
            "Das schätzt, wie Menschen alle Versuche bewerten würden, sofern die geprüften "
            "eine Zufallsstichprobe "
            "sind.",
        )
    )
    yield table(
        say.pick(
            ["System", "Judge", "As judged", "Corrected", "Trials labelled"],
            ["System", "Bewerter", "Wie bewertet", "Korrigiert", "Geprüfte Versuche"],
        ),
        [
            [
                named(each.system),
                named(each.judge),
                figure_cell(each.uncorrected),
                figure_cell(each.corrected),
                say.count(each.labelled),
            ]
            for each in audit.corrected
        ],
        text=(0, 1),
    )
