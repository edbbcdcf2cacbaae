"""Score against cost and time, for the page of `choose` and for the report."""

from collections.abc import Callable, Iterator, Sequence

from trialbook.analysis.choice.options import Option, Options
from trialbook.analysis.figures import Figure
from trialbook.analysis.schemes import Scheme
from trialbook.analysis.spending import LEAST_KNOWN
from trialbook.reporting import numbers
from trialbook.reporting.contents import Contents
from trialbook.reporting.document import (
    MISSING,
    Aside,
    Block,
    Cell,
    Chart,
    Heading,
    Paragraph,
    Point,
    ScatterPlot,
    named,
    table,
)
from trialbook.reporting.numbers import figure_cell, listed
from trialbook.reporting.sections.compare import systems_on_shared_tasks, with_split
from trialbook.reporting.sections.leader import luck_sentences
from trialbook.reporting.sections.score import about_intervals
from trialbook.reporting.terms import label, meaning, scheme_title
from trialbook.reporting.translation import _, format_number, ngettext, pgettext


def options_page(scheme: Scheme, options: Options) -> Iterator[Block]:
    systems = options.systems
    compared = options.best is not None and len(systems) > 1
    if len(systems) == 1:
        yield Heading(with_split(systems[0].system, scheme))
        yield Paragraph(_("There is only one system, so nothing to choose between."))
    elif compared:
        yield Heading(systems_on_shared_tasks(len(systems), options.shared_tasks, scheme))
        yield Paragraph(" ".join([*_verdict(options), *_priced_tasks(options)]))
        yield from map(Paragraph, luck_sentences(options.leader))
    else:
        yield Heading(with_split(_("{count:,} systems, each on its own tasks", count=len(systems)), scheme))
        yield Paragraph(
            _("No task has a score for all, so none is preferred. Pick some that share tasks with --system.")
        )
    yield _score_table(scheme, options, compared)
    yield Paragraph(f"{meaning(scheme)} {about_intervals(each.score for each in systems)}")
    yield from _cost_table(options)
    yield from _time_table(systems)
    yield from _partly_known(systems)


def cost_section(found: Contents) -> Iterator[Block]:
    """The report draws the Pareto front, and so needs only one table for score, cost and time."""
    options = found.options
    if options is None or not any(option.cost_per_task for option in options.systems):
        return
    if advice := cheapest_that_will_do(options):
        yield Paragraph(advice)
    scheme, numbered = scheme_title(found.scores.scheme), list(enumerate(options.systems, 1))
    points = [
        Point(number, option.system, option.cost, option.score, option.on_front, option is options.cheapest)
        for number, option in numbered
        if option.on_front is not None and option.cost is not None and option.score
    ]
    if drawn := len(points) > 1:
        yield _chart(points, scheme)
    yield table(
        [
            _("System"),
            scheme,
            _("Cost per task"),
            Cell(_("On the same tasks"), _("as in the chart") if drawn else ""),
            _("Cost per success"),
            _("Time per task"),
            _("Trials priced"),
        ],
        [_report_row(option, options, f"#{number} " if drawn else "") for number, option in numbered],
    )
    if options.shared_tasks and not found.scores.same_tasks:
        yield Aside(
            _("These figures cover the tasks that all share ({count:,}).", count=options.shared_tasks)
        )
    yield from map(Aside, _priced_tasks(options))
    if drawn and (unplaced := [named(each.system) for each in options.systems if each.cost is None]):
        yield Aside(
            _(
                "Not in the chart, since too little of their cost is known: {systems}.",
                systems=listed(unplaced, 5),
            )
        )


