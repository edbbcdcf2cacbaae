"""Puts the five questions to a set of trials."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from trialbook.analysis.audit import parties
from trialbook.analysis.audit.about import About
from trialbook.analysis.audit.answers import Answer, Runs, Success, Weighting
from trialbook.analysis.audit.findings import Finding
from trialbook.analysis.audit.parties import Entrant
from trialbook.analysis.audit.rules import RULES
from trialbook.analysis.outcomes import REWARD, Outcomes
from trialbook.analysis.scoring import Scores, SystemScore
from trialbook.records.trial import CODE

#: For each book's name, the models that stand behind each of its judges' names.
JudgeModels = Mapping[str, Mapping[str, Sequence[str]]]


@dataclass(frozen=True, slots=True)
class Examination:
    """The five answers in the order of `QUESTIONS`, and the findings in the same order."""

    answers: tuple[Answer, ...]
    findings: tuple[Finding, ...]


def in_order(findings: Iterable[Finding | None]) -> tuple[Finding, ...]:
    kinds = Finding.__subclasses__()
    return tuple(sorted(filter(None, findings), key=lambda finding: kinds.index(type(finding))))


def examine(
    outcomes: Outcomes, scores: Scores, about: About, judge_models: JudgeModels, checked: Collection[str]
) -> Examination:
    """`checked` holds the judge models whose verdicts people have labelled too."""
    scheme, systems = scores.scheme, scores.systems
    if scheme.split is not None:
        outcomes = outcomes.where(pl.col("split") == scheme.split)
    frame, judges = outcomes.frame, _judges(outcomes, judge_models)
    entrants = [_entrant(system, judges[system.system], about) for system in systems]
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
        parties.interests(entrants, about, checked),
        parties.setup(entrants, about),
    )
    findings = [
        *(rule(outcomes, scores) for rule in RULES),
        *parties.interest_findings(entrants, about, frame["task"].n_unique(), checked),
        *parties.setup_findings(entrants),
    ]
    return Examination(answers, in_order(findings))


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


def _entrant(system: SystemScore, judges: list[str], about: About) -> Entrant:
    facts = system.facts
    cost, seconds = (system.metrics.get(key) for key in ("cost_per_task", "seconds_per_task"))
    return Entrant(
        system.system,
        facts.model,
        facts.harness or about.harness,
        facts.effort or about.effort,
        (*judges, *about.judged_by),
        cost.value if cost else None,
        seconds.value if seconds else None,
    )
