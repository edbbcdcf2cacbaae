"""The completion metrics, the trials that did not end normally, and recovery from faults."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from trialbook.analysis.figures import Figure
from trialbook.analysis.metrics import Metric
from trialbook.analysis.scoring import Scores, SystemScore
from trialbook.reporting import numbers
from trialbook.reporting.document import MISSING, Aside, Block, Cell, Heading, matrix, named, table
from trialbook.reporting.terms import (
    FAILED_STATUSES,
    capitalised,
    fault_name,
    label,
    scheme_title,
    shown_metrics,
    status_name,
)
from trialbook.reporting.translation import _, translate

if TYPE_CHECKING:
    from trialbook.reporting.contents import Contents

_MOST_FAULT_KINDS = 12


def completion_section(found: "Contents") -> Iterator[Block]:
    """Each metric that asks for a place in the report, which a plug-in's does by default."""
    systems = [system for system in found.systems if "tcr" in system.metrics]
    if not systems:
        return
    metrics = shown_metrics([system.metrics for system in systems])
    keys = [key for key, metric in metrics.items() if metric.in_report]
    header = [_metric_title(key, metrics[key]) for key in keys]
    rows = [
        [
            Cell(named(system.system)),
            *(numbers.figure_cell(system.metrics.get(key)) for key in keys),
            *_time_quantiles(system),
        ]
        for system in systems
    ]
    yield table([_("System"), *header, Cell(_("Median"), "TTC"), Cell("p95", "TTC")], rows)
    yield Aside(" ".join(_small_print(systems, [metrics[key] for key in keys])))
    yield from _statuses(systems)
    yield from recovery_blocks(found.scores, named, _MOST_FAULT_KINDS)


def step_rules(systems: Sequence[SystemScore]) -> Iterator[str]:
    """The sentence on which steps MSA counts as correct, if any system has MSA."""
    used = {rule for system in systems if "msa" in system.metrics for rule in system.facts.step_rules}
    if {"expected", "no_error"} <= used:
        yield _(
            "For MSA, a step is correct if it matches the task's expected steps or, where there are none, "
            "if it ended without an error."
        )
    elif "expected" in used:
        yield _("For MSA, a step is correct if it matches the task's expected steps.")
    elif "no_error" in used:
        yield _("For MSA, a step is correct if it ended without an error.")


def recovery_blocks(
    scores: Scores, shown: Callable[[str], str] = str, most_kinds: int | None = None
) -> Iterator[Block]:
    """ERR by kind of fault, and each score against that of a run without faults.

    `shown` gives the text to show for a user's name. With more than `most_kinds` kinds of fault, their table
    is left out.
    """
    recoveries = {system.system: system.recovery for system in scores.systems if system.recovery}
    by_system = {name: each.by_kind for name, each in recoveries.items() if each.by_kind}
    kinds = sorted({kind for by_kind in by_system.values() for kind in by_kind})
    changes = [
        [
            shown(str(each.clean_system)),
            numbers.value(pair.baseline),
            numbers.value(pair.candidate),
            numbers.change(pair.difference.change.value, pair.baseline.unit),
            numbers.change_interval(pair.difference.change),
        ]
        for each in recoveries.values()
        if (pair := each.against_clean)
    ]
    # With one kind of fault and no clean run to compare with, this table would only repeat ERR.
    if (len(kinds) > 1 or (kinds and changes)) and len(kinds) <= (most_kinds or len(kinds)):
        yield Heading(_("Recovery by kind of fault (ERR)"))
        figures = list(by_system.values())
        yield from matrix(
            _("System"),
            [Cell(shown(name)) for name in by_system],
            [Cell(shown(fault_name(kind))) for kind in kinds],
            lambda row, at: _recovery_cell(figures[row].get(kinds[at])),
        )
    if changes:
        yield Heading(_("What faults do to {scheme}", scheme=scheme_title(scores.scheme)))
        yield table(
            [_("System"), _("Clean"), _("With faults"), _("Change"), numbers.interval_title()], changes
        )


def _metric_title(key: str, metric: Metric) -> Cell:
    if metric.title:
        return Cell(translate(metric.title), label(key))
    return Cell(label(key), translate(metric.gloss))


def _recovery_cell(figure: Figure | None) -> Cell:
    cell = numbers.figure_cell(figure, shaded=True)
    return replace(cell, note=f"{cell.note}; {numbers.counted(figure.trials, 'trial')}") if figure else cell


def _time_quantiles(system: SystemScore) -> list[Cell]:
    quantiles = system.facts.ttc_quantiles
    return [Cell(numbers.seconds(each)) for each in quantiles] if quantiles else [Cell(MISSING)] * 2


def _small_print(systems: Sequence[SystemScore], metrics: Sequence[Metric]) -> Iterator[str]:
    if by_task := [translate(metric.label) for metric in metrics if metric.weighting != "trial"]:
        yield _("These figures pool all trials, except {metrics}.", metrics=numbers.listed(by_task))
    else:
        yield _("These figures pool all trials.")
    yield _("With each stands its 95% interval.")
    if any("dcr" in system.metrics for system in systems):
        yield _("Help is a person's answer, approval or hint.")
    if any("err" in system.metrics for system in systems):
        yield _(
            "ERR is the share that passed with no help, of the trials that met a fault such as a time-out."
        )
    yield from step_rules(systems)


def _statuses(systems: Sequence[SystemScore]) -> Iterator[Block]:
    rows = [
        [
            named(system.system),
            *(numbers.count(counts[status]) if status in counts else "" for status in FAILED_STATUSES),
            numbers.count(system.trials),
        ]
        for system in systems
        if (counts := system.facts.statuses).keys() - {"ok"}
    ]
    if rows:
        yield Heading(_("Trials that did not end normally"))
        titles = [capitalised(status_name(status)) for status in FAILED_STATUSES]
        yield table([_("System"), *titles, _("All trials")], rows)
