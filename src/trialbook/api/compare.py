"""`compare`: two systems head to head, or many on a leaderboard."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, Unpack

import polars as pl

from trialbook.analysis import comparison
from trialbook.analysis.breakage import Breakage, breakage
from trialbook.analysis.caveats import comparison_caveats, one_sided_errors
from trialbook.analysis.comparison import (
    Difference,
    GroupChange,
    HeadToHead,
    Leaderboard,
    Paired,
    TaskChange,
    Verdict,
    leaderboard,
)
from trialbook.analysis.counting import by_task, count
from trialbook.analysis.criteria import CriterionChange
from trialbook.analysis.figures import Figure, stated
from trialbook.analysis.groups import tallies_by
from trialbook.analysis.history import runs_as_given
from trialbook.analysis.leader import Leader, find_leader
from trialbook.analysis.outcomes import Outcomes
from trialbook.analysis.schemes import Scheme, named
from trialbook.analysis.scoring import under_common_choices
from trialbook.analysis.spending import on_both
from trialbook.analysis.tally import Tally
from trialbook.api.counting import Counting, one_system, prepare
from trialbook.api.joining import together
from trialbook.api.load import Data
from trialbook.api.schemes import SchemeName
from trialbook.records.errors import TrialbookError
from trialbook.reporting.document import Block, Paragraph
from trialbook.reporting.result import Result, flat
from trialbook.reporting.sections.compare import head_to_head_page, leaderboard_page
from trialbook.reporting.sections.compare_parts import criteria_blocks, group_change_blocks, group_rank_blocks
from trialbook.reporting.sections.leader import luck_sentences

_Groups = TypeVar("_Groups")
_NOTHING_SHARED = "Scores on different tasks cannot be compared. Run the systems on the same task ids."


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    """Candidate minus baseline, on the tasks that both have."""

    scheme: Scheme
    pair: HeadToHead
    #: The change on these very tasks, and on tasks like them. A run that could stop early has only the first,
    #: and a figure that is no mean of trials' rates, such as a cost, only the second.
    on_this_suite: Difference | None
    on_similar_tasks: Difference | None
    breakage: Breakage
    by: dict[str, list[GroupChange]] = field(default_factory=dict)

    @property
    def broke(self) -> list[TaskChange]:
        return self.breakage.broke

    @property
    def criteria(self) -> list[CriterionChange]:
        return self.breakage.criteria

    @property
    def difference(self) -> Figure:
        return self.pair.score.difference.change

    @property
    def p_value(self) -> float:
        return self.pair.score.difference.p_value

    @property
    def verdict(self) -> Verdict:
        return self.pair.score.difference.verdict

    def blocks(self) -> Sequence[Block]:
        answers = {"similar": self.on_similar_tasks, "suite": self.on_this_suite}
        return [
            *head_to_head_page(self.scheme, self.pair, answers, self.breakage),
            *criteria_blocks(self.criteria),
            *group_change_blocks(self.by),
        ]

    def _entries(self) -> dict[str, Any]:
        pair = self.pair
        return {
            "scheme": self.scheme.to_dict(),
            "baseline": {"system": pair.baseline, "score": pair.score.baseline.to_dict()},
            "candidate": {"system": pair.candidate, "score": pair.score.candidate.to_dict()},
            **pair.score.difference.to_dict(),
            **stated(mean=pair.mean, cost=pair.cost, time=pair.time, better=pair.better, worse=pair.worse),
            **stated(on_this_suite=self.on_this_suite, on_similar_tasks=self.on_similar_tasks),
            **stated(broke=self.broke, criteria=self.criteria, sign_test=self.breakage.signs),
            **stated(without_errors=pair.without_errors, by=self.by),
        }

    def _rows(self) -> list[dict[str, Any]]:
        pair = self.pair
        figures = {self.scheme.name: pair.score, "mean": pair.mean, "cost": pair.cost, "time": pair.time}
        return [
            {"figure": name, "baseline": paired.baseline.value, "candidate": paired.candidate.value}
            | flat(paired.difference.to_dict(), "difference")
            for name, paired in figures.items()
            if paired
        ]


@dataclass(frozen=True, repr=False)
class Ranking(Result):
    """Each system's range of plausible ranks, on the tasks that all have."""

    scheme: Scheme
    board: Leaderboard
    by: dict[str, dict[str | None, Leaderboard]] = field(default_factory=dict)
    leader: Leader | None = None

    def blocks(self) -> Sequence[Block]:
        luck = map(Paragraph, luck_sentences(self.leader))
        return [*leaderboard_page(self.scheme, self.board), *luck, *group_rank_blocks(self.board, self.by)]

    def _entries(self) -> dict[str, Any]:
        board = self.board
        by = {
            column: [
                {"name": name, "tasks": each.tasks, "systems": each.places} for name, each in boards.items()
            ]
            for column, boards in self.by.items()
        }
        pairs = {"pairs": [contest.to_dict() for contest in board.contests]}
        ranks = stated(scheme=self.scheme, tasks=board.tasks, systems=board.places, leader=self.leader, by=by)
        return ranks | pairs

    def _rows(self) -> list[dict[str, Any]]:
        return [flat(place.to_dict(), "score") for place in self.board.places]


