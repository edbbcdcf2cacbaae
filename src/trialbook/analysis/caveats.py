"""The notices to read before trusting a score. Each cause gets one, however many systems it touches."""

import statistics
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from trialbook.analysis.crashes import crash_notices
from trialbook.analysis.outcomes import IS_ERROR, REWARD, VERDICT, Outcomes, examples
from trialbook.analysis.schemes import PUBLISHED, Scheme
from trialbook.analysis.scoring import Scores, SystemScore
from trialbook.analysis.spending import failures_notice, unpriced_failures
from trialbook.analysis.tally import Tally, can_bet_on, shared_tasks
from trialbook.records.errors import suggest
from trialbook.records.messages import Message, Notice, Plural, joined


def score_caveats(outcomes: Outcomes, scores: Scores, ks: Sequence[int]) -> Iterator[Notice]:
    """The notices for figures that each system earned on its own tasks."""
    yield from data_caveats(outcomes, scores.scheme)
    yield from _trial_counts(scores, ks)
    yield from _tasks_left_out(scores)
    yield from _headline(scores)
    yield from _unknowns(outcomes)
    yield from failures_notice(unpriced_failures(outcomes, scores.scheme))


def comparison_caveats(outcomes: Outcomes, scheme: Scheme, tallies: Mapping[str, Tally]) -> Iterator[Notice]:
    """The notices for a comparison of systems on the tasks that they share."""
    yield from data_caveats(outcomes, scheme)
    yield from _unknowns(outcomes)
    if scheme.value == "cost_per_success":
        yield from failures_notice(unpriced_failures(outcomes, scheme))
    if unscored := [system for system, tally in tallies.items() if not len(tally)]:
        systems = examples(pl.Series(unscored))
        message = Message("{systems}: no task has a {scheme}.", systems=systems, scheme=scheme.name)
        yield Notice("systems-left-out", message)
    if scored := [tally for tally in tallies.values() if len(tally)]:
        yield from _unequal_evidence(scheme, scored)


def data_caveats(outcomes: Outcomes, scheme: Scheme) -> Iterator[Notice]:
    """The notices that hold for any figure from these trials."""
    if scheme.split is not None:
        outcomes = outcomes.where(pl.col("split") == scheme.split)
    frame = outcomes.frame
    yield from outcomes.notices
    yield from _unused_choices(frame, scheme)
    if frame["_reward"].has_nulls():
        message = Message(
            "No trial of {systems} has an outcome, so it gets no rate. "
            "A trial needs `passed`, `reward` or criteria.",
            systems=examples(frame.select(pl.col("system").filter(REWARD.is_null()))["system"]),
        )
        yield Notice("no-outcomes", message)
    if errors := frame.select((IS_ERROR & REWARD.is_not_null()).sum()).item():
        message = Plural(
            "Infrastructure or a grader failed in {errors:,} of {count:,} trial. {treatment}",
            "Infrastructure or a grader failed in {errors:,} of {count:,} trials. {treatment}",
            count=frame.height,
            errors=errors,
            treatment=Message("They count as 0; --errors exclude leaves them out.")
            if scheme.errors == "fail"
            else Message("They are left out."),
        )
        yield Notice("errors", message)
    yield from crash_notices(outcomes)
    has_verdict = VERDICT.is_not_null() & ~pl.col("_void")
    if scheme.pass_at != 1 and (decided := frame.select(has_verdict.sum()).item()):
        message = Plural(
            "--pass-at does not apply to {count:,} trial, where `passed` or the criteria decide. "
            "It applies to trials that have only a reward.",
            "--pass-at does not apply to {count:,} trials, where `passed` or the criteria decide. "
            "It applies to trials that have only a reward.",
            count=decided,
        )
        yield Notice("pass-at-unused", message)


def _unused_choices(frame: pl.DataFrame, scheme: Scheme) -> Iterator[Notice]:
    # A published scheme names its benchmark's domains, which other data need not have.
    if scheme.domains and all(scheme.domains != each.domains for each in PUBLISHED.values()):
        present = sorted({name.strip().lower() for name in frame["domain"].drop_nulls().unique()})
        for domain in (domain for domain, _ in scheme.domains if domain not in present):
            message = Message(
                "The scheme '{scheme}' has a rule for the domain '{domain}', which no task is in. {advice}",
                scheme=scheme.name,
                domain=domain,
                advice=suggest(domain, present),
            )
            yield Notice("domain-unmatched", message)
    if scheme.weighting == "weight":
        heaviest = frame.group_by("system").agg(pl.col("weight").max())
        if (systems := heaviest.filter(pl.col("weight") == 0)["system"]).len():
            message = Message(
                "Every task of {systems} has a weight of 0, so it gets no score.", systems=examples(systems)
            )
            yield Notice("no-weight", message)


