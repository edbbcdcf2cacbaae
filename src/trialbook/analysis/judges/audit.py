"""Puts the audit of judges together."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from trialbook.analysis.figures import Figure, stated
from trialbook.analysis.intervals import Floats
from trialbook.analysis.judges import caveats, swap
from trialbook.analysis.judges.agreement import Agreement, Dispute, agreement, among, disputes, error_rates
from trialbook.analysis.judges.corrected import Corrected, corrections, of_one_trial
from trialbook.analysis.judges.preference import Kin, Preference, preferences
from trialbook.analysis.judges.values import Graded, Grading
from trialbook.analysis.judges.verdicts import Column, Reference, Verdicts, is_person
from trialbook.analysis.schemes import Scheme
from trialbook.records.messages import Notice
from trialbook.records.trial import CODE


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
    order: swap.Order | None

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
    systems: tuple[swap.SystemScores, ...]
    preferences: tuple[Preference, ...]
    corrected: tuple[Corrected, ...]
    #: The width of interval that `more_labels` aims at.
    width: float
    notices: tuple[Notice, ...]


@dataclass(frozen=True, slots=True)
class Setting:
    """Who is who, and what is asked."""

    scheme: Scheme
    reference: Reference | None
    #: The model judges.
    judges: Mapping[str, Kin]
    systems: Mapping[str, Kin]
    width: float
    #: Whether a book records that the labelled trials were drawn at random.
    drawn_at_random: bool


def model_judges(verdicts: Verdicts, reference: Reference | None) -> list[str]:
    """All but code, people, and a group that stands in for people as the reference."""
    group = reference.members if reference and len(reference.members) > 1 else ()
    return [name for name in verdicts.columns if name not in (CODE, *group) and not is_person(name)]


def audit(verdicts: Verdicts, grading: Grading, setting: Setting) -> Audit:
    reference, scheme, per_trial = setting.reference, setting.scheme, of_one_trial(setting.scheme)
    members = reference.members if reference else ()
    columns = {
        name: verdicts.columns[name] for name in model_judges(verdicts, reference) if name not in members
    }
    graded = {name: grading.under(column) for name, column in columns.items()}
    values = {name: each.verdict_values(per_trial) for name, each in graded.items()}
    notices = list(caveats.judge_caveats(verdicts, graded, scheme))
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
            notices += caveats.left_unscored(reference, labels)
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
        swap.scores(graded, scheme),
        tuple(preferences(grading.trials, values, setting.judges, setting.systems, [peers, last_resort])),
        corrected,
        setting.width,
        tuple(notices),
    )


def _sample_caveats(
    trials: pl.DataFrame,
    setting: Setting,
    labels: Graded,
    truth: Floats,
    graded: Mapping[str, Graded],
    values: Mapping[str, Floats],
) -> Iterator[Notice]:
    assert setting.reference
    labelled = ~np.isnan(truth) | labels.whole
    yield from caveats.sample_caveats(trials, setting.reference, labels.partial, labelled, graded)
    yield from caveats.randomness(trials, labelled, values, setting.drawn_at_random)


def _judges(verdicts: Verdicts, setting: Setting) -> Iterator[Judge]:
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
            order = swap.order({name: graded[name] for name in pair}, scheme)
            yield Pair(pair, found, disputes(verdicts, first, second), order)
