"""Every trial as one square."""

from collections.abc import Iterator

from trialbook.reporting.contents import MOST_TRIALS, Attempts, Contents, TaskGrid
from trialbook.reporting.document import MISSING, Block, Cell, Chart, Paragraph, StripPlot, matrix, named
from trialbook.reporting.language import Language

_MARKS = {
    "pass": ("passed", "gelungen"),
    "part": ("failed, with partial credit", "gescheitert, mit Teilpunkten"),
    "fail": ("failed", "gescheitert"),
    "void": ("infrastructure or grader error", "Fehler der Infrastruktur oder Bewertung"),
}


def trials(say: Language, found: Contents) -> Iterator[Block]:
    grid = found.grid
    systems = [system.system for system in found.systems if system.system in grid.attempts]
    if not systems:
        return
    yield Paragraph(
        say.pick(
            "Each column is a task, from the easiest to the hardest, and each square is a trial. Read "
            "down a column to see which tasks are hard for all, and which are a matter of luck.",
            "Jede Spalte ist eine Aufgabe, von der leichtesten zur schwersten, und jedes Feld ein Versuch. "
            "Von oben nach unten gelesen zeigt sie, was für alle schwer und was Glückssache ist.",
        )
    )
    cells = [[grid.attempts[system].get(task) for task in grid.tasks] for system in systems]
    strips = [
        StripPlot(
            named(system),
            [
                (f"{named(task)}: {_passes(say, cell)}", cell.marks if cell else ())
                for task, cell in zip(grid.tasks, row, strict=True)
            ],
        )
        for system, row in zip(systems, cells, strict=True)
    ]
    tables = matrix(
        say.pick("Trials passed", "Gelungene Versuche"),
        [Cell(named(task)) for task in grid.tasks],
        [Cell(named(system)) for system in systems],
        lambda row, at: Cell(_passes(say, cells[at][row])),
    )
    used = {mark for row in cells for cell in row if cell for mark in cell.marks}
    legend = [(mark, say.pick(*words)) for mark, words in _MARKS.items() if mark in used]
    yield Chart(" ".join(_caption(say, grid)), strips, tables, legend, "strips")


def _passes(say: Language, cell: Attempts | None) -> str:
    return f"{say.count(cell.passes)} {say.pick('of', 'von')} {say.count(cell.trials)}" if cell else MISSING


def _caption(say: Language, grid: TaskGrid) -> Iterator[str]:
    yield say.pick(
        "All systems have the same order of tasks.", "Die Reihenfolge ist bei allen Systemen gleich."
    )
    if any(task not in row for row in grid.attempts.values() for task in grid.tasks):
        yield say.pick("A gap is a task that was not run.", "Eine Lücke ist eine nicht getestete Aufgabe.")
    shown, every = len(grid.tasks), say.count(grid.all_tasks)
    if grid.all_tasks > shown:
        yield say.pick(
            f"It shows {shown} of {every} tasks, evenly spaced in that order, and leaves out the rest.",
            f"Gezeigt sind {shown} von {every} Aufgaben in gleichen Abständen; die übrigen sind ausgelassen.",
        )
    if any(cell.trials > MOST_TRIALS for row in grid.attempts.values() for cell in row.values()):
        yield say.pick(
            f"Only the first {MOST_TRIALS} trials of a task are drawn; the table counts all.",
            f"Gezeichnet sind nur die ersten {MOST_TRIALS} Versuche einer Aufgabe; die Tabelle zählt alle.",
        )
