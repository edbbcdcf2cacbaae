"""The page of `plan`."""

from collections.abc import Iterator, Sequence

from trialbook.analysis.planning import Design, Sizing, Suite, Variation
from trialbook.records.text import counted
from trialbook.reporting import numbers
from trialbook.reporting.document import MISSING, Block, Heading, Paragraph, table


def _points(gap: float | None) -> str:
    return MISSING if gap is None else f"{100 * gap:.1f}"


def _size(design: Design) -> str:
    return f"{counted(design.tasks, 'task')} × {counted(design.trials, 'trial')}"


def _cells(design: Design) -> list[str]:
    cost = MISSING if design.cost_usd is None else numbers.amount(design.cost_usd, "usd")
    return [f"{design.tasks:,}", f"{design.trials:,}", f"{design.total_trials:,}", cost]


def plan_page(sizing: Sizing, assumed: Sequence[str]) -> Iterator[Block]:
    goal, variation = sizing.goal, sizing.goal.variation
    rates = " against ".join(map(numbers.percent, (variation.rate, variation.other_rate(goal.gap))))
    yield Heading(f"To detect a gap of {100 * goal.gap:g} points ({rates}) with {100 * goal.power:g}% power")
    if needed := sizing.needed:
        cost = (
            "" if needed.cost_usd is None else f", for about {numbers.amount(needed.cost_usd, 'usd')} in all"
        )
        yield Paragraph(f"Run each of the two systems on {_size(needed)}{cost}.")
    else:
        yield Paragraph("No suite of a practical size detects so small a gap.")
    header = ["Tasks", "Trials a task", "Trials in all", "Cost"]
    if sizing.options:
        yield table(header, map(_cells, sizing.options), text=())
    if suite := sizing.suite:
        yield Heading(f"What {_size(suite.current)} can do")
        yield Paragraph(_verdict(suite, variation))
        designs = {
            "as it is": suite.current,
            "twice the tasks": suite.double_tasks,
            "twice the trials": suite.double_trials,
        }
        rows = [
            [name, *_cells(design), _points(design.smallest_gap), numbers.percent(design.power, 0)]
            for name, design in designs.items()
        ]
        yield table(["Suite", *header, f"Smallest {variation.direction}", "Power"], rows)
    sources = {
        name: "assumed" if name in assumed else "measured or given" for name in ("consistency", "likeness")
    }
    yield Paragraph(
        f"This rests on a consistency of {variation.consistency:.2f} (how much of an outcome the task "
        f"decides; {sources['consistency']}) and a likeness of {variation.likeness:.2f} (how alike the "
        f"systems find tasks hard; {sources['likeness']})."
        + (" A pilot of two systems with two trials a task measures both." if assumed else "")
    )


def _verdict(suite: Suite, variation: Variation) -> str:
    gap = suite.current.smallest_gap
    detects = (
        f"It is too small to detect any {variation.direction} from {numbers.percent(variation.rate)}."
        if gap is None
        else f"It detects a {variation.direction} of {_points(gap)} points."
    )
    enough = suite.enough_trials
    reach = (
        f"These tasks reach the goal with {counted(enough.trials, 'trial')} each."
        if enough
        else "No number of trials reaches the goal on these tasks."
    )
    other = "trials" if suite.helps_more == "tasks" else "tasks"
    return f"{detects} {reach} At the same cost, more {suite.helps_more} help more than more {other}."
