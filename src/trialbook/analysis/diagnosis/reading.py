"""Reads each trial once, and keeps the small facts that a diagnosis is made of."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from trialbook.analysis.counting import count
from trialbook.analysis.diagnosis.cause_groups import Cause, Failure, group_causes
from trialbook.analysis.diagnosis.causes import cause_of
from trialbook.analysis.outcomes import Outcomes
from trialbook.analysis.schemes import Scheme
from trialbook.records.trial import Trial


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

    def to_dict(self) -> dict[str, Any]:
        return {
            "system": self.system,
            "trials": self.trials,
            "failed": self.failed,
            "transcripts": self.transcripts,
            "causes": [cause.to_dict() for cause in self.causes],
        }


@dataclass(frozen=True, repr=False, kw_only=True)
class Diagnosed:
    """Every part of a diagnosis. The result of `diagnose` extends it, and the report holds one."""

    scheme: Scheme
    systems: list[SystemDiagnosis]


@dataclass(slots=True)
class Facts:
    """What is kept of one system's trials."""

    trials: int = 0
    transcripts: int = 0
    failures: list[Failure] = field(default_factory=list)


def read_facts(trials: Iterable[tuple[Trial, bool, float]]) -> dict[str, Facts]:
    """Each system's facts. A trial comes with whether it passed, and with its value under the scheme."""
    found: dict[str, Facts] = defaultdict(Facts)
    labels: dict[str, str] = {}
    for trial, passed, value in trials:
        facts = found[trial.system]
        facts.trials += 1
        facts.transcripts += bool(trial.messages or trial.steps)
        if not passed:
            assert trial.trial is not None
            label = cause_of(trial)
            facts.failures.append(Failure(trial.task, trial.trial, labels.setdefault(label, label), value))
    return found


def diagnose_systems(found: dict[str, Facts], outcomes: Outcomes, scheme: Scheme) -> list[SystemDiagnosis]:
    tallies = count(outcomes, scheme)
    systems = []
    for system in outcomes.systems:
        facts = found.get(system, Facts())
        causes = group_causes(facts.failures, tallies[system])
        systems.append(SystemDiagnosis(system, facts.trials, len(facts.failures), facts.transcripts, causes))
    return systems
