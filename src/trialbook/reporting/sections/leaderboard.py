"""Each system's score, with its interval and its rank."""

from collections.abc import Iterator

from trialbook.analysis.comparison import Place
from trialbook.analysis.scoring import SystemScore
from trialbook.reporting import terms as wording
from trialbook.reporting.contents import Contents
from trialbook.reporting.document import (
    MISSING,
    Aside,
    Block,
    Cell,
    Chart,
    Heading,
    IntervalPlot,
    Paragraph,
    Table,
    named,
    table,
)
from trialbook.reporting.language import Language
from trialbook.reporting.numbers import figure_cell

_BESIDE = {
    "mean": ("Mean of one try", "Mittel eines Versuchs"),
    "strict": ("Strict pass", "Alles oder nichts"),
    "without_errors": ("Without errors", "Ohne Fehler"),
    "without_refusals": ("Without refusals", "Ohne Verweigerungen"),
}


def leaderboard(say: Language, found: Contents) -> Iterator[Block]:
    if not (ranked := found.ranked()):
        return
    scores, places = found.scores, _places(found)
    yield Paragraph(wording.meaning(say, scores.scheme))
    when = say.pick(" or ", " oder ").join(
        dict.fromkeys(wording.in_the_long_run(say, figure) for _, figure in ranked)
    )
    caption = say.pick(
        f"The dot is the score. The bar is its 95% interval: where it would lie {when}.",
        f"Der Punkt ist das Ergebnis. Der Balken ist sein 95-%-Intervall: Dort läge es {when}.",
    )
    if not scores.same_tasks and scores.shared_tasks:
        caption += say.pick(
            f" The chart and the ranks cover the {say.counted(scores.shared_tasks, 'task')} that all share.",
            " Diagramm und Ränge gelten für die Aufgaben, die alle haben "
            f"({say.count(scores.shared_tasks)}).",
        )
    entries = [
        (system.system, figure, system.system not in places or places[system.system].best_rank == 1)
        for system, figure in ranked
    ]
    legend = [
        ("pass dot", say.pick("could be the best", "könnte das beste sein")),
        ("void dot", say.pick("shown to be behind another", "nachweislich hinter einem anderen")),
    ]
    yield Chart(caption, [IntervalPlot(entries)], legend=[] if all(e[2] for e in entries) else legend)
    yield standings(say, found)
    if any(place.best_rank != place.worst_rank for place in places.values()):
        yield Aside(
            say.pick(
                "Possible ranks are those that paired tests cannot rule out, corrected for the "
                "number of pairs.",
                "Mögliche Ränge sind die, welche paarweise Tests nicht ausschließen, korrigiert um die Zahl "
                "der Paare.",
            )
        )
    yield from _split_gaps(say, found)


def standings(say: Language, found: Contents) -> Table:
    places, scheme = _places(found), wording.scheme_title(found.scores.scheme)
    own = "" if found.scores.same_tasks else say.pick("own tasks", "eigene Aufgaben")
    header: list[Cell | str] = [
        "System",
        say.pick("Rank", "Rang"),
        Cell(scheme, say.pick("shared tasks", "gemeinsame Aufgaben")),
        Cell(scheme, own),
        Cell(wording.interval_title(say), own),
        say.pick("Possible ranks", "Mögliche Ränge"),
        *(say.pick(*title) for title in _BESIDE.values()),
        say.pick("Tasks", "Aufgaben"),
        say.pick("Trials", "Versuche"),
    ]
    unsure = any(place.best_rank != place.worst_rank for place in places.values())
    return table(header, [_row(say, system, places.get(system.system), unsure) for system in found.systems])


def _places(found: Contents) -> dict[str, Place]:
    return {place.system: place for place in found.board.places} if found.board else {}


def _row(say: Language, system: SystemScore, place: Place | None, unsure: bool) -> list[Cell | str]:
    counted = system.score or system
    ranks = dict.fromkeys((place.best_rank, place.worst_rank)) if place and unsure else {}
    return [
        named(system.system),
        str(place.rank) if place else MISSING,
        say.value(system.beside.get("shared_tasks")),
        say.value(system.score),
        say.interval(system.score),
        "–".join(map(str, ranks)),
        *(figure_cell(system.beside.get(name)) for name in _BESIDE),
        say.count(counted.tasks),
        say.count(counted.trials),
    ]


def _split_gaps(say: Language, found: Contents) -> Iterator[Block]:
    rows = [
        [
            named(system.system),
            f"{named(gap.first)} − {named(gap.second)}",
            say.change(gap.difference.value),
            say.change_interval(gap.difference),
        ]
        for system in found.systems
        if (gap := system.split_gap)
    ]
    if rows:
        yield Heading(say.pick("The gap between the splits", "Der Abstand zwischen den Teilmengen"))
        header = say.pick(["System", "Splits", "Points"], ["System", "Teilmengen", "Punkte"])
        yield table([*header, wording.interval_title(say)], rows, text=(0, 1))
