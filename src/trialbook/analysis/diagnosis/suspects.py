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
from trialbook.records.messages import Message, Plural

#: With fewer systems on a task, a fault of the task cannot be told from a weakness of one system.
FEWEST_SYSTEMS = 3
#: A domain with this many tasks has abilities and difficulties of its own, if it is among the largest.
_OWN_MODEL, _MOST_MODELS = 30, 20
#: The share of faults that show as grader errors, and the share that show as infrastructure errors.
_ERRING = 0.05
_ERROR_RATES = np.array([0.1, 0.25, 0.5, 0.75, 0.95])
#: Rates that differ by less are worded as alike. This has no part in the ranking.
_ALIKE = 0.05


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
    #: Whether its reasons give any cause for a look.
    stands_out: bool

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
    #: Whether most trials earn partial credit, which the scheme takes for a failure.
    ignores_credit: bool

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
        credit = Message("Partial credit counts as a failure here. With --scheme reward it is weighed.")
        too_few = len(self.systems) < FEWEST_SYSTEMS
        return [*([few] if too_few else [credit] if self.ignores_credit else []), lenient]

    def to_dict(self) -> dict[str, Any]:
        return {
            "suspect_tasks": [task.to_dict() for task in self.tasks],
            "suspect_tasks_limits": list(map(str, self.limits)),
            **stated(ranking_without_suspects=self.reranking),
        }


def review_tasks(outcomes: Outcomes, scheme: Scheme) -> TaskReview:
    tasks, witnesses = suspect_tasks(outcomes, scheme), _witnesses(outcomes, scheme)
    reranking = ranking_without(witnesses, scheme, [task.task for task in tasks if task.flagged])
    ignores_credit = witnesses.frame.select(((_value(scheme) == 0) & (REWARD > 0)).mean() > 0.5).item()
    systems = witnesses.where(REWARD.is_not_null()).systems
    return TaskReview(tuple(tasks), tuple(systems), reranking, bool(ignores_credit))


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
        systems = task["systems"] or 0
        odd = task["rate"] == 0 or (systems > 1 and (task["rate"] == 1 or task["evidence"] > 0))
        reasons = errors if errors and not odd else (*_result_reasons(task), *errors)
        flagged = task["suspicion"] > 0.5 and (bool(errors) or (odd and systems >= FEWEST_SYSTEMS))
        suspicion, stands_out = tidy(task["suspicion"]), odd or bool(errors)
        found.append(SuspectTask(task["task"], suspicion, reasons, flagged, task["rate"], stands_out))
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


def _value(scheme: Scheme) -> pl.Expr:
    return trial_value.earned(scheme) if scheme.own_metric is None else trial_value.passes(scheme)


def _trials(outcomes: Outcomes, scheme: Scheme) -> pl.DataFrame:
    """`value` is null where the trial does not show how hard its task is."""
    value = _value(scheme)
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


def _result_reasons(task: dict[str, Any]) -> tuple[str, ...]:
    """What the results show, whether or not that speaks against the task."""
    rate, trials, systems = task["rate"], task["trials"], task["systems"]
    if rate is None:
        return (Message("No trial has a result."),)
    if systems == 1 or rate in (0, 1) or task["best_usual"] is None or task["worst_usual"] is None:
        return (_overall(rate, trials, systems),)
    rates = (round(task[name], 2) for name in ("best_rate", "worst_rate", "best_usual", "worst_usual"))
    return _by_ability(*rates, (systems + 2) // 3, task["evidence"] > 0)


@functools.lru_cache(maxsize=1024)
def _overall(rate: float, trials: int, systems: int) -> str:
    if systems == 1:
        return Plural(
            "The only system with a result scores {rate:.0%} on it, in {count:,} trial.",
            "The only system with a result scores {rate:.0%} on it, in {count:,} trials.",
            count=trials,
            rate=rate,
        )
    tried = {"count": trials, "systems": systems}
    if rate == 1:
        return Message(
            "Everybody passes it, in {count:,} trials of {systems:,} systems. It is easy, or lenient.",
            **tried,
        )
    if rate == 0:
        return Message("Nobody passes it, in {count:,} trials of {systems:,} systems.", **tried)
    return Message(
        "It has a score of {rate:.0%}, in {count:,} trials of {systems:,} systems.", rate=rate, **tried
    )


@functools.lru_cache(maxsize=1024)
def _by_ability(
    best: float, worst: float, best_usual: float, worst_usual: float, count: int, doubtful: bool
) -> tuple[str, ...]:
    """The rates are those of the `count` best and weakest systems, on this task and on the others."""
    # Systems that do about as well as each other are neither weak nor strong.
    apart = (usual_lead := best_usual - worst_usual) >= _ALIKE
    found: list[str] = []
    if best < 0.5 and (best <= best_usual / 2 or best <= best_usual - 0.25) and best < best_usual:
        found.append(
            Plural(
                "The best system fails it: it scores {here:.0%} on it, and {usual:.0%} on the other tasks.",
                "The best systems fail it: they score {here:.0%} on it, and {usual:.0%} on the other tasks.",
                count=count,
                here=best,
                usual=best_usual,
            )
        )
    here = {"weak": worst, "strong": best}
    if apart and worst >= max(best - _ALIKE, 0.1) and (doubtful or best < best_usual):
        found.append(
            Message(
                "Weak systems pass it more often than strong ones: {weak:.0%} against {strong:.0%}.", **here
            )
            if worst > best + _ALIKE
            else Message(
                "Weak systems pass it as often as strong ones: {weak:.0%} against {strong:.0%}.", **here
            )
        )
    if found:
        return tuple(found)
    rates = Message(
        "strong systems score {strong:.0%} on it and weak ones {weak:.0%}, against {strong_usual:.0%} and "
        "{weak_usual:.0%} on the other tasks",
        strong_usual=best_usual,
        weak_usual=worst_usual,
        **here,
    )
    if not doubtful or best == 1:
        return (Message("Nothing stands out: {rates}.", rates=rates),)
    if apart and best - worst < usual_lead / 2:
        return (Message("Ability helps little: {rates}.", rates=rates),)
    return (Message("Ability helps only so far: {rates}.", rates=rates),)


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
