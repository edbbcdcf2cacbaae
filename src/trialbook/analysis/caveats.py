"""What to know before trusting a score. One notice for each cause, however many systems it touches."""

from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from trialbook.analysis.outcomes import IS_ERROR, REWARD, VERDICT, Outcomes, examples
from trialbook.analysis.schemes import PUBLISHED, Scheme
from trialbook.analysis.scoring import Scores, SystemScore
from trialbook.analysis.tally import Tally, shared_tasks
from trialbook.records.errors import suggest
from trialbook.records.messages import Notice
from trialbook.records.text import counted


def data_caveats(outcomes: Outcomes, scheme: Scheme) -> Iterator[Notice]:
    """Those that hold for any figure from these trials."""
    if scheme.split is not None:
        outcomes = outcomes.where(pl.col("split") == scheme.split)
    frame = outcomes.frame
    yield from outcomes.notices
    yield from _unused_choices(frame, scheme)
    if frame["_reward"].has_nulls():
        ungraded = examples(frame.select(pl.col("system").filter(REWARD.is_null()))["system"])
        yield Notice(
            "no-outcomes",
            f"No trial of {ungraded} has an outcome, so it gets no rate. "
            "A trial needs `passed`, `reward` or criteria.",
        )
    if errors := frame.select((IS_ERROR & REWARD.is_not_null()).sum()).item():
        treatment = (
            "count as 0; --errors exclude leaves them out" if scheme.errors == "fail" else "are left out"
        )
        yield Notice(
            "errors",
            f"Infrastructure or a grader failed in {errors:,} of {counted(frame.height, 'trial')}. "
            f"They {treatment}.",
        )
    if scheme.pass_at != 1 and (
        fixed := frame.select((VERDICT.is_not_null() & ~pl.col("_void")).sum()).item()
    ):
        yield Notice(
            "pass-at-unused",
            f"--pass-at does not apply to {counted(fixed, 'trial')}, where `passed` or the criteria decide. "
            "It applies to trials that have only a reward.",
        )


def _unused_choices(frame: pl.DataFrame, scheme: Scheme) -> Iterator[Notice]:
    # A published scheme names its benchmark's domains, which other data need not have.
    if scheme.domains and all(scheme.domains != each.domains for each in PUBLISHED.values()):
        present = sorted({name.strip().lower() for name in frame["domain"].drop_nulls().unique()})
        for domain in (domain for domain, _ in scheme.domains if domain not in present):
            yield Notice(
                "domain-unmatched",
                f"The scheme '{scheme.name}' has a rule for the domain '{domain}', which no task is in. "
                f"{suggest(domain, present)}",
            )
    if scheme.weighting == "weight":
        heaviest = frame.group_by("system").agg(pl.col("weight").max())
        if (systems := heaviest.filter(pl.col("weight") == 0)["system"]).len():
            yield Notice(
                "no-weight", f"Every task of {examples(systems)} has a weight of 0, so it gets no score."
            )


def score_caveats(outcomes: Outcomes, scores: Scores, ks: Sequence[int]) -> Iterator[Notice]:
    yield from data_caveats(outcomes, scores.scheme)
    yield from _trial_counts(scores, ks)
    yield from _headline(scores)
    yield from _unknowns(outcomes)


def _names(systems: Sequence[SystemScore]) -> str:
    return examples(pl.Series([system.system for system in systems]))


def _trial_counts(scores: Scores, ks: Sequence[int]) -> Iterator[Notice]:
    graded = [system for system in scores.systems if system.facts.graded]
    if not graded:
        return
    fewest = min(system.trials_per_task[0] for system in graded)
    most = max(system.trials_per_task[2] for system in graded)
    if fewest != most:
        yield Notice(
            "unequal-trials",
            f"Tasks have unequal trial counts, from {fewest:,} to {most:,}. "
            "So pass@1 (tasks count equally) can differ from TCR (trials do), "
            "and pass@k and pass^k leave out tasks with fewer than k trials.",
        )
    if (k := max([*ks, scores.scheme.k or 1])) > most:
        yield Notice("too-few-trials", f"No task has {k:,} trials, so there is no figure for k = {k:,}.")


