"""Checks that run the user's own code: a command, or a Python function."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from trialbook.grading.base import CannotGrade, Decision, Outcome
from trialbook.isolation.functions import UserFunction
from trialbook.isolation.sandbox.sandbox import Sandbox
from trialbook.isolation.sandbox.visibility import View
from trialbook.records.errors import suggest
from trialbook.records.plain import as_text, plain

#: What a Python check may ask for, by the names of its parameters.
CHECK_PARAMETERS = ("answer", "state", "steps", "workdir", "task", "data", "trial")

_RETURNED = ("met", "reason", "objective", "bound")


@dataclass(frozen=True, slots=True)
class CommandCheck:
    """It often runs code that the agent wrote, so it is confined as the agent is."""

    words: Sequence[str]
    exit_code: int
    sandbox: Sandbox
    view: View | None

    async def decide(self, outcome: Outcome) -> Decision:
        log = outcome.lane.log
        try:
            finished = await self.sandbox.run(
                self.words,
                folder=outcome.workdir,
                stdin=outcome.answer,
                log=log,
                most_bytes=outcome.max_bytes,
                view=self.view,
            )
        except OSError as error:
            raise CannotGrade(
                f"{self.words[0]} could not start: {error}{self.sandbox.hint(str(error))}"
            ) from error
        if finished.flooded:
            raise CannotGrade("the command's output is over the limit. --max-reply-mib raises it.")
        if finished.code == self.exit_code:
            return Decision(True)
        said = f": {finished.stdout.strip()}" if finished.stdout.strip() else ""
        hint = self.sandbox.hint(finished.complaint)
        return Decision(False, f"the command {finished.ending()}, not {self.exit_code}{said}{hint}")


@dataclass(frozen=True, slots=True)
class PythonCheck:
    function: UserFunction

    async def decide(self, outcome: Outcome) -> Decision:
        returned = await outcome.lane.call(self.function.bound_to(outcome))
        if isinstance(returned, Decision):
            return returned
        returned = plain(returned)
        if not isinstance(returned, Mapping):
            return Decision(_yes_or_no(returned))
        if unknown := [key for key in returned if key not in _RETURNED]:
            raise CannotGrade(
                f"the check returned the unknown key '{unknown[0]}'. {suggest(unknown[0], _RETURNED)}"
            )
        reason = returned.get("reason")
        return Decision(
            _yes_or_no(returned.get("met")),
            None if reason is None else as_text(reason),
            _amount(returned, "objective"),
            _amount(returned, "bound"),
        )


def _yes_or_no(value: Any) -> bool:
    # Truthiness would pass "no" and 0.1, and fail a function that forgot to return.
    if isinstance(value, int | float) and value in (0, 1):
        return bool(value)
    raise CannotGrade(f"a check must give True or False, alone or under 'met', but gave {value!r}")


def _amount(returned: Mapping[str, Any], name: str) -> float | None:
    value = returned.get(name)
    if value is None:
        return None
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not 0 <= number < math.inf:
        raise CannotGrade(f"'{name}' must be a finite number of 0 or more, or None, but is {value!r}")
    return number
