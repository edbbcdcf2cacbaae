"""A toy agent. Replace the body of `solve` with a call to your own."""

import operator
import re

from trialbook import TrialHandle

SIGNS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


def solve(prompt: str, trial: TrialHandle) -> str:
    """Takes the prompt and returns the answer. It may be async, and may leave out `trial`."""
    if asked := re.search(r"(\d+) ([-+*/]) (\d+)", prompt):
        result = SIGNS[asked[2]](int(asked[1]), int(asked[3]))
        trial.step("calculate", asked[0], result)
        return f"{result:g}"
    if order := re.search(r"Refund order (\d+)", prompt):
        amount = trial.context["orders"][order[1]]
        trial.step("refund", order[1], amount)
        return f"We have refunded ${amount}."
    return "I do not know."