def cheapest_that_will_do(options: Options, name: Callable[[str], str] = numbers.quoted_name) -> str:
    """One sentence on the cheapest system that is nearly as good as the best, or none if there is none."""
    best, cheapest = options.best, options.cheapest
    if not (best and cheapest) or len(options.systems) < 2:
        return ""
    if cheapest is not best:
        return _(
            "The cheapest system shown to be within {margin} of the best is {system}: {score}.",
            margin=_margin(options),
            system=name(cheapest.system),
            score=_score_at_cost(cheapest),
        )
    if _cheaper_than(best, options):
        return _(
            "No cheaper system is shown to be within {margin} of {system}.",
            margin=_margin(options),
            system=name(best.system),
        )
    return _("No system is known to cost less than {system}.", system=name(best.system))


def _names(options: Sequence[Option]) -> str:
    return listed((option.system for option in options), 3)


def _margin(options: Options) -> str:
    if options.margin == 0.01:
        return _("1 point")
    return _("{size} points", size=format_number(round(100 * options.margin, 6), "g"))


def _score_at_cost(option: Option) -> str:
    score = numbers.value(option.score)
    if option.cost is None:
        return score
    return _("{score} at {cost} a task", score=score, cost=numbers.dollars(option.cost))


def _priced_tasks(options: Options) -> Iterator[str]:
    if some_unpriced(options):
        yield _(
            "Costs are compared on the {priced:,} of {tasks:,} tasks that have a price for every system "
            "compared. The other tasks may cost more or less.",
            priced=options.priced_tasks,
            tasks=options.shared_tasks,
        )


def some_unpriced(options: Options) -> bool:
    return 0 < options.priced_tasks < options.shared_tasks and len(options.systems) > 1


def _cheaper_than(option: Option, options: Options) -> list[Option]:
    return [each for each in options.systems if each.cost is not None and each.cost < (option.cost or 0)]


def _verdict(options: Options) -> Iterator[str]:
    best, *others = options.systems
    top = {"system": best.system, "score": _score_at_cost(best)}
    tied = [each for each in others if each.score and best.score and each.score.value == best.score.value]
    if tied:
        yield _("{system} scores highest, level with {others}: {score}.", others=_names(tied), **top)
    else:
        yield _("{system} scores highest: {score}.", **top)
    if (cheapest := options.cheapest) is None:
        yield from _verdict_without_costs(options)
        return
    yield cheapest_that_will_do(options, name=str)
    if unproven := [each for each in _cheaper_than(cheapest, options) if each.within_margin == "undecided"]:
        yield ngettext(
            "{systems} may be that close for less, but these tasks do not show it.",
            "{systems} may be that close for less, but these tasks do not show it.",
            count=len(unproven),
            systems=_names(unproven),
        )
    if unpriced := [each for each in options.systems if each.within_margin == "yes" and each.cost is None]:
        yield ngettext(
            "{systems} would do too, at an unknown cost.",
            "{systems} would do too, at an unknown cost.",
            count=len(unpriced),
            systems=_names(unpriced),
        )


def _verdict_without_costs(options: Options) -> Iterator[str]:
    """For when neither the best system nor any that is close to it has a known cost."""
    others, margin = options.systems[1:], _margin(options)
    if close := [each for each in others if each.within_margin == "yes"]:
        yield _("Shown to be within {margin} of it: {systems}.", margin=margin, systems=_names(close))
    else:
        yield _("No other system is shown to be within {margin} of it.", margin=margin)
    if unproven := [each for each in others if each.within_margin == "undecided"]:
        yield ngettext(
            "{systems} may be that close, but these tasks do not show it.",
            "{systems} may be that close, but these tasks do not show it.",
            count=len(unproven),
            systems=_names(unproven),
        )
    yield (
        _("Its cost is unknown.") if options.front else _("No cost is known, so none is named the cheapest.")
    )


