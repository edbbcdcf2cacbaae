"""The score taken apart: by domain, by scale, by any other column, and between splits."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from trialbook.analysis.groups import Group
from trialbook.analysis.scoring import Scores, SystemScore
from trialbook.reporting import numbers
from trialbook.reporting.document import Aside, Block, Cell, Heading, Paragraph, Table, matrix, named, table
from trialbook.reporting.terms import label, scheme_title
from trialbook.reporting.translation import _, pgettext

if TYPE_CHECKING:
    from trialbook.reporting.contents import Contents

_MOST_DOMAINS = 24


def group_blocks(scores: Scores) -> Iterator[Block]:
    """The tables of groups on the page of `score`."""
    systems = scores.systems
    yield from _groups(scores, "domain", {system.system: system.domains for system in systems})
    yield from _groups(scores, "scale", {system.system: system.scales for system in systems})
    for column in systems[0].by:
        yield from _groups(scores, column, {system.system: system.by[column] for system in systems})
    if gaps := split_gaps(systems):
        yield gaps


def split_gaps(systems: Sequence[SystemScore], shown: Callable[[str], str] = str) -> Table | None:
    """`shown` gives the text to show for a user's name."""
    rows = [
        [
            shown(system.system),
            f"{shown(gap.first)} − {shown(gap.second)}",
            numbers.change(gap.difference.value),
            numbers.change_interval(gap.difference),
        ]
        for system in systems
        if (gap := system.split_gap)
    ]
    header = [_("System"), _("Gap"), _("Points"), numbers.interval_title()]
    return table(header, rows, text=(0, 1)) if rows else None


def domains_section(found: "Contents") -> Iterator[Block]:
    """The report's section, which sets the systems against the largest domains."""
    scores = [
        {group.name: group.score for group in system.by.get("domain", ()) if group.score}
        for system in found.systems
    ]
    sizes: dict[str | None, set[int]] = {}
    for figures in scores:
        for name, figure in figures.items():
            sizes.setdefault(name, set()).add(figure.tasks)
    if len(sizes) < 2:
        return
    shown = sorted(sizes, key=lambda name: (-max(sizes[name]), name or ""))[:_MOST_DOMAINS]
    yield Paragraph(
        _(
            "{scheme} in each domain, above its 95% interval. Few tasks make a wide interval.",
            scheme=scheme_title(found.scores.scheme),
        )
    )
    systems = [Cell(named(system.system)) for system in found.systems]
    titles = [Cell(named(_group_name(name)), task_range(sizes[name])) for name in shown]

    def cell(system: int, domain: int) -> Cell:
        return numbers.figure_cell(scores[system].get(shown[domain]), shaded=True)

    if len(titles) > len(systems):
        yield from matrix(_("Domain"), titles, systems, lambda row, at: cell(at, row))
    else:
        yield from matrix(_("System"), systems, titles, cell)
    if len(sizes) > len(shown):
        yield Aside(
            _(
                "These are the {shown} largest of {count:,} domains. "
                "`trialbook score --by domain` gives all.",
                shown=len(shown),
                count=len(sizes),
            )
        )


def task_range(counts: set[int]) -> str:
    """`54 tasks`, or `50–54 tasks` where the systems had different numbers of them."""
    fewest = f"{numbers.count(min(counts))}–" if len(counts) > 1 else ""
    return fewest + numbers.counted(max(counts), "task")


def _groups(scores: Scores, column: str, by_system: Mapping[str, Sequence[Group]]) -> Iterator[Block]:
    if not any(by_system.values()):
        return
    column = _column_name(column)
    yield Heading(_("{scheme} by {column}", scheme=label(scores.scheme.name), column=column))
    rows = [
        [
            _group_name(group.name),
            system if len(by_system) > 1 else "",
            numbers.value(group.score),
            numbers.interval(group.score),
            numbers.count(group.score.tasks if group.score else 0),
            *(
                "" if share is None else numbers.percent(share)
                for share in (group.task_share, group.score_share)
            ),
        ]
        for system, groups in by_system.items()
        for group in groups
    ]
    order = {name: at for at, name in enumerate(dict.fromkeys(row[0] for row in rows))}
    rows.sort(key=lambda row: order[row[0]])
    header = [column, _("System"), _("Score"), numbers.interval_title(), _("Tasks")]
    yield table([*header, _("Share of tasks"), _("Share of score")], rows, text=(0, 1))


def _column_name(column: str) -> str:
    """Our own groupings have a word in each language. A user's column keeps its name."""
    ours = {
        "domain": pgettext("column", "domain"),
        "scale": pgettext("column", "scale"),
        "split": pgettext("column", "split"),
    }
    return ours.get(column, column)


def _group_name(name: str | None) -> str:
    return _("(none)") if name is None else name
