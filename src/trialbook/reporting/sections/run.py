"""The page after a run: the headline, reliability, cost, time and what failed. `score` has every figure."""

from collections.abc import Iterator, Mapping, Sequence

from trialbook.analysis.diagnosis.pooling import TopCauses
from trialbook.analysis.diagnosis.weak_spots import WeakSpots
from trialbook.analysis.figures import Figure
from trialbook.analysis.scoring import Scores, SystemScore
from trialbook.records.registry import METRICS
from trialbook.reporting import numbers
from trialbook.reporting.document import Block, Bullets, Paragraph, side_by_side, table
from trialbook.reporting.sections.completion import recovery_blocks
from trialbook.reporting.sections.diagnosis.causes import label_text
from trialbook.reporting.sections.groups import group_blocks
from trialbook.reporting.sections.repeats import typical_points
from trialbook.reporting.sections.score import about_intervals, footnote, headline_blocks, metric_cell
from trialbook.reporting.terms import gloss, label, status_name
from trialbook.reporting.translation import _, ngettext

#: The figures that often equal the pass rate. Those of the first kind get a row where they do not.
_SHOWN_IF_DIFFERENT = ("reward", "dcr")
_ONLY_FOLDED = ("tcr", "gated", "criteria_met")
_COSTS = ("cost_per_task", "cost_per_success", "seconds_per_task")
#: How many tasks and criteria the sentences on failures name.
MOST_NAMED = 3


def run_page(scores: Scores, failures: WeakSpots, causes: Mapping[str, TopCauses]) -> Iterator[Block]:
    systems = scores.systems
    keys, equal = _folded(scores)
    keys += [key for key in (*_COSTS, *METRICS.plugins) if key != scores.scheme.name and _has(systems, key)]
    yield from headline_blocks(scores)
    if equal:
        groups = "; ".join(" = ".join(map(label, names)) for names in equal)
        yield Paragraph(_("The same figure: {names}.", names=groups))
    yield from _one_system(systems[0], keys) if len(systems) == 1 else _several_systems(systems, keys)
    yield from recovery_blocks(scores)
    yield from group_blocks(scores)
    yield from _what_failed(systems, failures, causes)
    rest = _("`trialbook score` gives every figure.")
    yield Paragraph(f"{about_intervals(each.score for each in systems)} {rest}")


def _has(systems: Sequence[SystemScore], key: str) -> bool:
    return any(key in system.metrics for system in systems)


def _folded(scores: Scores) -> tuple[list[str], list[list[str]]]:
    """The rates of success that get a row, and the groups of those that are equal for every system."""
    systems, headline = scores.systems, scores.scheme.name
    k = min((points[-1][0] for system in systems if (points := typical_points(system))), default=1)
    reliability, best_of = ([f"pass^{k}"], [f"pass@{k}"]) if k > 1 else ([], [])
    shown = ["pass@1", *reliability, *_SHOWN_IF_DIFFERENT]
    groups = {_values([system.score for system in systems]): [headline]}
    for key in dict.fromkeys([*shown, *_ONLY_FOLDED, *best_of]):
        if key != headline and _has(systems, key):
            groups.setdefault(_values([system.metrics.get(key) for system in systems]), []).append(key)
    rows = [names[0] for names in groups.values() if names[0] in shown and names[0] != headline]
    return rows, [names for names in groups.values() if len(names) > 1 and names[0] in (headline, *rows)]


def _values(figures: Sequence[Figure | None]) -> tuple[tuple[float, str] | None, ...]:
    return tuple((round(figure.value, 9), figure.unit) if figure else None for figure in figures)


def _one_system(system: SystemScore, keys: Sequence[str]) -> Iterator[Block]:
    rows = [[label(key), metric_cell(system, key), _gloss(key)] for key in keys]
    if "cost_per_task" not in system.metrics:
        rows.append([label("cost_per_task"), _("unknown"), _("no trial has a cost")])
    yield table([_("Metric"), _("Value"), _("Meaning")], rows, text=(0, 2))
    yield from footnote(rows)


def _gloss(key: str) -> str:
    if key.startswith("pass^"):
        return _("all {k} tries at a task pass", k=int(key.removeprefix("pass^")))
    return gloss(key)


def _several_systems(systems: Sequence[SystemScore], keys: Sequence[str]) -> Iterator[Block]:
    rows = [[system.system, *(metric_cell(system, key) for key in keys)] for system in systems]
    yield from side_by_side(table([_("System"), *map(label, keys)], rows), 3)
    yield from footnote(rows)


def _what_failed(
    systems: Sequence[SystemScore], found: WeakSpots, causes: Mapping[str, TopCauses]
) -> Iterator[Block]:
    failing = [(system, tcr) for system in systems if (tcr := system.metrics.get("tcr")) and tcr.value < 1]
    for system, tcr in failing:
        failed = ngettext(
            "{system} failed {failed:,} of {count:,} trial",
            "{system} failed {failed:,} of {count:,} trials",
            count=tcr.trials,
            failed=(count := round(tcr.trials * (1 - tcr.value))),
            system=system.system,
        )
        statuses = system.facts.statuses.items()
        ended = ", ".join(
            f"{status_name(name)}: {numbers.count(each)}" for name, each in statuses if name != "ok"
        )
        failed = f"{failed} ({ended})." if ended else f"{failed}."
        if not (top := causes.get(system.system)):
            yield Paragraph(failed)
            continue
        if top.trials < count:
            lead = _("The top causes, in a random sample of {count:,} of them:", count=top.trials)
        else:
            lead = _("The top causes:")
        yield Paragraph(f"{failed} {lead}")
        yield Bullets([f"{numbers.count(trials)} × {label_text(cause)}" for cause, trials in top.causes])
    sentences = []
    if tasks := [_with_count(task.task, task.trials - task.passes, task.trials) for task in found.hardest]:
        sentences.append(_("Tasks that failed most: {tasks}.", tasks=", ".join(tasks)))
    if missed := [_with_count(each.criterion, each.missed, each.verdicts) for each in found.missed]:
        sentences.append(_("Criteria most missed: {criteria}.", criteria=", ".join(missed)))
    if failing and sentences:
        yield Paragraph(" ".join(sentences))


def _with_count(name: str, part: int, whole: int) -> str:
    return f"{name} ({numbers.out_of(part, whole)})"
