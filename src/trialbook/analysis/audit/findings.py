"""What an audit yields: the answers to the five questions, and the findings with their codes and figures.

In an answer, None or an empty tuple means that nobody stated the fact. One finding covers all the systems
that it touches, and lists the worst first.
"""

from dataclasses import dataclass, fields
from typing import Any, ClassVar

from trialbook.analysis.diagnosis.reranking import Reranking
from trialbook.analysis.figures import Figure, stated
from trialbook.analysis.groups import Group
from trialbook.analysis.schemes import Scheme
from trialbook.analysis.sensitivity import Flip

QUESTIONS = ("success", "runs", "weighting", "interests", "setup")

#: The lowest and the highest value among the systems.
Counts = tuple[int, int]
Amounts = tuple[float, float]

#: The reward stands this far above pass@1, or further.
PARTIAL_CREDIT_GAP = 0.2
#: This share of the tasks swing, or more.
FLAKY_SHARE = 0.1
#: The headline's interval is wider than this.
WIDEST_INTERVAL = 0.2
#: A domain has this many times an equal share of the tasks, or more.
IMBALANCE = 1.5
#: Both leaders score this, or more.
SATURATED = 0.8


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


@dataclass(frozen=True)
class Finding(Facts):
    code: ClassVar[str]
    #: The id of the question that it belongs to.
    question: ClassVar[str]
    systems: tuple[str, ...]

    def __init_subclass__(cls, *, code: str, question: str) -> None:
        cls.code, cls.question = code, question


@dataclass(frozen=True)
class PartialCreditGap(Finding, code="partial-credit-gap", question="success"):
    reward: Figure
    passes: Figure


@dataclass(frozen=True)
class GateFailures(Finding, code="gate-failures", question="success"):
    missed: int
    #: The graded trials that have a gate.
    trials: int
    #: The mean reward of the trials that missed one.
    mean_reward: float
    most_missed: str | None


@dataclass(frozen=True)
class Refusals(Finding, code="refusals", question="success"):
    refused: int
    trials: int
    score: Figure | None
    without: Figure | None


@dataclass(frozen=True)
class Errors(Finding, code="errors", question="success"):
    errors: int
    trials: int
    excluded: bool
    score: Figure | None
    without: Figure | None


@dataclass(frozen=True)
class SuspectTasks(Finding, code="suspect-tasks", question="success"):
    #: Most suspect first.
    flagged: tuple[str, ...]
    tasks: int
    #: The reasons of the first.
    reasons: tuple[str, ...]
    ranking: Reranking | None


@dataclass(frozen=True)
class Crashes(Finding, code="crashes", question="success"):
    """The figures are those of the first system."""

    crashed: int
    trials: int
    #: None where the trials cannot tell.
    before_model_call: int | None
    #: The most frequent errors, each with its count.
    kinds: dict[str, int]


@dataclass(frozen=True)
class PassesForNothing(Finding, code="passes-for-nothing", question="success"):
    tasks: int
    all_tasks: int
    #: The passes of agents that are meant to do nothing, and those of real agents that took no action.
    by_idle_agents: int
    without_action: int
    examples: tuple[str, ...]


@dataclass(frozen=True)
class SingleRun(Finding, code="single-run", question="runs"):
    pass


@dataclass(frozen=True)
class BestOfHeadline(Finding, code="best-of-headline", question="runs"):
    score: float
    mean: Figure | None


@dataclass(frozen=True)
class UnequalTrials(Finding, code="unequal-trials", question="runs"):
    fewest: int
    most: int


@dataclass(frozen=True)
class FlakyTasks(Finding, code="flaky-tasks", question="runs"):
    flaky: int
    tasks: int


@dataclass(frozen=True)
class TooFewTasks(Finding, code="too-few-tasks", question="runs"):
    score: Figure
    #: About how many tasks like these would bring the interval down to `WIDEST_INTERVAL`.
    tasks_needed: int


@dataclass(frozen=True)
class DomainImbalance(Finding, code="domain-imbalance", question="weighting"):
    domain: str
    domain_tasks: int
    #: The tasks that have a domain.
    tasks: int
    domains: int
    task_share: float
    equal_share: float
    weighting: str


@dataclass(frozen=True)
class MixedScales(Finding, code="mixed-scales", question="weighting"):
    scales: tuple[Group, ...]
    score: Figure | None
    #: The score if every task counted all or nothing.
    strict: Figure | None


@dataclass(frozen=True)
class DifferentTaskSets(Finding, code="different-task-sets", question="weighting"):
    fewest: int
    most: int
    shared: int | None


@dataclass(frozen=True)
class RankFlips(Finding, code="rank-flips", question="weighting"):
    pairs: int
    #: The flip nearest to the top of the ranking.
    flip: Flip


@dataclass(frozen=True)
class SelfJudging(Finding, code="self-judging", question="interests"):
    judge: str
    family: str


@dataclass(frozen=True)
class VendorBuilt(Finding, code="vendor-built", question="interests"):
    """`systems` is empty where `about` says so and the names do not tell which."""

    vendors: tuple[str, ...]


@dataclass(frozen=True)
class JudgeUnchecked(Finding, code="judge-unchecked", question="interests"):
    judges: tuple[str, ...]


@dataclass(frozen=True)
class PrivateTasks(Finding, code="private-tasks", question="interests"):
    tasks: int | None


@dataclass(frozen=True)
class PublicHiddenGap(Finding, code="public-hidden-gap", question="interests"):
    splits: tuple[str, str]
    scores: tuple[float, float]
    difference: Figure


@dataclass(frozen=True)
class EffortUnstated(Finding, code="effort-unstated", question="setup"):
    pass


@dataclass(frozen=True)
class HarnessDiffers(Finding, code="harness-differs", question="setup"):
    harnesses: tuple[str, ...]


@dataclass(frozen=True)
class CostUnknown(Finding, code="cost-unknown", question="setup"):
    """The two counts are None for a claim, which has no trials."""

    unpriced: int | None
    trials: int | None
    #: The systems with no cost at all.
    wholly: tuple[str, ...]


@dataclass(frozen=True)
class Saturated(Finding, code="saturated", question="setup"):
    scores: tuple[float, float]
    difference: Figure


Answer = Success | Runs | Weighting | Interests | Setup
