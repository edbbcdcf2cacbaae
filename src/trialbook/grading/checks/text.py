"""Checks on the answer, on a file's content, or on a value inside either."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from trialbook.grading.base import CannotGrade, Decision, Outcome
from trialbook.records.errors import TrialbookError
from trialbook.records.plain import as_text
from trialbook.suite.json_paths import MISSING, follow
from trialbook.tables.encoding import decode

Test = Callable[[Any], Decision]

_FENCED = re.compile(r"```(?:json)?\s*(.*?)```", re.DOTALL | re.IGNORECASE)


class _Absent(Exception):
    """There is nothing to check. That meets no criterion, a negated one included."""


@dataclass(frozen=True, slots=True)
class ValueCheck:
    test: Test
    file: str | None = None
    json_path: str | None = None

    async def decide(self, outcome: Outcome) -> Decision:
        try:
            value: Any = outcome.answer if self.file is None else _content(self.file, outcome)
            if self.json_path is not None:
                value = follow(self.json_path, _parsed(value, self.file or "the answer"))
        except _Absent as absent:
            return Decision(False, str(absent))
        if value is MISSING:
            return Decision(False, f"there is nothing at {self.json_path}")
        return self.test(value)


@dataclass(frozen=True, slots=True)
class TextTest:
    """`equals`, `contains`, `matches` and their negations."""

    check: str
    wanted: Any
    ignore_case: bool = False
    #: The value comes out of JSON, so its type counts.
    typed: bool = False

    def __call__(self, value: Any) -> Decision:
        kind = self.check.removeprefix("not_")
        holds = self._holds(kind, value)
        if holds == (kind == self.check):
            return Decision(True)
        verb = {"equals": "equal", "contains": "contain", "matches": "match"}[kind]
        wanted = f"/{self.wanted}/" if kind == "matches" else json.dumps(self.wanted, ensure_ascii=False)
        # Whole, because keys are taken out before it is cut short.
        found = json.dumps(value, ensure_ascii=False)
        return Decision(False, f"must {'not ' if holds else ''}{verb} {wanted}; found {found}")

    def _holds(self, kind: str, value: Any) -> bool:
        if kind == "equals" and self.typed and not (isinstance(value, str) and isinstance(self.wanted, str)):
            return same_json(value, self.wanted)
        text, wanted = _lines(value), _lines(self.wanted)
        if kind == "matches":
            return re.search(wanted, text.strip(), re.IGNORECASE if self.ignore_case else 0) is not None
        if self.ignore_case:
            text, wanted = text.casefold(), wanted.casefold()
        return wanted in text if kind == "contains" else wanted.strip() == text.strip()


def same_json(one: Any, other: Any) -> bool:
    """As JSON sees it: 1 equals 1.0, and neither equals true or "1"."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same_json(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same_json, one, other))
    return isinstance(one, bool) == isinstance(other, bool) and bool(one == other)


def _lines(value: Any) -> str:
    return as_text(value).replace("\r\n", "\n")


def _content(name: str, outcome: Outcome) -> str:
    folder = outcome.workdir.resolve()
    path = folder / name
    if not path.is_file():
        raise _Absent(f"there is no file {name}")
    if not path.resolve().is_relative_to(folder):
        raise _Absent(f"{name} is a link to somewhere outside the work folder")
    if path.stat().st_size > outcome.max_bytes:
        raise CannotGrade(f"{name} is over the limit on an agent's output. --max-reply-mib raises it.")
    content = path.read_bytes()
    try:
        return decode(content, name)
    except TrialbookError:
        return content.decode("utf-8", "replace")


def _parsed(text: str, name: str) -> Any:
    fenced = _FENCED.fullmatch(text.strip())
    try:
        return json.loads(fenced[1] if fenced else text, parse_constant=_refuse)
    except (ValueError, RecursionError) as error:
        raise _Absent(f"{name} is not JSON: {error}") from None


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is no JSON value")
