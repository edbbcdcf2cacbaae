"""The same trials under every scheme, and where the order of the systems flips.

`score --scheme all` shows them in one table, and the report shows them one at a time.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from trialbook.analysis.figures import Figure
from trialbook.analysis.scoring import Scores
from trialbook.analysis.sensitivity import AllSchemes, Flip, Standing
from trialbook.reporting import numbers
from trialbook.reporting.document import (
    MISSING,
    Aside,
    Block,
    Bullets,
    Cell,
    Folded,
    Heading,
    Paragraph,
    Switcher,
    Table,
    matrix,
    named,
    side_by_side,
    table,
)
from trialbook.reporting.sections.bridge import waterfalls
from trialbook.reporting.sections.groups import group_blocks
from trialbook.reporting.sections.score import task_set
from trialbook.reporting.terms import label, meaning, scheme_title
from trialbook.reporting.translation import _, ngettext

if TYPE_CHECKING:
    from trialbook.reporting.contents import Alternative, Contents

#: Up to this many systems each get a column, with intervals. More of them each get a row.
_FEW_SYSTEMS = 3
_MOST_PAIRS_IN_TABLE = _MOST_ABSENT = 5
#: A panel of the report lists this many flips at most, and folds them away if there are more than a few.
_MOST_FLIPS, _FEW_FLIPS = 30, 3


def not_ranked() -> str:
    return _("No task is shared by all the systems, so they cannot be ranked.")


def _shown(standing: Standing, system: str) -> Figure | None:
    """The figure that the system's rank goes by, or its own score if it has no rank."""
    return standing.ranked().get(system) or standing.scores.get(system)


def _no_flips() -> str:
    return _("No scheme reverses the order of any two systems.")


# The page of `score --scheme all`.


def all_schemes_page(scores: Scores, every: AllSchemes) -> Iterator[Block]:
    systems = [system.system for system in scores.systems]
    yield Heading(
        ngettext(
            "{systems} under {count:,} scheme, {tasks}",
            "{systems} under {count:,} schemes, {tasks}",
            count=len(every.standings),
            systems=numbers.counted(len(systems), "system"),
            tasks=task_set(scores),
        )
    )
    yield from _grid(systems, every)
    if len(systems) > 1:
        yield from _flipped_pairs(every)
    if scores.systems[0].by.keys() - {"split"}:
        yield from group_blocks(scores)
    if every.skipped:
        yield Paragraph(
            _(
                "The data does not support {schemes}. To see why, give one of them as --scheme.",
                schemes=", ".join(every.skipped),
            )
        )


def _grid(systems: list[str], every: AllSchemes) -> list[Table]:
    flipped = {(flip.scheme, system) for flip in every.flips for system in (flip.ahead, flip.behind)}
    few = len(systems) <= _FEW_SYSTEMS
    rows = []
    for standing in every.standings:
        scheme, title = standing.scheme, scheme_title(standing.scheme)
        row = [_("{scheme} (best of)", scheme=title) if scheme.is_best_of else title]
        for system in systems:
            figure, rank = _shown(standing, system), system in standing.ranked() and standing.ranks[system]
            cell = numbers.compact(figure) if few else numbers.value(figure)
            if len(systems) > 1 and figure:
                place = f"{'!' if (scheme.name, system) in flipped else ''}#{rank}" if rank else MISSING
                cell += f" {place:>{len(str(len(systems))) + 2}}"
            row.append(cell)
        rows.append(row)
    if few:
        return [table([_("Scheme"), *systems], rows)]
    header, *transposed = zip([_("System"), *systems], *rows, strict=True)
    return side_by_side(table(header, transposed), 4)


def _flipped_pairs(every: AllSchemes) -> Iterator[Block]:
    if not any(standing.ranked() for standing in every.standings):
        yield Paragraph(not_ranked())
        return
    about_ranks = _("# is the rank on the tasks that all share.")
    if any(standing.has_other_tasks() for standing in every.standings):
        about_ranks += " " + _(
            "A figure beside a rank covers those tasks too, and --json adds each system's own."
        )
    if not every.flips:
        yield Paragraph(f"{about_ranks} {_no_flips()}")
        return
    pairs = defaultdict(list)
    for flip in every.flips:
        pairs[flip.ahead, flip.behind, flip.against].append(label(flip.scheme))
    about_flips = ngettext(
        "! marks where the order flips, which it does for {count:,} pair:",
        "! marks where the order flips, which it does for {count:,} pairs:",
        count=len(pairs),
    )
    yield Paragraph(f"{about_ranks} {about_flips}")
    most = sorted(pairs.items(), key=lambda pair: -len(pair[1]))[:_MOST_PAIRS_IN_TABLE]
    rows = [[behind, ahead, label(against), ", ".join(under)] for (ahead, behind, against), under in most]
    yield table([_("System"), _("Leads"), _("Under"), _("But trails it under")], rows, text=range(4))
    if rest := len(pairs) - len(most):
        yield Paragraph(_("--json lists the other {count:,}.", count=rest))


