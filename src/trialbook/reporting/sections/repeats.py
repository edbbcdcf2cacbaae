"""pass@k and pass^k against k."""

from collections.abc import Iterator
from statistics import median_high

from trialbook.analysis.figures import Figure
from trialbook.analysis.scoring import SystemScore
from trialbook.reporting.contents import Contents
from trialbook.reporting.document import Block, Chart, CurvePlot, Paragraph, named, table
from trialbook.reporting.language import Language
from trialbook.reporting.numbers import figure_cell

_MOST_PANELS = 16


def points(system: SystemScore) -> list[tuple[int, Figure, Figure]]:
    """Each k, with pass@k and pass^k."""
    ks = sorted(int(key[5:]) for key in system.metrics if key.startswith("pass^"))
    return [(k, system.metrics[f"pass@{k}"], system.metrics[f"pass^{k}"]) for k in ks]


def usual_points(system: SystemScore) -> list[tuple[int, Figure, Figure]]:
    """Those that half of the tasks reach. Beyond them a curve would show which tasks are left, and not k."""
    return [point for point in points(system) if point[0] <= system.trials_per_task[1]]


def repeats(say: Language, found: Contents) -> Iterator[Block]:
    systems = [system for system in found.systems if len(usual_points(system)) > 1]
    if not systems:
        return
    yield Paragraph(
        say.pick(
            "Give a system k tries at a task. If you can pick the good one, the upper line counts. If it has "
            "to work every time, the lower one does. The wider the gap, the more is left to luck.",
            "Ein System bekommt k Versuche je Aufgabe. Können Sie den gelungenen auswählen, gilt die obere "
            "Linie. Muss es jedes Mal klappen, gilt die untere. Je weiter die Schere, desto mehr ist Zufall.",
        )
    )
    caption = say.pick("The bands are 95% intervals.", "Die Bänder sind 95-%-Intervalle.")
    if any(every.tasks_left_out for system in systems for _, _, every in points(system)):
        caption += say.pick(
            " A point leaves out the tasks with fewer than k trials, and the lines stop where that is most.",
            " Ein Punkt lässt Aufgaben mit weniger als k Versuchen aus; wo das die meisten sind, endet die "
            "Linie.",
        )
    if len(systems) > _MOST_PANELS:
        caption += say.pick(
            f" Only the first {_MOST_PANELS} systems are drawn; the table has all.",
            f" Gezeichnet sind nur die ersten {_MOST_PANELS} Systeme; die Tabelle enthält alle.",
        )
    few = len(systems) <= 3
    # One axis for all, so that the ends of the lines can be compared.
    last = median_high(usual_points(system)[-1][0] for system in systems)
    rows = [
        [
            named(system.system),
            str(k),
            figure_cell(some),
            figure_cell(every),
            say.count(every.tasks),
        ]
        for system in found.systems
        for k, some, every in points(system)
    ]
    yield Chart(
        caption,
        [CurvePlot(named(system.system), usual_points(system), last) for system in systems[:_MOST_PANELS]],
        [table(["System", "k", "pass@k", "pass^k", say.pick("Tasks", "Aufgaben")], rows)],  # type: ignore[arg-type]
        [
            (
                "pass dot",
                say.pick("pass@k: at least one of k passes", "pass@k: mindestens einer von k gelingt"),
            ),
            ("fail", say.pick("pass^k: all k pass", "pass^k: alle k gelingen")),
        ],
        "thirds" if few else "quarters",
    )
