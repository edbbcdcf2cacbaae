"""The report's grid of tasks, in which every trial is one square."""

from collections.abc import Iterator

from trialbook.records.messages import Message
from trialbook.reporting import numbers
from trialbook.reporting.contents import MOST_TRIALS, Contents, TaskGrid, TaskTrials
from trialbook.reporting.document import MISSING, Block, Cell, Chart, Paragraph, StripPlot, matrix, named
from trialbook.reporting.translation import _, translate

_MARKS = {
    "pass": Message("passed"),
    "part": Message("failed, with partial credit"),
    "fail": Message("failed"),
    "void": Message("infrastructure or grader error"),
}


def task_grid_section(found: Contents) -> Iterator[Block]:
    grid = found.grid
    systems = [system.system for system in found.systems if system.system in grid.trials]
    if not systems:
        return
    yield Paragraph(
        _(
            "Each column is a task, from the easiest to the hardest, and each square is a trial. Read "
            "down a column to see which tasks are hard for all, and which are a matter of luck."
        )
    )
    cells = [[grid.trials[system].get(task) for task in grid.tasks] for system in systems]
    strips = [
        StripPlot(
            named(system),
            [
                (f"{named(task)}: {_passes(cell)}", cell.marks if cell else ())
                for task, cell in zip(grid.tasks, row, strict=True)
            ],
        )
        for system, row in zip(systems, cells, strict=True)
    ]
    tables = matrix(
        _("Trials passed"),
        [Cell(named(task)) for task in grid.tasks],
        [Cell(named(system)) for system in systems],
        lambda row, at: Cell(_passes(cells[at][row])),
    )
    used = {mark for row in cells for cell in row if cell for mark in cell.marks}
    legend = [(mark, translate(words)) for mark, words in _MARKS.items() if mark in used]
    yield Chart(" ".join(_caption(grid)), strips, tables, legend, "strips")


def _passes(cell: TaskTrials | None) -> str:
    return numbers.out_of(cell.passes, cell.count) if cell else MISSING


def _caption(grid: TaskGrid) -> Iterator[str]:
    yield _("All systems have the same order of tasks.")
    if any(task not in row for row in grid.trials.values() for task in grid.tasks):
        yield _("A gap is a task that was not run.")
    if grid.all_tasks > len(grid.tasks):
        yield _(
            "It shows {shown} of {count:,} tasks, evenly spaced in that order, and leaves out the rest.",
            shown=len(grid.tasks),
            count=grid.all_tasks,
        )
    if any(cell.count > MOST_TRIALS for row in grid.trials.values() for cell in row.values()):
        yield _("Only the first {count} trials of a task are drawn; the table counts all.", count=MOST_TRIALS)
