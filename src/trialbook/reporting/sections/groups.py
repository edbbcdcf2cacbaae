"""The parts of `score`'s page that take the score apart, and that count it every way."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from trialbook.analysis.groups import Group
from trialbook.analysis.scoring import Scores
from trialbook.analysis.sensitivity import AllSchemes
from trialbook.records.text import counted
from trialbook.reporting import numbers
from trialbook.reporting.document import MISSING, Block, Heading, Paragraph, Table, side_by_side, table
from trialbook.reporting.meanings import label

_MOST_FLIPS = 5


def group_blocks(scores: Scores) -> Iterator[Block]:
    systems = scores.systems
    yield from _groups(scores, "domain", {system.system: system.domains for system in systems})
    yield from _groups(scores, "scale", {system.system: system.scales for system in systems})
    for column in systems[0].by:
        yield from _groups(scores, column, {system.system: system.by[column] for system in systems})
    rows = [
        [
            system.system,
            f"{gap.first} − {gap.second}",
            numbers.change(gap.difference.value),
            numbers.change_interval(gap.difference),
        ]
        for system in systems
        if (gap := system.split_gap)
    ]
    if rows:
        yield table(["System", "Gap", "Points", "95% interval"], rows, text=(0, 1))


def _groups(scores: Scores, column: str, found: dict[str, Sequence[Group]]) -> Iterator[Block]:
    if not any(found.values()):
        return
    yield Heading(f"{label(scores.scheme.name)} by {column}")
    several = len(found) > 1
    rows = [
        [
            "(none)" if group.name is None else group.name,
            system if several else "",
            numbers.value(group.score),
            numbers.interval(group.score),
            f"{group.score.tasks:,}" if group.score else "0",
            *(
                "" if share is None else numbers.percent(share)
                for share in (group.task_share, group.score_share)
            ),
        ]
        for system, groups in found.items()
        for group in groups
    ]
    order = {name: at for at, name in enumerate(dict.fromkeys(row[0] for row in rows))}
    rows.sort(key=lambda row: order[row[0]])
    header = [column, "System", "Score", "95% interval", "Tasks", "Share of tasks", "Share of score"]
    yield table(header, rows, text=(0, 1))


def all_schemes_page(scores: Scores, every: AllSchemes, tasks: str) -> Iterator[Block]:
    systems = [system.system for system in scores.systems]
    yield Heading(
        f"{counted(len(systems), 'system')} under {counted(len(every.standings), 'scheme')}, {tasks}"
    )
    yield from _grid(systems, every)
    if len(systems) > 1:
        yield from _flips(every)
    if scores.systems[0].by.keys() - {"split"}:
        yield from group_blocks(scores)
    if every.skipped:
        names = ", ".join(every.skipped)
        yield Paragraph(f"The data does not support {names}. To see why, give one of them as --scheme.")


def _grid(systems: list[str], every: AllSchemes) -> list[Table]:
    flipped = {(flip.scheme, system) for flip in every.flips for system in (flip.ahead, flip.behind)}
    rows = []
    for standing in every.standings:
        scheme = standing.scheme
        title = f"{scheme.name} (k={scheme.k})" if scheme.name == "tau" else label(scheme.name)
        row = [title + (" (best of)" if scheme.is_best_of else "")]
        for system in systems:
            figure, rank = standing.scores.get(system), standing.ranks.get(system)
            cell = numbers.compact(figure) if len(systems) <= 3 else numbers.value(figure)
            if len(systems) > 1 and figure:
                place = f"{'!' if (scheme.name, system) in flipped else ''}#{rank}" if rank else MISSING
                cell += f" {place:>{len(str(len(systems))) + 2}}"
            row.append(cell)
        rows.append(row)
    if len(systems) <= 3:
        return [table(["Scheme", *systems], rows)]
    header, *turned = zip(["System", *systems], *rows, strict=True)
    return side_by_side(table(header, turned), 4)


def _flips(every: AllSchemes) -> Iterator[Block]:
    if not any(standing.ranks for standing in every.standings):
        yield Paragraph("No task is shared by all the systems, so they are not ranked.")
        return
    ranks = "# is the rank on the tasks that all share."
    if not every.flips:
        yield Paragraph(f"{ranks} No scheme reverses the order of any two systems.")
        return
    pairs = defaultdict(list)
    for flip in every.flips:
        pairs[flip.ahead, flip.behind, flip.against].append(label(flip.scheme))
    yield Paragraph(
        f"{ranks} ! marks where the order flips, which it does for {counted(len(pairs), 'pair')}:"
    )
    most = sorted(pairs.items(), key=lambda pair: -len(pair[1]))[:_MOST_FLIPS]
    rows = [[behind, ahead, label(against), ", ".join(under)] for (ahead, behind, against), under in most]
    yield table(["System", "Leads", "Under", "But trails it under"], rows, text=range(4))
    if len(pairs) > _MOST_FLIPS:
        yield Paragraph(f"--json lists the other {len(pairs) - _MOST_FLIPS:,}.")
