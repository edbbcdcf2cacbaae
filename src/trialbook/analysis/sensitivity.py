"""How a score depends on the scheme that counts it.

`under_all` scores the same trials under many schemes, and finds the systems whose order flips. `bridges`
goes from one scheme's number to another's, one choice at a time.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from trialbook.analysis.counting import by_task, count, settle, trial_counts
from trialbook.analysis.figures import Figure, stated
from trialbook.analysis.outcomes import Outcomes
from trialbook.analysis.schemes import GATED_VALUES, K_REPEATS, PUBLISHED, REPEATS, VALUES, Scheme, named
from trialbook.analysis.scoring import MOST_K
from trialbook.analysis.tally import shared_tasks
from trialbook.records.errors import TrialbookError


@dataclass(frozen=True, slots=True)
class Standing:
    """Under one scheme: each system's score on its own tasks, and its rank on those that all share."""

    scheme: Scheme
    scores: dict[str, Figure]
    ranks: dict[str, int]
    #: The figures that the ranks go by.
    shared: dict[str, Figure]

    def ranked(self) -> dict[str, Figure]:
        """The figures that the ranks go by, or none where there are not two systems to rank."""
        return self.shared if len(self.shared) > 1 else {}

    def has_other_tasks(self) -> bool:
        """Whether a ranked system's own score covers more tasks than its rank does."""
        return any(figure.tasks != self.scores[name].tasks for name, figure in self.ranked().items())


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


@dataclass(frozen=True, slots=True)
class Move:
    """One choice changed, and the scheme that this leads to."""

    choice: str
    scheme: Scheme


@dataclass(frozen=True, slots=True)
class BridgeStep:
    choice: str
    change: float
    #: The figure after this step.
    score: Figure

    def to_dict(self) -> dict[str, Any]:
        return {"choice": self.choice, "change": self.change, "score": self.score.to_dict()}


@dataclass(frozen=True, slots=True)
class SystemBridge:
    system: str
    start: Figure
    steps: tuple[BridgeStep, ...]

    @property
    def end(self) -> Figure:
        return self.steps[-1].score if self.steps else self.start

    def to_dict(self) -> dict[str, Any]:
        steps = [step.to_dict() for step in self.steps]
        return {"system": self.system, "from": self.start.value, "to": self.end.value, "steps": steps}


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


def route(stops: Sequence[Scheme]) -> list[Move]:
    """The choices that differ between each scheme and the next."""
    for scheme in stops:
        if scheme.value not in VALUES or scheme.repeats not in REPEATS:
            raise TrialbookError(
                f"'{scheme.name}' does not measure success, so no choice of counting leads to it. "
                "Bridge between schemes such as reward, gated, pass@1, pass^3 and gdpx."
            )
    return [move for start, end in itertools.pairwise(stops) for move in _moves(start, end)]


def bridges(outcomes: Outcomes, start: Scheme, moves: Sequence[Move]) -> dict[str, SystemBridge | None]:
    """Each system's bridge, or None for a system that has no figure at one of the steps."""
    schemes = [start, *(move.scheme for move in moves)]
    found: dict[str, SystemBridge | None] = {}
    for sums in by_task(outcomes, schemes):
        figures = [figure for scheme in schemes if (figure := sums.tally(scheme).figure())]
        if len(figures) < len(schemes):
            found[sums.system] = None
            continue
        steps = tuple(
            BridgeStep(move.choice, after.value - before.value, after)
            for move, (before, after) in zip(moves, itertools.pairwise(figures), strict=True)
        )
        found[sums.system] = SystemBridge(sums.system, figures[0], steps)
    return found


def _standing(outcomes: Outcomes, scheme: Scheme) -> Standing:
    tallies = {system: tally for system, tally in count(outcomes, scheme).items() if len(tally)}
    scores = {system: figure for system, tally in tallies.items() if (figure := tally.figure())}
    if not scores:
        raise TrialbookError(f"No task has the trials that the scheme '{scheme.name}' needs.")
    shared = shared_tasks(tallies.values())
    common = {
        name: figure
        for name, tally in tallies.items()
        if (figure := scores.get(name) if len(tally) == len(shared) else tally.on(shared).figure())
    }
    values = {name: figure.value for name, figure in common.items()}
    ranks = {name: 1 + sum(other > value for other in values.values()) for name, value in values.items()}
    return Standing(scheme, scores, ranks, common)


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


def _moves(start: Scheme, end: Scheme) -> Iterator[Move]:
    targets: dict[str, dict[str, Any]] = {
        "partial credit": _credit(start, end),
        "gates": {"value": end.value, "domains": end.domains, "gated_weights": end.gated_weights},
        "repeats": {"repeats": end.repeats, "k": end.k},
        "weighting": {"weighting": end.weighting},
        "errors": {"errors": end.errors},
        "split": {"split": end.split},
    }
    order = list(targets)
    if start.repeats in K_REPEATS and end.values != {"pass"}:
        # Partial credit has no pass^k, so the repeats must change before it comes in.
        order.sort(key=lambda choice: choice != "repeats")
    scheme = start
    for choice in order:
        changed = replace(scheme, **targets[choice])
        if changed != scheme:
            yield Move(choice, scheme := changed)


def _credit(start: Scheme, end: Scheme) -> dict[str, Any]:
    """The values that give partial credit where the end does, and treat gates as the start does."""

    def between(before: str, after: str) -> str:
        return "pass" if after == "pass" else before if before in GATED_VALUES else "reward"

    before, after = dict(start.domains), dict(end.domains)
    value = between(start.value, end.value)
    domains = {
        name: between(before.get(name, start.value), after.get(name, end.value)) for name in before | after
    }
    others = tuple(sorted((name, own) for name, own in domains.items() if own != value))
    return {"value": value, "domains": others, "pass_at": end.pass_at}
