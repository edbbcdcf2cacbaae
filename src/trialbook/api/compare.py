"""`compare`: two systems head to head, or many on a leaderboard."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import polars as pl

from trialbook.analysis import comparison
from trialbook.analysis.caveats import comparison_caveats
from trialbook.analysis.comparison import HeadToHead, Leaderboard, Verdict, leaderboard
from trialbook.analysis.counting import by_task
from trialbook.analysis.figures import Figure, stated
from trialbook.analysis.history import runs_as_given
from trialbook.analysis.schemes import Scheme, named
from trialbook.analysis.scoring import under_common_choices
from trialbook.api.counting import Counting, one_system, prepare
from trialbook.api.joining import together
from trialbook.api.load import Data
from trialbook.api.schemes import SchemeName
from trialbook.records.errors import TrialbookError
from trialbook.reporting.document import Block
from trialbook.reporting.result import Result, flat
from trialbook.reporting.sections.compare import head_to_head_page, leaderboard_page

_NOTHING_SHARED = "Scores on different tasks cannot be compared. Run the systems on the same task ids."


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    """Candidate minus baseline, on the tasks that both have."""

    scheme: Scheme
    pair: HeadToHead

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
        return list(head_to_head_page(self.scheme, self.pair))

    def _entries(self) -> dict[str, Any]:
        pair = self.pair
        return {
            "scheme": self.scheme.to_dict(),
            "baseline": {"system": pair.baseline, "score": pair.score.baseline.to_dict()},
            "candidate": {"system": pair.candidate, "score": pair.score.candidate.to_dict()},
            **pair.score.difference.to_dict(),
            **stated(mean=pair.mean, cost=pair.cost, time=pair.time, better=pair.better, worse=pair.worse),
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

    def blocks(self) -> Sequence[Block]:
        return list(leaderboard_page(self.scheme, self.board))

    def _entries(self) -> dict[str, Any]:
        board = self.board
        return stated(scheme=self.scheme, tasks=board.tasks, systems=board.places, pairs=board.contests)

    def _rows(self) -> list[dict[str, Any]]:
        return [flat(place.to_dict(), "score") for place in self.board.places]


def compare(
    data: Data,
    *more: Data,
    baseline: str | None = None,
    candidate: str | None = None,
    scheme: SchemeName | None = None,
    system: str | Iterable[str] | None = None,
    **counting: Unpack[Counting],
) -> Comparison | Ranking:
    """Compare two systems on the tasks that they share, or rank more than two.

    Of two systems, the one that comes first in the data is the baseline, unless one is named.
    """
    trials = prepare(together(data, more), counting, system)
    names = [run.system for run in runs_as_given(trials.outcomes.frame, trials.table.sources)]
    names = _systems_to_compare(names, baseline, candidate)
    trials = replace(trials, outcomes=trials.outcomes.where(pl.col("system").is_in(names)))
    headline, fallback = trials.one_headline(scheme)
    extras = [under_common_choices(named(key), headline) for key in ("cost_per_task", "seconds_per_task")]
    sums = {each.system: each for each in by_task(trials.outcomes, [headline, *extras])}
    tallies = {name: sums[name].tally(headline) for name in names}
    warnings = (*trials.table.notices, *fallback, *comparison_caveats(trials.outcomes, headline, tallies))
    if len(names) > 2:
        scored = {name: tally for name, tally in tallies.items() if len(tally)}
        if not (board := leaderboard(scored) if scored else None):
            raise TrialbookError(
                f"No task has a {headline.name} for every system. Pick ones that share tasks with --system."
            )
        return Ranking(headline, board, warnings=warnings)
    before, after = names
    if not (score := comparison.paired(tallies[before], tallies[after])):
        raise TrialbookError(
            f"No task has a {headline.name} for both '{before}' and '{after}'. {_NOTHING_SHARED}"
        )
    better, worse = comparison.task_changes(tallies[before], tallies[after])
    cost, time = (comparison.paired(sums[before].tally(extra), sums[after].tally(extra)) for extra in extras)
    mean = comparison.paired(*(tallies[name].one_try() for name in names)) if headline.is_best_of else None
    pair = HeadToHead(before, after, score, better, worse, cost, time, mean)
    return Comparison(headline, pair, warnings=warnings)


def _systems_to_compare(systems: list[str], baseline: str | None, candidate: str | None) -> list[str]:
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
