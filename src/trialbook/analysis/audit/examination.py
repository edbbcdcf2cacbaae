"""Audits a set of trials: answers the five questions, and applies each rule that needs trials.

A rule returns its finding, or None where the cause is absent.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import polars as pl

from trialbook.analysis import sensitivity
from trialbook.analysis.audit import findings, hollow, parties
from trialbook.analysis.audit.about import About
from trialbook.analysis.audit.findings import Answer, Finding, Runs, Success, Weighting
from trialbook.analysis.audit.parties import SystemProfile
from trialbook.analysis.comparison import difference
from trialbook.analysis.counting import count
from trialbook.analysis.diagnosis.suspects import could_flag, review_tasks
from trialbook.analysis.figures import Figure, tidy
from trialbook.analysis.outcomes import CRITERION, HELD, REWARD, Outcomes
from trialbook.analysis.scoring import Scores, SystemScore
from trialbook.analysis.tally import shared_tasks
from trialbook.records import rules
from trialbook.records.trial import CODE

#: For each book's name, the models that stand behind each of its judges' names.
JudgeModels = Mapping[str, Mapping[str, Sequence[str]]]

_Key = TypeVar("_Key")
#: Names that a split of unpublished tasks goes by.
_HIDDEN = ("hidden", "private", "held-out", "heldout", "holdout")


@dataclass(frozen=True, slots=True)
class Examination:
    """The five answers in the order of `QUESTIONS`, and the findings in the same order."""

    answers: tuple[Answer, ...]
    findings: tuple[Finding, ...]


def examine(
    outcomes: Outcomes,
    scores: Scores,
    about: About,
    judge_models: JudgeModels,
    checked: Collection[str],
    stateful: Collection[str] = (),
) -> Examination:
    """`checked` holds the judge models whose verdicts people have labelled too.

    `stateful` names the books whose suites have tools and a state for them to change.
    """
    scheme, systems = scores.scheme, scores.systems
    if scheme.split is not None:
        outcomes = outcomes.where(pl.col("split") == scheme.split)
    frame, judges = outcomes.frame, _judges(outcomes, judge_models)
    profiles = [_profile(system, judges[system.system], about) for system in systems]
    tasks = [system.tasks for system in systems]
    trials = [count for system in systems for count in system.trials_per_task]
    answers = (
        Success(scheme, frame.select(REWARD.is_between(0, 1, "none").any()).item(), outcomes.has("_held")),
        Runs(scheme, (min(tasks), max(tasks)), (min(trials), max(trials))),
        Weighting(
            scheme,
            frame["domain"].drop_nulls().n_unique() or None,
            one_scale=all(len(system.scales) < 2 for system in systems),
            same_tasks=scores.same_tasks if len(systems) > 1 else None,
        ),
        parties.interests(profiles, about, checked),
        parties.setup(profiles, about),
    )
    findings = [
        *(rule(outcomes, scores) for rule in RULES),
        hollow.crashes(outcomes),
        hollow.passes_for_nothing(outcomes, scheme, stateful),
        *parties.interest_findings(profiles, about, frame["task"].n_unique(), checked),
        *parties.setup_findings(profiles),
    ]
    return Examination(answers, in_order(findings))


def in_order(findings: Iterable[Finding | None]) -> tuple[Finding, ...]:
    kinds = Finding.__subclasses__()
    return tuple(sorted(filter(None, findings), key=lambda finding: kinds.index(type(finding))))


def _judges(outcomes: Outcomes, judge_models: JudgeModels) -> dict[str, list[str]]:
    """Who decided each system's criteria."""
    found: dict[str, list[str]] = defaultdict(list)
    if not outcomes.has("criteria"):
        return found
    judge = pl.col("criteria").list.eval(pl.element().struct.field("judge")).list.unique()
    trials = outcomes.frame.lazy().filter(pl.col("criteria").list.len() > 0)
    named = trials.select("system", "source_file", judge=judge).explode("judge", empty_as_null=False).unique()
    for system, source, name in named.sort(pl.all()).collect().iter_rows():
        if name is not None:
            found[system] += judge_models.get(source, {}).get(name, [name])
        elif source in judge_models:
            # In a book, no judge means code. In a table it only means that nobody wrote one down.
            found[system].append(CODE)
    return found


def _profile(system: SystemScore, judges: list[str], about: About) -> SystemProfile:
    facts = system.facts
    cost, seconds = (system.metrics.get(key) for key in ("cost_per_task", "seconds_per_task"))
    return SystemProfile(
        system.system,
        facts.model,
        facts.harness or about.harness,
        facts.effort or about.effort,
        (*judges, *about.judged_by),
        cost.value if cost else None,
        seconds.value if seconds else None,
    )


def worst_first(sizes: Mapping[_Key, float]) -> tuple[_Key, ...]:
    return tuple(sorted(sizes, key=lambda key: -sizes[key]))


