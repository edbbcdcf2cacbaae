"""The part of `choose` that sets model against harness and effort."""

from collections.abc import Callable, Iterator

from trialbook.analysis.choice.effects import Cell, Effect, Effects, Grid, Measure, Outlier
from trialbook.records.text import counted
from trialbook.reporting import numbers
from trialbook.reporting.document import MISSING, Block, Heading, Paragraph, table
from trialbook.reporting.language import ENGLISH

_PLURALS = {"model": "models", "harness": "harnesses", "effort": "effort levels"}


def effects_page(grid: Grid, score: Effects | None, cost: Effects | None) -> Iterator[Block]:
    for found, cell in ((score, _score), (cost, _cost)):
        if found is None or not (found.factors or found.entangled):
            continue
        yield Heading(f"What moves the {found.measure}")
        yield Paragraph(" ".join([*(_spread(effect, found) for effect in found.factors), *_limits(found)]))
        if len(grid.harnesses) > 1 or len(grid.rows) > len({model for model, _ in grid.rows}):
            yield from _grid(grid, cell)
        if found.remainder is not None:
            yield Paragraph(_shares(found))
        for effect in found.factors:
            yield from (Paragraph(_outlier(each, effect.factor, found.measure)) for each in effect.outliers)


def _score(cell: Cell) -> str:
    return numbers.percent(cell.score)


def _cost(cell: Cell) -> str:
    return "unknown" if cell.cost is None else numbers.amount(cell.cost, "usd")


def _grid(grid: Grid, text: Callable[[Cell], str]) -> Iterator[Block]:
    def shown(cell: Cell | None) -> str:
        return (
            MISSING
            if cell is None
            else text(cell) + (f" (mean of {len(cell.systems)})" if cell.systems[1:] else "")
        )

    rows = [
        [model, effort or "", *(shown(grid.at(model, harness, effort)) for harness in grid.harnesses)]
        for model, effort in grid.rows
    ]
    yield table(
        ["Model", "Effort", *(harness or "No harness stated" for harness in grid.harnesses)],
        rows,
        text=(0, 1),
    )


def _size(size: float, measure: Measure) -> str:
    return (
        ENGLISH.points(size)
        if measure == "score"
        else f"a factor of {numbers.significant(size, 1, digits=2)}"
    )


def _held(cell: Cell, factor: str) -> str:
    """What stays the same while the factor changes."""
    parts = {"model": cell.model, "harness": cell.harness and f"in {cell.harness}"}
    parts["effort"] = f"at {cell.effort} effort" if cell.effort and factor != "model" else None
    return " ".join(part for name, part in parts.items() if part and name != factor)


def _spread(effect: Effect, found: Effects) -> str:
    widest, factor = effect.spreads[0], effect.factor
    ends = f"{getattr(widest.high, factor)} against {getattr(widest.low, factor)}"
    ends = ": ".join(filter(None, [_held(widest.high, factor), ends]))
    most = f"{_size(widest.size, found.measure)} ({ends}){'' if widest.decided else ', which may be chance'}"
    if factor == "model":
        what = "the model, with its effort," if "effort" in found.entangled else "only the model"
        return f"Changing {what} moves it by up to {most}."
    if len(effect.spreads) > 1:
        most = f"{_size(effect.median_spread, found.measure)} for the median model, and by up to {most}"
    return f"Changing only the {factor} moves it by {most}."


def _limits(found: Effects) -> Iterator[str]:
    if found.entangled:
        names = ENGLISH.listed(_PLURALS[factor] for factor in found.entangled)
        yield (
            f"The {names} differ, but never alone, so their effect cannot be told. "
            "Run one model in several set-ups."
        )


def _shares(found: Effects) -> str:
    shares = [f"the {each.factor} {each.variance_share or 0:.0%}" for each in found.factors]
    if rest := round(found.remainder or 0, 2):
        shares.append(f"particular pairings or chance {rest:.0%}")
    without = f", without {counted(found.unlinked, 'cell')} that nothing links to the rest" * bool(
        found.unlinked
    )
    return f"Shares of all the differences (their variance){without}: {ENGLISH.listed(shares)}."


def _outlier(outlier: Outlier, factor: str, measure: Measure) -> str:
    high, low = outlier.contrast.high, outlier.contrast.low
    text, word = _score if measure == "score" else _cost, "in" if factor == "harness" else "at"
    first, second = (f"{text(cell)} {word} {getattr(cell, factor)}" for cell in (high, low))
    verb = "scores" if measure == "score" else "costs"
    sentence = f"An outlier: {_held(high, factor)} {verb} {first} and {second}"
    if (usual := outlier.usual) is not None:
        reverse = usual < (0 if measure == "score" else 1)
        size = _size(1 / usual if reverse and measure == "cost" else usual, measure)
        sentence += f", where the median model differs by {size}{' the other way' if reverse else ''}"
    if usual is not None and usual > outlier.contrast.size:
        return f"{sentence}."
    return f"{sentence}. Its gap {'is more than' if outlier.contrast.decided else 'may be'} chance."
