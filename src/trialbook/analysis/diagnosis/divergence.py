"""Where a trial first departs from another trial of its task, or from the actions that the task expects.

The first difference is a place to start reading. It need not be the step that decided the trial.
"""

import json
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from itertools import islice, zip_longest
from typing import Any, Literal

from trialbook.analysis.diagnosis.acts import Act
from trialbook.records.messages import Message, joined
from trialbook.records.plain import plain
from trialbook.records.text import shorten
from trialbook.records.timeline import Entry
from trialbook.records.transcript import ToolUse
from trialbook.records.trial import Trial

#: A text of so many words, such as a summary for a colleague, is not expected word for word.
_PROSE_WORDS = 8
_MOST_ARGUMENTS = 50
#: The characters that are shown of a value, and those of them that come before its first difference.
_SHOWN, _LEAD = 60, 20


@dataclass(frozen=True, slots=True)
class ArgumentDifference:
    #: Such as `flights[0].date`. It is empty where the arguments are one value with no name.
    path: str
    #: JSON values. None also stands for an argument that was left out.
    expected: Any
    actual: Any
    #: Whether it is only the wording of a free text, the order of a list, or a further field of an object.
    minor: bool = False


def argument_differences(expected: Any, actual: Any) -> list[ArgumentDifference]:
    return list(islice(_differences(plain(expected), plain(actual), ""), _MOST_ARGUMENTS))


def _differences(expected: Any, actual: Any, path: str) -> Iterator[ArgumentDifference]:
    if _spelled(expected) == _spelled(actual):
        return
    if isinstance(expected, dict) and isinstance(actual, dict):
        for name in expected | actual:
            found = _differences(expected.get(name), actual.get(name), f"{path}.{name}" if path else name)
            yield from (
                replace(each, minor=True) if path and name not in expected else each for each in found
            )
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        if sorted(map(_spelled, expected)) == sorted(map(_spelled, actual)):
            yield ArgumentDifference(path, expected, actual, minor=True)
            return
        for at, items in enumerate(zip(expected, actual, strict=True)):
            yield from _differences(*items, f"{path}[{at}]")
    else:
        texts = isinstance(expected, str) and isinstance(actual, str)
        yield ArgumentDifference(path, expected, actual, texts and len(expected.split()) >= _PROSE_WORDS)


def _spelled(value: Any) -> str:
    """A JSON value as text in which the order of keys does not count, a null is no key, and 1.0 is 1."""

    def settled(inner: Any) -> Any:
        if isinstance(inner, dict):
            return {name: settled(item) for name, item in inner.items() if item is not None}
        if isinstance(inner, list):
            return list(map(settled, inner))
        return int(inner) if isinstance(inner, float) and inner.is_integer() else inner

    return "" if value in (None, {}) else json.dumps(settled(value), sort_keys=True)


# Two trials.


@dataclass(frozen=True, slots=True)
class Pair:
    """One row of two timelines side by side. An entry is None where only the other trial has one."""

    first: Entry | None
    second: Entry | None
    #: Whether both say the same, or are the same call with the same result.
    same: bool


def paired(first: Sequence[Entry], second: Sequence[Entry]) -> list[Pair]:
    """Every entry of both, in order. Equal entries share a row, and then those of one role or tool."""
    return [
        Pair(one, other, one is not None and other is not None and _same(one, other))
        for one, other in _aligned(first, second, (_content, _kind))
    ]


def parting(pairs: Sequence[Pair]) -> int | None:
    """The row at which the two trials first act differently, or else first differ at all.

    Actions come first because models word the same thing anew in each trial, and a result often holds a
    time or a new id.
    """
    differing = [at for at, pair in enumerate(pairs) if not pair.same]
    return next((at for at in differing if _acts_differently(pairs[at])), differing[0] if differing else None)


def _aligned(
    first: Sequence[Entry], second: Sequence[Entry], keys: Sequence[Callable[[Entry], Hashable]]
) -> Iterator[tuple[Entry | None, Entry | None]]:
    if not (keys and first and second):
        yield from ((one, None) for one in first)
        yield from ((None, other) for other in second)
        return
    left, right = list(map(keys[0], first)), list(map(keys[0], second))
    # difflib starts from the longest match, which could pull a common opening apart where entries repeat.
    start = _common_start(left, right)
    yield from zip(first[:start], second[:start], strict=True)
    first, second = first[start:], second[start:]
    for change, a, b, c, d in SequenceMatcher(None, left[start:], right[start:], False).get_opcodes():
        if change == "equal":
            yield from zip(first[a:b], second[c:d], strict=True)
        elif keys[1:]:
            yield from _aligned(first[a:b], second[c:d], keys[1:])
        else:
            yield from zip_longest(first[a:b], second[c:d])


def _common_start(left: Sequence[Hashable], right: Sequence[Hashable]) -> int:
    return next((at for at, (one, other) in enumerate(zip_longest(left, right)) if one != other), len(left))


def _kind(entry: Entry) -> Hashable:
    if action := entry.action or entry.call:
        return "call", action.name
    return entry.message.role if entry.message else entry.step and entry.step.kind


def _content(entry: Entry) -> Hashable:
    if action := entry.action or entry.call:
        return "call", action.name, _spelled(plain(action.arguments))
    return _kind(entry), _result(entry), *(entry.message.attachments if entry.message else ())


def _result(entry: Entry) -> str:
    return entry.result.strip() if isinstance(entry.result, str) else _spelled(plain(entry.result))


def _same(one: Entry, other: Entry) -> bool:
    return (_content(one), _result(one), one.failed) == (_content(other), _result(other), other.failed)


