"""Renders a document as GitHub-flavoured Markdown."""

import re
from collections.abc import Iterable, Sequence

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

#: A command of ours inside a sentence. It is the only markup that a sentence can hold.
COMMAND = re.compile(r"`(trialbook [A-Za-z -]*[A-Za-z])`")

# Besides the usual markup, GitHub opens a formula at `$` and makes a link at `://` or `www.`.
_ACTIVE = re.compile(r"[\\`*_\[\]|~#!$]|:(?=//)|(?<=www)\.|^[-+=]", re.IGNORECASE)
_LIST_NUMBER = re.compile(r"^(\d+)([.)](?: |$))")
# GitHub notifies whoever `@name` names, even behind a backslash. A word joiner, which has no width, stops it.
_MENTION = re.compile(r"(?<![A-Za-z0-9])@(?=[A-Za-z0-9])")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(map(_block, simplified(blocks))) + "\n"


def _escaped(text: str) -> str:
    pieces = COMMAND.split(re.sub("[^\\S\u00a0]+", " ", printable(text)).strip())
    return "".join(f"`{piece}`" if at % 2 else _inert(piece) for at, piece in enumerate(pieces))


def _inert(text: str) -> str:
    text = _LIST_NUMBER.sub(r"\1\\\2", _ACTIVE.sub(r"\\\g<0>", text))
    return _MENTION.sub("@\u2060", text).translate(_ENTITIES)


def _block(block: BasicBlock) -> str:
    match block:
        case Heading(text):
            return f"### {_escaped(text)}"
        case Paragraph(text):
            return _escaped(text)
        case Verbatim(text):
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
            return f"{fence}\n{printable(text.rstrip())}\n{fence}"
        case Bullets():
            items = block.with_leads()
            return "\n".join(f"- {lead and f'**{_escaped(lead)}** '}{_escaped(text)}" for lead, text in items)
        case Table(header, rows, align):
            rule = "|" + "|".join("---" if side == "l" else "--:" for side in align) + "|"
            return "\n".join([_row(header), rule, *map(_row, rows)])


def _row(cells: Sequence[Cell]) -> str:
    return "| " + " | ".join(_escaped(str(cell)) for cell in cells) + " |"
