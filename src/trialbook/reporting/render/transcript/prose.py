"""Renders the Markdown that users and agents write, so that it can neither act nor lose what it says.

There is no raw HTML, no image and no link but to a web page or a mailbox. Much of this text was not meant as
Markdown, so the rules that would swallow a backslash, an entity, an underscore or an indentation are off.
"""

import functools
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape

from trialbook.reporting.render.transcript.pieces import Deadline, TooSlow, as_html, code_pieces, marked

_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
#: Stars that touch one of these from the outside are a product, a power or a glob, as in `2*3*4`.
_JOINS = re.compile(r"[A-Za-z0-9/\\]")
_CELL_BORDER = re.compile(r"(?<!\\)\|")
_HEADINGS = {"h1": "h5", "h2": "h5", "h3": "h6", "h4": "h6", "h5": "h6"}
_ALIGNED = {"text-align:right": ' class="r"', "text-align:center": ' class="mid"'}


def markdown_html(text: str, words: Sequence[str], deadline: Deadline) -> Markup | None:
    """None if the text has no markup. Raises `TooSlow` at the deadline."""
    tokens = _parser(tables=True).parse(text, {"deadline": deadline})
    if _loses_cells(text, tokens):
        tokens = _parser(tables=False).parse(text, {"deadline": deadline})
    flat = [inner for each in tokens for inner in (_inline(each.children) if each.children else [each])]
    if all(each.type in ("paragraph_open", "paragraph_close", "text", "inline") for each in flat):
        return None
    return Markup("".join(_html(each, words, deadline) for each in flat))


def _loses_cells(text: str, tokens: Sequence[Token]) -> bool:
    """A table drops the cells that its header has no column for, as where a command in it has a pipe."""
    lines, width = text.split("\n"), 0
    for each in tokens:
        width = 0 if each.type == "table_open" else width + (each.type == "th_open")
        if each.type == "tr_open" and each.map and width:
            row = lines[each.map[0]].strip(" \t>").removeprefix("|")
            if any(map(str.strip, _CELL_BORDER.split(row)[width:])):
                return True
    return False


@functools.cache
def _parser(tables: bool) -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", *["table"] * tables])
    parser.disable(["image", "reference", "escape", "entity", "lheading", "newline"])
    parser.validateLink = lambda url: bool(_LINK.match(url))  # type: ignore[method-assign]
    # Some texts take the parser quadratic time. These two rules match nothing, and only watch the clock.
    parser.inline.ruler.before("text", "clock", lambda state, *_: bool(state.env["deadline"].check()))
    parser.block.ruler.before("table", "clock", lambda state, *_: bool(state.env["deadline"].check()))
    return parser


def _inline(tokens: list[Token]) -> Iterator[Token]:
    """The tokens, with emphasis that is probably part of a name or a formula turned back into text."""
    tokens = [each for each in tokens if each.type != "text" or each.content]
    literal: set[int] = set()
    opened: list[int] = []
    for at, each in enumerate(tokens):
        if each.type in ("em_open", "strong_open"):
            opened.append(at)
        elif each.type in ("em_close", "strong_close"):
            start = opened.pop()
            before = tokens[start - 1].content[-1:] if start else ""
            after = tokens[at + 1].content[:1] if at + 1 < len(tokens) else ""
            if "_" in each.markup or _JOINS.match(before) or (each.markup == "*" and _JOINS.match(after)):
                literal |= {start, at}
    # Neighbouring texts are joined, so that a search finds a word such as `__init__`.
    waiting: list[str] = []
    for at, each in enumerate(tokens):
        if at in literal or each.type == "text":
            waiting.append(each.markup if at in literal else each.content)
        else:
            yield from (Token("text", "", 0, content="".join(waiting)), each)
            waiting = []
    yield Token("text", "", 0, content="".join(waiting))


def _html(each: Token, words: Sequence[str], deadline: Deadline) -> str:
    """Tags come from the parser's own rules, and the few attributes are written here."""
    tag = _HEADINGS.get(each.tag, each.tag)
    match each.type:
        case "text" | "inline":
            return marked(each.content, words)
        case "code_inline":
            return f"<code>{marked(each.content, words)}</code>"
        case "fence" | "code_block":
            pieces = [("", code := each.content.removesuffix("\n"))]
            with suppress(TooSlow):
                pieces = code_pieces(code, each.info.strip().partition(" ")[0], deadline)
            return f"<pre>\n{as_html(pieces, words)}</pre>"
        case "link_open":
            address = escape(each.attrs["href"])
            return f'<a href="{address}" title="{address}" rel="noopener noreferrer nofollow">'
        case "list_item_open" if each.info:
            return f'<li value="{int(each.info)}">'
        case "table_open":
            return '<div class="scroll"><table>'
        case "table_close":
            return "</table></div>"
        case "th_open" | "td_open":
            return f"<{tag}{_ALIGNED.get(str(each.attrs.get('style')), '')}>"
    return f"</{tag}>" if each.nesting < 0 else f"<{tag}>"
