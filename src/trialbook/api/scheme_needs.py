"""Whether a suite's tasks have what its scheme needs, which is known before any trial."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import polars as pl

from trialbook.analysis.outcomes import examples
from trialbook.analysis.schemes import Scheme
from trialbook.records.errors import TrialbookError, suggest

if TYPE_CHECKING:
    from trialbook.suite.tasks import TaskSpec


def check_tasks(scheme: Scheme, tasks: Sequence["TaskSpec"]) -> None:
    if lack := _lack(scheme, tasks):
        raise TrialbookError(f"the scheme '{scheme.name}' cannot be applied: {lack}")


def _lack(scheme: Scheme, tasks: Sequence["TaskSpec"]) -> str | None:
    if scheme.split is not None:
        splits = sorted({task.split for task in tasks if task.split})
        if scheme.split not in splits:
            advice = suggest(scheme.split, splits) if splits else "Give the tasks a `split`."
            return f"no task is in the split '{scheme.split}'. {advice}"
        tasks = [task for task in tasks if task.split == scheme.split]
    needs = {"domain": scheme.weighting == "domain" or scheme.domains, "weight": scheme.weighting == "weight"}
    for key, needed in needs.items():
        if needed and (lacking := [task.id for task in tasks if getattr(task, key) is None]):
            which = (
                "no task has a"
                if len(lacking) == len(tasks)
                else f"the task {examples(pl.Series(lacking))} has no"
            )
            return f"{which} `{key}`. Give every task one, or use another scheme."
    if needs["weight"] and not any(task.weight for task in tasks):
        return "every task's `weight` is 0. Give some a weight above 0, or use another scheme."
    if scheme.uses_gates and not any(criterion.gate for task in tasks for criterion in task.criteria):
        return "no criterion is a gate. Mark one with `gate: true`, or use another scheme."
    return None