def _acts_differently(pair: Pair) -> bool:
    one, other = (_deed(entry) for entry in (pair.first, pair.second))
    return one != other


def _deed(entry: Entry | None) -> Hashable:
    """A call of a tool for thinking is only more wording."""
    if entry is None or entry.action is None or Act(entry.number, entry.action).kind == "note":
        return None
    return _content(entry), entry.failed


# A trial and its expected actions.

Match = Literal["same", "wrong-arguments", "missing", "unexpected"]


@dataclass(frozen=True, slots=True)
class ExpectedRow:
    """An expected action with the call that is most like it, or either of the two alone."""

    expected: ToolUse | None
    entry: Entry | None
    arguments: Sequence[ArgumentDifference] = ()

    @property
    def match(self) -> Match:
        if self.entry is None:
            return "missing"
        return "unexpected" if self.expected is None else "wrong-arguments" if self.arguments else "same"

    @property
    def action(self) -> ToolUse:
        action = self.expected or (self.entry.action if self.entry else None)
        assert action is not None
        return action

    @property
    def tool(self) -> str:
        return self.action.name

    @property
    def minor(self) -> bool:
        """Whether the difference is unlikely to change any data, as with a look-up or a hand-over."""
        slight = bool(self.arguments) and all(argument.minor for argument in self.arguments)
        return slight or Act(0, self.action).kind != "change"


@dataclass(frozen=True, slots=True)
class Difference:
    """The first way in which a trial's calls differ from those that its task expects."""

    kind: Match
    tool: str
    #: The entry's number. None for a call that is missing.
    at: int | None
    arguments: Sequence[ArgumentDifference]
    #: As in `ExpectedRow`. It is true only if the trial has no other difference, and is then no cause.
    minor: bool

    @property
    def label(self) -> Message:
        """Says what differs without the values, so that it is the same for trials that erred alike."""
        if self.kind == "missing":
            return Message("never called {tool}", tool=self.tool)
        if self.kind == "unexpected":
            return Message("called {tool}, which the task does not expect", tool=self.tool)
        names = dict.fromkeys(re.split(r"[.\[]", each.path)[0] for each in self.arguments)
        if "" in names:
            return Message("called {tool} with wrong arguments", tool=self.tool)
        return Message("called {tool} with a wrong {names}", tool=self.tool, names=", ".join(sorted(names)))

    @property
    def detail(self) -> str:
        """Says what differs, with the values of the first few arguments."""
        if not self.arguments:
            return self.label
        values = [
            Message(
                "{path} is {actual}, expected {expected}",
                path=each.path or Message("the argument"),
                actual=shown_value(each.actual, each.expected),
                expected=shown_value(each.expected, each.actual),
            )
            for each in self.arguments[:3]
        ]
        more = ["…"] if self.arguments[3:] else []
        return Message("{tool}: {values}", tool=self.tool, values=joined([*values, *more], "; "))

    def to_dict(self) -> dict[str, Any]:
        arguments = [
            {"path": each.path, "expected": each.expected, "actual": each.actual} for each in self.arguments
        ]
        return {
            "kind": self.kind,
            "tool": self.tool,
            "at": self.at,
            "arguments": arguments,
            "minor": self.minor,
        }


def shown_value(value: Any, other: Any = None) -> str:
    """The value as short JSON. A long one starts near where it differs from `other`."""
    if value is None:
        return Message("absent")
    text, beside = (json.dumps(plain(each), ensure_ascii=False) for each in (value, other))
    start = _common_start(text, beside) - _LEAD
    skips = start > 0 and max(len(text), len(beside)) > _SHOWN and text != beside
    return shorten("…" + text[start:] if skips else text, _SHOWN)


def against_expected(trial: Trial, entries: Sequence[Entry]) -> list[ExpectedRow]:
    """Each expected action in its order, and then the other calls that may have changed something.

    The order of the calls is not compared, since these benchmarks grade the state that the calls leave. The
    list is empty if the task states no actions, or if the trial's own were not seen.
    """
    if trial.expected_actions is None or not entries or trial.unseen:
        return []
    calls = {entry: entry.action for entry in entries if entry.action}
    candidates = [
        (at, ExpectedRow(expected, entry, argument_differences(expected.arguments, call.arguments)))
        for at, expected in enumerate(trial.expected_actions)
        for entry, call in calls.items()
        if call.name == expected.name
    ]
    rows: dict[int, ExpectedRow] = {}
    for at, row in sorted(candidates, key=lambda candidate: _distance(candidate[1])):
        if at not in rows and row.entry in calls:
            rows[at] = row
            del calls[row.entry]
    others = (ExpectedRow(None, entry) for entry in calls if not entry.failed)
    return [
        *(rows.get(at, ExpectedRow(expected, None)) for at, expected in enumerate(trial.expected_actions)),
        *(row for row in others if not row.minor),
    ]


def _distance(row: ExpectedRow) -> tuple[int, bool, int]:
    wrong = sum(not argument.minor for argument in row.arguments)
    return wrong, bool(row.entry and row.entry.failed), len(row.arguments)


def first_difference(trial: Trial, entries: Sequence[Entry]) -> Difference | None:
    """The earliest call that is wrong or unexpected, or else the first that is missing."""
    rows = [row for row in against_expected(trial, entries) if row.match != "same"]
    if not rows:
        return None
    row = min(rows, key=lambda each: (each.minor, each.entry is None, each.entry.number if each.entry else 0))
    if not row.minor:
        row = replace(row, arguments=[each for each in row.arguments if not each.minor])
    return Difference(row.match, row.tool, row.entry.number if row.entry else None, row.arguments, row.minor)
