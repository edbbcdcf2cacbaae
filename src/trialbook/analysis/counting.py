"""Groups trials by task, once for any number of schemes, and applies each scheme's rule for repeats."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from trialbook.analysis import repeats, worth
from trialbook.analysis.intervals import Floats
from trialbook.analysis.outcomes import HELD, Outcomes, examples
from trialbook.analysis.schemes import K_REPEATS, VALUES, Scheme, with_k
from trialbook.analysis.tally import Tally
from trialbook.records.errors import TrialbookError, suggest

_LACKS = {
    "_held": "no criterion is a gate. Mark one with `gate: true`, add a `gate` column, or use reward",
    "_met": "no trial has criteria. Add `criteria_met` and `criteria_total` columns, or use reward",
}


def supports(outcomes: Outcomes, scheme: Scheme) -> bool:
    return all(outcomes.has(column) for column in _needs(scheme))


def settle(outcomes: Outcomes, scheme: Scheme) -> Scheme:
    """The scheme with its k known, or an error that says what the data lacks for it."""
    for column in _needs(scheme):
        if not outcomes.has(column):
            lack = _LACKS.get(column, f"no trial has a {column}. Add that column, or use another scheme")
            raise TrialbookError(f"{_called(scheme)} cannot be applied: {lack}.")
    if scheme.split is not None:
        splits = outcomes.frame["split"].drop_nulls().unique().sort().to_list()
        if scheme.split not in splits:
            advice = suggest(scheme.split, splits) if splits else "The data has no `split` column."
            raise TrialbookError(f"No task is in the split '{scheme.split}'. {advice}")
    if scheme.repeats in K_REPEATS and scheme.k is None:
        counts = trial_counts(outcomes, scheme)
        return with_k(scheme, int(counts.min()) if len(counts) else 1)
    return scheme


def trial_counts(outcomes: Outcomes, scheme: Scheme) -> Floats:
    """How many trials the scheme counts for each system's each task."""
    counted = outcomes.frame.lazy().filter(worth.earned(scheme).is_not_null())
    return counted.group_by("system", "task").len().collect()["len"].to_numpy().astype(np.float64)


def count(outcomes: Outcomes, scheme: Scheme) -> dict[str, Tally]:
    """Each system's tally."""
    return {group.system: group.tally(scheme) for group in by_task(outcomes, [scheme])}


class TaskSums:
    """One system's trials, summed by task. It yields the tally of any scheme that it was summed for."""

    def __init__(self, key: tuple[Any, ...], sums: pl.DataFrame, slots: dict[Scheme, int]) -> None:
        self.system: str = key[0]
        #: The value of the column that the trials were grouped by, if any.
        self.group: Any = key[1] if len(key) > 1 else None
        self.labels = sums[[name for name in sums.columns if not name[0].isdigit()]]
        self._slots = slots
        self._sums = {name: sums[name].to_numpy() for name in sums.columns if name[0].isdigit()}

    def tally(self, scheme: Scheme) -> Tally:
        slot = self._slots[_per_trial(scheme)]
        trials, earned = self._sums[f"{slot}n"], self._sums[f"{slot}sum"]
        size, squares = self._sums.get(f"{slot}size", trials), self._sums.get(f"{slot}squares")
        covered = trials >= (scheme.k or 1)
        tally = Tally(scheme, self.labels, trials, earned, size, squares).keep(covered)
        match scheme.repeats:
            case "mean":
                return tally
            case "pass@k":
                values = repeats.any_passes(tally.trials, tally.earned, scheme.k or 1)
            case "pass^k":
                values = repeats.all_pass(tally.trials, tally.earned, scheme.k or 1)
            case "spread":
                values = (self._sums[f"{slot}best"] - self._sums[f"{slot}worst"])[covered]
            case extreme:
                values = self._sums[f"{slot}{extreme}"][covered]
        return replace(tally, earned=values * tally.size, squares=None)


def by_task(outcomes: Outcomes, schemes: Sequence[Scheme], by: pl.Expr | None = None) -> list[TaskSums]:
    """The sums of each system, or of each system within each value of `by`, in the order of their names."""
    slots = {key: slot for slot, key in enumerate(dict.fromkeys(map(_per_trial, schemes)))}
    columns: dict[str, pl.Expr] = {}
    sums = {"trials": pl.len()}
    for scheme in schemes:
        slot = slots[_per_trial(scheme)]
        columns |= _trial_columns(scheme, slot)
        sums |= dict(_sums(scheme, slot))
    labels = _labels(outcomes, schemes)
    for label in labels:
        sums |= {label: pl.col(label).min(), f"{label}_max": pl.col(label).max()}
    if any(scheme.uses_gates for scheme in schemes):
        columns["gated"], sums["gated"] = HELD.is_not_null(), pl.col("gated").any()
    keys = ["system"]
    if by is not None:
        columns["group"] = by
        keys.append("group")
    trials = outcomes.frame.lazy().select("system", "task", *labels, **columns)
    tasks = trials.group_by(*keys, "task").agg(**sums).collect().sort(*keys, "task", nulls_last=True)
    tasks = _with_codes(_check_labels(tasks, labels, schemes), labels)
    return [TaskSums(key, part, slots) for key, part in _runs(tasks, keys)]


