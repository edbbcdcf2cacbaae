"""The page of `check`."""

from collections.abc import Iterator, Sequence

from trialbook.analysis.checks import Condition
from trialbook.analysis.figures import Unit
from trialbook.records.text import counted
from trialbook.reporting import numbers
from trialbook.reporting.document import Block, Heading, table

#: What is asked of the run as a whole, and what was found in its place. The notes give the details.
_WHOLE = {
    "finished": ("finished", "some trials are missing"),
    "unbiased": ("no biased subset", "it holds only earlier failures"),
}


def check_page(conditions: Sequence[Condition]) -> Iterator[Block]:
    failed, total = (
        sum(not condition.passed for condition in conditions),
        counted(len(conditions), "condition"),
    )
    yield Heading(f"Check failed: {failed:,} of {total} not met" if failed else f"Check passed: {total} met")
    rows = [
        ["pass" if each.passed else "FAIL", each.system, demand(each), finding(each)] for each in conditions
    ]
    yield table(["", "System", "Condition", "Found"], rows, text=(1, 2, 3))


def _limit(limit: float, unit: Unit) -> str:
    return {"rate": f"{100 * limit:g}%", "seconds": f"{limit:g} s", "usd": f"${limit:g}"}.get(
        unit, f"{limit:g}"
    )


def demand(condition: Condition) -> str:
    """The condition in words. It names a test in CI, so it holds nothing that changes from run to run."""
    metric, limit, unit = condition.metric, condition.limit, condition.unit
    if condition.kind in _WHOLE:
        return f"the {metric} is {_WHOLE[condition.kind][0]}"
    if limit is None:
        return f"{metric} not shown worse than the baseline"
    if condition.kind == "no_regression":
        margin = f"{100 * limit:g} points" if unit == "rate" else _limit(limit, unit)
        return f"{metric} shown within {margin} of the baseline"
    sign = {"min": "≥", "min_low": "lower bound ≥"}.get(condition.kind, "≤")
    return f"{metric} {sign} {_limit(limit, unit)}"


def finding(condition: Condition) -> str:
    figure = condition.figure
    if condition.kind in _WHOLE:
        return _WHOLE[condition.kind][1]
    if condition.problem or figure is None:
        return f"unknown: {condition.problem}"
    tasks = counted(figure.tasks, "task")
    if condition.kind == "no_regression":
        return f"{numbers.change(figure.value, figure.unit)} ({numbers.change_interval(figure)}) on {tasks}"
    interval = "" if figure.low is None else f" ({numbers.interval(figure)})"
    return f"{numbers.value(figure)}{interval} on {tasks}"
