"""What every kind of professional task provides, and the CSV that they all read and write."""

import csv
import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from trialbook.starters.dice import Dice

Row = list[str]
#: Text by file name.
Files = Mapping[str, str]
#: This is called once for each rule that is easy to overlook, and says whether the worker follows it.
Minds = Callable[[], bool]


@dataclass(frozen=True, slots=True)
class Kind:
    name: str
    #: The work and its rules, in words.
    brief: str
    inputs: tuple[str, ...]
    output: str
    columns: tuple[str, ...]
    #: The columns that are compared as numbers.
    numbers: tuple[str, ...]
    #: The input files, and the right rows.
    draw: Callable[[Dice], tuple[Files, list[Row]]]
    solve: Callable[[Files, Minds], list[Row]]
    #: Each value of this column earns its own credit. Without one, the task is all or nothing.
    credit_by: str | None = None


def always() -> bool:
    return True


def write_csv(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([columns, *rows])
    return text.getvalue()


def read_csv(text: str) -> list[dict[str, str]]:
    return list(csv.DictReader(io.StringIO(text)))


def money(cents: int) -> str:
    return f"{'-' if cents < 0 else ''}{abs(cents) // 100}.{abs(cents) % 100:02}"


def cents_in(amount: str) -> int:
    """Reads an amount with two decimals, or an empty cell, as cents."""
    return int(amount.replace(".", "") or 0)
