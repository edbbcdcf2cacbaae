"""Model against harness, and cost against score."""

from collections.abc import Iterator

from trialbook.analysis.choice.effects import Effect
from trialbook.analysis.choice.options import Option, Options
from trialbook.reporting import terms as wording
from trialbook.reporting.contents import Contents
from trialbook.reporting.document import (
    MISSING,
    Aside,
    Block,
    Cell,
    Chart,
    Paragraph,
    Point,
    ScatterPlot,
    matrix,
    named,
    table,
)
from trialbook.reporting.language import Language
from trialbook.reporting.numbers import figure_cell

_FACTORS = {
    "model": ("Changing only the model", "Ein Wechsel allein des Modells"),
    "harness": ("Changing only the harness", "Ein Wechsel allein des Harness"),
    "effort": ("Changing only the effort", "Ein Wechsel allein des Denkaufwands"),
}
_MOST_OUTLIERS = 3


def model_and_harness(say: Language, found: Contents) -> Iterator[Block]:
    grid = found.setups
    if grid is None or (len(grid.harnesses) < 2 and len(grid.rows) == len(dict(grid.rows))):
        return
    for effect in found.effects.factors if found.effects else ():
        yield Paragraph(" ".join(_effect(say, effect)))
    unstated = say.pick("(not stated)", "(nicht angegeben)")

    def cell(row: int, column: int) -> Cell:
        model, effort = grid.rows[row]
        if (at := grid.at(model, grid.harnesses[column], effort)) is None:
            return Cell(MISSING)
        return Cell(say.percent(at.score), "" if at.cost is None else say.dollars(at.cost), shade=at.score)

    yield from matrix(
        say.pick("Model", "Modell"),
        [Cell(named(model), named(effort or "")) for model, effort in grid.rows],
        [Cell(named(harness or unstated)) for harness in grid.harnesses],
        cell,
    )
    scheme = wording.scheme_title(found.scores.scheme)
    yield Aside(
        say.pick(
            f"A harness is the program around a model. A cell holds {scheme} on the shared tasks and, where "
            "known, the cost per task. A dash marks a pair that was not run.",
            f"Ein Harness ist das Programm um ein Modell herum. Eine Zelle zeigt {scheme} auf "
            "den gemeinsamen "
            "Aufgaben und, soweit bekannt, die Kosten je Aufgabe. Ein Strich heißt: nicht getestet.",
        )
    )


def widest_spread(say: Language, effect: Effect) -> str:
    widest, changing = effect.spreads[0], say.pick(*_FACTORS[effect.factor])
    most = (say.pick("up to ", "bis zu ") if effect.spreads[1:] else "") + say.points(widest.size)
    if widest.size and not widest.decided:
        most += say.pick(", which may be chance", ", was Zufall sein kann")
    return say.pick(f"{changing} moves the score by {most}.", f"{changing} ändert das Ergebnis um {most}.")


def _effect(say: Language, effect: Effect) -> Iterator[str]:
    yield widest_spread(say, effect)
    if effect.spreads[1:]:
        usual = say.points(effect.median_spread)
        yield say.pick(f"The median is {usual}.", f"Im Median sind es {usual}.")
        decided = sum(each.decided for each in effect.spreads)
        if effect.spreads[0].decided and decided < (every := len(effect.spreads)):
            yield say.pick(
                f"Of the {every} spreads, {every - decided} may be chance.",
                f"Zufall kann es bei {every - decided} von {every} Spannen sein.",
            )
    if effect.variance_share is not None:
        share = say.percent(effect.variance_share, 0)
        yield say.pick(
            f"It accounts for {share} of all the differences (their variance).",
            f"Das erklärt {share} aller Unterschiede (ihrer Varianz).",
        )
    for outlier in effect.outliers[:_MOST_OUTLIERS]:
        high, low = outlier.contrast.high, outlier.contrast.low
        good, bad = (f"{say.percent(at.score)} ({named(getattr(at, effect.factor))})" for at in (high, low))
        doubt = (
            "" if outlier.contrast.decided else say.pick(", which may be chance", ", was Zufall sein kann")
        )
        if outlier.usual is not None:
            usual = say.points(-outlier.usual, signed=True)
            doubt += say.pick(
                f". For the median model it is {usual}", f". Beim mittleren Modell sind es {usual}"
            )
        yield say.pick(
            f"{named(high.model)} stands out: it goes from {good} to {bad}{doubt}.",
            f"{named(high.model)} fällt auf: Es geht von {good} auf {bad}{doubt}.",
        )


