"""What a section of the page is made of. All text is plain, and the templates escape it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from trialbook.analysis.figures import Figure
from trialbook.records.text import shorten
from trialbook.reporting import document
from trialbook.reporting.document import MISSING, Heading, Paragraph
from trialbook.reporting.language import Language
from trialbook.reporting.web.trial_card import TrialCard

#: Characters of a system's, task's or domain's name that are shown.
_NAME = 160
#: More columns of figures than this do not fit on a printed page.
_MOST_COLUMNS = 6


@dataclass(frozen=True, slots=True)
class Cell:
    text: str
    #: Stands small under the text: an interval, or what a column means.
    note: str = ""
    #: A rate to draw as a bar, with its interval.
    bar: Figure | None = None
    #: A rate from 0 to 1 that tints the cell.
    shade: float | None = None


@dataclass(frozen=True, slots=True)
class Sheet:
    """A table. Its first column names the rows."""

    header: Sequence[Cell]
    rows: Sequence[Sequence[Cell]]
    #: As in `document.Table`.
    align: str

    def plain(self) -> document.Table:
        header, *rows = [
            [f"{cell.text} ({cell.note})" if cell.note else cell.text for cell in row]
            for row in (self.header, *self.rows)
        ]
        return document.Table(header, rows, self.align)


@dataclass(frozen=True, slots=True)
class Drawing:
    """SVG from `charts`, which is the only markup that the templates do not escape."""

    svg: str
    #: The same chart, laid out for a phone.
    narrow: str = ""
    title: str = ""


@dataclass(frozen=True, slots=True)
class Chart:
    caption: str
    drawings: Sequence[Drawing]
    #: The figures behind the chart, folded away. Empty where a table of them stands next to it.
    tables: Sequence[Sheet] = ()
    #: A class of the style sheet, and what that mark means.
    legend: Sequence[tuple[str, str]] = ()
    layout: Literal["whole", "thirds", "quarters"] = "whole"


@dataclass(frozen=True, slots=True)
class Strip:
    """One system's trials: for each task, its description and the mark of each trial."""

    system: str
    columns: Sequence[tuple[str, Sequence[str]]]


@dataclass(frozen=True, slots=True)
class Mosaic:
    caption: str
    strips: Sequence[Strip]
    tables: Sequence[Sheet]
    legend: Sequence[tuple[str, str]]


@dataclass(frozen=True, slots=True)
class Switcher:
    label: str
    #: The first is shown until the reader picks another.
    panels: Sequence[tuple[str, Sequence["Part"]]]


@dataclass(frozen=True, slots=True)
class Folded:
    summary: str
    parts: Sequence["Part"]


@dataclass(frozen=True, slots=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True, slots=True)
class Aside:
    """Small print."""

    text: str


@dataclass(frozen=True, slots=True)
class Question:
    question: str
    answer: str
    #: Each one's title, what was found, and what to do about it.
    findings: Sequence[tuple[str, str, str]]


Part = (
    Heading | Paragraph | Aside | Bullets | Sheet | Chart | Mosaic | Switcher | Folded | Question | TrialCard
)


@dataclass(frozen=True, slots=True)
class Section:
    id: str
    title: str
    parts: Sequence[Part]


def named(name: str) -> str:
    return shorten(name, _NAME)


def figure_cell(say: Language, figure: Figure | None, shaded: bool = False) -> Cell:
    if figure is None:
        return Cell(MISSING)
    shade = figure.value if shaded and figure.unit == "rate" else None
    return Cell(say.value(figure), "" if figure.low is None else say.interval(figure), shade=shade)


def sheet(
    header: Sequence[Cell | str], rows: Iterable[Sequence[Cell | str]], text: Sequence[int] = (0,)
) -> Sheet:
    """A table whose columns hold figures, but for those in `text`. Empty columns are dropped."""
    head, *body = [[Cell(cell) if isinstance(cell, str) else cell for cell in row] for row in (header, *rows)]
    kept = [
        at
        for at in range(len(head))
        if at == 0 or any(row[at].bar or row[at].text not in ("", MISSING) for row in body)
    ]
    return Sheet(
        [head[at] for at in kept],
        [[row[at] for at in kept] for row in body],
        "".join("l" if at in text else "r" for at in kept),
    )


def matrix(
    corner: str, rows: Sequence[Cell], columns: Sequence[Cell], cell: Callable[[int, int], Cell]
) -> list[Sheet]:
    """`cell(row, column)` for every pair, cut into tables that fit a page."""
    parts = -(-len(columns) // _MOST_COLUMNS)
    cuts = [range(len(columns) * at // parts, len(columns) * (at + 1) // parts) for at in range(parts)]
    sheets = (
        sheet(
            [corner, *(columns[at] for at in cut)],
            [[name, *(cell(row, at) for at in cut)] for row, name in enumerate(rows)],
        )
        for cut in cuts
    )
    return [each for each in sheets if len(each.header) > 1]
