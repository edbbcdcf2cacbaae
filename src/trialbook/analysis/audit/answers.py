"""The answers to the five questions, as facts. None, or an empty tuple, is what nobody stated."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar

from trialbook.analysis.figures import stated
from trialbook.analysis.schemes import Scheme

QUESTIONS = ("success", "runs", "weighting", "interests", "setup")

#: The lowest and the highest value among the systems.
Counts = tuple[int, int]
Amounts = tuple[float, float]


@dataclass(frozen=True)
class Facts:
    def to_dict(self) -> dict[str, Any]:
        return stated(**{each.name: getattr(self, each.name) for each in fields(self)})


@dataclass(frozen=True)
class Success(Facts):
    id: ClassVar[str] = "success"
    scheme: Scheme | None
    #: Whether any trial earned part of the credit, and whether any task has a gate.
    partial_credit: bool | None = None
    gates: bool | None = None


@dataclass(frozen=True)
class Runs(Facts):
    id: ClassVar[str] = "runs"
    scheme: Scheme | None
    tasks: Counts | None
    trials_per_task: Counts | None


@dataclass(frozen=True)
class Weighting(Facts):
    id: ClassVar[str] = "weighting"
    scheme: Scheme | None
    domains: int | None = None
    one_scale: bool | None = None
    #: None where there is one system.
    same_tasks: bool | None = None


@dataclass(frozen=True)
class Interests(Facts):
    id: ClassVar[str] = "interests"
    built_by: tuple[str, ...]
    funded_by: tuple[str, ...]
    vendor_built: bool | None
    #: The models that judged.
    judges: tuple[str, ...]
    judged_by_people: bool
    judged_by_code: bool
    #: Whether every one of those models was checked against people.
    judge_checked: bool | None
    tasks_public: bool | None


@dataclass(frozen=True)
class Setup(Facts):
    id: ClassVar[str] = "setup"
    systems: int
    models: tuple[str, ...]
    harnesses: tuple[str, ...]
    efforts: tuple[str, ...]
    #: For `model`, `harness`, `effort` and `cost`: how many systems do not state it, where any do not.
    unstated: dict[str, int]
    cost_per_task: Amounts | None
    seconds_per_task: Amounts | None
    tasks_from: tuple[str, ...]


Answer = Success | Runs | Weighting | Interests | Setup