def cost(say: Language, found: Contents) -> Iterator[Block]:
    options = found.options
    if options is None or not any(option.cost_per_task for option in options.systems):
        return
    scheme = wording.scheme_title(found.scores.scheme)
    points = [
        Point(number, option.system, option.cost, option.score, option.on_front)
        for number, option in enumerate(options.systems, 1)
        if option.on_front is not None and option.cost is not None and option.score
    ]
    if advice := cheapest_that_will_do(say, options):
        yield Paragraph(advice)
    if drawn := len(points) > 1:
        caption = say.pick(
            "Up and to the left is better. The upright bars are 95% intervals, and a number is a row of the "
            "table.",
            "Links oben ist besser. Die senkrechten Balken sind 95-%-Intervalle, und eine Zahl "
            "ist eine Zeile "
            "der Tabelle.",
        )
        legend = [
            (
                "pass dot",
                say.pick("no other is as good and as cheap", "kein anderes ist so gut und so günstig"),
            ),
            (
                "void",
                say.pick(
                    "another is at least as good and as cheap",
                    "ein anderes ist mindestens so gut und so günstig",
                ),
            ),
        ]
        yield Chart(caption, [ScatterPlot(points, scheme)], legend=legend)
    titles = say.pick(
        ["Cost per task", "Cost per success", "Time per task", "Trials priced"],
        ["Kosten je Aufgabe", "Kosten je Erfolg", "Dauer je Aufgabe", "Versuche mit Preis"],
    )
    numbered = enumerate(options.systems, 1)
    yield table(
        ["System", scheme, *titles], [_row(say, each, f"#{at} " if drawn else "") for at, each in numbered]
    )
    if options.shared_tasks and not found.scores.same_tasks:
        shared = say.count(options.shared_tasks)
        yield Aside(
            say.pick(
                f"These figures cover the tasks that all share ({shared}).",
                f"Diese Werte gelten für die Aufgaben, die alle haben ({shared}).",
            )
        )
    if drawn and (unplaced := say.listed((named(o.system) for o in options.systems if o.cost is None), 5)):
        yield Aside(
            say.pick(
                f"Not in the chart, since the cost of most trials is unknown: {unplaced}.",
                f"Nicht im Diagramm, da die Kosten der meisten Versuche unbekannt sind: {unplaced}.",
            )
        )


def cheapest_that_will_do(say: Language, options: Options) -> str:
    best, cheapest = options.best, options.cheapest
    if not (best and cheapest and cheapest.cost is not None) or len(options.systems) < 2:
        return ""
    margin, price = say.decimal(100 * options.margin, 0), say.dollars(cheapest.cost)
    if cheapest is best:
        return say.pick(
            f"No cheaper system is shown to be within {margin} points of {say.quoted(named(best.system))}.",
            f"Kein günstigeres System liegt nachweislich höchstens {margin} Punkte hinter "
            f"{say.quoted(named(best.system))}.",
        )
    return say.pick(
        f"The cheapest system shown to be within {margin} points of the best is "
        f"{say.quoted(named(cheapest.system))}, at "
        f"{price} a task.",
        f"Das günstigste System, das nachweislich höchstens {margin} Punkte hinter dem besten liegt, ist "
        f"{say.quoted(named(cheapest.system))} mit {price} je Aufgabe.",
    )


def _row(say: Language, option: Option, number: str) -> list[Cell | str]:
    priced = option.cost_per_task.trials if option.cost_per_task else 0
    return [
        number + named(option.system),
        figure_cell(option.score),
        figure_cell(option.cost_per_task) if priced else say.pick("unknown", "unbekannt"),
        figure_cell(option.cost_per_success),
        figure_cell(option.seconds_per_task),
        f"{say.count(priced)} {say.pick('of', 'von')} {say.count(option.trials)}",
    ]