def _score_table(scheme: Scheme, options: Options, compared: bool) -> Block:
    answers = {"yes": _("yes"), "no": _("no"), "undecided": _("not shown"), None: ""}

    def within(option: Option) -> str:
        return pgettext("system", "best") if option is options.best else answers[option.within_margin]

    rows = [
        [
            option.system,
            numbers.value(option.score),
            numbers.interval(option.score),
            numbers.change(option.gap.value) if option.gap else "",
            numbers.change_interval(option.gap) if option.gap else "",
            within(option) if compared else "",
        ]
        for option in options.systems
    ]
    interval = numbers.interval_title()
    header = [_("System"), label(scheme.name), interval, _("Against the best"), interval]
    return table([*header, _("Within {margin}", margin=_margin(options))], rows, text=(0, 5))


def _mean(figure: Figure | None, option: Option) -> str:
    """A star marks a mean that covers only some of the system's trials."""
    return ("*" if figure and figure.trials < option.trials else "") + numbers.compact(figure)


def _on_front(option: Option) -> str:
    if option.on_front is None:
        return _("cost unknown") if option.cost is None else MISSING
    return _("yes") if option.on_front else _("no, see {system}", system=option.beaten_by)


def _cost_table(options: Options) -> Iterator[Block]:
    if not any(option.cost_per_task for option in options.systems):
        return
    has_front = len(options.systems) > 1 and bool(options.front)
    rows = [
        [
            each.system,
            _mean(each.cost_per_task, each),
            numbers.dollars(each.cost) if each.cost is not None and some_unpriced(options) else "",
            _mean(each.cost_per_success, each),
            _on_front(each) if has_front else "",
        ]
        for each in options.systems
    ]
    yield Heading(_("Cost"))
    header = [_("System"), _("For each task"), _("On the same tasks"), _("For each success")]
    yield table([*header, _("On the Pareto front")], rows, text=(0, 4))
    if has_front:
        yield Paragraph(
            _(
                "The systems on the Pareto front are the ones to consider: no other scores as high for less, "
                "or higher for as much. A success costs more than a task, because failures are paid for too."
            )
        )


def _time_table(systems: Sequence[Option]) -> Iterator[Block]:
    if any(option.seconds_per_task for option in systems):
        rows = [
            [each.system, _mean(each.seconds_per_task, each), _mean(each.seconds_per_success, each)]
            for each in systems
        ]
        yield Heading(_("Time"))
        yield table([_("System"), _("For each task"), _("For each success")], rows)


def _partly_known(systems: Sequence[Option]) -> Iterator[Block]:
    shares = [
        mean.trials / option.trials
        for option in systems
        for mean in (option.cost_per_task, option.seconds_per_task)
        if mean
    ]
    if (least := min(shares, default=1)) < 1:
        sentences = [
            _("* Covers only some of the system's trials ({share} or more).", share=numbers.percent(least, 0))
        ]
        if least < LEAST_KNOWN:
            sentences.append(_("Under half of them is too few to choose by."))
        yield Paragraph(" ".join(sentences))


def _chart(points: Sequence[Point], scheme: str) -> Chart:
    caption = _(
        "Up and to the left is better. The upright bars are 95% intervals, "
        "and a number is a row of the table."
    )
    legend = [
        ("pass dot", _("no other is as good and as cheap")),
        ("void", _("another is at least as good and as cheap")),
    ]
    chosen = [
        ("ring", _("recommended: {system}", system=named(it.system))) for it in points if it.recommended
    ]
    return Chart(caption, [ScatterPlot(points, scheme)], legend=[*chosen, *legend])


def _report_row(option: Option, options: Options, number: str) -> list[Cell | str]:
    priced = option.cost_per_task.trials if option.cost_per_task else 0
    return [
        Cell(
            number + named(option.system), _("recommended") if number and option is options.cheapest else ""
        ),
        figure_cell(option.score),
        figure_cell(option.cost_per_task) if priced else _("unknown"),
        numbers.dollars(option.cost) if option.cost is not None and some_unpriced(options) else MISSING,
        figure_cell(option.cost_per_success),
        figure_cell(option.seconds_per_task),
        numbers.out_of(priced, option.trials),
    ]
