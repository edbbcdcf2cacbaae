"""A leaderboard that says how far each rank can be trusted."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from trialbook.analysis.comparison import Difference, difference
from trialbook.analysis.figures import Figure, stated, tidy
from trialbook.analysis.intervals import ALPHA
from trialbook.analysis.tally import Tally, shared_tasks


@dataclass(frozen=True, slots=True)
class Place:
    system: str
    #: On the tasks that all the systems share.
    score: Figure
    rank: int
    #: The range of ranks that the corrected tests cannot rule out.
    best_rank: int
    worst_rank: int
    #: Beside a best-of score.
    mean: Figure | None

    def to_dict(self) -> dict[str, Any]:
        ranks = {"rank": self.rank, "best_rank": self.best_rank, "worst_rank": self.worst_rank}
        return stated(system=self.system, score=self.score, mean=self.mean, **ranks)


@dataclass(frozen=True, slots=True)
class Contest:
    """One pair of the leaderboard. The difference is the one that `compare` gives for the pair alone."""

    ahead: str
    behind: str
    difference: Difference
    holm_p_value: float

    @property
    def decided(self) -> bool:
        return self.holm_p_value < ALPHA

    def to_dict(self) -> dict[str, Any]:
        alone = {key: entry for key, entry in self.difference.to_dict().items() if key != "verdict"}
        corrected = {"holm_p_value": self.holm_p_value, "decided": self.decided}
        return {"ahead": self.ahead, "behind": self.behind, **alone, **corrected}


@dataclass(frozen=True, slots=True)
class Leaderboard:
    places: tuple[Place, ...]
    contests: tuple[Contest, ...]
    tasks: int


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjustment: under it, the chance of even one false winner among all the tests is 5 % at most."""
    adjusted, highest = [0.0] * len(p_values), 0.0
    for passed, at in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[at] = highest = max(highest, min(1.0, (len(p_values) - passed) * p_values[at]))
    return adjusted


def leaderboard(tallies: Mapping[str, Tally]) -> Leaderboard | None:
    """None where no task is shared by all."""
    shared = shared_tasks(tallies.values())
    common = {system: tally.on(shared) for system, tally in tallies.items()}
    scores = {system: figure for system, tally in common.items() if (figure := tally.figure())}
    if len(scores) < 2:
        return None
    sign = 1 if next(iter(common.values())).scheme.higher_is_better else -1
    merit = {system: sign * figure.value for system, figure in scores.items()}
    order = sorted(scores, key=lambda system: (-merit[system], system))
    pairs = [
        (ahead, behind, gap)
        for ahead, behind in itertools.combinations(order, 2)
        if (gap := difference(common[behind], common[ahead]))
    ]
    adjusted = holm([gap.p_value for _, _, gap in pairs])
    contests = tuple(Contest(*pair, tidy(p_value)) for pair, p_value in zip(pairs, adjusted, strict=True))
    decided = [contest for contest in contests if contest.decided]
    places = tuple(
        Place(
            system,
            scores[system],
            rank=1 + sum(other > merit[system] for other in merit.values()),
            best_rank=1 + sum(contest.behind == system for contest in decided),
            worst_rank=len(order) - sum(contest.ahead == system for contest in decided),
            mean=common[system].mean_beside(),
        )
        for system in order
    )
    return Leaderboard(places, contests, len(shared))