def _affected(
    scores: Scores, size: Callable[[SystemScore], float | None], least: float = 0.0
) -> tuple[tuple[str, ...], SystemScore] | None:
    """The systems whose size is above 0 and reaches `least`, and the worst of them."""
    by_name = {system.system: system for system in scores.systems}
    sizes = {name: tidy(size(system) or 0) for name, system in by_name.items()}
    names = worst_first({name: found for name, found in sizes.items() if found > 0 and found >= least})
    return (names, by_name[names[0]]) if names else None


def _all_trials(scores: Scores) -> int:
    return sum(system.trials for system in scores.systems)


def _partial_credit_gap(_: Outcomes, scores: Scores) -> Finding | None:
    def gap(system: SystemScore) -> float | None:
        reward, passes = system.metrics.get("reward"), system.metrics.get("pass@1")
        return round(reward.value - passes.value, 10) if reward and passes else None

    if not (found := _affected(scores, gap, findings.PARTIAL_CREDIT_GAP)):
        return None
    names, worst = found
    return findings.PartialCreditGap(names, worst.metrics["reward"], worst.metrics["pass@1"])


def _gate_failures(outcomes: Outcomes, _: Scores) -> Finding | None:
    # An ungraded trial also counts as missing its gate, but the finding `errors` reports those.
    gated = outcomes.frame.lazy().filter(HELD.is_not_null(), ~pl.col("_void"))
    missed = gated.filter(HELD == 0).select("system", "criteria", REWARD).collect()
    if missed.is_empty():
        return None
    names = worst_first(dict(missed.group_by("system").len().sort("system").iter_rows()))
    gates = missed.select(pl.col("criteria").list.explode(empty_as_null=False).struct.unnest())
    broken = gates.filter("gate", rules.missed(CRITERION))["id"]
    return findings.GateFailures(
        names,
        missed.height,
        gated.select(pl.len()).collect().item(),
        tidy(missed["_reward"].mean()),
        next(iter(broken.mode().sort()), None),
    )


def _refusals(_: Outcomes, scores: Scores) -> Finding | None:
    refused = {system.system: system.facts.statuses.get("refused", 0) for system in scores.systems}
    if not (found := _affected(scores, lambda system: refused[system.system] / system.trials)):
        return None
    names, worst = found
    without = worst.beside.get("without_refusals")
    return findings.Refusals(names, sum(refused.values()), _all_trials(scores), worst.score, without)


def _errors(_: Outcomes, scores: Scores) -> Finding | None:
    if not (found := _affected(scores, lambda system: system.facts.errors / system.trials)):
        return None
    names, worst = found
    errors, excluded = sum(each.facts.errors for each in scores.systems), scores.scheme.errors == "exclude"
    without = worst.beside.get("without_errors")
    return findings.Errors(names, errors, _all_trials(scores), excluded, worst.score, without)


def _suspect_tasks(outcomes: Outcomes, scores: Scores) -> Finding | None:
    if not (could_flag(outcomes) and (review := review_tasks(outcomes, scores.scheme)).flagged):
        return None
    names = tuple(task.task for task in review.flagged)
    reasons = review.flagged[0].reasons
    return findings.SuspectTasks(review.systems, names, len(review.tasks), reasons, review.reranking)


def _single_run(_: Outcomes, scores: Scores) -> Finding | None:
    found = _affected(scores, lambda system: system.trials_per_task[2] == 1)
    return findings.SingleRun(found[0]) if found else None


def _best_of_headline(_: Outcomes, scores: Scores) -> Finding | None:
    lifts = {
        at: system.score.value - system.beside["mean"].value
        for at, system in enumerate(scores.systems)
        if system.score and "mean" in system.beside and system.trials_per_task[2] > 1
    }
    if not (systems := [scores.systems[at] for at in worst_first(lifts)]):
        return None
    worst = systems[0]
    assert worst.score
    return findings.BestOfHeadline(tuple(s.system for s in systems), worst.score.value, worst.beside["mean"])


def _unequal_trials(_: Outcomes, scores: Scores) -> Finding | None:
    counts = {system.system: system.trials_per_task for system in scores.systems if system.facts.graded}
    fewest = min((each[0] for each in counts.values()), default=0)
    most = max((each[2] for each in counts.values()), default=0)
    short = tuple(name for name, each in counts.items() if each[0] < most)
    return findings.UnequalTrials(short, fewest, most) if short else None


def _flaky_tasks(_: Outcomes, scores: Scores) -> Finding | None:
    def flaky(system: SystemScore) -> int:
        return (system.spread and system.spread.swinging_tasks) or 0

    if not (found := _affected(scores, lambda system: flaky(system) / system.tasks, findings.FLAKY_SHARE)):
        return None
    names, worst = found
    return findings.FlakyTasks(names, flaky(worst), worst.tasks)


def too_few_tasks(figures: Mapping[str, Figure]) -> Finding | None:
    widths = {name: tidy((figure.high or 0) - (figure.low or 0)) for name, figure in figures.items()}
    if not (
        names := worst_first({n: width for n, width in widths.items() if width > findings.WIDEST_INTERVAL})
    ):
        return None
    worst = figures[names[0]]
    # An interval narrows with the root of the number of tasks, of which padding adds two.
    needed = (worst.tasks + 2) * (widths[names[0]] / findings.WIDEST_INTERVAL) ** 2
    return findings.TooFewTasks(names, worst, 10 * math.ceil(needed / 10))


