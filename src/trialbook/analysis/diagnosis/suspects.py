"""Ranks tasks for review by the chance that they are faulty, and gives the reasons.

There are two kinds of evidence: how the systems' results rise with their ability (`item_response`), and
errors that gather on one task. Results cannot tell a lenient test from an easy task.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit, logit, logsumexp

from trialbook.analysis import trial_value
from trialbook.analysis.counting import codes
from trialbook.analysis.diagnosis import item_response
from trialbook.analysis.diagnosis.item_response import USUAL_SHARE, Cells
from trialbook.analysis.diagnosis.reranking import Reranking, ranking_without
from trialbook.analysis.figures import stated, tidy
from trialbook.analysis.intervals import Floats
from trialbook.analysis.outcomes import IS_ERROR, REWARD, Outcomes
from trialbook.analysis.schemes import Scheme
from trialbook.records.messages import Message

#: With fewer systems on a task, a fault of the task cannot be told from a weakness of one system.
FEWEST_SYSTEMS = 3
#: A domain with this many tasks has abilities and difficulties of its own, if it is among the largest.
_OWN_MODEL, _MOST_MODELS = 30, 20
#: The share of faults that show as grader errors, and the share that show as infrastructure errors.
_ERRING = 0.05
_ERROR_RATES = np.array([0.1, 0.25, 0.5, 0.75, 0.95])


@dataclass(frozen=True, slots=True)
class SuspectTask:
    task: str
    #: The chance that the task is faulty, under the model.
    suspicion: float
    reasons: tuple[str, ...]
    #: Whether it is more likely faulty than not, and so worth a review.
    flagged: bool
    #: The mean of its systems' scores. None if no trial has a result.
    score: float | None

    def to_dict(self) -> dict[str, Any]:
        facts = {"reasons": list(map(str, self.reasons)), "flagged": self.flagged, "score": self.score}
        return {"task": self.task, "suspicion": self.suspicion, **facts}


@dataclass(frozen=True, slots=True)
class TaskReview:
    tasks: tuple[SuspectTask, ...]
    #: The systems that have results, without twins.
    systems: tuple[str, ...]
    #: The ranking of those systems without the flagged tasks.
    reranking: Reranking | None

    @property
    def flagged(self) -> list[SuspectTask]:
        return [task for task in self.tasks if task.flagged]

    @property
    def limits(self) -> list[str]:
        """What these results cannot show."""
        few = Message(
            "It takes the results of three systems or more to tell a faulty task from one that a system "
            "finds hard. With fewer, a task is flagged only if its grader often errs."
        )
        lenient = Message(
            "Results alone cannot find lenient tests, because a task that passes wrong work looks like an "
            "easy one. `trialbook run --validate` looks for those."
        )
        return [few, lenient] if len(self.systems) < FEWEST_SYSTEMS else [lenient]

    def to_dict(self) -> dict[str, Any]:
        return {
            "suspect_tasks": [task.to_dict() for task in self.tasks],
            "suspect_tasks_limits": list(map(str, self.limits)),
            **stated(ranking_without_suspects=self.reranking),
        }


def review_tasks(outcomes: Outcomes, scheme: Scheme) -> TaskReview:
    tasks, witnesses = suspect_tasks(outcomes, scheme), _witnesses(outcomes, scheme)
    reranking = ranking_without(witnesses, scheme, [task.task for task in tasks if task.flagged])
    return TaskReview(tuple(tasks), tuple(witnesses.where(REWARD.is_not_null()).systems), reranking)


def suspect_tasks(outcomes: Outcomes, scheme: Scheme) -> list[SuspectTask]:
    """Every task, most suspect first. `scheme` says which split counts, and what a trial is worth."""
    trials = _trials(outcomes, scheme)
    if trials.is_empty():
        return []
    tasks = _results(trials)
    for status in ("grader_error", "infra_error"):
        tasks = tasks.join(_errors(trials, status), on="task", how="left", maintain_order="left")
    kinds = tasks.select("evidence", "grader_error_evidence", "infra_error_evidence").fill_null(0).to_numpy()
    # A task that errs may have any results, so those weigh on the first kind alone.
    evidence = logsumexp(kinds, b=[1 - 2 * _ERRING, _ERRING, _ERRING], axis=1).round(9)
    tasks = tasks.with_columns(total=evidence, suspicion=_chances(evidence))
    found = []
    for task in tasks.sort(-pl.col("total"), "rate", "task", nulls_last=True).iter_rows(named=True):
        errors = tuple(_error_reasons(task))
        reasons = (*_result_reasons(task), *errors)
        enough = bool(errors) or (task["systems"] or 0) >= FEWEST_SYSTEMS
        flagged = task["suspicion"] > 0.5 and enough and bool(reasons)
        found.append(SuspectTask(task["task"], tidy(task["suspicion"]), reasons, flagged, task["rate"]))
    return found


def could_flag(outcomes: Outcomes) -> bool:
    """A quick test, for a caller that wants only the flagged tasks."""
    frame = outcomes.frame
    return frame["system"].n_unique() >= FEWEST_SYSTEMS or (frame["status"] == "grader_error").any()


def _witnesses(outcomes: Outcomes, scheme: Scheme) -> Outcomes:
    """The trials that say something of their task. A twin repeats its system, and fails by design."""
    if outcomes.has("faults_of") and outcomes.frame["faults_of"].has_nulls():
        outcomes = outcomes.where(pl.col("faults_of").is_null())
    return outcomes if scheme.split is None else outcomes.where(pl.col("split") == scheme.split)


def _trials(outcomes: Outcomes, scheme: Scheme) -> pl.DataFrame:
    """`value` is null where the trial does not show how hard its task is."""
    value = trial_value.earned(scheme) if scheme.own_metric is None else trial_value.passes(scheme)
    crashed = (pl.col("status") == "agent_error") & (value == 0)
    broken_run = (crashed | IS_ERROR).mean().over("system") > 0.5
    shown = pl.when(~IS_ERROR & ~(crashed & broken_run)).then(value.cast(pl.Float64))
    return _witnesses(outcomes, scheme).frame.select("system", "task", "domain", "status", value=shown)


def _results(trials: pl.DataFrame) -> pl.DataFrame:
    """One row for each task: the evidence of its results, and the rates that its reasons quote."""
    tasks = trials.group_by("task").agg(pl.col("domain").min())
    large = tasks.group_by("domain").len().filter(pl.col("len") >= _OWN_MODEL)
    apart = large.top_k(_MOST_MODELS, by=["len", "domain"])["domain"]
    tasks = tasks.select("task", part=pl.when(pl.col("domain").is_in(apart.implode())).then("domain"))
    each = trials.drop_nulls("value").group_by("system", "task")
    cells = each.agg(trials=pl.len(), rate=pl.col("value").mean().round(12)).join(tasks, on="task")
    parts = cells.sort("task", "system").partition_by("part") or [cells]
    rate, ability = pl.col("rate"), pl.col("ability")
    place, third = ability.rank("ordinal").over("task"), (pl.len().over("task") + 2) // 3
    usual = (rate.sum().over("system", "part") - rate) / (pl.len().over("system", "part") - 1)
    best, worst = pl.col("best"), pl.col("worst")
    found = (
        pl.concat(map(_weighed, parts))
        .with_columns(best=place > pl.len().over("task") - third, worst=place <= third, usual=usual)
        .group_by("task")
        .agg(
            pl.col("evidence").first(),
            pl.col("trials").sum(),
            rate.mean().round(12),
            systems=pl.len(),
            best_rate=rate.filter(best).mean(),
            worst_rate=rate.filter(worst).mean(),
            best_usual=pl.col("usual").fill_nan(None).filter(best).mean(),
            worst_usual=pl.col("usual").fill_nan(None).filter(worst).mean(),
        )
    )
    return tasks.select("task").join(found, on="task", how="left").sort("task")


def _weighed(cells: pl.DataFrame) -> pl.DataFrame:
    """One system alone, or one task alone, cannot tell a hard task from a faulty one."""
    if min(cells["system"].n_unique(), cells["task"].n_unique()) < 2:
        return cells.with_columns(evidence=0.0, ability=0.0)
    task = codes(cells["task"])
    counts = cells["trials"].cast(pl.Float64).to_numpy()
    evidence, ability = item_response.weigh(
        Cells(codes(cells["system"]), task, counts, cells["rate"].to_numpy())
    )
    return cells.with_columns(evidence=evidence[task], ability=ability)


def _errors(trials: pl.DataFrame, status: str) -> pl.DataFrame:
    """How much likelier each task's errors are if it causes some, than at its systems' rates elsewhere."""
    errors, tried = pl.col("errors"), pl.col("tried")
    cells = trials.group_by("system", "task").agg(errors=(pl.col("status") == status).sum(), tried=pl.len())
    usual = (errors.sum().over("system") - errors + 0.5) / (tried.sum().over("system") - tried + 1)
    # An outage strikes all of a system's trials of a task at once, so they count as one.
    weight = 1 / (1 + (tried - 1) * (1 if status == "infra_error" else 0.25))
    ratios = [
        weight * (errors * (1 - rate + rate / usual.clip(0.01)).log() + (tried - errors) * np.log1p(-rate))
        for rate in _ERROR_RATES
    ]
    tasks = (
        cells.with_columns(ratio.alias(f"at{at}") for at, ratio in enumerate(ratios))
        .group_by("task")
        .agg(pl.col(r"^at\d$").sum(), errors.sum(), tried.sum(), systems=(errors > 0).sum())
    )
    evidence = logsumexp(tasks.select(r"^at\d$").to_numpy(), b=1 / len(_ERROR_RATES), axis=1)
    # A single error proves nothing, and an endpoint may fail one or two systems by itself.
    several = pl.col("systems") >= FEWEST_SYSTEMS if status == "infra_error" else errors > 1
    weighed = pl.when(several).then(pl.Series(evidence)).otherwise(-np.inf)
    return tasks.select(
        "task", weighed.alias(f"{status}_evidence"), errors.alias(status), tried.alias(f"{status}_of")
    )


def _chances(evidence: Floats) -> Floats:
    """The share of faulty tasks is learnt from the suite, so chance alone flags little in a large one."""
    shares = np.linspace(logit(1e-4), logit(0.5), 40)
    likelihood = (np.logaddexp(0, evidence[:, None] + shares) - np.logaddexp(0, shares)).sum(axis=0)
    # The prior is a beta distribution with the usual share as its mean, on the scale of logits.
    belief = likelihood + np.log(expit(shares)) + (1 / USUAL_SHARE - 1) * np.log(expit(-shares))
    return np.asarray(expit(evidence[:, None] + shares) @ np.exp(belief - logsumexp(belief)))


def _result_reasons(task: dict[str, Any]) -> Iterator[str]:
    if task["rate"] in (0, 1):
        yield _unanimous(task["rate"] == 1, task["trials"], task["systems"] > 1)
        return
    if not (task["evidence"] or 0) > 0 or task["systems"] < 2 or task["best_usual"] is None:
        return
    best, worst, usual = task["best_rate"], task["worst_rate"], task["best_usual"]
    # Systems that do about as well as each other are neither weak nor strong.
    apart = usual - (task["worst_usual"] or 0) >= 0.05
    as_often = apart and worst >= max(best - 0.05, 0.1)
    if best_fail := best < min(usual, 0.5):
        yield Message(
            "The best systems fail it: they score {here:.0%} on it, and {usual:.0%} on the other tasks.",
            here=best,
            usual=usual,
        )
    if as_often:
        yield Message(
            "Weak systems pass it about as often as strong ones, or more: {weak:.0%} against {strong:.0%}.",
            weak=worst,
            strong=best,
        )
    elif not best_fail and best < 1:
        yield Message(
            "Ability helps little: the best systems score {strong:.0%} on it, and the weakest {weak:.0%}.",
            weak=worst,
            strong=best,
        )


@functools.lru_cache(maxsize=256)
def _unanimous(passed: bool, trials: int, several: bool) -> str:
    if passed and several:
        return Message("Everybody passes it, in all {count:,} trials. It is easy, or lenient.", count=trials)
    if several:
        return Message("Nobody passes it, in {count:,} trials.", count=trials)
    return Message(
        "The only system with a result passes {passes:,} of {count:,}.", passes=trials * passed, count=trials
    )


def _error_reasons(task: dict[str, Any]) -> Iterator[str]:
    if task["grader_error_evidence"] > 1:
        yield Message(
            "Its grader often errs: in {errors:,} of {count:,} trials.",
            errors=task["grader_error"],
            count=task["grader_error_of"],
        )
    if task["infra_error_evidence"] > 1:
        yield Message(
            "Infrastructure errors gather on it, in {errors:,} of {count:,} trials. "
            "Its environment may be broken.",
            errors=task["infra_error"],
            count=task["infra_error_of"],
        )
