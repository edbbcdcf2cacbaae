"""`calc`: what-if arithmetic that needs no trials."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from trialbook.analysis.figures import tidy
from trialbook.analysis.intervals import exact_interval
from trialbook.analysis.repeats import at_least_one, every_one, rate_for_every_one
from trialbook.analysis.schemes import GATED_WEIGHTS, check_gated_weights
from trialbook.records import rules
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Message, Notice
from trialbook.reporting.document import Block, Paragraph
from trialbook.reporting.result import Result
from trialbook.reporting.sections import calc as wording

__all__ = ["Calculation", "gated", "per_million", "rate_needed", "repeats"]


@dataclass(frozen=True, repr=False)
class Calculation(Result):
    """The inputs and the answer by their JSON keys: `result["pass^3"]`."""

    figures: dict[str, float]
    #: Gives the paragraphs of the answer in the current language.
    _answer: Callable[[], tuple[str, ...]] = field(compare=False)

    @property
    def sentences(self) -> tuple[str, ...]:
        return self._answer()

    def __getitem__(self, key: str) -> float:
        return self.figures[key]

    def blocks(self) -> Sequence[Block]:
        return [Paragraph(sentence) for sentence in self.sentences]

    def _entries(self) -> dict[str, Any]:
        return dict(self.figures)

    def _rows(self) -> list[dict[str, Any]]:
        return [dict(self.figures)]


def repeats(rate: float, k: int = 3) -> Calculation:
    """pass@k and pass^k for independent trials that pass at `rate`."""
    check_share("rate", rate)
    check_count("k", k)
    best, every = tidy(at_least_one(rate, k)), tidy(every_one(rate, k))
    answer = partial(wording.repeats_answer, rate, k, best, every)
    return Calculation({"rate": rate, "k": k, f"pass@{k}": best, f"pass^{k}": every}, answer)


def rate_needed(target: float, k: int = 3) -> Calculation:
    """The rate at which all of k independent trials pass with the chance `target`."""
    check_share("target", target)
    check_count("k", k)
    rate = tidy(rate_for_every_one(target, k))
    answer = partial(wording.rate_needed_answer, target, k, rate)
    return Calculation({"target": target, "k": k, "rate": rate}, answer)


def gated(
    criteria_met: float,
    *,
    gates_held: bool = True,
    objective: float | None = None,
    bound: float | None = None,
    weights: tuple[float, float] = GATED_WEIGHTS,
) -> Calculation:
    """The gated score of one trial that met this share of its criteria."""
    check_share("share of criteria met", criteria_met)
    check_gated_weights(weights)
    if objective is not None and bound is None:
        raise TrialbookError("An objective counts only against a bound. Give --bound too.")
    if not all(math.isfinite(size) for size in (objective, bound) if size is not None):
        raise TrialbookError("The objective and the bound must be finite numbers.")
    number = rules.SCALARS.number
    optimality = rules.optimality(math.nan, number(objective), number(bound), bound is None, rules.SCALARS)
    warnings = []
    if objective is not None and bound is not None and objective < bound:
        message = Message(
            "The objective is below its proven bound, so one of them is wrong. It counts as optimal."
        )
        warnings.append(Notice("objective-below-bound", message))
    value = tidy(rules.gated_score(criteria_met, gates_held, optimality, weights))
    answer = partial(wording.gated_answer, value, weights, criteria_met, gates_held, optimality)
    figures = {
        "criteria_met": criteria_met,
        "gate": int(gates_held),
        "optimality": tidy(optimality),
        "gated": value,
    }
    return Calculation(figures, answer, warnings=tuple(warnings))


def per_million(events: int, among: int) -> Calculation:
    """How many events there are in a million, with an exact 95 % interval."""
    check_count("number of events", events, least=0)
    check_count("total", among)
    if events > among:
        raise TrialbookError(f"There cannot be {events:,} events among {among:,}. Swap the two numbers.")
    value, low, high = (tidy(1e6 * share) for share in (events / among, *exact_interval(events, among)))
    answer = partial(wording.per_million_answer, events, among, value, low, high)
    return Calculation(
        {"events": events, "among": among, "per_million": value, "low": low, "high": high}, answer
    )


def check_share(name: str, share: float) -> None:
    if not 0 <= share <= 1:
        hint = f" For {share:g} percent, write {share / 100:g} or {share:g}%." if 1 < share <= 100 else ""
        raise TrialbookError(f"The {name} must be from 0 to 1, not {share:g}.{hint}")


def check_count(name: str, count: float, least: int = 1) -> None:
    if not (least <= count <= 1e18 and count == int(count)):
        raise TrialbookError(f"The {name} must be a whole number, {least} or more, not {count}.")
