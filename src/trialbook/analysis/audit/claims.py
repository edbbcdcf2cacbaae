"""Puts the five questions to a published figure that comes with no trials."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from trialbook.analysis.audit import findings, parties
from trialbook.analysis.audit.about import About
from trialbook.analysis.audit.examination import Examination, in_order, too_few_tasks
from trialbook.analysis.audit.findings import Finding, Runs, Success, Weighting
from trialbook.analysis.audit.parties import SystemProfile
from trialbook.analysis.figures import Figure, stated, tidy
from trialbook.analysis.intervals import StudentT, welch_t
from trialbook.analysis.schemes import Scheme


@dataclass(frozen=True, slots=True)
class Claim:
    name: str
    score: float
    #: Where it was published.
    source: str | None = None
    benchmark: str | None = None
    split: str | None = None
    tasks: int | None = None
    #: Tries at each task.
    trials: int | None = None
    scheme: Scheme | None = None
    model: str | None = None
    cost_per_task: float | None = None
    about: About = field(default_factory=About)

    @property
    def figure(self) -> Figure | None:
        """The score with the interval that its task count allows."""
        if self.tasks is None:
            return None
        low, high = map(tidy, _fit(self.score, self.tasks).bounds(0, 1))
        return Figure(self.score, low, high, self.tasks, self.tasks * (self.trials or 1))

    @property
    def profile(self) -> SystemProfile:
        about = self.about
        return SystemProfile(
            self.name, self.model, about.harness, about.effort, about.judged_by, self.cost_per_task, None
        )

    @property
    def open_keys(self) -> tuple[str, ...]:
        """The keys that the claim does not state, and that its publisher should be asked for."""
        about, interests = self.about, parties.interests([self.profile], self.about)
        known = {
            "scheme": self.scheme,
            "benchmark": self.benchmark,
            "tasks": self.tasks,
            "trials": self.trials,
            "built_by": about.built_by,
            "vendor_built": interests.vendor_built,
            "judged_by": about.judged_by,
            "judge_checked": about.judge_checked if interests.judges else True,
            "tasks_public": about.tasks_public,
            "model": self.model,
            "harness": about.harness,
            "effort": about.effort,
            "cost_per_task": self.cost_per_task,
            "tasks_from": about.tasks_from,
        }
        return tuple(key for key, value in known.items() if value in (None, ()))


def _fit(score: float, tasks: int) -> StudentT:
    """`padded_t` where each task is worth 0 or 1, which is the most that tasks with this mean can scatter."""
    centre = (score * tasks + 1) / (tasks + 2)
    parts = score, centre, np.sqrt(centre * (1 - centre) / (tasks + 1)), tasks + 1
    return StudentT(*(np.asarray(part, dtype=np.float64) for part in parts))


def examine_claim(claim: Claim) -> Examination:
    scheme, profiles, about = claim.scheme, [claim.profile], claim.about
    tasks, trials = (None if count is None else (count, count) for count in (claim.tasks, claim.trials))
    answers = (
        Success(scheme),
        Runs(scheme, tasks, trials),
        Weighting(scheme, one_scale=len(scheme.values) == 1 if scheme else None),
        parties.interests(profiles, about),
        parties.setup(profiles, about),
    )
    found = [*parties.interest_findings(profiles, about, claim.tasks), *parties.setup_findings(profiles)]
    return Examination(answers, in_order([*_counting_findings(claim), *found]))


def _counting_findings(claim: Claim) -> Iterator[Finding | None]:
    names, scheme = (claim.name,), claim.scheme
    if claim.trials == 1:
        yield findings.SingleRun(names)
    elif scheme and scheme.is_best_of:
        yield findings.BestOfHeadline(names, claim.score, None)
    if figure := claim.figure:
        yield too_few_tasks({claim.name: figure})
    if scheme and len(scheme.values) > 1:
        yield findings.MixedScales(names, (), None, None)
    if claim.cost_per_task is None:
        yield findings.CostUnknown(names, None, None, names)


def joint_findings(claims: Sequence[Claim]) -> Iterator[Finding]:
    """The findings that arise only when claims are set side by side."""
    counts = {claim.name: claim.tasks for claim in claims if claim.tasks}
    if len(set(counts.values())) > 1:
        yield findings.DifferentTaskSets(tuple(counts), min(counts.values()), max(counts.values()), None)
    for finding in parties.setup_findings([claim.profile for claim in claims]):
        if isinstance(finding, findings.HarnessDiffers):
            yield finding


@dataclass(frozen=True, slots=True)
class ClaimPair:
    first: Claim
    second: Claim
    #: The keys in which they differ, and those that either one leaves open.
    differ: tuple[str, ...]
    unstated: tuple[str, ...]
    #: The first minus the second, where they can be compared.
    difference: Figure | None = None

    @property
    def comparable(self) -> Literal["yes", "no", "unknown"]:
        return "no" if self.differ else "unknown" if self.unstated else "yes"

    @property
    def decided(self) -> bool:
        change = self.difference
        return change is not None and ((change.low or 0) > 0 or (change.high or 0) < 0)

    def to_dict(self) -> dict[str, Any]:
        names = {"first": self.first.name, "second": self.second.name, "comparable": self.comparable}
        gap = self.difference
        tested = gap and {"difference": bounded(gap), "decided": self.decided}
        return names | stated(differ=self.differ, unstated=self.unstated) | (tested or {})


def bounded(figure: Figure) -> dict[str, Any]:
    """A claim's figure without its count of trials, which may be unknown."""
    return {"value": figure.value, "low": figure.low, "high": figure.high, "tasks": figure.tasks}


def pairs(claims: Sequence[Claim]) -> tuple[ClaimPair, ...]:
    return tuple(itertools.starmap(_pair, itertools.combinations(claims, 2)))


def _terms(claim: Claim) -> dict[str, Any]:
    """What two claims must agree in to be comparable. An unknown value is None."""
    scheme = claim.scheme
    terms = {
        "benchmark": claim.benchmark and claim.benchmark.casefold(),
        "split": claim.split and claim.split.casefold(),
        "tasks": claim.tasks,
        "scheme": scheme and replace(scheme, name="", split=None),
        "judged_by": frozenset(map(str.casefold, claim.about.judged_by)) or None,
    }
    # A mean does not move with the number of tries. The best and the worst of them do.
    counts_tries = scheme and scheme.repeats != "mean" and scheme.k is None
    return terms | ({"trials": claim.trials} if counts_tries else {})


def _pair(first: Claim, second: Claim) -> ClaimPair:
    ours, theirs = _terms(first), _terms(second)
    both = {key: (ours[key], theirs[key]) for key in ours if key in theirs}
    differ = tuple(key for key, (one, other) in both.items() if one and other and one != other)
    # Where neither names a split or a judge, both are taken to use the benchmark's own.
    unstated = tuple(
        key
        for key, said in both.items()
        if not all(said) and (any(said) or key not in ("split", "judged_by"))
    )
    if differ or unstated or not first.tasks:
        return ClaimPair(first, second, differ, unstated)
    fit = welch_t(_fit(first.score, first.tasks), _fit(second.score, first.tasks))
    low, high = map(tidy, fit.bounds(-1, 1))
    gap = Figure(tidy(round(first.score - second.score, 14)), low, high, first.tasks, 2 * first.tasks)
    return ClaimPair(first, second, (), (), gap)
