"""How far the model, the harness and the effort each move a figure, for `choose` and for the report."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from trialbook.analysis.choice.effects import Cell as Setup
from trialbook.analysis.choice.effects import Effect, Effects, Grid, Measure, Outlier
from trialbook.reporting import numbers
from trialbook.reporting.contents import Contents
from trialbook.reporting.document import MISSING, Aside, Block, Cell, Heading, Paragraph, matrix, named
from trialbook.reporting.numbers import listed, percent
from trialbook.reporting.terms import scheme_title
from trialbook.reporting.translation import _, format_number, ngettext, translate

#: The report lists this many outliers for each factor.
_MOST_OUTLIERS = 3


def effects_page(grid: Grid, score: Effects | None, cost: Effects | None) -> Iterator[Block]:
    for title, found in ((_("What moves the score"), score), (_("What moves the cost"), cost)):
        if found and (found.factors or found.entangled):
            yield Heading(title)
            cell = partial(_plain_cell, measure=found.measure)
            yield from _effects(found, _grid(grid, cell) if _varies_within_models(grid) else ())


def harnesses_section(found: Contents) -> Iterator[Block]:
    """The report shows the effects on the score alone, and notes each cell's cost under its score."""
    if not (found.setups and found.effects and _varies_within_models(found.setups)):
        return

    def cell(setup: Setup) -> Cell:
        cost = "" if setup.cost is None else numbers.dollars(setup.cost)
        return Cell(percent(setup.score), cost, shade=setup.score)

    legend = _(
        "A harness is the program around a model. A cell holds {scheme} on the shared tasks and, where "
        "known, the cost per task. A dash marks a pair that was not run.",
        scheme=scheme_title(found.scores.scheme),
    )
    yield from (Paragraph(translate(notice.message)) for notice in found.broken_runs)
    yield from _effects(found.effects, [*_grid(found.setups, cell), Aside(legend)], _MOST_OUTLIERS)


def widest_spread(effect: Effect, found: Effects, with_ends: bool = False) -> str:
    """One sentence on how far this factor moves the figure. `with_ends` names the two setups."""
    widest, factor = effect.spreads[0], effect.factor
    size = _size(widest.size, found.measure, at_most=factor == "model" or len(effect.spreads) > 1)
    if with_ends:
        ends = _("{high} against {low}", high=_level(widest.high, factor), low=_level(widest.low, factor))
        held = _held_constant(widest.high, factor)
        size += f" ({held}: {ends})" if held else f" ({ends})"
    if widest.size and not widest.decided:
        size = _("{size}, which may be chance", size=size)
    changes = {
        "model": _("Changing only the model"),
        "harness": _("Changing only the harness"),
        "effort": _("Changing only the effort"),
    }
    if "effort" in found.entangled:
        changes["model"] = _("Changing the model, with its effort,")
    if found.measure == "score":
        return _("{change} moves the score by {size}.", change=changes[factor], size=size)
    return _("{change} moves the cost by {size}.", change=changes[factor], size=size)


def _effects(found: Effects, grid: Iterable[Block], most_outliers: int | None = None) -> Iterator[Block]:
    for effect in found.factors:
        yield Paragraph(" ".join(_spreads(effect, found)))
    if found.entangled:
        yield Paragraph(_entangled(found))
    yield from grid
    if found.remainder is not None:
        yield Paragraph(" ".join(_variance_shares(found)))
    elif found.only_noise:
        yield Paragraph(_("No shares of the variance are given, since chance could explain each of them."))
    for effect in found.factors:
        for outlier in effect.outliers[:most_outliers]:
            yield Paragraph(" ".join(_outlier(outlier, effect.factor, found.measure)))


def _varies_within_models(grid: Grid) -> bool:
    """Whether there is a second harness, or a model that ran at two efforts."""
    return len(grid.harnesses) > 1 or len(grid.rows) > len(dict(grid.rows))


def _grid(grid: Grid, cell: Callable[[Setup], Cell]) -> Iterator[Block]:
    rows, harnesses = grid.rows, grid.harnesses

    def at(row: int, column: int) -> Cell:
        model, effort = rows[row]
        setup = grid.at(model, harnesses[column], effort)
        return cell(setup) if setup else Cell(MISSING)

    yield from matrix(
        _("Model"),
        [Cell(named(model), named(effort or "")) for model, effort in rows],
        [Cell(named(harness or _("No harness stated"))) for harness in harnesses],
        at,
    )


