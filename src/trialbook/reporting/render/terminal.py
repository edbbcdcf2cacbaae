"""Renders a document for the terminal."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich import box
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderableType
from rich.padding import Padding
from rich.segment import Segment
from rich.table import Column
from rich.table import Table as Grid
from rich.text import Text

from trialbook.records.text import printable
from trialbook.reporting.document import (
    BasicBlock,
    Block,
    Bullets,
    Cell,
    Heading,
    Paragraph,
    Table,
    Verbatim,
    side_by_side,
    simplified,
)

#: Longer lines of prose are hard to read, however wide the terminal is.
_PROSE_WIDTH = 100
#: A column of text may wrap down to this width before its table is cut into parts.
_NARROWEST_TEXT = 20
_GAP = 2
_RULE_UNDER_HEADER = box.Box("    \n    \n ── \n    \n    \n    \n    \n    \n")


@dataclass(frozen=True, slots=True)
class Terminal:
    """A document that rich can print."""

    blocks: Sequence[Block]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Segment]:
        blocks = [part for block in simplified(self.blocks) for part in _fitted(block, options.max_width)]
        for at, block in enumerate(blocks):
            if at and not isinstance(blocks[at - 1], Heading):
                yield Segment.line()
            width = (
                min(options.max_width, _PROSE_WIDTH)
                if isinstance(block, Paragraph | Bullets)
                else options.max_width
            )
            for line in console.render_lines(
                _renderable(block, width), options.update_width(width), pad=False
            ):
                yield from _without_trailing_space(line)
                yield Segment.line()


def plain_text(blocks: Sequence[Block]) -> str:
    out = io.StringIO()
    Console(file=out, width=_PROSE_WIDTH, color_system=None, force_jupyter=False).print(Terminal(blocks))
    return out.getvalue().rstrip("\n")


def _fitted(block: BasicBlock, width: int) -> list[BasicBlock]:
    """The block with each cell on one line, and a table that cannot fit cut into ones that do."""
    if not isinstance(block, Table):
        return [block]
    header, *rows = [[Cell(_one_line(str(cell))) for cell in row] for row in (block.header, *block.rows)]
    whole = Table(header, rows, block.align)
    parts = [whole]
    for most in range(len(header) - 2, 0, -1):
        if all(_span(_widths(part, width)) <= width for part in parts):
            break
        parts = side_by_side(whole, most)
    return [*parts]


def _span(widths: list[int]) -> int:
    return sum(widths) + _GAP * (len(widths) - 1)


def _renderable(block: BasicBlock, width: int) -> RenderableType:
    match block:
        case Heading(text):
            return Text(_one_line(text), style="bold")
        case Paragraph(text):
            return Text(_one_line(text))
        case Verbatim(text, hanging=True):
            return _Hanging(printable(text.rstrip()))
        case Verbatim(text):
            return Padding(Text(printable(text.rstrip()), overflow="fold"), (0, 0, 0, 2), expand=False)
        case Bullets():
            items = Grid.grid(Column(width=2), Column(overflow="fold"))
            for lead, text in block.with_leads():
                items.add_row("-", Text.assemble((lead and f"{_one_line(lead)} ", "bold"), _one_line(text)))
            return items
        case Table():
            return _grid(block, width)


@dataclass(frozen=True, slots=True)
class _Hanging:
    text: str

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        for line in self.text.split("\n"):
            rest = line.lstrip(" ").removeprefix("> ").lstrip(" ")
            margin = "  " + line[: min(len(line) - len(rest), options.max_width // 2)]
            for part in Text(rest).wrap(console, max(options.max_width - len(margin), 1), overflow="fold"):
                yield Text(margin) + part


def _one_line(text: str) -> str:
    """Spells out line breaks, so that a name which holds one cannot look like a row of its own."""
    return printable(text).replace("\n", "\\n").replace("\t", " ")


def _grid(table: Table, width: int) -> Grid:
    grid = Grid(box=_RULE_UNDER_HEADER, show_edge=False, pad_edge=False, padding=(0, 0, 0, _GAP - 1))
    for title, side, room in zip(table.header, table.align, _widths(table, width), strict=True):
        grid.add_column(
            Text(title.text), justify="left" if side == "l" else "right", overflow="fold", width=room
        )
    for row in table.rows:
        grid.add_row(*(Text(cell.text) for cell in row))
    return grid


def _widths(table: Table, width: int) -> list[int]:
    """Each column's width. If room is short, headers wrap first, then the widest text, and never a figure."""
    header, rows, align = [title.text for title in table.header], table.rows, table.align
    cells = [max((cell_len(row[at].text) for row in rows), default=1) for at in range(len(header))]
    widths = [max(cell, cell_len(title), 1) for cell, title in zip(cells, header, strict=True)]
    words = [min(max(map(cell_len, title.split()), default=1), 16) for title in header]
    tight = [max(cell, word) for cell, word in zip(cells, words, strict=True)]
    folded = [_NARROWEST_TEXT if side == "l" else least for side, least in zip(align, tight, strict=True)]
    excess = _span(widths) - width
    for least in (tight, folded):
        while excess > 0 and (loose := [at for at in range(len(widths)) if widths[at] > least[at]]):
            widths[max(loose, key=widths.__getitem__)] -= 1
            excess -= 1
    return widths


def _without_trailing_space(line: list[Segment]) -> list[Segment]:
    while line and not line[-1].text.strip():
        line.pop()
    return [*line[:-1], line[-1]._replace(text=line[-1].text.rstrip())] if line else line
