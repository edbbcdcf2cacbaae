"""Finds the acts with which an agent repeats itself."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from trialbook.analysis.diagnosis.acts import Act, words_in

#: Beside a command, these say why or for how long it runs, and not what it does.
_INCIDENTAL = frozenset({"description", "thought", "explanation", "timeout", "duration", "security_risk"})
_WAITING_TOOLS = frozenset({"wait", "sleep", "poll", "scroll", "output"})
_WAITING_COMMAND = re.compile(r"\s*(sleep \d|$)")
#: Numbers, times and ids, which differ between two results that say the same.
_PARTICULARS = re.compile(r"(?<![\w-])(?=[A-Za-z_-]*+\d)[A-Za-z\d_-]++|\d+")
#: Lengths of a run of acts, and how often it must come in a row. Editing and testing twice is no loop yet.
_CYCLES = ((1, 2), (2, 3), (3, 3))


def repeats(acts: Sequence[Act]) -> Iterator[Act]:
    """The acts that do again what was just done, alone or as the end of a cycle, with the same outcome."""
    calls = [(act.use.name, _essence(act)) for act in acts]
    for at, act in enumerate(acts):
        for length, times in _CYCLES:
            if at + 1 < length * times or calls[at] != calls[at - length]:
                continue
            again = range(at, at - length * (times - 1), -1)
            if all(calls[i] == calls[i - length] and _in_vain(acts[i - length], acts[i]) for i in again):
                yield act
                break


def _essence(act: Act) -> Any:
    arguments = act.use.arguments
    if not isinstance(arguments, dict):
        return arguments
    incidental = {"thought"} if act.command is None else _INCIDENTAL
    return {key: value for key, value in arguments.items() if key not in incidental}


def _in_vain(first: Act, second: Act) -> bool:
    """Waiting is not in vain, and neither is a retry that works or a call that brings news."""
    waits = _WAITING_TOOLS.intersection(words_in(first.use.name)) or (
        first.command is not None and _WAITING_COMMAND.match(first.command)
    )
    if waits or first.use.arguments is None or first.failed != second.failed:
        return False
    if first.failed or second.result is None:
        return True
    return _PARTICULARS.sub("", first.text) == _PARTICULARS.sub("", second.text)