def _too_few_tasks(_: Outcomes, scores: Scores) -> Finding | None:
    return too_few_tasks({system.system: system.score for system in scores.systems if system.score})


def _domain_imbalance(outcomes: Outcomes, scores: Scores) -> Finding | None:
    tasks = outcomes.frame.lazy().select("system", "domain", "task").drop_nulls().unique()
    heavy = (
        tasks.group_by("system", "domain")
        .len("own")
        .with_columns(tasks=pl.col("own").sum().over("system"), domains=pl.len().over("system"))
        .with_columns(times=pl.col("own").cast(pl.Float64) * pl.col("domains") / pl.col("tasks"))
        .filter(pl.col("times") >= findings.IMBALANCE)
        .sort("times", "system", "domain", descending=[True, False, False])
        .collect()
    )
    if heavy.is_empty():
        return None
    _, domain, own, total, domains, _ = heavy.row(0)
    names = tuple(heavy["system"].unique(maintain_order=True))
    shares = tidy(own / total), tidy(1 / domains)
    return findings.DomainImbalance(names, domain, own, total, domains, *shares, scores.scheme.weighting)


def _mixed_scales(_: Outcomes, scores: Scores) -> Finding | None:
    if not (found := _affected(scores, lambda system: len(system.scales) > 1)):
        return None
    names, first = found
    return findings.MixedScales(names, first.scales, first.score, first.beside.get("strict"))


def _different_task_sets(_: Outcomes, scores: Scores) -> Finding | None:
    if scores.same_tasks:
        return None
    tasks = {system.system: system.score.tasks for system in scores.systems if system.score}
    sizes = tasks.values()
    return findings.DifferentTaskSets(tuple(tasks), min(sizes), max(sizes), scores.shared_tasks)


def _rank_flips(outcomes: Outcomes, scores: Scores) -> Finding | None:
    if len(scores.systems) < 2:
        return None
    headline = scores.scheme
    others = [
        replace(
            scheme, errors=headline.errors, pass_at=headline.pass_at, gated_weights=headline.gated_weights
        )
        for scheme in sensitivity.every_scheme(outcomes, headline, ())
    ]
    if not (found := sensitivity.under_all(outcomes, [headline, *others]).flips):
        return None
    place = {system.system: at for at, system in enumerate(scores.systems)}
    pairs = {frozenset((flip.ahead, flip.behind)) for flip in found}
    names = tuple(sorted(frozenset().union(*pairs), key=place.__getitem__))
    return findings.RankFlips(names, len(pairs), min(found, key=lambda flip: place[flip.behind]))


def _public_hidden_gap(_: Outcomes, scores: Scores) -> Finding | None:
    def size(system: SystemScore) -> float | None:
        gap = system.split_gap
        if gap is None or not any(name.casefold() in _HIDDEN for name in (gap.first, gap.second)):
            return None
        change = gap.difference
        return abs(change.value) if (change.low or 0) > 0 or (change.high or 0) < 0 else None

    if not (found := _affected(scores, size)):
        return None
    names, worst = found
    gap = worst.split_gap
    assert gap
    values = {group.name: group.score.value for group in worst.by["split"] if group.score}
    splits = gap.first, gap.second
    return findings.PublicHiddenGap(names, splits, (values[gap.first], values[gap.second]), gap.difference)


def _cost_unknown(outcomes: Outcomes, scores: Scores) -> Finding | None:
    frame = outcomes.frame
    unknown = dict(frame.group_by("system").agg(pl.col("cost_usd").is_null().mean()).iter_rows())
    if not (found := _affected(scores, lambda system: unknown[system.system])):
        return None
    wholly = tuple(name for name in found[0] if unknown[name] == 1)
    return findings.CostUnknown(found[0], frame["cost_usd"].null_count(), frame.height, wholly)


def _saturated(outcomes: Outcomes, scores: Scores) -> Finding | None:
    leaders = tuple(system.system for system in scores.systems[:2] if system.score)
    if len(leaders) < 2 or not scores.shared_tasks:
        return None
    tallies = count(outcomes, scores.scheme)
    shared = shared_tasks(tally for tally in tallies.values() if len(tally))
    first, second = (tallies[name].on(shared) for name in leaders)
    values, gap = (first.value() or 0, second.value() or 0), difference(second, first)
    if min(values) < findings.SATURATED or gap is None or gap.verdict != "undecided":
        return None
    return findings.Saturated(leaders, values, gap.change)


RULES: tuple[Callable[[Outcomes, Scores], Finding | None], ...] = (
    _partial_credit_gap,
    _gate_failures,
    _refusals,
    _errors,
    _suspect_tasks,
    _single_run,
    _best_of_headline,
    _unequal_trials,
    _flaky_tasks,
    _too_few_tasks,
    _domain_imbalance,
    _mixed_scales,
    _different_task_sets,
    _rank_flips,
    _public_hidden_gap,
    _cost_unknown,
    _saturated,
)
