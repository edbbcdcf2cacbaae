"""Runs the checks that code decides, on a trial in hand or on one from a book."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

from trialbook.grading.base import CannotGrade, Check, Decision, Outcome
from trialbook.grading.checks.text import ValueCheck
from trialbook.records.trial import Trial, Verdict
from trialbook.runner.failures import note_failure, summary

T = TypeVar("T")


async def checked(check: Check, blank: Verdict, outcome: Outcome, trial: Trial, seconds: float) -> Verdict:
    """A check that fails gives an undecided verdict, and the trial a grader error."""
    try:
        deciding = check.decide(outcome)
        # A check on a value never waits, so a timer could not end it, and would cost more than it does.
        decision = await (deciding if isinstance(check, ValueCheck) else within(seconds, deciding))
        _take_amounts(decision, trial)
    except Exception as error:
        note_failure(trial, "grader_error", error, f"criterion '{blank.criterion}'")
        return _filled(blank, None, summary(error))
    return _filled(blank, decision.met, decision.reason)


def _filled(blank: Verdict, met: bool | None, reason: str | None) -> Verdict:
    return Verdict(blank.criterion, met, blank.weight, blank.gate, blank.judge, reason, blank.wording)


def _take_amounts(decision: Decision, trial: Trial) -> None:
    for name in ("objective", "bound", "reward"):
        if (amount := getattr(decision, name)) is not None:
            if getattr(trial, name) not in (None, amount):
                raise CannotGrade(
                    f"it gave the {name} {amount:g}, but the trial has {getattr(trial, name):g}"
                )
            setattr(trial, name, amount)


async def within(seconds: float, work: Awaitable[T]) -> T:
    try:
        async with asyncio.timeout(seconds):
            return await work
    except TimeoutError:
        raise CannotGrade(f"it did not finish within {seconds:g} s") from None
