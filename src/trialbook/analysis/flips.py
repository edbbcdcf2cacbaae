"""The same trials under many schemes, and the pairs of systems whose order depends on the scheme."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from trialbook.analysis.counting import count, settle, trial_counts
from trialbook.analysis.figures import Figure, stated
from trialbook.analysis.outcomes import Outcomes
from trialbook.analysis.schemes import PUBLISHED, Scheme, named
from trialbook.analysis.scoring import MOST_K
from trialbook.analysis.tally import shared_tasks
from trialbook.records.errors import TrialbookError


@dataclass(frozen=True, slots=True)
class Standing:
    """Under one scheme: each system's score on its own tasks, and its rank on those that all share."""

    scheme: Scheme
    scores: dict[str, Figure]
    ranks: dict[str, int]


@dataclass(frozen=True, slots=True)
class Flip:
    """`ahead` leads `behind` under `scheme`, and trails it under the first scheme that tells them apart."""

    scheme: str
    ahead: str
    behind: str
    against: str

    def to_dict(self) -> dict[str, Any]:
        return stated(scheme=self.scheme, ahead=self.ahead, behind=self.behind, against=self.against)


@dataclass(frozen=True, slots=True)
class AllSchemes:
    standings: tuple[Standing, ...]
    flips: tuple[Flip, ...]
    #: Why each of the other schemes does not fit the data.
    skipped: dict[str, str]


def every_scheme(outcomes: Outcomes, common: Scheme, ks: Sequence[int]) -> list[Scheme]:
    """The schemes that measure success, with the k that half of the tasks reach unless one is given."""
    counts = sorted(trial_counts(outcomes, common))
    usual = min(int(counts[(len(counts) - 1) // 2]), MOST_K) if counts else 1
    repeated = [f"pass{sign}{k}" for k in ks or [usual] if k > 1 for sign in "@^"]
    extremes = ["best", "worst"] if counts and counts[-1] > 1 else []
    names = ["pass@1", "reward", "gated", "gated-reward", *repeated, *extremes, "tcr", *PUBLISHED]
    return [replace(named(name), k=ks[0]) if name == "tau" and ks else named(name) for name in names]


def under_all(outcomes: Outcomes, schemes: Sequence[Scheme]) -> AllSchemes:
    standings, skipped = [], {}
    for scheme in schemes:
        try:
            standings.append(_standing(outcomes, settle(outcomes, scheme)))
        except TrialbookError as error:
            skipped[scheme.name] = str(error)
    return AllSchemes(tuple(standings), tuple(_flips(standings)), skipped)


def _standing(outcomes: Outcomes, scheme: Scheme) -> Standing:
    tallies = {system: tally for system, tally in count(outcomes, scheme).items() if len(tally)}
    scores = {system: figure for system, tally in tallies.items() if (figure := tally.figure())}
    if not scores:
        raise TrialbookError(f"No task has the trials that the scheme '{scheme.name}' needs.")
    shared = shared_tasks(tallies.values())
    values = {
        name: value for name, tally in tallies.items() if (value := tally.on(shared).value()) is not None
    }
    ranks = {name: 1 + sum(other > value for other in values.values()) for name, value in values.items()}
    return Standing(scheme, scores, ranks)


def _flips(standings: Sequence[Standing]) -> list[Flip]:
    flips = []
    first_lead: dict[tuple[str, str], str] = {}
    for standing in standings:
        for ahead, behind in itertools.permutations(standing.ranks, 2):
            if standing.ranks[ahead] >= standing.ranks[behind]:
                continue
            if (behind, ahead) in first_lead:
                flips.append(Flip(standing.scheme.name, ahead, behind, first_lead[behind, ahead]))
            else:
                first_lead.setdefault((ahead, behind), standing.scheme.name)
    return flips