def _value(setup: Setup, measure: Measure) -> str:
    if measure == "score":
        return percent(setup.score)
    return _("unknown") if setup.cost is None else numbers.dollars(setup.cost)


def _plain_cell(setup: Setup, measure: Measure) -> Cell:
    note = _("mean of {count:,}", count=len(setup.systems)) if len(setup.systems) > 1 else ""
    return Cell(_value(setup, measure), note)


def _size(size: float, measure: Measure, at_most: bool = False) -> str:
    """Scores differ by points, and costs by a factor."""
    if measure == "score":
        return _("up to {points}", points=numbers.points(size)) if at_most else numbers.points(size)
    factor = numbers.significant(size, 1, digits=2)
    return (
        _("up to a factor of {factor}", factor=factor)
        if at_most
        else _("a factor of {factor}", factor=factor)
    )


def _level(setup: Setup, factor: str) -> str:
    """The name of the setup's model, harness or effort."""
    return named(getattr(setup, factor))


def _held_constant(setup: Setup, factor: str) -> str:
    """What stays the same while the factor changes, such as `birch in terminal`."""
    parts = [] if factor == "model" else [named(setup.model)]
    if setup.harness and factor != "harness":
        parts.append(_("in {harness}", harness=named(setup.harness)))
    if setup.effort and factor == "harness":
        parts.append(_("at {effort} effort", effort=named(setup.effort)))
    return " ".join(parts)


def _spreads(effect: Effect, found: Effects) -> Iterator[str]:
    yield widest_spread(effect, found, with_ends=True)
    if len(effect.spreads) < 2:
        return
    median = _size(effect.median_spread, found.measure)
    if effect.factor == "model":
        yield _("In the median setup it moves by {size}.", size=median)
    else:
        yield _("For the median model it moves by {size}.", size=median)
    undecided = sum(not each.decided for each in effect.spreads)
    if undecided and effect.spreads[0].decided:
        yield _(
            "Of the {count:,} spreads, {part:,} may be chance.", count=len(effect.spreads), part=undecided
        )


def _entangled(found: Effects) -> str:
    names = {"model": _("models"), "harness": _("harnesses"), "effort": _("effort levels")}
    return _(
        "The {factors} differ, but never alone, so their effect cannot be told. "
        "Run one model in several set-ups.",
        factors=listed(names[factor] for factor in found.entangled),
    )


def _variance_shares(found: Effects) -> Iterator[str]:
    names = {"model": _("the model"), "harness": _("the harness"), "effort": _("the effort")}
    shares = {
        names[each.factor]: share for each in found.factors if (share := each.variance_share) is not None
    }
    if rest := round(found.remainder or 0, 2):
        shares[_("particular pairings or chance")] = rest
    yield _(
        "Shares of all the differences (their variance): {shares}.",
        shares=listed(f"{name} {format_number(share, '.0%')}" for name, share in shares.items()),
    )
    if unclear := [names[each.factor] for each in found.factors if each.variance_share is None]:
        yield _("No share is given where chance could explain it: {factors}.", factors=listed(unclear))
    if found.unlinked:
        yield ngettext(
            "That is without {count:,} cell that nothing links to the rest.",
            "That is without {count:,} cells that nothing links to the rest.",
            count=found.unlinked,
        )


def _outlier(outlier: Outlier, factor: str, measure: Measure) -> Iterator[str]:
    contrast, usual = outlier.contrast, outlier.usual

    def value_at(setup: Setup) -> str:
        value, level = _value(setup, measure), _level(setup, factor)
        if factor == "harness":
            return _("{value} in {harness}", value=value, harness=level)
        return _("{value} at {effort}", value=value, effort=level)

    words = {
        "model": _held_constant(contrast.high, factor),
        "high": value_at(contrast.high),
        "low": value_at(contrast.low),
    }
    if measure == "score":
        yield _("An outlier: {model} scores {high} and {low}.", **words)
    else:
        yield _("An outlier: {model} costs {high} and {low}.", **words)
    # A model can also stand out by having no gap where the others have one. Its own gap is then no news.
    if usual is None or usual <= contrast.size:
        yield _("Its gap is more than chance.") if contrast.decided else _("Its gap may be chance.")
    if usual is None:
        return
    if usual < (0 if measure == "score" else 1):
        size = _size(usual if measure == "score" else 1 / usual, measure)
        yield _("The median model differs by {size} the other way.", size=size)
    else:
        yield _("The median model differs by {size}.", size=_size(usual, measure))
