"""What every kind of design problem provides."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from trialbook.starters.dice import Dice

#: A problem's figures, as its prompt gives them in JSON.
Figures = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Solution:
    #: The design in the form that an answer gives it.
    design: Any
    cost: int


@dataclass(frozen=True, slots=True)
class Review:
    #: The reason for each requirement that is missed.
    missed: dict[str, str]
    #: None for a design that is not complete.
    cost: int | None
    #: Why the design is not complete.
    flaw: str | None = None


class Problem(Protocol):
    @property
    def requirements(self) -> dict[str, bool]:
        """Each requirement's id, and whether it is a gate."""

    def review(self, design: Any) -> Review:
        """Reviews a design, which may be any JSON value."""

    def solve(self, minded: Collection[str], frugal: bool = True) -> Solution | None:
        """A design that meets the given requirements. With `frugal`, it is the cheapest that does."""


@dataclass(frozen=True, slots=True)
class Kind:
    #: The problem and its rules, in words.
    brief: str
    #: What stands after `"design":` in an answer.
    answer_format: str
    draw: Callable[[Dice], Figures]
    problem: Callable[[Figures], Problem]


def table(columns: str, rows: Sequence[Sequence[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(columns.split(), row, strict=True)) for row in rows]
