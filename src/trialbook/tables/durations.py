"""Parses a column of times that people typed, such as `90`, `1,5 h`, `1h30` or `1:30:00`, into minutes."""

import re
from collections.abc import Collection
from datetime import timedelta

from pydantic import TypeAdapter, ValidationError

from trialbook.records.text import shorten
from trialbook.tables.cells import Mark, decimal_mark, parse_number, plain_cell, reads_two_ways

_SECONDS_IN = {
    r"ms|msecs?|millis(ec(ond)?s?)?": 0.001,
    r"s|secs?|seconds?|sek|sekunden?": 1,
    r"m|mins?|minutes?|minuten": 60,
    r"h|hrs?|hours?|std|stunden?": 3600,
}
#: A person's day may have 8 hours or 24.
_OF_UNKNOWN_LENGTH = re.compile(r"d|(work)?days?|tage?|weeks?|wochen?|months?|monate?|years?|jahre?")
_PART = re.compile(r"\s*([-+]?[\d.,][\d.,'’ ]*+(?:e[-+]?\d+)?)\s*([a-z]*+)\.?")
#: ISO 8601, and what spreadsheets and data frames make of a duration.
_STANDARD = re.compile(r"p[\dt].*|(\d+ days?,? )?\d+:\d\d:\d\d(\.\d+)?")
_LONGEST = 60
_TIMEDELTA = TypeAdapter(timedelta)


def unit_of(column: str) -> float:
    """The seconds that a 1 in this column stands for. A name without a unit means minutes."""
    *others, last = column.split("_")
    # Inside a name, a single letter is rarely a unit, and `std` is a standard deviation.
    words = [*(word for word in others if len(word) > 1 and word != "std"), last]
    if len(units := {unit for word in words if (unit := _unit(word))}) > 1:
        raise ValueError("its name has more than one unit")
    return units.pop() if units else 60


def minutes_in(cells: Collection[str], unit: float) -> dict[str, float | ValueError]:
    """Each cell's time, or why it has none. `unit` is the seconds in a bare number's 1."""
    texts = {cell: plain_cell(cell) for cell in cells}
    numbers = {number.strip() for text in texts.values() for number, _ in _PART.findall(text[:_LONGEST])}
    marks = {mark for number in numbers if (mark := decimal_mark(number))}
    # Where no number is whole, 1.250 is one of many with three decimals. Beside 30, it may be a thousand.
    if not marks and all("." in number for number in numbers):
        marks = {"."}
    mark = marks.pop() if len(marks) == 1 else None
    found: dict[str, float | ValueError] = {}
    for cell, text in texts.items():
        try:
            found[cell] = _seconds(text, mark, unit) / 60
        except ValueError as error:
            found[cell] = error
    return found


def _seconds(text: str, mark: Mark | None, unit: float) -> float:
    unreadable = ValueError(f"'{shorten(text, 40)}' is not a time")
    if _STANDARD.fullmatch(text):
        try:
            standard = text.upper() if text[0] == "p" else re.sub(r"\b(\d):(?=\d\d:)", r"0\1:", text)
            return _TIMEDELTA.validate_python(standard).total_seconds()
        except ValidationError:
            raise unreadable from None
    if re.fullmatch(r"\d+:\d\d", text):
        raise ValueError(f"'{text}' could be hours and minutes, or minutes and seconds")
    if not text or len(text) > _LONGEST or _PART.sub("", text):
        raise unreadable
    total, larger = 0.0, None
    for number, word in _PART.findall(text):
        if mark is None and reads_two_ways(number):
            raise ValueError(f"the mark in '{text}' could be a decimal one, or stand between thousands")
        # In 1h30, the bare number has the next smaller unit.
        size = _unit(word) if word else unit if larger is None else larger / 60
        follows = r"\d[\d.,]* *" if word else r"[0-5]\d"
        if size is None or (larger and (size >= larger or not re.fullmatch(follows, number))):
            raise unreadable
        total, larger = total + parse_number(number, mark) * size, size
    return total


def _unit(word: str) -> float | None:
    if _OF_UNKNOWN_LENGTH.fullmatch(word):
        raise ValueError(f"'{word}' does not say how many hours of work that is")
    return next((size for names, size in _SECONDS_IN.items() if re.fullmatch(names, word)), None)