# The report's section.


def schemes_section(found: "Contents") -> Iterator[Block]:
    alternatives = found.alternatives
    if len(alternatives) < 2:
        return
    titles = [scheme_title(each.standing.scheme) for each in alternatives]
    sentences = [_("The trials stay the same. Only the rule that turns them into one number changes.")]
    if flipping := [title for title, each in zip(titles, alternatives, strict=True) if each.flips]:
        sentences.append(
            _("The order of the systems flips under {schemes}.", schemes=numbers.listed(flipping))
        )
    elif len(alternatives[0].standing.ranks) > 1:
        sentences.append(_no_flips())
    yield Paragraph(" ".join(sentences))
    panels = [list(_panel(found, each)) for each in alternatives]
    yield Switcher(_("Scheme"), list(zip(titles, panels, strict=True)))

    def cell(system: int, scheme: int) -> Cell:
        figure = _shown(alternatives[scheme].standing, found.systems[system].system)
        return numbers.figure_cell(figure, shaded=True)

    systems = [Cell(named(system.system)) for system in found.systems]
    yield Folded(_("All schemes in one table"), matrix(_("System"), systems, list(map(Cell, titles)), cell))


def _panel(found: "Contents", shown: "Alternative") -> Iterator[Block]:
    standing = shown.standing
    text = meaning(standing.scheme)
    if alike := numbers.listed(map(scheme_title, shown.alike)):
        text += " " + _("Here it equals {schemes}.", schemes=alike)
    yield Paragraph(text)
    yield _standings(standing, found.alternatives[0].standing)
    if standing.has_other_tasks():
        yield Aside(_("The ranks go by the tasks that all share and that this scheme can count."))
    elif len(standing.scores) > 1 and not standing.ranked():
        yield Aside(not_ranked())
    if absent := [named(each.system) for each in found.systems if each.system not in standing.scores]:
        yield Aside(
            _("Not ranked, for lack of a score: {systems}.", systems=numbers.listed(absent, _MOST_ABSENT))
        )
    yield from _flips(shown.flips)
    if steps := shown.bridge:
        bridges = [steps.systems[each.system] for each in found.systems if each.system in steps.systems]
        yield from waterfalls(steps.start, steps.end, steps.moves, bridges)
        if not found.scores.same_tasks:
            yield Aside(_("These steps cover each system's own tasks."))


def _standings(standing: Standing, headline: Standing) -> Table:
    def rank(system: str) -> str:
        if system not in standing.ranked():
            return MISSING
        here, before = standing.ranks[system], headline.ranks.get(system)
        if system not in headline.ranked() or before is None or before == here:
            return str(here)
        return f"{here} {'▲' if here < before else '▼'}{abs(before - here)}"

    def row(system: str, own: Figure) -> list[Cell | str]:
        figure = _shown(standing, system) or own
        return [
            named(system),
            rank(system),
            Cell("", bar=figure),
            numbers.value(figure),
            numbers.interval(figure),
            numbers.count(figure.tasks),
            Cell(numbers.value(own), numbers.counted(own.tasks, "task"))
            if standing.has_other_tasks()
            else "",
        ]

    order = sorted(standing.scores, key=lambda system: standing.ranks.get(system, len(standing.scores)))
    header = [_("System"), _("Rank"), "", scheme_title(standing.scheme), numbers.interval_title(), _("Tasks")]
    rows = [row(system, standing.scores[system]) for system in order]
    return table([*header, _("On its own tasks")], rows, text=(0, 1))


def _flips(flips: Sequence[Flip]) -> Iterator[Block]:
    lines = [
        _(
            "{ahead} leads {behind} here, but trails it under {scheme}.",
            ahead=named(flip.ahead),
            behind=named(flip.behind),
            scheme=label(flip.against),
        )
        for flip in flips[:_MOST_FLIPS]
    ]
    if rest := len(flips) - len(lines):
        lines.append(_("`trialbook score --scheme all --json` lists {count:,} more.", count=rest))
    if len(lines) > _FEW_FLIPS:
        yield Folded(_("{count:,} pairs swap places", count=len(flips)), [Bullets(lines)])
    elif lines:
        yield Bullets(lines)
