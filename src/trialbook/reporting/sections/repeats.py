"""pass@k and pass^k against k: a table for `score`, and curves for the report."""

from collections.abc import Iterator, Sequence
from statistics import median_high
from typing import TYPE_CHECKING

from trialbook.analysis.figures import Figure
from trialbook.analysis.scoring import SystemScore
from trialbook.reporting import numbers
from trialbook.reporting.document import Block, Chart, CurvePlot, Paragraph, Table, named, table
from trialbook.reporting.translation import _

if TYPE_CHECKING:
    from trialbook.reporting.contents import Contents

_MOST_PLOTS = 16


def curve_points(system: SystemScore) -> list[tuple[int, Figure, Figure]]:
    """Each k, with pass@k and pass^k."""
    ks = sorted(int(key.removeprefix("pass^")) for key in system.metrics if key.startswith("pass^"))
    return [(k, system.metrics[f"pass@{k}"], system.metrics[f"pass^{k}"]) for k in ks]


def typical_points(system: SystemScore) -> list[tuple[int, Figure, Figure]]:
    """The points up to the median number of trials of a task.

    Beyond that, a curve would show which tasks are left, rather than the effect of k.
    """
    return [point for point in curve_points(system) if point[0] <= system.trials_per_task[1]]


def curve_table(system: SystemScore) -> Table:
    return table(_header(), _rows(system))


def repeats_section(found: "Contents") -> Iterator[Block]:
    systems = [system for system in found.systems if len(typical_points(system)) > 1]
    if not systems:
        return
    yield Paragraph(
        _(
            "Give a system k tries at a task. If you can pick the good one, the upper line counts. If it has "
            "to work every time, the lower one does. The wider the gap, the more is left to luck."
        )
    )
    # All plots have the same axis, so that the ends of their lines can be compared.
    last_k = median_high(typical_points(system)[-1][0] for system in systems)
    rows = [[named(system.system), *row] for system in found.systems for row in _rows(system)]
    yield Chart(
        " ".join(_caption(systems)),
        [CurvePlot(named(system.system), typical_points(system), last_k) for system in systems[:_MOST_PLOTS]],
        [table([_("System"), *_header()], rows)],
        [("pass dot", _("pass@k: at least one of k passes")), ("fail", _("pass^k: all k pass"))],
        "thirds" if len(systems) <= 3 else "quarters",
    )


def _header() -> list[str]:
    interval = numbers.interval_title()
    return ["k", _("pass@k (best of k)"), interval, _("pass^k (all k)"), interval, _("Tasks")]


def _rows(system: SystemScore) -> list[list[str]]:
    return [
        [
            str(k),
            *(write(figure) for figure in (best, every) for write in (numbers.value, numbers.interval)),
            numbers.count(every.tasks),
        ]
        for k, best, every in curve_points(system)
    ]


def _caption(systems: Sequence[SystemScore]) -> Iterator[str]:
    yield _("The bands are 95% intervals.")
    if any(every.tasks_left_out for system in systems for _k, _best, every in curve_points(system)):
        yield _(
            "A point leaves out the tasks with fewer than k trials, and the lines stop where that is most."
        )
    if len(systems) > _MOST_PLOTS:
        yield _("Only the first {count} systems are drawn; the table has all.", count=_MOST_PLOTS)
