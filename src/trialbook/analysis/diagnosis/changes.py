"""Which causes grew or shrank from one run to another, on the tasks that both have."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from trialbook.analysis import exact
from trialbook.analysis.diagnosis.cause_groups import Failure
from trialbook.analysis.figures import tidy
from trialbook.analysis.intervals import ALPHA

Trend = Literal["new", "grew", "shrank", "gone", "unclear"]


@dataclass(frozen=True, slots=True)
class CauseChange:
    label: str
    #: The share of a task's trials that fail by this cause, as a mean over the common tasks.
    baseline: float
    candidate: float
    #: It is two-sided, and corrected for the number of causes.
    p_value: float
    #: `unclear` where chance can explain the change, even if only one run has the cause.
    verdict: Trend

    def to_dict(self) -> dict[str, Any]:
        entry = {name: getattr(self, name) for name in ("baseline", "candidate", "p_value", "verdict")}
        return {"label": str(self.label), **entry}


@dataclass(frozen=True, slots=True)
class Changes:
    baseline: str
    candidate: str
    #: How many tasks both have.
    tasks: int
    #: Every cause that either has on those tasks, from the largest rise to the largest fall.
    causes: list[CauseChange]

    def to_dict(self) -> dict[str, Any]:
        causes = [cause.to_dict() for cause in self.causes]
        return {"baseline": self.baseline, "candidate": self.candidate, "tasks": self.tasks, "causes": causes}


def cause_changes(
    names: tuple[str, str], trials: Sequence[Mapping[str, int]], failures: Sequence[Sequence[Failure]]
) -> Changes:
    """Each argument has the baseline's and then the candidate's. `trials` counts each task's trials."""
    common = trials[0].keys() & trials[1].keys()
    counts: dict[str, tuple[Counter[str], Counter[str]]] = defaultdict(lambda: (Counter(), Counter()))
    for side, failed in enumerate(failures):
        for failure in failed:
            if failure.task in common:
                counts[failure.cause][side][failure.task] += 1
    tails = [
        tail
        for before, after in counts.values()
        for tail in exact.fell_and_rose(
            exact.Counts(before[task], trials[0][task], after[task], trials[1][task])
            for task in before.keys() | after.keys()
        )
    ]
    corrected = exact.corrected(tails).reshape(-1, 2)
    anywhere = [{failure.cause for failure in failed} for failed in failures]
    causes = []
    for at, (label, sides) in enumerate(counts.items()):
        before, after = (
            tidy(sum(count / of[task] for task, count in side.items()) / len(common))
            for side, of in zip(sides, trials, strict=True)
        )
        rose = after > before
        p_value = tidy(min(1, max(corrected[at, int(rose)], 2 * tails[2 * at + rose][0])))
        verdict: Trend = "unclear"
        if p_value < ALPHA and rose:
            verdict = "grew" if label in anywhere[0] else "new"
        elif p_value < ALPHA and after < before:
            verdict = "shrank" if label in anywhere[1] else "gone"
        causes.append(CauseChange(label, before, after, p_value, verdict))
    causes.sort(key=lambda cause: (round(cause.baseline - cause.candidate, 12), cause.label))
    return Changes(*names, len(common), causes)
