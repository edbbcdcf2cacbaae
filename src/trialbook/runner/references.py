"""Finds a task's reference: the one that the suite states, or else the answer that its criteria expect."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal

from trialbook.records.plain import as_text
from trialbook.suite.criteria import CriterionSpec
from trialbook.suite.spec import SuiteSpec
from trialbook.suite.tasks import ReferenceSpec, TaskSpec

#: `stated` is a whole solution. `answer` is a whole answer, with none of the work that may go with it.
#: `value` is what one check expects, and `target` is an Inspect sample's.
Origin = Literal["stated", "answer", "value", "target"]


@dataclass(frozen=True, slots=True)
class TaskReference:
    spec: ReferenceSpec
    origin: Origin
    #: For a `value`, the criterion that expects it.
    criterion: str | None = None


@dataclass(frozen=True, slots=True)
class Probing:
    """What a validation must know beside its trials, by the tasks' ids."""

    #: The suite's own name.
    name: str
    references: Mapping[str, TaskReference]
    #: Why a task cannot run here, and why only its reference cannot.
    left_out: Mapping[str, str]
    reference_left_out: Mapping[str, str]


def reference_of(task: TaskSpec, suite: SuiteSpec) -> TaskReference | None:
    if stated := task.reference or suite.reference:
        return TaskReference(stated, "stated")
    # A task file's `reference` is one of its `columns`, on which the digests of its books rest.
    if text := task.columns.get("reference"):
        return TaskReference(ReferenceSpec(answer=text), "answer")
    if task.expect is not None:
        return TaskReference(ReferenceSpec(answer=task.expect), "answer")
    found = [
        reference
        for name, criterion in zip(task.criterion_ids(), task.criteria, strict=True)
        if (criterion.gate or criterion.weight > 0) and (reference := _expected_by(name, criterion, task))
    ]
    return min(found, key=lambda reference: reference.origin != "answer", default=None)


def _expected_by(name: str, criterion: CriterionSpec, task: TaskSpec) -> TaskReference | None:
    if criterion.check == "inspect":
        target = _target(task)
        return None if target is None else TaskReference(ReferenceSpec(answer=target), "target")
    if criterion.file or criterion.json_path not in (None, "$") or (value := _value(criterion)) is None:
        return None
    if criterion.extract is None and criterion.check in ("equals", "judge"):
        return TaskReference(ReferenceSpec(answer=value), "answer")
    if (answer := _as_extracted(value, criterion)) is None:
        return None
    return TaskReference(ReferenceSpec(answer=answer), "value", name)


def _value(criterion: CriterionSpec) -> str | None:
    match criterion.check:
        case "equals":
            return as_text(criterion.equals)
        case "judge":
            return criterion.reference  # type: ignore[no-any-return]
        case "number":
            return f"{Decimal(str(criterion.number)):f}".removesuffix(".0")
        case "choice":
            return ", ".join(criterion.choice)
        case "math":
            return str(criterion.math)
    return None


def _as_extracted(value: str, criterion: CriterionSpec) -> str | None:
    """An answer from which the criterion takes this value. None can be made for a pattern."""
    match criterion.extract:
        case "boxed":
            return f"\\boxed{{{value}}}"
        case None if criterion.check == "math":
            return f"\\boxed{{{value}}}"
        case "code":
            return f"```\n{value}\n```"
        case {"after": marker}:
            return f"{marker} {value}"
        case None | "last_line":
            return value
    return None


def _target(task: TaskSpec) -> str | None:
    """The sample's target, in the form that Inspect's solvers ask for."""
    sample: dict[str, Any] = task.data if isinstance(task.data, dict) else {}
    target = sample.get("target")
    if isinstance(target, list):
        # Several targets are options that must all be chosen, or else answers of which any will do.
        target = ",".join(target) if sample.get("choices") else next(iter(target), None)
    if not target:
        return None
    asked = "\n".join([task.prompt, *(message.content for message in task.prompt_messages or ())])
    if sample.get("choices") or re.search(r"\bANSWER:", asked):
        return f"ANSWER: {target}"
    return f"\\boxed{{{target}}}" if "\\boxed" in asked else str(target)