def _runs(tasks: pl.DataFrame, keys: list[str]) -> Iterator[tuple[tuple[Any, ...], pl.DataFrame]]:
    """The sorted frame's slices, one for each key. Slices copy nothing."""
    start, rest = 0, tasks.drop(keys)
    for *key, length in tasks.group_by(keys, maintain_order=True).len().iter_rows():
        yield tuple(key), rest.slice(start, length)
        start += length


def _called(scheme: Scheme) -> str:
    by = f" weighted by {scheme.weighting}" if scheme.weighting in ("domain", "weight") else ""
    return f"The scheme '{scheme.name}'{by}"


def _needs(scheme: Scheme) -> list[str]:
    return [
        *(column for value in scheme.values for column in worth.NEEDS.get(value, ())),
        *_task_needs(scheme),
    ]


def _task_needs(scheme: Scheme) -> list[str]:
    domain = ["domain"] if scheme.weighting == "domain" or scheme.domains else []
    return domain + (["weight"] if scheme.weighting == "weight" else [])


def _per_trial(scheme: Scheme) -> Scheme:
    """Schemes that value and count each trial alike share their sums."""
    return replace(scheme, name="", repeats="mean", k=None, weighting="task")


def _trial_columns(scheme: Scheme, slot: int) -> dict[str, pl.Expr]:
    columns = {f"{slot}": worth.earned(scheme)}
    if (size := worth.size(scheme)) is not None:
        columns[f"{slot}size"] = size
    if scheme.value in VALUES:
        columns[f"{slot}squares"] = worth.earned(scheme) ** 2
    return columns


def _sums(scheme: Scheme, slot: int) -> Iterator[tuple[str, pl.Expr]]:
    value = pl.col(f"{slot}")
    yield f"{slot}n", value.count().cast(pl.Float64)
    yield f"{slot}sum", value.sum()
    for name in _trial_columns(scheme, slot).keys() - {f"{slot}"}:
        yield name, pl.col(name).sum()
    if scheme.repeats in ("best", "worst", "spread"):
        yield f"{slot}best", value.max()
        yield f"{slot}worst", value.min()


def _labels(outcomes: Outcomes, schemes: Sequence[Scheme]) -> list[str]:
    needed = {label for scheme in schemes for label in _task_needs(scheme)}
    return sorted(needed) + (["cluster"] if outcomes.has("cluster") else [])


def _check_labels(tasks: pl.DataFrame, labels: list[str], schemes: Sequence[Scheme]) -> pl.DataFrame:
    for label in labels:
        if (torn := tasks.filter(pl.col(label) != pl.col(f"{label}_max"))).height:
            raise TrialbookError(
                f"The trials of the task {examples(torn['task'])} differ in their {label}. "
                f"Give a task one {label}, or give different tasks different ids."
            )
    tasks = tasks.drop(f"{label}_max" for label in labels)
    for scheme in schemes:
        for label in _task_needs(scheme):
            if tasks[label].has_nulls():
                # A log may leave the label off a trial that crashed, while other systems' trials have it.
                tasks = tasks.with_columns(pl.col(label).fill_null(pl.col(label).min().over("task")))
            unfit = pl.col(label).is_null()
            if label == "weight":
                unfit |= ~pl.col(label).is_finite() | (pl.col(label) < 0)
            if (lacking := tasks.filter(unfit)).height:
                kind = "weight of 0 or more" if label == "weight" else label
                raise TrialbookError(
                    f"{_called(scheme)} cannot be applied: the task {examples(lacking['task'])} "
                    f"has no {kind}. Give every task one, or use another scheme."
                )
    return tasks


def _with_codes(tasks: pl.DataFrame, labels: list[str]) -> pl.DataFrame:
    # A task in no cluster is a cluster of its own.
    names = {
        "domain": pl.col("domain"),
        "cluster": pl.coalesce("c" + pl.col("cluster"), "t" + pl.col("task")),
    }
    codes = {f"{name}_code": names[name].rank("dense").cast(pl.Int64) for name in names if name in labels}
    return tasks.with_columns(**codes)