def _trial_counts(scores: Scores, ks: Sequence[int]) -> Iterator[Notice]:
    graded = [system for system in scores.systems if system.facts.graded]
    if not graded:
        return
    fewest = min(system.trials_per_task[0] for system in graded)
    most = max(system.trials_per_task[2] for system in graded)
    if fewest != most:
        message = Message(
            "Tasks have unequal trial counts, from {fewest:,} to {most:,}. "
            "So pass@1 (tasks count equally) can differ from TCR (trials do), "
            "and pass@k and pass^k leave out tasks with fewer than k trials.",
            fewest=fewest,
            most=most,
        )
        yield Notice("unequal-trials", message)
    if (k := max([*ks, scores.scheme.k or 1])) > most:
        message = Message("No task has {k:,} trials, so there is no figure for k = {k:,}.", k=k)
        yield Notice("too-few-trials", message)


def _tasks_left_out(scores: Scores) -> Iterator[Notice]:
    scheme = scores.scheme
    if not (partial := [system for system in scores.systems if system.score and system.score.tasks_left_out]):
        return
    most = max(system.score.tasks_left_out for system in partial if system.score)
    if len(partial) > 1:
        tasks = Plural("up to {count:,} task", "up to {count:,} tasks", count=most)
    else:
        tasks = Plural("{count:,} task", "{count:,} tasks", count=most)
    which = {"scheme": scheme.name, "tasks": tasks, "systems": _names(partial)}
    if (scheme.k or 1) > 1:
        message = Message(
            "{scheme} leaves out {tasks} of {systems}, with fewer than {k} trials.", **which, k=scheme.k
        )
    else:
        message = Message("{scheme} leaves out {tasks} of {systems}, with no trial that it counts.", **which)
    yield Notice("tasks-left-out", message)


def _headline(scores: Scores) -> Iterator[Notice]:
    scheme = scores.scheme
    if not scores.same_tasks:
        yield Notice("different-task-sets", _different_tasks(scores.shared_tasks))
    if scheme.is_best_of:
        message = Message(
            "{scheme} is a best-of figure: it credits each task's best try. The mean stands beside it.",
            scheme=scheme.name,
        )
        yield Notice("best-of-headline", message)
    if mixed := next((system for system in scores.systems if system.scales), None):
        shares = [
            Message("{share:.1%} on {scale}", share=scale.score_share, scale=scale.name)
            for scale in mixed.scales
        ]
        message = Message(
            "Not every task is worth its {value}: the score rests {shares}.",
            value=scheme.value,
            shares=joined(shares),
        )
        yield Notice("mixed-scales", message)


def _different_tasks(shared: int) -> Message:
    if not shared:
        return Message(
            "The systems' scores cover different tasks. "
            "No task is shared by all, so they are listed by name and not ranked."
        )
    return Plural(
        "The systems' scores cover different tasks. They are ordered on the {count:,} task that all share.",
        "The systems' scores cover different tasks. They are ordered on the {count:,} tasks that all share.",
        count=shared,
    )


def _unknowns(outcomes: Outcomes) -> Iterator[Notice]:
    frame = outcomes.frame
    if outcomes.has("cost_usd") and (unpriced := frame["cost_usd"].null_count()):
        # At least one trial has a cost and one has none, so "trials" is always plural.
        message = Message(
            "The cost of {unpriced:,} of {trials:,} trials is unknown. Cost figures cover the rest.",
            unpriced=unpriced,
            trials=frame.height,
        )
        yield Notice("cost-unknown", message)
    if outcomes.has("faults") and not outcomes.has("interventions") and frame["faults"].max():
        message = Message(
            "ERR and DCR are left out, because the data does not say whether anyone helped. "
            "Add an `interventions` column, with 0 for no help."
        )
        yield Notice("interventions-unknown", message)