def _headline(scores: Scores) -> Iterator[Notice]:
    scheme, systems = scores.scheme, scores.systems
    if partial := [system for system in systems if system.score and system.score.tasks_left_out]:
        most = max(system.score.tasks_left_out for system in partial if system.score)
        why = f"fewer than {scheme.k} trials" if (scheme.k or 1) > 1 else "no trial that it counts"
        amount = ("up to " if len(partial) > 1 else "") + counted(most, "task")
        yield Notice("tasks-left-out", f"{scheme.name} leaves out {amount} of {_names(partial)}, with {why}.")
    if not scores.same_tasks:
        order = (
            f"They are ordered on the {counted(scores.shared_tasks, 'task')} that all share."
            if scores.shared_tasks
            else "No task is shared by all, so they are listed by name and not ranked."
        )
        yield Notice("different-task-sets", f"The systems' scores cover different tasks. {order}")
    if scheme.is_best_of:
        yield Notice(
            "best-of-headline",
            f"{scheme.name} is a best-of figure: it credits each task's best try. The mean stands beside it.",
        )
    if mixed := next((system for system in systems if system.scales), None):
        shares = ", ".join(f"{scale.score_share:.1%} on {scale.name}" for scale in mixed.scales)
        yield Notice("mixed-scales", f"Not every task is worth its {scheme.value}: the score rests {shares}.")


def _unknowns(outcomes: Outcomes) -> Iterator[Notice]:
    frame = outcomes.frame
    if outcomes.has("cost_usd") and (unpriced := frame["cost_usd"].null_count()):
        yield Notice(
            "cost-unknown",
            f"The cost of {unpriced:,} of {counted(frame.height, 'trial')} is unknown. "
            "Cost figures cover the rest.",
        )
    if outcomes.has("faults") and not outcomes.has("interventions") and frame["faults"].max():
        yield Notice(
            "interventions-unknown",
            "ERR and DCR are left out, because the data does not say whether anyone helped. "
            "Add an `interventions` column, with 0 for no help.",
        )


def comparison_caveats(outcomes: Outcomes, scheme: Scheme, tallies: Mapping[str, Tally]) -> Iterator[Notice]:
    yield from data_caveats(outcomes, scheme)
    yield from _unknowns(outcomes)
    if unscored := [system for system, tally in tallies.items() if not len(tally)]:
        yield Notice("systems-left-out", f"{examples(pl.Series(unscored))}: no task has a {scheme.name}.")
    scored = [tally for tally in tallies.values() if len(tally)]
    if not scored:
        return
    shared, most = len(shared_tasks(scored)), max(len(tally) for tally in scored)
    if shared < most:
        yield Notice(
            "different-task-sets",
            f"The systems cover different tasks: {shared:,} are shared by all, of up to {most:,}. "
            "Only shared tasks are compared.",
        )
    if (scheme.k or 1) > 1 and (left_out := max(tally.left_out for tally in scored)):
        yield Notice(
            "tasks-left-out",
            f"{scheme.name} leaves out up to {counted(left_out, 'task')} with fewer than {scheme.k} trials.",
        )
    if scheme.is_best_of:
        yield Notice(
            "best-of-headline", f"{scheme.name} is a best-of figure: it credits each task's best try."
        )
    counts = {float(count) for tally in scored for count in (tally.trials.min(), tally.trials.max())}
    if scheme.repeats in ("best", "worst", "spread") and len(counts) > 1:
        yield Notice(
            "unequal-trials",
            f"Trial counts are unequal, and {scheme.name} moves with the number of tries. "
            "pass@k and pass^k compare like with like.",
        )
