"""The blocks that every page is made of. The terminal, Markdown and HTML each render all of them.

All text here is plain and already in the page's language. It may come from users and agents, so each
renderer escapes it. Only an HTML page can draw, fold and switch. The other renderers call `simplified`, which
turns each block into the five basic ones.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, assert_never

from trialbook.analysis.figures import Figure
from trialbook.records.text import shorten

#: Stands in a cell whose figure the data cannot support.
MISSING = "–"
#: How many characters of a system's, task's or domain's name a report shows.
_LONGEST_NAME = 160
#: More columns of figures than this do not fit on a printed page.
_MOST_COLUMNS = 6


# The basic blocks.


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
    #: Whether a line that is too long for a terminal goes on after its own indentation and `> `.
    hanging: bool = False


@dataclass(frozen=True, slots=True)
class Bullets:
    items: Sequence[str]
    #: Opening words in bold. There are either none, or as many as there are items.
    leads: Sequence[str] = ()

    def with_leads(self) -> Iterator[tuple[str, str]]:
        return zip(self.leads or [""] * len(self.items), self.items, strict=True)


@dataclass(frozen=True, slots=True)
class Cell:
    text: str
    #: An interval, or what a column means. An HTML page sets it small, and plain text puts it in brackets.
    note: str = ""
    #: A rate that an HTML page draws as a bar, with its interval.
    bar: Figure | None = None
    #: A rate from 0 to 1 by which an HTML page tints the cell.
    shade: float | None = None

    def __str__(self) -> str:
        return f"{self.text} ({self.note})" if self.note else self.text


@dataclass(frozen=True, slots=True)
class Table:
    """Its first column names the rows. `table` and `matrix` build one."""

    header: Sequence[Cell]
    rows: Sequence[Sequence[Cell]]
    #: One letter for each column: `l` for text, which may wrap, and `r` for a figure, which never does.
    align: str

    def columns(self, kept: Sequence[int]) -> "Table":
        return Table(
            [self.header[at] for at in kept],
            [[row[at] for at in kept] for row in self.rows],
            "".join(self.align[at] for at in kept),
        )


BasicBlock = Heading | Paragraph | Verbatim | Bullets | Table


# Charts are data. Only the HTML renderer draws them, so nothing else imports matplotlib.


@dataclass(frozen=True, slots=True)
class IntervalPlot:
    """A dot for each figure, on a bar as long as its interval."""

    #: A system's name, its figure, and whether to highlight it.
    entries: Sequence[tuple[str, Figure, bool]]


@dataclass(frozen=True, slots=True)
class CurvePlot:
    """One system's pass@k and pass^k against k, each in the band of its interval."""

    title: str
    #: Each k, with pass@k and pass^k.
    points: Sequence[tuple[int, Figure, Figure]]
    #: Where the axis ends.
    last_k: int


@dataclass(frozen=True, slots=True)
class WaterfallPlot:
    """The steps from a first rate to a last one."""

    title: str
    #: The names of the start, of each step, and of the end.
    names: Sequence[str]
    #: The rate at the start and after each step.
    values: Sequence[float]


@dataclass(frozen=True, slots=True)
class Point:
    #: Its row in the table. The chart shows the number where it has no room for the name.
    number: int
    system: str
    cost: float
    score: Figure
    on_front: bool
    recommended: bool


@dataclass(frozen=True, slots=True)
class ScatterPlot:
    """Cost against score, with a line along the Pareto front."""

    points: Sequence[Point]
    #: The title of the score's axis.
    scheme: str


@dataclass(frozen=True, slots=True)
class StripPlot:
    """One system's trials, as a column of squares for each task."""

    title: str
    #: For each task, its description and the mark of each trial.
    columns: Sequence[tuple[str, Sequence[str]]]


Plot = IntervalPlot | CurvePlot | WaterfallPlot | ScatterPlot | StripPlot


@dataclass(frozen=True, slots=True)
class Chart:
    caption: str
    plots: Sequence[Plot]
    #: The figures behind the chart. An HTML page folds them away, and the other renderers show only them.
    #: Leave them out where a table of the same figures stands next to the chart.
    tables: Sequence[Table] = ()
    #: A class of the style sheet, and what that mark means.
    legend: Sequence[tuple[str, str]] = ()
    #: How much of the page's width each plot takes.
    layout: Literal["whole", "thirds", "quarters", "strips"] = "whole"


# Blocks that an HTML page lays out in a way of their own.


@dataclass(frozen=True, slots=True)
class Aside:
    """A paragraph in small print."""

    text: str


@dataclass(frozen=True, slots=True)
class Folded:
    """Blocks that an HTML page hides until the reader opens them."""

    summary: str
    blocks: Sequence["Block"]


