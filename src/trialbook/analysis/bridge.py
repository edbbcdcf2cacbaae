"""From one scheme's number to another's, one choice at a time."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from trialbook.analysis.counting import by_task
from trialbook.analysis.figures import Figure
from trialbook.analysis.outcomes import Outcomes
from trialbook.analysis.schemes import GATED_VALUES, K_REPEATS, REPEATS, VALUES, Scheme
from trialbook.records.errors import TrialbookError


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


def route(stops: Sequence[Scheme]) -> list[Move]:
    """The choices that differ between each scheme and the next."""
    for scheme in stops:
        if scheme.value not in VALUES or scheme.repeats not in REPEATS:
            raise TrialbookError(
                f"'{scheme.name}' does not measure success, so no choice of counting leads to it. "
                "Bridge between schemes such as reward, gated, pass@1, pass^3 and gdpx."
            )
    return [move for start, end in itertools.pairwise(stops) for move in _moves(start, end)]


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
    others = tuple(sorted((name, worth) for name, worth in domains.items() if worth != value))
    return {"value": value, "domains": others, "pass_at": end.pass_at}


def bridges(outcomes: Outcomes, start: Scheme, moves: Sequence[Move]) -> dict[str, SystemBridge | None]:
    """None for a system that has no figure somewhere on the way."""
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
