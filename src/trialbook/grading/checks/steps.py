"""Checks on what the agent did, and the count of its correct steps."""

from collections.abc import Sequence
from dataclasses import dataclass

from trialbook.grading.base import Decision, Outcome
from trialbook.grading.checks.text import same_json
from trialbook.records.plain import as_text
from trialbook.records.trial import Step, StepRule
from trialbook.suite.criteria import ExpectedStep


def _tried(step: Step, expected: ExpectedStep) -> bool:
    given = step.input if isinstance(step.input, dict) else {}
    return step.name == expected.tool and all(
        name in given and same_json(given[name], value) for name, value in expected.args.items()
    )


def _did(step: Step, expected: ExpectedStep) -> bool:
    return step.error is None and _tried(step, expected)


def _wording(expected: ExpectedStep) -> str:
    return f"{expected.tool} with {as_text(expected.args)}" if expected.args else expected.tool


@dataclass(frozen=True, slots=True)
class StepsInOrder:
    """Other steps may come between. With one step, this is the check that a tool was called."""

    expected: Sequence[ExpectedStep]

    async def decide(self, outcome: Outcome) -> Decision:
        rest = iter(outcome.steps)
        for at, expected in enumerate(self.expected):
            if not any(_did(step, expected) for step in rest):
                after = f" after {self.expected[at - 1].tool}" if at else ""
                return Decision(False, f"no call of {_wording(expected)} succeeded{after}")
        return Decision(True)


@dataclass(frozen=True, slots=True)
class NotCalled:
    """A forbidden call that failed was still tried."""

    forbidden: ExpectedStep

    async def decide(self, outcome: Outcome) -> Decision:
        for number, step in enumerate(outcome.steps, 1):
            if _tried(step, self.forbidden):
                return Decision(False, f"step {number} called {_wording(self.forbidden)}")
        return Decision(True)


def count_steps(
    steps: Sequence[Step], expected: Sequence[ExpectedStep] | None
) -> tuple[int, int, StepRule] | tuple[None, None, None]:
    """All steps, the correct ones, and the rule that said so."""
    # A simulated user's turn is no action of the agent's.
    steps = [step for step in steps if (step.kind, step.name) != ("person", "user")]
    if expected:
        listed = {step.tool for step in expected}
        # A list of tool calls says nothing about the model calls between them.
        actions = [step for step in steps if step.kind != "model" or step.name in listed]
        return *_align(actions, expected), "expected"
    if not steps:
        return None, None, None
    return len(steps), sum(step.error is None for step in steps), "no_error"


def _align(steps: Sequence[Step], expected: Sequence[ExpectedStep]) -> tuple[int, int]:
    """Lines the two up with the most matches. An extra, a missing or a swapped-in step is one wrong step."""
    # Each cell is (correct, -wrong) for the steps so far against the first so many expected ones.
    row = [(0, -missing) for missing in range(len(expected) + 1)]
    for step in steps:
        above, row = row, [(0, row[0][1] - 1)]
        for at, wanted in enumerate(expected):
            options = [(correct, wrong - 1) for correct, wrong in (above[at], above[at + 1], row[at])]
            if _did(step, wanted):
                options.append((above[at][0] + 1, above[at][1]))
            row.append(max(options))
    correct, wrong = row[-1]
    return correct - wrong, correct