def compare(
    data: Data,
    *more: Data,
    baseline: str | None = None,
    candidate: str | None = None,
    scheme: SchemeName | None = None,
    system: str | Iterable[str] | None = None,
    by: str | Iterable[str] = (),
    scope: str | None = None,
    **counting: Unpack[Counting],
) -> Comparison | Ranking:
    """Compare two systems on the tasks that they share, or rank more than two.

    Of two systems, the one that comes first in the data is the baseline, unless one is named. `by` names
    columns to break the result down by. With `scope="suite"`, the headline is about these very tasks.
    """
    trials = prepare(together(data, more), counting, system, scope)
    names = [run.system for run in runs_as_given(trials.outcomes.frame, trials.table.sources)]
    names = systems_to_compare(names, baseline, candidate)
    trials = replace(trials, outcomes=trials.outcomes.where(pl.col("system").is_in(names)))
    headline, fallback = trials.paired_headline(scheme)
    extras = [under_common_choices(named(key), headline) for key in ("cost_per_task", "seconds_per_task")]
    sums = {each.system: each for each in by_task(trials.outcomes, [headline, *extras])}
    tallies = {name: sums[name].tally(headline) for name in names}
    warnings = (*trials.table.notices, *fallback, *comparison_caveats(trials.outcomes, headline, tallies))
    warnings += (one_sided := tuple(one_sided_errors(trials.outcomes.frame, headline)))
    columns = [by] if isinstance(by, str) else by
    groups = {column: tallies_by(trials.outcomes, headline, column) for column in columns}
    if len(names) > 2:
        scored = {name: tally for name, tally in tallies.items() if len(tally)}
        if not (board := leaderboard(scored) if scored else None):
            raise TrialbookError(
                f"No task has a {headline.name} for every system. Pick ones that share tasks with --system."
            )
        ranked = [place.system for place in board.places]
        boards = {column: _boards([(name, each[name]) for name in ranked]) for column, each in groups.items()}
        leader = find_leader({name: tallies[name] for name in ranked})
        return Ranking(headline, board, _shared_groups(boards), leader, warnings=warnings)
    before, after = names
    if not (score := comparison.paired(tallies[before], tallies[after])):
        raise TrialbookError(
            f"No task has a {headline.name} for both '{before}' and '{after}'. {_NOTHING_SHARED}"
        )
    better, worse = comparison.task_changes(tallies[before], tallies[after])
    amounts = ([sums[name].tally(extra) for name in names] for extra in extras)
    cost, time = (comparison.paired(*on_both(each, list(tallies.values()))) for each in amounts)
    mean = comparison.paired(*(tallies[name].one_try() for name in names)) if headline.is_best_of else None
    clean = _without_errors(trials.outcomes, headline, names) if one_sided else None
    pair = HeadToHead(before, after, score, better, worse, cost, time, mean, clean)
    old, new = tallies[before], tallies[after]
    suite = comparison.difference(old.scoped("suite"), new.scoped("suite")) or score.difference
    similar = (
        None if suite.change.any_stop else comparison.difference(old.scoped("similar"), new.scoped("similar"))
    )
    old_trials, new_trials = (trials.outcomes.where(pl.col("system") == name) for name in names)
    broken = breakage((old_trials, new_trials), (old, new), suite.verdict == "worse")
    changes = {column: comparison.group_changes(each[before], each[after]) for column, each in groups.items()}
    on_suite = suite if suite.change.scope == "suite" or suite.change.any_stop else None
    return Comparison(headline, pair, on_suite, similar, broken, _shared_groups(changes), warnings=warnings)


def _without_errors(outcomes: Outcomes, scheme: Scheme, names: list[str]) -> Paired | None:
    if scheme.errors == "exclude":
        return None
    tallies = count(outcomes, replace(scheme, errors="exclude"))
    return comparison.paired(*(tallies[name] for name in names))


def _boards(systems: list[tuple[str, dict[str | None, Tally]]]) -> dict[str | None, Leaderboard]:
    """A leaderboard for each group, of the systems that have a score in it."""
    groups: dict[str | None, dict[str, Tally]] = {}
    for system, tallies in systems:
        for name, tally in tallies.items():
            if len(tally):
                groups.setdefault(name, {})[system] = tally
    return {name: board for name, tallies in groups.items() if (board := leaderboard(tallies))}


def _shared_groups(by: dict[str, _Groups]) -> dict[str, _Groups]:
    for column, groups in by.items():
        if not groups:
            raise TrialbookError(
                f"No value of '{column}' has a task that the systems share. "
                "--by takes a column that describes tasks, such as domain or tags."
            )
    return by


def systems_to_compare(systems: list[str], baseline: str | None, candidate: str | None) -> list[str]:
    """The baseline and the candidate if either is named, and otherwise all the systems."""
    if len(systems) < 2:
        raise TrialbookError(
            f"There is only one system, '{systems[0]}'. Give a second book or table. "
            "Tables that name the same system are pooled: --apart keeps each path's trials apart."
        )
    if baseline is None and candidate is None:
        return systems
    named = [None if name is None else one_system(name, systems) for name in (baseline, candidate)]
    if named[0] == named[1]:
        raise TrialbookError(f"The baseline and the candidate are both '{named[0]}'. Name two systems.")
    others = [system for system in systems if system not in named]
    if None in named and len(others) > 1:
        raise TrialbookError(f"There are {len(systems)} systems, so give both --baseline and --candidate.")
    return [others[0] if name is None else name for name in named]
