"""Two trials side by side, with their steps paired in rows."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from markupsafe import Markup

from trialbook.analysis.diagnosis.divergence import Pair, argument_differences, paired, parting
from trialbook.reporting.render.html import render
from trialbook.reporting.render.transcript.texts import Text
from trialbook.reporting.render.transcript.turns import Turn
from trialbook.reporting.render.transcript.view import TrialView
from trialbook.reporting.sections.trial import VerdictLine

_Verdict = tuple[VerdictLine, Text | None]


@dataclass(slots=True)
class Row:
    turns: tuple[Turn | None, Turn | None]
    same: bool
    is_first_difference: bool = False
    #: The paths of the arguments in which two calls of one tool differ.
    paths: Sequence[str] = ()


def side_by_side(
    views: Sequence[TrialView], names: Sequence[str], facts: Sequence[Sequence[str]] = ()
) -> Markup:
    """The two views need different prefixes. `names` and `facts` stand at the head of their columns."""
    first, second = views
    rows = list(_rows(first, second))
    # Trials with no steps to tell them apart may still differ in their prompts or answers.
    differing = [row for row in rows if not row.same]
    if differing and not any(row.is_first_difference for row in differing):
        differing[0].is_first_difference = True
    return Markup(
        render(
            "transcript_pair.html",
            views=views,
            facts=facts,
            names=names,
            rows=rows,
            has_difference=bool(differing),
            verdicts=_verdict_rows(first, second),
        )
    )


def _rows(first: TrialView, second: TrialView) -> Iterator[Row]:
    left, right = ({turn.anchor: turn for turn in view.turns} for view in (first, second))
    pairs = paired(first.entries, second.entries)
    if (parted := parting(pairs)) is not None:
        pairs[parted:] = _closed_up(pairs[parted:])
        parted = parting(pairs)

    def loose(anchor: str) -> Iterator[Row]:
        if any(turns := (left.get(anchor), right.get(anchor))):
            same = len({turn and turn.said for turn in turns}) == 1
            yield Row(turns, same)

    for anchor, turn in (left | right).items():
        if turn.number is None and anchor != "answer":
            yield from loose(anchor)
    for at, pair in enumerate(pairs):
        one, other = (entry and f"m{entry.number}" for entry in (pair.first, pair.second))
        yield Row((left.get(one or ""), right.get(other or "")), pair.same, at == parted, _paths(pair))
    yield from loose("answer")


def _closed_up(pairs: Sequence[Pair]) -> Iterator[Pair]:
    """Agents with other tools have little in common, which would leave each beside a long blank.

    Where both have steps to themselves, calls are set beside calls and words beside words, in their order.
    """
    for is_firm, group in groupby(pairs, _is_firm):
        loose = list(group)
        if is_firm or all(pair.first for pair in loose) or all(pair.second for pair in loose):
            yield from loose
            continue
        left = deque(pair.first for pair in loose if pair.first)
        right = deque(pair.second for pair in loose if pair.second)
        while left or right:
            takes_left = left and not (right and left[0].action and not right[0].action)
            takes_right = right and not (left and right[0].action and not left[0].action)
            yield Pair(
                left.popleft() if takes_left else None, right.popleft() if takes_right else None, False
            )


def _is_firm(pair: Pair) -> bool:
    """Whether the two belong together: they say the same, or are calls of one tool or turns of the user."""
    if not (pair.first and pair.second):
        return False
    if pair.first.action and pair.second.action:
        return pair.first.action.name == pair.second.action.name
    roles = {each.message and each.message.role for each in (pair.first, pair.second)}
    return roles == {"user"} or (pair.same and bool(pair.first.result))


def _paths(pair: Pair) -> list[str]:
    one, other = (entry and entry.action for entry in (pair.first, pair.second))
    if pair.same or not (one and other and one.name == other.name):
        return []
    return [each.path for each in argument_differences(one.arguments, other.arguments)]


def _verdict_rows(*views: TrialView) -> list[list[_Verdict | None]]:
    """One row for each criterion, or several where a trial has several verdicts on it."""
    rows: dict[str, list[list[_Verdict | None]]] = {}
    for side, view in enumerate(views):
        for verdict in view.findings.verdicts:
            alike = rows.setdefault(verdict[0].criterion, [])
            if all(row[side] for row in alike):
                alike.append([None, None])
            next(row for row in alike if not row[side])[side] = verdict
    return [row for alike in rows.values() for row in alike]
