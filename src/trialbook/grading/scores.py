"""How a rating becomes a score from 0 to 1, and when a score meets its criterion."""

from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import Field

from trialbook.grading.base import Decision
from trialbook.records import rules
from trialbook.records.errors import TrialbookError

PassAt = Annotated[float, Field(gt=0)] | None


@dataclass(frozen=True, slots=True)
class Scale:
    """Whole ratings from 1, which is the score 0, to `top`, which is the score 1."""

    top: int
    #: A score, or a rating if it is above 1. By default only the top rating meets the criterion.
    pass_at: float | None = None

    def decision(self, rating: int, reason: str | None) -> Decision:
        least = self._score(self.pass_at) if self.pass_at and self.pass_at > 1 else self.pass_at
        return scored(self._score(rating), least, reason)

    def rating_in(self, given: object) -> int | None:
        """None for anything but a whole number on this scale, as a number or as text."""
        if isinstance(given, str):
            given = given.strip().removesuffix(".0")
        ratings = range(1, self.top + 1)
        return next((n for n in ratings if given in (n, str(n)) and not isinstance(given, bool)), None)

    def rating_of(self, score: float) -> int:
        return round(1 + score * (self.top - 1))

    def _score(self, rating: float) -> float:
        return (rating - 1) / (self.top - 1)


def scored(score: float, pass_at: float | None, reason: str | None = None) -> Decision:
    return Decision(rules.reaches(score, pass_at or 1.0), reason, score=score)


def held_to(pass_at: float | None, decision: Decision) -> Decision:
    """The suite's `pass_at` overrules the `met` that a check gives beside its score."""
    if pass_at is None or decision.score is None:
        return decision
    return replace(decision, met=rules.reaches(decision.score, pass_at))


def check_pass_at(pass_at: float | None) -> None:
    if pass_at and pass_at > 1:
        raise TrialbookError(f"pass_at is {pass_at:g}, and no score is above 1. Give a share, such as 0.8.")
