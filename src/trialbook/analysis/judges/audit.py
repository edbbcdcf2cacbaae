"""Puts the audit of judges together, with the notices to read before trusting it."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from trialbook.analysis.counting import codes
from trialbook.analysis.figures import Figure, stated
from trialbook.analysis.intervals import Floats, pool, two_tails
from trialbook.analysis.judges.agreement import (
    Agreement,
    Dispute,
    Order,
    SystemScores,
    agreement,
    among,
    disputes,
    error_rates,
    rank_agreement,
    scores_by_judge,
)
from trialbook.analysis.judges.correction import Corrected, corrections, of_one_trial
from trialbook.analysis.judges.preference import ModelIdentity, Preference, preferences
from trialbook.analysis.judges.verdicts import (
    Bools,
    Column,
    Graded,
    Grading,
    Reference,
    Verdicts,
    is_person,
    units_of,
)
from trialbook.analysis.outcomes import examples
from trialbook.analysis.schemes import Scheme
from trialbook.records.messages import Notice
from trialbook.records.text import counted
from trialbook.records.trial import CODE

#: How often a random sample may be taken for one that is not.
_FALSE_ALARMS = 0.01
#: With fewer labelled trials, or fewer others, a random sample can come out in one block.
_FEWEST_IN_A_BLOCK = 5


@dataclass(frozen=True, slots=True)
class Judge:
    """One judge, against the reference where it has verdicts in common with one."""

    judge: str
    family: str | None
    #: How many criteria it decided.
    verdicts: int
    agreement: Agreement | None = None
    false_pass: Figure | None = None
    false_fail: Figure | None = None
    #: Its mean agreement with one person, on the criteria that the ceiling rests on.
    with_each_person: Agreement | None = None
    disputes: tuple[Dispute, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        return {
            **stated(judge=self.judge, family=self.family, verdicts=self.verdicts),
            **(self.agreement.to_dict() if self.agreement else {"labels": 0}),
            **stated(
                false_pass=self.false_pass,
                false_fail=self.false_fail,
                with_each_person=self.with_each_person,
                criteria=self.disputes,
            ),
        }


@dataclass(frozen=True, slots=True)
class Pair:
    judges: tuple[str, str]
    agreement: Agreement
    disputes: tuple[Dispute, ...]
    order: Order | None

    def to_dict(self) -> dict[str, Any]:
        rest = stated(order=self.order, criteria=self.disputes)
        return {"judges": list(self.judges), **self.agreement.to_dict(), **rest}


@dataclass(frozen=True, slots=True)
class Audit:
    scheme: Scheme
    reference: Reference | None
    judges: tuple[Judge, ...]
    #: The names of those that are models.
    models: tuple[str, ...]
    #: How well the reference's people agree with each other.
    ceiling: Agreement | None
    pairs: tuple[Pair, ...]
    systems: tuple[SystemScores, ...]
    preferences: tuple[Preference, ...]
    corrected: tuple[Corrected, ...]
    #: The width of interval that `more_labels` aims at.
    width: float
    notices: tuple[Notice, ...]


@dataclass(frozen=True, slots=True)
class AuditSettings:
    """Who is who, and what is asked."""

    scheme: Scheme
    reference: Reference | None
    #: The model judges.
    judges: Mapping[str, ModelIdentity]
    systems: Mapping[str, ModelIdentity]
    width: float
    #: Whether a book records that the labelled trials were drawn at random.
    drawn_at_random: bool


def audit(verdicts: Verdicts, grading: Grading, setting: AuditSettings) -> Audit:
    reference, scheme, per_trial = setting.reference, setting.scheme, of_one_trial(setting.scheme)
    members = reference.members if reference else ()
    columns = {
        name: verdicts.columns[name] for name in model_judges(verdicts, reference) if name not in members
    }
    graded = {name: grading.under(column) for name, column in columns.items()}
    values = {name: each.verdict_values(per_trial) for name, each in graded.items()}
    notices = list(judge_caveats(verdicts, graded, scheme))
    corrected: tuple[Corrected, ...] = ()
    # People who labelled a sample are too few to join the judges' mean, and serve where no judge can.
    peers = [name for name in graded if name != verdicts.panel]
    last_resort: list[str] = []
    if reference:
        truth, labels = (
            grading.reference_values(reference, per_trial),
            grading.under_reference(reference.column),
        )
        if graded:
            corrected = corrections(graded, truth, per_trial, setting.width)
            notices += _sample_caveats(grading.trials, setting, labels, truth, graded, values)
        else:
            notices += left_unscored(reference, labels)
        name = members[0] if len(members) == 1 and members[0] in setting.judges else reference.name
        values[name], complete = truth, bool((~np.isnan(truth) | grading.settled).all())
        (peers if complete else last_resort).append(name)
        if (labels.whole | grading.settled).all() or not graded:
            columns[name], graded[name] = reference.column, labels
    return Audit(
        scheme,
        reference,
        tuple(_judges(verdicts, setting)),
        tuple(setting.judges),
        among(verdicts, [verdicts.columns[name] for name in members]),
        tuple(_pairs(verdicts, columns, graded, scheme)),
        scores_by_judge(graded, scheme),
        tuple(preferences(grading.trials, values, setting.judges, setting.systems, [peers, last_resort])),
        corrected,
        setting.width,
        tuple(notices),
    )


def model_judges(verdicts: Verdicts, reference: Reference | None) -> list[str]:
    """All but code, people, and a group that stands in for people as the reference."""
    group = reference.members if reference and len(reference.members) > 1 else ()
    return [name for name in verdicts.columns if name not in (CODE, *group) and not is_person(name)]


def _sample_caveats(
    trials: pl.DataFrame,
    setting: AuditSettings,
    labels: Graded,
    truth: Floats,
    graded: Mapping[str, Graded],
    values: Mapping[str, Floats],
) -> Iterator[Notice]:
    assert setting.reference
    labelled = ~np.isnan(truth) | labels.whole
    yield from sample_caveats(trials, setting.reference, labels.partial, labelled, graded)
    yield from randomness(trials, labelled, values, setting.drawn_at_random)


def _judges(verdicts: Verdicts, setting: AuditSettings) -> Iterator[Judge]:
    reference = setting.reference
    people = [verdicts.columns[name] for name in (reference.members if reference else ())]
    several = np.sum([person.decided for person in people], axis=0) > 1
    for name, column in verdicts.columns.items():
        if reference and name in reference.members:
            continue
        kin = setting.judges.get(name)
        judge = Judge(name, kin.family if kin else None, int(column.decided.sum()))
        if reference and (found := agreement(verdicts, [(column, reference.column)])):
            false_pass, false_fail = error_rates(verdicts, column, reference.column)
            disputed = disputes(verdicts, column, reference.column)
            judge = replace(
                judge, agreement=found, false_pass=false_pass, false_fail=false_fail, disputes=disputed
            )
        if len(people) > 1:
            beside = replace(column, met=np.where(several, column.met, np.nan))
            judge = replace(judge, with_each_person=agreement(verdicts, [(beside, each) for each in people]))
        if name != CODE or judge.agreement:
            yield judge


def _pairs(
    verdicts: Verdicts, columns: Mapping[str, Column], graded: Mapping[str, Graded], scheme: Scheme
) -> Iterator[Pair]:
    """A panel is left out, since it agrees with its members by construction."""
    for pair in itertools.combinations((name for name in columns if name != verdicts.panel), 2):
        first, second = (columns[name] for name in pair)
        if found := agreement(verdicts, [(first, second)]):
            order = rank_agreement({name: graded[name] for name in pair}, scheme)
            yield Pair(pair, found, disputes(verdicts, first, second), order)


def judge_caveats(verdicts: Verdicts, judges: Mapping[str, Graded], scheme: Scheme) -> Iterator[Notice]:
    failures = {
        name: int((column.asked & ~column.decided).sum())
        for name, column in verdicts.columns.items()
        if name in judges and not is_person(name)
    }
    if failed := [f"'{name}' on {counted(n, 'criterion', 'criteria')}" for name, n in failures.items() if n]:
        treatment = (
            "count as 0; --errors exclude leaves them out" if scheme.errors == "fail" else "are left out"
        )
        yield Notice(
            "judge-errors",
            f"A judge gave no verdict: {', '.join(failed)}. Agreement leaves those criteria out. "
            f"In that judge's scores their trials {treatment}.",
        )
    lacking = {name: int((~graded.whole & ~graded.settled).sum()) for name, graded in judges.items()}
    if short := [f"'{name}' lacks {counted(n, 'trial')}" for name, n in lacking.items() if n]:
        yield Notice(
            "unequal-grading",
            f"Not every judge graded every criterion of every trial: {', '.join(short)}. Each judge's scores "
            "cover the trials that it graded in full, and two judges' orders those that both did.",
        )


def left_unscored(reference: Reference, labels: Graded) -> Iterator[Notice]:
    if count := int((~labels.whole & ~labels.settled).sum()):
        yield Notice(
            "partial-labels",
            f"The score under '{reference.name}' leaves out {counted(count, 'trial')} in which a criterion "
            "has no label, or the people are evenly split.",
        )


def sample_caveats(
    trials: pl.DataFrame, reference: Reference, partial: Bools, labelled: Bools, judges: Mapping[str, Graded]
) -> Iterator[Notice]:
    if ties := int(reference.ties.sum()):
        yield Notice(
            "reference-ties",
            f"'{reference.name}' is evenly split on {counted(ties, 'criterion', 'criteria')}. Agreement with "
            "the majority leaves those out, which flatters a judge: hold its agreement with each person "
            "against the ceiling.",
        )
    if count := int((partial & ~labelled).sum()):
        yield Notice(
            "partial-labels",
            f"'{reference.name}' labelled only some criteria of {counted(count, 'trial')}. Those count "
            "toward agreement and not toward corrected scores, which need a random sample of whole trials.",
        )
    graded = pl.Series(np.any([each.whole for each in judges.values()], axis=0))
    systems = trials.select("system", labelled=pl.Series(labelled)).filter(graded)
    if len(bare := systems.filter(~pl.col("labelled").any().over("system"))["system"]):
        yield Notice(
            "systems-unlabelled",
            f"No trial of {examples(bare)} is labelled in full, so it has no corrected score. "
            "A judge's errors on one system do not carry over to another.",
        )


def randomness(
    trials: pl.DataFrame, labelled: Bools, values: Mapping[str, Floats], drawn_at_random: bool
) -> Iterator[Notice]:
    """Whether the labelled trials differ from the others in a way that chance does not explain."""
    signs = {f"'{name}' scores them {{}} than the others": each for name, each in values.items()}
    stacked = np.stack(list(values.values()))
    if len(values) > 1:
        split = np.where(np.isnan(stacked).any(axis=0), np.nan, np.ptp(stacked, axis=0) > 0)
        signs["the judges' disagreement on them is {} than on the others"] = split
    leans = {sign: _lean(trials, labelled, each) for sign, each in signs.items()}
    sign = max(leans, key=lambda each: abs(leans[each]))
    if abs(leans[sign]) > 2 and two_tails(leans[sign], 1e6) * len(leans) < _FALSE_ALARMS:
        why = sign.replace("{} than", f"{'higher' if leans[sign] > 0 else 'lower'} than")
    elif not drawn_at_random and _in_front(trials, labelled, np.isfinite(stacked).sum(axis=0) > 0):
        why = "they come first in the data"
    else:
        return
    yield Notice(
        "labels-not-random",
        f"The labelled trials do not look like a random sample: {why}. Agreement and corrected scores may "
        "not hold for the rest. `trialbook label BOOK` draws a random sample.",
    )


def _lean(trials: pl.DataFrame, labelled: Bools, values: Floats) -> float:
    """By how many standard errors the labelled trials' values lie above the others' of their system."""
    known = ~np.isnan(values)
    if not known.any():
        return 0.0
    system = codes(trials["system"].filter(known))
    size = np.bincount(system)
    picked, value = (
        each - (np.bincount(system, each) / size)[system] for each in (labelled[known], values[known])
    )
    # Trials may have been drawn one by one or task by task, so the larger of the two variances counts.
    singly = (np.bincount(system, picked**2) * np.bincount(system, value**2) / np.maximum(size - 1, 1)).sum()
    by_task = (pool(picked * value, units_of(trials)[known]) ** 2).sum()
    return float(picked @ value / np.sqrt(max(singly, by_task))) if singly > 1e-12 else 0.0


def _in_front(trials: pl.DataFrame, labelled: Bools, judged: Bools) -> bool:
    """Whether, in each system with labels, they stop at some trial and never resume."""
    mark = pl.col("labelled")
    marks = trials.select("system", labelled=pl.Series(labelled)).filter(judged)
    marks = marks.filter((mark.any() & ~mark.all()).over("system"))
    enough = min(marks["labelled"].sum(), (~marks["labelled"]).sum()) >= _FEWEST_IN_A_BLOCK
    return enough and not marks.select((mark & ~mark.shift(fill_value=True)).over("system").any()).item()