def _unequal_evidence(scheme: Scheme, scored: Sequence[Tally]) -> Iterator[Notice]:
    shared, most = len(shared_tasks(scored)), max(len(tally) for tally in scored)
    if shared < most:
        message = Message(
            "The systems cover different tasks: {shared:,} are shared by all, of up to {most:,}. "
            "Only shared tasks are compared.",
            shared=shared,
            most=most,
        )
        yield Notice("different-task-sets", message)
    if (scheme.k or 1) > 1 and (left_out := max(tally.left_out for tally in scored)):
        message = Plural(
            "{scheme} leaves out up to {count:,} task with fewer than {k} trials.",
            "{scheme} leaves out up to {count:,} tasks with fewer than {k} trials.",
            count=left_out,
            scheme=scheme.name,
            k=scheme.k,
        )
        yield Notice("tasks-left-out", message)
    if scheme.is_best_of:
        message = Message(
            "{scheme} is a best-of figure: it credits each task's best try.", scheme=scheme.name
        )
        yield Notice("best-of-headline", message)
    counts = {float(count) for tally in scored for count in (tally.trials.min(), tally.trials.max())}
    if scheme.repeats in ("best", "worst", "spread") and len(counts) > 1:
        message = Message(
            "Trial counts are unequal, and {scheme} moves with the number of tries. "
            "pass@k and pass^k compare like with like.",
            scheme=scheme.name,
        )
        yield Notice("unequal-trials", message)
    elif len(counts) > 1 and (uneven := _trial_counts_differ(scheme, scored)):
        yield Notice("unequal-trials", uneven)


def _trial_counts_differ(scheme: Scheme, scored: Sequence[Tally]) -> Message | None:
    if any(tally.drawn for tally in scored):
        # A stopping rule leaves unequal counts by design, and its intervals allow for that.
        return None
    shared = shared_tasks(scored)
    trials = np.stack([tally.on(shared).trials for tally in scored])
    if not can_bet_on(scheme) or not (uneven := int((trials != trials[0]).any(axis=0).sum())):
        return None
    return Message(
        "The systems have different trial counts on {uneven:,} of the shared tasks, and from {fewest:,} to "
        "{most:,} trials in all. {effect}",
        uneven=uneven,
        fewest=int(trials.sum(axis=1).min()),
        most=int(trials.sum(axis=1).max()),
        effect=Message(
            "Pooled trials then weigh the tasks differently, which can move the score by itself. "
            "The change on this suite gives both sides the same weights."
        )
        if scheme.weighting == "trial"
        else Message(
            "If trials were dropped or repeated because of how they ended, the comparison is biased."
        ),
    )


def mostly_struck(trials: pl.DataFrame, scheme: Scheme) -> tuple[dict[str, float], float]:
    """The systems' shares of errors that are twice the usual one and a point above it, and the usual one."""
    counted = trials.select("system", "task", "status", "split")
    if scheme.split is not None:
        counted = counted.filter(pl.col("split") == scheme.split)
    if not counted.select(IS_ERROR.any()).item():
        return {}, 0
    counted = counted.filter(pl.col("system").n_unique().over("task") == counted["system"].n_unique())
    shares = dict(counted.group_by("system").agg(IS_ERROR.mean()).iter_rows())
    usual = statistics.median_low(shares.values()) if shares else 0
    return {name: at for name, at in shares.items() if at > 2 * usual and at >= usual + 0.01}, usual


def one_sided_errors(trials: pl.DataFrame, scheme: Scheme) -> Iterator[Notice]:
    hit, usual = mostly_struck(trials, scheme)
    if hit:
        message = Message(
            "Infrastructure and grader errors fall mostly on {systems}: {share:.1%} of trials, against "
            "{usual:.1%} elsewhere. {effect}",
            systems=examples(pl.Series(list(hit))),
            share=statistics.fmean(hit.values()),
            usual=usual,
            effect=Message("They count as 0, so part of the gap may be theirs. Run those trials again.")
            if scheme.errors == "fail"
            else Message("Leaving them out is fair only if they struck at random. Run those trials again."),
        )
        yield Notice("one-sided-errors", message)


def _names(systems: Sequence[SystemScore]) -> str:
    return examples(pl.Series([system.system for system in systems]))
