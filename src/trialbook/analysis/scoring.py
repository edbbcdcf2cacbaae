"""Every figure that the data supports, for each system."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from trialbook.analysis import groups
from trialbook.analysis.counting import TaskSums, by_task, supports
from trialbook.analysis.figures import Figure, stated
from trialbook.analysis.groups import Group, SplitGap
from trialbook.analysis.outcomes import Outcomes
from trialbook.analysis.recovery import Recovery, recoveries
from trialbook.analysis.schemes import METRICS, POOLED, VALUES, Scheme, named
from trialbook.analysis.spread import Spread, spread
from trialbook.analysis.systems import SystemFacts, system_facts
from trialbook.analysis.tally import Tally, shared_tasks

#: The largest k that is given without being asked for.
MOST_K = 8


@dataclass(frozen=True, slots=True)
class SystemScore:
    system: str
    facts: SystemFacts = field(repr=False)
    tasks: int
    trials: int
    #: The fewest, the median and the most trials of a task.
    trials_per_task: tuple[int, int, int]
    #: Under the chosen scheme. None where the data cannot support it.
    score: Figure | None
    metrics: dict[str, Figure] = field(repr=False)
    #: What a fair reading needs next to the score: `without_errors`, `without_refusals`, `strict`, `mean`
    #: and `shared_tasks`, each where it applies.
    beside: dict[str, Figure] = field(repr=False)
    spread: Spread | None = field(repr=False)
    domains: tuple[Group, ...] = field(repr=False)
    scales: tuple[Group, ...] = field(repr=False)
    by: dict[str, tuple[Group, ...]] = field(default_factory=dict, repr=False)
    split_gap: SplitGap | None = field(default=None, repr=False)
    recovery: Recovery | None = field(default=None, repr=False)

    def to_dict(self) -> dict[str, Any]:
        facts = self.facts
        metrics = {key: figure.to_dict() for key, figure in self.metrics.items()}
        if "ttc" in metrics and facts.ttc_quantiles:
            metrics["ttc"] |= dict(zip(("median", "p95"), facts.ttc_quantiles, strict=True))
        if "msa" in metrics:
            metrics["msa"] |= stated(rules=facts.step_rules)
        return {
            "system": self.system,
            "model": facts.model,
            "harness": facts.harness,
            "effort": facts.effort,
            **stated(tasks=self.tasks, trials=self.trials, statuses=facts.statuses, score=self.score),
            **stated(beside=self.beside),
            "metrics": metrics,
            **stated(spread=self.spread, domains=self.domains, scales=self.scales),
            **stated(by=self.by, split_gap=self.split_gap, recovery=self.recovery),
        }


@dataclass(frozen=True, slots=True)
class Scores:
    scheme: Scheme
    #: Best first on the tasks that all share, or by name if they share none.
    systems: tuple[SystemScore, ...]
    shared_tasks: int
    same_tasks: bool
    #: The names of the splits that the tasks belong to.
    splits: tuple[str, ...]
    #: Those that any system has.
    tasks: int


def score(
    outcomes: Outcomes, scheme: Scheme, common: Scheme, ks: Sequence[int] = (), by: Sequence[str] = ()
) -> Scores:
    """`scheme` gives the headline. `common` holds the choices that apply to every metric."""
    if scheme.split is not None:
        outcomes = outcomes.where(pl.col("split") == scheme.split)
    facts = system_facts(outcomes, like(METRICS["ttc"], common))
    metrics = [like(metric, common) for metric in (named("pass@1"), *METRICS.values())]
    metrics = [metric for metric in metrics if supports(outcomes, metric)]
    beside = _beside(scheme, list(facts.values()))
    systems, headlines, task_ids = [], {}, []
    for sums in by_task(outcomes, [scheme, *metrics, *beside.values()]):
        headlines[sums.system] = headline = sums.tally(scheme)
        task_ids.append(sums.labels["task"])
        systems.append(_system(sums, facts[sums.system], headline, _with_ks(metrics, sums, ks), beside))

    recovered = recoveries(outcomes, like(METRICS["err"], common), headlines)
    systems = [replace(system, recovery=recovered.get(system.system)) for system in systems]

    splits = outcomes.frame["split"].drop_nulls().unique().sort().to_list()
    for column in dict.fromkeys([*by, *(["split"] if len(splits) > 1 else [])]):
        tallies = groups.tallies_by(outcomes, scheme, column)
        systems = [_with_groups(system, column, tallies[system.system]) for system in systems]
    tasks = pl.concat(task_ids).n_unique()
    return _ranked(Scores(scheme, tuple(systems), 0, True, tuple(splits), tasks), headlines)


def like(metric: Scheme, common: Scheme) -> Scheme:
    """The metric under the choices that were made for all."""
    weighting = metric.weighting if metric.name in POOLED else common.weighting
    own = {"name": metric.name, "value": metric.value, "repeats": metric.repeats}
    return replace(common, **own, k=metric.k, domains=metric.domains, weighting=weighting)  # type: ignore[arg-type]


def _with_ks(metrics: list[Scheme], sums: TaskSums, ks: Sequence[int]) -> list[Scheme]:
    first, *rest = metrics
    most = int(sums.tally(first).trials.max(initial=0))
    wanted = sorted({1, *ks}) if ks else range(1, min(most, MOST_K) + 1)
    repeated = [
        replace(first, name=f"pass{sign}{k}", **({"repeats": f"pass{sign}k", "k": k} if k > 1 else {}))  # type: ignore[arg-type]
        for sign in "@^"
        for k in wanted
    ]
    # One trial cannot differ from itself, and a spread of 0 would claim that the system is steady.
    return repeated + [metric for metric in rest if metric.name != "spread" or most > 1]


def _beside(scheme: Scheme, facts: list[SystemFacts]) -> dict[str, Scheme]:
    beside = {}
    if scheme.errors == "fail" and any(system.errors for system in facts):
        beside["without_errors"] = replace(scheme, errors="exclude")
    if scheme.value != "refusal_rate" and any("refused" in system.statuses for system in facts):
        beside["without_refusals"] = replace(scheme, refusals="exclude")
    if scheme.value in VALUES and (scheme.domains or scheme.uses_gates):
        beside["strict"] = replace(scheme, value="pass", domains=())
    return beside


def _system(
    sums: TaskSums, facts: SystemFacts, headline: Tally, metrics: list[Scheme], beside: dict[str, Scheme]
) -> SystemScore:
    tallies = {metric.name: sums.tally(metric) for metric in metrics}
    scales = groups.scales(headline)
    applies = {
        "without_errors": facts.errors > 0,
        "without_refusals": "refused" in facts.statuses,
        "strict": bool(scales),
    }
    others = {name: sums.tally(scheme) for name, scheme in beside.items() if applies.get(name, True)}
    if headline.scheme.is_best_of:
        others["mean"] = headline.one_try()
    trials = sums.labels["trials"]
    reward = tallies["reward"]
    return SystemScore(
        sums.system,
        facts,
        tasks=len(trials),
        trials=int(trials.sum()),
        trials_per_task=(int(trials.min()), int(trials.median()), int(trials.max())),  # type: ignore[arg-type]
        score=headline.figure(),
        metrics=_figures(tallies),
        beside=_figures(others),
        spread=spread(headline, reward, tallies.get("spread", reward)) if len(reward) else None,
        domains=groups.domains(headline),
        scales=scales,
    )


def _figures(tallies: dict[str, Tally]) -> dict[str, Figure]:
    return {name: figure for name, tally in tallies.items() if (figure := tally.figure())}


def _with_groups(system: SystemScore, column: str, tallies: dict[str | None, Tally]) -> SystemScore:
    gap = groups.split_gap(tallies) if column == "split" else system.split_gap
    return replace(system, by={**system.by, column: groups.groups(tallies)}, split_gap=gap)


def _ranked(scores: Scores, headlines: dict[str, Tally]) -> Scores:
    """Raw figures on different tasks say nothing of which system is better, so the shared tasks decide."""
    scored = {name: tally for name, tally in headlines.items() if len(tally)}
    if not scored:
        return scores
    shared = shared_tasks(scored.values())
    same = all(len(tally) == len(shared) for tally in scored.values())
    sign = -1 if scores.scheme.higher_is_better else 1
    ranked = []
    for system in scores.systems:
        figure = system.score if same else headlines[system.system].on(shared).figure()
        if figure and not same:
            system = replace(system, beside={**system.beside, "shared_tasks": figure})
        ranked.append(((0, sign * figure.value) if figure else (1, 0.0), system))
    systems = tuple(system for _, system in sorted(ranked, key=lambda entry: entry[0]))
    return replace(scores, systems=systems, shared_tasks=len(shared), same_tasks=same)
