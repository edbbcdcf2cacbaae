"""A task's criteria, made ready to grade with."""

from collections.abc import Collection
from dataclasses import dataclass

from trialbook.grading.base import Check, Decision
from trialbook.grading.checks.number import number_test
from trialbook.grading.checks.programs import CHECK_PARAMETERS, CommandCheck, PythonCheck
from trialbook.grading.checks.steps import NotCalled, StepsInOrder
from trialbook.grading.checks.text import Test, TextTest, ValueCheck
from trialbook.isolation.functions import inspect_function
from trialbook.isolation.sandbox.sandbox import Sandbox
from trialbook.suite.code import SuiteCode, make_plugin
from trialbook.suite.criteria import CriterionSpec
from trialbook.suite.mistakes import Mistakes, Place
from trialbook.suite.tasks import TaskSpec


@dataclass(frozen=True, slots=True)
class Criterion:
    id: str
    check: Check
    weight: float = 1.0
    gate: bool = False


def expect_rubric(task: TaskSpec) -> list[Criterion]:
    return [] if task.expect is None else [Criterion("expect", ValueCheck(TextTest("equals", task.expect)))]


def build_rubric(
    task: TaskSpec, code: SuiteCode, sandbox: Sandbox, mistakes: Mistakes, place: Place
) -> list[Criterion]:
    rubric = expect_rubric(task)
    if task.criteria:
        for at, (name, spec) in enumerate(zip(task.criterion_ids(), task.criteria, strict=True)):
            with mistakes.at(*place, "criteria", at, spec.check):
                check = _build_check(spec, code, sandbox, {*task.files, *task.grader_files})
                rubric.append(Criterion(name, check, spec.weight, spec.gate))
    return rubric


def _build_check(
    spec: CriterionSpec, code: SuiteCode, sandbox: Sandbox, work_files: Collection[str]
) -> Check:
    if spec.python is not None:
        return PythonCheck(
            inspect_function(code.function(spec.python), CHECK_PARAMETERS, "answer", spec.args)
        )
    if spec.command is not None:
        words = code.command(spec.command, work_files)
        return CommandCheck(words, spec.exit_code, sandbox, sandbox.view(words, grader=True))
    if spec.plugin is not None:
        check: Check = make_plugin("trialbook.checks", spec.plugin, spec.args)
        return check
    if spec.called is not None:
        return StepsInOrder([spec.called])
    if spec.steps is not None:
        return StepsInOrder(spec.steps)
    if spec.not_called is not None:
        return NotCalled(spec.not_called)
    json_path = spec.json_path or (None if spec.json_schema is None else "$")
    return ValueCheck(_build_test(spec, code), spec.file, json_path)


def _build_test(spec: CriterionSpec, code: SuiteCode) -> Test:
    if spec.json_schema is not None:
        from trialbook.grading.checks.json_schema import schema_test

        return schema_test(spec.json_schema, code.folder)
    if spec.number is not None:
        return number_test(spec)
    if spec.check == "exists":
        return lambda _: Decision(True)
    return TextTest(spec.check, getattr(spec, spec.check), spec.ignore_case, typed=spec.json_path is not None)
