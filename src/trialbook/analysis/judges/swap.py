"""What changes when one judge takes another's place."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from trialbook.analysis import comparison
from trialbook.analysis.counting import count
from trialbook.analysis.figures import Figure, stated, tidy
from trialbook.analysis.judges.values import Graded
from trialbook.analysis.schemes import Scheme
from trialbook.analysis.tally import Tally, shared_tasks


@dataclass(frozen=True, slots=True)
class SystemScores:
    system: str
    #: Under each judge that graded the system.
    scores: dict[str, Figure]

    def to_dict(self) -> dict[str, Any]:
        return stated(system=self.system, scores=self.scores)


@dataclass(frozen=True, slots=True)
class Flip:
    """`ahead` leads `behind` under the first judge, and trails it under the second."""

    ahead: str
    behind: str
    #: `ahead` minus `behind`, under each judge.
    gaps: dict[str, Figure]

    def to_dict(self) -> dict[str, Any]:
        return stated(ahead=self.ahead, behind=self.behind, gaps=self.gaps)


@dataclass(frozen=True, slots=True)
class Order:
    """How alike two judges order the systems, on the trials that both graded and the tasks that all share."""

    systems: int
    tasks: int
    #: Kendall's tau-b. None where one judge ties all systems.
    tau: float | None
    flips: tuple[Flip, ...]

    def to_dict(self) -> dict[str, Any]:
        flips = [flip.to_dict() for flip in self.flips]
        return stated(systems=self.systems, tasks=self.tasks, kendall_tau=self.tau, flips=flips)


def scores(judges: Mapping[str, Graded], scheme: Scheme) -> tuple[SystemScores, ...]:
    """Best first, by the first judge."""
    found: dict[str, dict[str, Figure]] = {}
    for judge, graded in judges.items():
        figures = {name: f for name, tally in count(graded.covered, scheme).items() if (f := tally.figure())}
        for system in sorted(figures, key=lambda name: -figures[name].value):
            found.setdefault(system, {})[judge] = figures[system]
    return tuple(SystemScores(system, figures) for system, figures in found.items())


def order(judges: Mapping[str, Graded], scheme: Scheme) -> Order | None:
    """For two judges. None where they have no two systems with a task in common."""
    one, other = (graded.covered for graded in judges.values())
    if len(one.systems) < 2:
        return None
    both = pl.col("row").is_in(one.frame["row"].implode()) & pl.col("row").is_in(other.frame["row"].implode())
    first, second = (count(outcomes.where(both), scheme) for outcomes in (one, other))
    systems = [name for name in first if len(first[name]) and len(second[name])]
    if len(systems) < 2:
        return None
    shared = shared_tasks(each[name] for each in (first, second) for name in systems)
    sides = [{name: each[name].on(shared) for name in systems} for each in (first, second)]
    values = [{name: v for name in systems if (v := side[name].value()) is not None} for side in sides]
    if any(len(each) < len(systems) for each in values):
        return None
    leads = {
        pair: [_sign(each[pair[0]] - each[pair[1]]) for each in values]
        for pair in itertools.permutations(systems, 2)
    }
    untied = math.prod(sum(abs(signs[side]) for signs in leads.values()) for side in (0, 1))
    tau = tidy(sum(a * b for a, b in leads.values()) / math.sqrt(untied)) if untied else None
    flips = (_flip(*pair, dict(zip(judges, sides, strict=True))) for pair in leads if leads[pair] == [1, -1])
    return Order(len(systems), len(shared), tau, tuple(flips))


def _sign(gap: float) -> int:
    return (gap > 0) - (gap < 0)


def _flip(ahead: str, behind: str, tallies: Mapping[str, Mapping[str, Tally]]) -> Flip:
    gaps = {judge: comparison.difference(each[behind], each[ahead]) for judge, each in tallies.items()}
    return Flip(ahead, behind, {judge: gap.change for judge, gap in gaps.items() if gap})
