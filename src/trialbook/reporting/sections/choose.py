"""The page of `choose`: score against cost and time."""

from collections.abc import Iterator, Sequence

from trialbook.analysis.choice.options import LEAST_KNOWN, Option, Options
from trialbook.analysis.figures import Figure
from trialbook.analysis.schemes import Scheme
from trialbook.records.text import counted
from trialbook.reporting import numbers
from trialbook.reporting.document import MISSING, Block, Heading, Paragraph, table
from trialbook.reporting.language import ENGLISH
from trialbook.reporting.meanings import label, meaning
from trialbook.reporting.sections.score import about_intervals

_WITHIN = {"yes": "yes", "no": "no", "undecided": "not shown", None: ""}


def options_page(scheme: Scheme, options: Options) -> Iterator[Block]:
    systems, compared = options.systems, options.best is not None and len(options.systems) > 1
    split = "" if scheme.split is None else f" (split: {scheme.split})"
    if len(systems) == 1:
        yield Heading(f"{systems[0].system}{split}")
        yield Paragraph("There is only one system, so nothing to choose between.")
    elif compared:
        yield Heading(f"{len(systems):,} systems on {counted(options.shared_tasks, 'shared task')}{split}")
        yield Paragraph(" ".join(_verdict(options)))
    else:
        yield Heading(f"{len(systems):,} systems, each on its own tasks{split}")
        yield Paragraph(
            "No task has a score for all, so none is preferred. Pick some that share tasks with --system."
        )
    yield _score_table(scheme, options, compared)
    yield Paragraph(f"{meaning(scheme)} {about_intervals(each.score for each in systems)}")
    yield from _cost_and_time(options)


def _names(options: Sequence[Option]) -> str:
    return ENGLISH.listed((option.system for option in options), 3)


def _margin(options: Options) -> str:
    return f"{round(100 * options.margin, 6):g} point{'' if options.margin == 0.01 else 's'}"


def _at_cost(option: Option) -> str:
    price = "" if option.cost is None else f" at {numbers.amount(option.cost, 'usd')} a task"
    return numbers.value(option.score) + price


def _verdict(options: Options) -> Iterator[str]:
    best, *others = options.systems
    cheapest, margin = options.cheapest, _margin(options)
    tied = [each for each in others if each.score and best.score and each.score.value == best.score.value]
    yield f"{best.system} scores highest{f', level with {_names(tied)}' if tied else ''}: {_at_cost(best)}."
    within = [option for option in others if option.within_margin == "yes"]
    rivals = [
        each for each in others if each.cost is not None and cheapest and each.cost < (cheapest.cost or 0)
    ]
    if cheapest is None:
        rivals, near = others, f"Shown to be within {margin} of it: {_names(within)}."
        yield near if within else f"No other system is shown to be within {margin} of it."
    elif cheapest is not best:
        yield (
            f"The cheapest that is shown to be within {margin} of it is {cheapest.system}: "
            f"{_at_cost(cheapest)}."
        )
    else:
        yield (
            f"No cheaper system is shown to be within {margin} of it."
            if rivals
            else "None is known to cost less."
        )
    if unproven := [each for each in rivals if each.within_margin == "undecided"]:
        cheaper = " for less" if cheapest else ""
        yield f"{_names(unproven)} may be that close{cheaper}, but these tasks do not show it."
    if cheapest is None:
        yield "Its cost is unknown." if options.front else "No cost is known, so none is named the cheapest."
    elif unpriced := [each for each in (best, *within) if each.cost is None]:
        yield f"{_names(unpriced)} would do too, at an unknown cost."


def _score_table(scheme: Scheme, options: Options, compared: bool) -> Block:
    rows = [
        [
            option.system,
            numbers.value(option.score),
            numbers.interval(option.score),
            numbers.change(option.gap.value) if option.gap else "",
            numbers.change_interval(option.gap) if option.gap else "",
            ("best" if option is options.best else _WITHIN[option.within_margin]) if compared else "",
        ]
        for option in options.systems
    ]
    header = ["System", label(scheme.name), "95% interval", "Against the best", "95% interval"]
    return table([*header, f"Within {_margin(options)}"], rows, text=(0, 5))


def _mean(figure: Figure | None, option: Option) -> str:
    return ("*" if figure and figure.trials < option.trials else "") + numbers.compact(figure)


def _place(option: Option) -> str:
    if option.on_front is None:
        return "cost unknown" if option.cost is None else MISSING
    return "yes" if option.on_front else f"no, see {option.beaten_by}"


def _cost_and_time(options: Options) -> Iterator[Block]:
    systems = options.systems
    if any(option.cost_per_task for option in systems):
        placed = len(systems) > 1 and bool(options.front)
        rows = [
            [
                each.system,
                _mean(each.cost_per_task, each),
                _mean(each.cost_per_success, each),
                _place(each) * placed,
            ]
            for each in systems
        ]
        yield Heading("Cost")
        yield table(["System", "For each task", "For each success", "On the Pareto front"], rows, text=(0, 3))
        if placed:
            yield Paragraph(
                "The systems on the Pareto front are the ones to consider: no other scores as high for less, "
                "or higher for as much. A success costs more than a task, because failures are paid for too."
            )
    if any(option.seconds_per_task for option in systems):
        rows = [
            [each.system, _mean(each.seconds_per_task, each), _mean(each.seconds_per_success, each)]
            for each in systems
        ]
        yield Heading("Time")
        yield table(["System", "For each task", "For each success"], rows)
    known = [
        mean.trials / option.trials
        for option in systems
        for mean in (option.cost_per_task, option.seconds_per_task)
        if mean
    ]
    if (least := min(known, default=1)) < 1:
        few = " Under half of them is too few to choose by." if least < LEAST_KNOWN else ""
        yield Paragraph(
            f"* Covers only some of the system's trials ({numbers.percent(least, 0)} or more).{few}"
        )
