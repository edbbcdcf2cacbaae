"""The same trials under other schemes: the ranks, where they flip, and the bridge."""

from collections.abc import Iterator
from dataclasses import replace

from trialbook.analysis.sensitivity import Standing
from trialbook.reporting import terms as wording
from trialbook.reporting.contents import Alternative, Contents, Walk
from trialbook.reporting.document import (
    MISSING,
    Aside,
    Block,
    Bullets,
    Cell,
    Chart,
    Folded,
    Heading,
    Paragraph,
    Switcher,
    Table,
    WaterfallPlot,
    matrix,
    named,
    table,
)
from trialbook.reporting.language import Language
from trialbook.reporting.meanings import label
from trialbook.reporting.numbers import figure_cell

_MOST_WATERFALLS, _MOST_FLIPS = 3, 30
#: More flips than this are folded away.
_FEW_FLIPS = 3


def schemes(say: Language, found: Contents) -> Iterator[Block]:
    if len(found.alternatives) < 2:
        return
    lead = say.pick(
        "The trials stay the same. Only the rule that turns them into one number changes.",
        "Die Versuche bleiben dieselben. Nur die Regel ändert sich, die aus ihnen eine Zahl macht.",
    )
    if flipping := [wording.scheme_title(each.standing.scheme) for each in found.alternatives if each.flips]:
        lead += say.pick(
            f" The order of the systems flips under {say.listed(flipping)}.",
            f" Die Reihenfolge der Systeme kippt bei {say.listed(flipping)}.",
        )
    elif len(found.alternatives[0].standing.ranks) > 1:
        lead += say.pick(
            " No scheme reverses the order of any two systems.",
            " Keine Zählweise kehrt die Reihenfolge zweier Systeme um.",
        )
    yield Paragraph(lead)
    panels = [
        (wording.scheme_title(each.standing.scheme), list(_panel(say, found, each)))
        for each in found.alternatives
    ]
    yield Switcher(say.pick("Scheme", "Zählweise"), panels)
    overview = matrix(
        "System",
        [Cell(named(system.system)) for system in found.systems],
        [Cell(title) for title, _ in panels],
        lambda row, at: figure_cell(
            found.alternatives[at].standing.scores.get(found.systems[row].system), shaded=True
        ),
    )
    yield Folded(say.pick("All schemes in one table", "Alle Zählweisen in einer Tabelle"), overview)


def _panel(say: Language, found: Contents, shown: Alternative) -> Iterator[Block]:
    standing = shown.standing
    text = wording.meaning(say, standing.scheme)
    if alike := say.listed(map(wording.scheme_title, shown.alike)):
        text += say.pick(f" Here it equals {alike}.", f" Hier stimmt es mit {alike} überein.")
    yield Paragraph(text)
    yield _standings(say, standing, found.alternatives[0].standing)
    if not found.scores.same_tasks or any(figure.tasks_left_out for figure in standing.scores.values()):
        yield Aside(
            say.pick(
                "Each score covers the system's own tasks that this scheme can count. Ranks cover only "
                "those that all share.",
                "Jedes Ergebnis gilt für die eigenen Aufgaben des Systems, die diese Zählweise erfasst. Die "
                "Ränge gelten nur für die gemeinsamen.",
            )
        )
    yield from _flips(say, shown)
    if shown.walk:
        order = [system.system for system in found.systems if system.system in shown.walk.systems]
        yield from _bridge(say, shown.walk, order)


def _standings(say: Language, standing: Standing, first: Standing) -> Table:
    def rank(system: str) -> str:
        now, before = standing.ranks.get(system), first.ranks.get(system)
        if now is None or len(standing.ranks) < 2:
            return MISSING
        if before is None or before == now:
            return str(now)
        return f"{now} {'▲' if now < before else '▼'}{abs(before - now)}"

    order = sorted(standing.scores, key=lambda system: standing.ranks.get(system, len(standing.scores)))
    header = ["System", say.pick("Rank", "Rang"), "", wording.scheme_title(standing.scheme)]
    return table(
        [*header, wording.interval_title(say), say.pick("Tasks", "Aufgaben")],
        [
            [
                named(system),
                rank(system),
                Cell("", bar=(figure := standing.scores[system])),
                say.value(figure),
                say.interval(figure),
                say.count(figure.tasks),
            ]
            for system in order
        ],
        text=(0, 1),
    )


def _flips(say: Language, shown: Alternative) -> Iterator[Block]:
    lines = [
        say.pick(
            f"{named(flip.ahead)} leads {named(flip.behind)} here, but trails it under "
            f"{label(flip.against)}.",
            f"{named(flip.ahead)} liegt hier vor {named(flip.behind)}, bei "
            f"{label(flip.against)} aber dahinter.",
        )
        for flip in shown.flips[:_MOST_FLIPS]
    ]
    if rest := len(shown.flips) - len(lines):
        command = "`trialbook score --scheme all --json`"
        lines.append(say.pick(f"{command} lists {rest} more.", f"{command} nennt {rest} weitere."))
    if len(lines) > _FEW_FLIPS:
        pairs = say.counted(len(shown.flips), "pair")
        yield Folded(say.pick(f"{pairs} swap places", f"{pairs} tauschen die Plätze"), [Bullets(lines)])
    elif lines:
        yield Bullets(lines)


def _bridge(say: Language, walk: Walk, order: list[str]) -> Iterator[Block]:
    start, end = map(wording.scheme_title, (walk.start, walk.end))
    yield Heading(
        say.pick(f"From {start} to {end}, one choice at a time", f"Von {start} zu {end}, Schritt für Schritt")
    )
    bridges = [walk.systems[system] for system in order]
    # A choice that moves no system, such as partial credit in a domain that the data lacks, gets no bar.
    moving = [at for at in range(len(walk.moves)) if any(each.steps[at].change for each in bridges)]
    bridges = [replace(each, steps=tuple(each.steps[at] for at in moving)) for each in bridges]
    names = [start, *(wording.after(say, walk.moves[at]) for at in moving), end]
    caption = say.pick(
        "A whole track is 100%, and each step is in percentage points.",
        "Eine ganze Bahn entspricht 100\u00a0%, und jeder Schritt ist in Prozentpunkten angegeben.",
    )
    if len(moving) > 1:
        caption += say.pick(
            " Another order of the steps would share out the same total differently.",
            " Eine andere Reihenfolge würde dieselbe Summe anders aufteilen.",
        )
    if len(bridges) > _MOST_WATERFALLS:
        caption += say.pick(" The table has every system.", " Die Tabelle enthält alle Systeme.")
    drawings = [
        WaterfallPlot(
            named(each.system), names, [each.start.value, *(step.score.value for step in each.steps)]
        )
        for each in bridges[:_MOST_WATERFALLS]
    ]
    rows = [
        [
            named(each.system),
            say.value(each.start),
            *(say.change(step.change) for step in each.steps),
            say.value(each.end),
        ]
        for each in bridges
    ]
    yield Chart(caption, drawings, [table(["System", *names], rows)], layout="thirds")
