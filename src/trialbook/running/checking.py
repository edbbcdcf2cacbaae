"""Runs the checks that code decides, on a trial in hand or on one from a book."""

import asyncio
from collections.abc import Awaitable
from dataclasses import replace
from typing import TypeVar

from trialbook.grading.base import CannotGrade, Check, Decision, Outcome
from trialbook.records.trial import Trial, Verdict
from trialbook.running.failures import note_failure, summary

T = TypeVar("T")


async def checked(check: Check, blank: Verdict, outcome: Outcome, trial: Trial, seconds: float) -> Verdict:
    """A check that fails gives an undecided verdict, and the trial a grader error."""
    try:
        decision = await within(seconds, check.decide(outcome))
        _take_amounts(decision, trial)
    except Exception as error:
        note_failure(trial, "grader_error", error, f"criterion '{blank.criterion}'")
        return replace(blank, reason=summary(error))
    return replace(blank, met=decision.met, reason=decision.reason)


def _take_amounts(decision: Decision, trial: Trial) -> None:
    for name, amount in (("objective", decision.objective), ("bound", decision.bound)):
        if amount is not None:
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
