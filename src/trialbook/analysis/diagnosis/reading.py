"""Reads each trial once, and keeps the small facts that a diagnosis is made of."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from trialbook.analysis.counting import count
from trialbook.analysis.diagnosis.answers import Question
from trialbook.analysis.diagnosis.cause_groups import Cause, Failure, group_causes
from trialbook.analysis.diagnosis.causes import UNEXPLAINED, causes_given
from trialbook.analysis.diagnosis.changes import Changes, cause_changes
from trialbook.analysis.diagnosis.divergence import Difference, first_difference
from trialbook.analysis.diagnosis.horizon import SystemHorizon
from trialbook.analysis.diagnosis.partings import WentWrong
from trialbook.analysis.diagnosis.pooling import pooled_labels
from trialbook.analysis.diagnosis.sign_rates import SignRates, SignTally
from trialbook.analysis.diagnosis.signs import Sign
from trialbook.analysis.diagnosis.suspects import TaskReview
from trialbook.analysis.outcomes import Outcomes
from trialbook.analysis.schemes import Scheme
from trialbook.records.timeline import timeline
from trialbook.records.trial import ERROR_STATUSES, Trial


@dataclass(frozen=True, slots=True)
class SystemDiagnosis:
    system: str
    #: The trials that the scheme counts.
    trials: int
    failed: int
    #: How many of the trials have messages or steps.
    transcripts: int
    #: Every cause, largest first. Their trials add up to `failed`.
    causes: list[Cause]
    signs: list[SignRates]

    @property
    def largest_known(self) -> Cause | None:
        return next((cause for cause in self.causes if cause.label not in UNEXPLAINED), None)

    @property
    def is_explained(self) -> bool:
        """Whether there is more to say than how many trials failed."""
        return bool(self.transcripts or self.largest_known)

    def to_dict(self) -> dict[str, Any]:
        return {
            "system": self.system,
            "trials": self.trials,
            "failed": self.failed,
            "transcripts": self.transcripts,
            "causes": [cause.to_dict() for cause in self.causes],
            "signs": [sign.to_dict() for sign in self.signs],
        }


@dataclass(frozen=True, repr=False, kw_only=True)
class Diagnosed:
    """Every part of a diagnosis. The result of `diagnose` extends it, and the report holds one."""

    scheme: Scheme
    systems: list[SystemDiagnosis]
    review: TaskReview | None = None
    horizons: Sequence[SystemHorizon] = ()
    #: How the causes changed, for each pair of runs.
    changes: Sequence[Changes] = ()
    #: A judge's stored answers to each question.
    questions: Sequence[Question] = ()
    #: For each system, where its failed trials first went another way.
    went_wrong: Mapping[str, WentWrong] = field(default_factory=dict)


@dataclass(slots=True)
class Facts:
    """What is kept of one system's trials."""

    trials: int = 0
    transcripts: int = 0
    per_task: Counter[str] = field(default_factory=Counter)
    failures: list[Failure] = field(default_factory=list)
    #: The failed trials whose calls differ from the expected ones.
    differences: list[tuple[str, int | None, Difference]] = field(default_factory=list)
    signs: SignTally = field(default_factory=SignTally)


def read_facts(trials: Iterable[tuple[Trial, bool, float]], signs: Sequence[Sign] = ()) -> dict[str, Facts]:
    """Each system's facts. A trial comes with whether it passed, and with its value under the scheme."""
    found: dict[str, Facts] = defaultdict(lambda: Facts(signs=SignTally(signs)))
    labels: dict[str, str] = {}
    for trial, passed, value in trials:
        facts = found[trial.system]
        facts.trials += 1
        facts.per_task[trial.task] += 1
        facts.transcripts += bool(trial.messages or trial.steps)
        entries = timeline(trial)
        facts.signs.add(trial, entries, passed)
        if not passed:
            assert trial.trial is not None
            difference = None if trial.status in ERROR_STATUSES else first_difference(trial, entries)
            if difference:
                facts.differences.append((trial.task, trial.trial, difference))
            label, broader = (labels.setdefault(each, each) for each in causes_given(trial, difference))
            facts.failures.append(Failure(trial.task, trial.trial, label, value, broader))
    _pool(found.values())
    return found


def _pool(systems: Collection[Facts]) -> None:
    """All systems' labels are pooled together, so that one cause has one label in each of them."""
    pooled = pooled_labels(
        (each.task, each.cause, each.broader) for facts in systems for each in facts.failures
    )
    for facts in systems:
        facts.failures = [each._replace(cause=pooled[each.cause]) for each in facts.failures]


def changes_between(found: dict[str, Facts], names: tuple[str, str]) -> Changes:
    sides = [found.get(name, Facts()) for name in names]
    return cause_changes(names, [side.per_task for side in sides], [side.failures for side in sides])


def diagnose_systems(found: dict[str, Facts], outcomes: Outcomes, scheme: Scheme) -> list[SystemDiagnosis]:
    tallies = count(outcomes, scheme)
    systems = []
    for system in outcomes.systems:
        facts = found.get(system, Facts())
        causes = group_causes(facts.failures, tallies[system])
        systems.append(
            SystemDiagnosis(
                system, facts.trials, len(facts.failures), facts.transcripts, causes, facts.signs.rates()
            )
        )
    return systems
