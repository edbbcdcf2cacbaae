"""What to know before trusting an audit of judges."""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from trialbook.analysis.intervals import Floats, pool
from trialbook.analysis.judges.values import Graded
from trialbook.analysis.judges.verdicts import Bools, Reference, Verdicts, is_person, units_of
from trialbook.analysis.outcomes import examples
from trialbook.analysis.schemes import Scheme
from trialbook.analysis.student import two_tails
from trialbook.analysis.task_index import codes
from trialbook.records.messages import Notice
from trialbook.records.text import counted

#: How often a random sample may be taken for one that is not.
_FALSE_ALARMS = 0.01
#: With fewer labelled trials, or fewer others, a random sample can come out in one block.
_FEWEST_IN_A_BLOCK = 5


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
