"""Finds the acts with which an agent repeats itself."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from trialbook.analysis.diagnosis.acts import Act, words_in

#: Beside a command, these say why or for how long it runs, and not what it does.
_INCIDENTAL = frozenset({"description", "thought", "explanation", "timeout", "duration", "security_risk"})
_WAITING_TOOLS = frozenset({"wait", "sleep", "poll", "scroll", "output"})
_WAITING_COMMAND = re.compile(r"\s*(sleep \d|$)")
_DIGITS = re.compile(r"\d+")
_LONGEST_CYCLE = 3


def repeats(acts: Sequence[Act]) -> Iterator[Act]:
    """The acts that do again what was just done, alone or as the end of a cycle, with the same outcome."""
    calls = [(act.use.name, _essence(act)) for act in acts]
    for at, act in enumerate(acts):
        for length in range(1, min(_LONGEST_CYCLE, (at + 1) // 2) + 1):
            again = range(at - length + 1, at + 1)
            if all(calls[each] == calls[each - length] for each in reversed(again)) and all(
                _in_vain(acts[each - length], acts[each]) for each in again
            ):
                yield act
                break


def _essence(act: Act) -> Any:
    arguments = act.use.arguments
    if isinstance(arguments, dict) and act.command is not None:
        return {key: value for key, value in arguments.items() if key not in _INCIDENTAL}
    return arguments


def _in_vain(first: Act, second: Act) -> bool:
    """Waiting is not in vain, and neither is a retry that works or a call that brings news."""
    waits = _WAITING_TOOLS.intersection(words_in(first.use.name)) or (
        first.command is not None and _WAITING_COMMAND.match(first.command)
    )
    if waits or first.use.arguments is None or first.failed != second.failed:
        return False
    return (
        first.failed or second.result is None or _DIGITS.sub("", first.text) == _DIGITS.sub("", second.text)
    )