@dataclass(frozen=True, slots=True)
class Switcher:
    """Named panels, of which an HTML page shows one at a time, starting with the first."""

    label: str
    panels: Sequence[tuple[str, Sequence["Block"]]]


@dataclass(frozen=True, slots=True)
class Question:
    question: str
    answer: str
    #: For each finding, its title, what was found, and what to do about it.
    findings: Sequence[tuple[str, str, str]]
    #: The id of each finding, for links to it.
    anchors: Sequence[str] = ()


@dataclass(frozen=True, slots=True)
class Card:
    title: str
    figure: str
    text: str
    warns: bool = False
    #: The words of each link, and the id in the page that it leads to. Only an HTML page shows them.
    links: Sequence[tuple[str, str]] = ()


@dataclass(frozen=True, slots=True)
class Cards:
    """Key figures, which an HTML page sets side by side."""

    cards: Sequence[Card]


@dataclass(frozen=True, slots=True)
class FoldedTrial:
    """One trial, which the report folds away behind its task and its outcome."""

    task: str
    subtitle: str
    #: `pass`, `fail` or `void`, which are classes of the style sheet.
    mark: str
    outcome: str
    cause: str
    facts: Sequence[str]
    #: The transcript view, which only an HTML page shows.
    html: str
    #: The command that prints the whole trial, if there is one.
    command: str = ""


RichBlock = FoldedTrial | Aside | Chart | Folded | Switcher | Question | Cards
Block = BasicBlock | RichBlock


@dataclass(frozen=True, slots=True)
class Section:
    """A part of the report, with an entry in its table of contents."""

    id: str
    title: str
    blocks: Sequence[Block]


def table(
    header: Sequence[Cell | str], rows: Iterable[Sequence[Cell | str]], text: Sequence[int] = (0,)
) -> Table:
    """A table whose columns hold figures, except those listed in `text`. Empty columns are dropped."""
    head, *body = [[Cell(cell) if isinstance(cell, str) else cell for cell in row] for row in (header, *rows)]
    whole = Table(head, body, "".join("l" if at in text else "r" for at in range(len(head))))
    filled = (
        at
        for at in range(1, len(head))
        if any(row[at].bar or row[at].text not in ("", MISSING) for row in body)
    )
    return whole.columns([0, *filled])


def side_by_side(wide: Table, most: int) -> list[Table]:
    """Cuts a table into tables of at most `most` columns after the first, which each of them repeats."""
    count = len(wide.header) - 1
    parts = -(-count // most)
    cuts = [1 + -(-count * part // parts) for part in range(parts + 1)] if parts else []
    return [wide.columns([0, *range(start, end)]) for start, end in pairwise(cuts)]


def matrix(
    corner: str, rows: Sequence[Cell], columns: Sequence[Cell], cell: Callable[[int, int], Cell]
) -> list[Table]:
    """`cell(row, column)` for every pair, cut into tables that fit a printed page."""
    body = [[name, *(cell(row, at) for at in range(len(columns)))] for row, name in enumerate(rows)]
    return side_by_side(table([corner, *columns], body), _MOST_COLUMNS)


def named(name: str) -> str:
    """A user's name for something, cut to a length that a page can hold."""
    return shorten(name, _LONGEST_NAME)


def simplified(blocks: Iterable[Block]) -> Iterator[BasicBlock]:
    """The same content in basic blocks, for a renderer that cannot draw, fold or switch."""
    for block in blocks:
        if isinstance(block, Table):
            bars = {at for row in block.rows for at, cell in enumerate(row) if cell.bar}
            yield block.columns([at for at in range(len(block.header)) if at not in bars])
        elif isinstance(block, BasicBlock):
            yield block
        else:
            yield from simplified(_fallback(block))


def _fallback(block: RichBlock) -> Sequence[Block]:
    match block:
        case Aside(text):
            return [Paragraph(text)]
        case Chart():
            return block.tables
        case Folded(summary, inner):
            return [Heading(summary), *inner]
        case Switcher(label, panels):
            return [each for name, inner in panels for each in (Heading(f"{label}: {name}"), *inner)]
        case Question(question, answer, findings):
            return [Heading(question), Paragraph(answer), *([finding_list(findings)] if findings else [])]
        case Cards(cards):
            return [
                Bullets([card.text for card in cards], [f"{card.title}: {card.figure}." for card in cards])
            ]
        case FoldedTrial():
            return [
                Heading(f"{block.task} ({block.subtitle})"),
                Paragraph(", ".join([block.outcome, *block.facts])),
            ]
    assert_never(block)


def finding_list(findings: Sequence[tuple[str, str, str]]) -> Bullets:
    """The findings of one or more `Question`s as a list."""
    return Bullets(
        [f"{found} {advice}" for _, found, advice in findings], [f"{title}." for title, _, _ in findings]
    )
