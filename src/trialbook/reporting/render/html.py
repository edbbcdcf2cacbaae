"""Renders a document as an HTML fragment, which takes its looks from the page or notebook around it."""

from collections.abc import Iterable, Sequence
from html import escape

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
    simplified,
)


def html(blocks: Iterable[Block]) -> str:
    # The two other classes keep a notebook's MathJax from reading a pair of dollar signs as a formula.
    body = "\n".join(map(_block, simplified(blocks)))
    return f'<div class="trialbook tex2jax_ignore mathjax_ignore">\n{body}\n</div>'


def _escaped(text: str) -> str:
    return escape(printable(text))


def _block(block: BasicBlock) -> str:
    match block:
        case Heading(text):
            return f"<h4>{_escaped(text)}</h4>"
        case Paragraph(text):
            return f"<p>{_escaped(text)}</p>"
        case Verbatim(text):
            return f"<pre>{_escaped(text)}</pre>"
        case Bullets():
            items = (
                f"{lead and f'<b>{_escaped(lead)}</b> '}{_escaped(text)}" for lead, text in block.with_leads()
            )
            return f"<ul>{''.join(f'<li>{item}</li>' for item in items)}</ul>"
        case Table(header, rows, align):
            body = "\n".join(_row("td", row, align) for row in rows)
            return f"<table>\n<thead>{_row('th', header, align)}</thead>\n<tbody>\n{body}\n</tbody>\n</table>"


def _row(tag: str, cells: Sequence[Cell], align: str) -> str:
    sides = ("left" if side == "l" else "right" for side in align)
    tagged = (
        f'<{tag} style="text-align:{side}">{_escaped(str(cell))}</{tag}>'
        for cell, side in zip(cells, sides, strict=True)
    )
    return f"<tr>{''.join(tagged)}</tr>"
