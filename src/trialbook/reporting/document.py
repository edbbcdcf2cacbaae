"""What a result shows, in a form that the terminal, Markdown and HTML each render.

All text here is plain. It may come from users and agents, so each renderer escapes it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise


@dataclass(frozen=True, slots=True)
class Heading:
    text: str


@dataclass(frozen=True, slots=True)
class Paragraph:
    text: str


@dataclass(frozen=True, slots=True)
class Verbatim:
    """Text whose line breaks and spaces matter, such as an answer or a traceback."""

    text: str


@dataclass(frozen=True, slots=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    #: One letter a column: `l` for text, which may fold, and `r` for a figure, which never does.
    align: str


Block = Heading | Paragraph | Verbatim | Table

#: Stands in a cell whose figure the data cannot support.
MISSING = "–"


def table(header: Sequence[str], rows: Iterable[Sequence[str]], text: Sequence[int] = (0,)) -> Table:
    """A table whose columns hold figures, but for those in `text`. Empty columns are dropped."""
    body = list(rows)
    kept = [at for at in range(len(header)) if at == 0 or any(row[at] not in ("", MISSING) for row in body)]
    return Table(
        [header[at] for at in kept],
        [[row[at] for at in kept] for row in body],
        "".join("l" if at in text else "r" for at in kept),
    )


def side_by_side(wide: Table, most: int) -> list[Table]:
    """The table cut into tables of at most `most` columns after the first, which each of them repeats."""
    count = len(wide.header) - 1
    parts = -(-count // most)
    cuts = [1 + -(-count * part // parts) for part in range(parts + 1)] if parts else []
    return [
        Table(
            [wide.header[0], *wide.header[start:end]],
            [[row[0], *row[start:end]] for row in wide.rows],
            wide.align[0] + wide.align[start:end],
        )
        for start, end in pairwise(cuts)
    ]
