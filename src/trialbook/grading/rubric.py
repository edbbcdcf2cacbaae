"""A task's criteria, with their checks prepared."""

from collections.abc import Sequence
from dataclasses import dataclass

from trialbook.grading.base import CheckContext, CheckKind
from trialbook.grading.checks.text import Equals
from trialbook.isolation.sandbox.sandbox import Sandbox
from trialbook.records.trial import Step, Verdict
from trialbook.suite.code import SuiteCode
from trialbook.suite.mistakes import Mistakes, Place
from trialbook.suite.tasks import TaskSpec


@dataclass(frozen=True, slots=True)
class Criterion:
    id: str
    check: CheckKind
    weight: float = 1.0
    gate: bool = False


def expect_rubric(task: TaskSpec) -> list[Criterion]:
    return [] if task.expect is None else [Criterion("expect", Equals(**task.expect_keys()))]


def missed_gates(
    rubric: Sequence[Criterion], blanks: Sequence[Verdict], steps: Sequence[Step]
) -> list[Verdict]:
    """The gates that an agent broke before it failed. A crash must not hide a forbidden call."""
    wordings = {blank.criterion: blank.wording for blank in blanks}
    return [
        Verdict(gate.id, False, gate.weight, True, None, reason, wordings.get(gate.id, ""))
        for gate in rubric
        if gate.gate and (reason := gate.check.forbidden_call(steps))
    ]


def build_rubric(
    task: TaskSpec, code: SuiteCode, sandbox: Sandbox, mistakes: Mistakes, place: Place
) -> list[Criterion]:
    """A criterion whose check cannot be prepared is left out, and is added to `mistakes`."""
    rubric = expect_rubric(task)
    if task.criteria:
        context = CheckContext(task, code, sandbox)
        for at, (name, spec) in enumerate(zip(task.criterion_ids(), task.criteria, strict=True)):
            with mistakes.at(*place, "criteria", at, spec.check):
                check = spec.new_check()
                check.prepare(context)
                rubric.append(Criterion(name, check, spec.weight, spec.gate))
    return rubric
