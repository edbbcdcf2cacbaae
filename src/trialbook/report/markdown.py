"""Renders a document as GitHub-flavoured Markdown."""

import re
from collections.abc import Iterable, Sequence

from trialbook.records.text import printable
from trialbook.report.document import Block, Heading, Paragraph, Table, Verbatim

# Besides markup: `$` opens a formula, and `://` or `www.` makes a link.
_ACTIVE = re.compile(r"[\\`*_\[\]|~#!$]|:(?=//)|(?<=www)\.|^[-+=]|(?<=^\d)[.)](?= )", re.IGNORECASE)
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(map(_block, blocks)) + "\n"


def _escaped(text: str) -> str:
    return _ACTIVE.sub(r"\\\g<0>", " ".join(printable(text).split())).translate(_ENTITIES)


def _block(block: Block) -> str:
    match block:
        case Heading(text):
            return f"### {_escaped(text)}"
        case Paragraph(text):
            return _escaped(text)
        case Verbatim(text):
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
            return f"{fence}\n{printable(text.rstrip())}\n{fence}"
        case Table(header, rows, align):
            rule = "|" + "|".join("---" if side == "l" else "--:" for side in align) + "|"
            return "\n".join([_row(header), rule, *map(_row, rows)])


def _row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(map(_escaped, cells)) + " |"
