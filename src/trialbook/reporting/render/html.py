"""Renders a document as HTML.

`render` fills the templates of whole pages, which are the report and the viewer. `templates/blocks.html`
holds the markup of each block. `fragment` is for a notebook, where our style sheet is not loaded.
"""

import functools
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

import jinja2
from markupsafe import Markup, escape

from trialbook.records.text import printable
from trialbook.reporting import numbers
from trialbook.reporting.document import (
    BasicBlock,
    Block,
    Bullets,
    Cell,
    CurvePlot,
    Heading,
    IntervalPlot,
    Paragraph,
    ScatterPlot,
    Table,
    Verbatim,
    WaterfallPlot,
    simplified,
)
from trialbook.reporting.render.markdown import COMMAND
from trialbook.reporting.translation import _, current_language, ngettext

#: A command, or a flag with its value.
_CODE = re.compile(
    rf"{COMMAND.pattern}|(?<![^ (])(?:score )?--(?:(?:scheme|by) [a-z][a-z0-9^@-]*|[a-z][a-z-]*)"
)


def render(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(values)


def embedded_json(data: Any) -> Markup:
    """JSON for a script element. A `<` is escaped, because one in a name could close that element."""
    return Markup(json.dumps(data, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c"))


def _prose(text: str) -> Markup:
    """The escaped text, with our commands and flags marked up as code."""
    return Markup(_CODE.sub(lambda found: f"<code>{found[1] or found[0]}</code>", escape(printable(text))))


def _printable(value: Any) -> Any:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _svg(plot: IntervalPlot | CurvePlot | WaterfallPlot | ScatterPlot, narrow: bool) -> Markup:
    """The plot as SVG. With `narrow`, it is laid out for a phone or for a quarter of the page."""
    from trialbook.reporting.render import charts

    match plot:
        case IntervalPlot():
            return Markup(charts.intervals(plot, narrow))
        case CurvePlot():
            return Markup(charts.curves(plot, 200 if narrow else 280))
        case ScatterPlot():
            return Markup(charts.scatter(plot, narrow))
        case WaterfallPlot():
            return Markup(render("waterfall.html", bars=charts.waterfall_bars(plot)))


@functools.cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.ChoiceLoader(
            [
                jinja2.PackageLoader(__package__),
                jinja2.PrefixLoader({"viewer": jinja2.PackageLoader("trialbook", "viewer/templates")}),
            ]
        ),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["kind"] = lambda block: type(block).__name__
    templates.filters["prose"] = _prose
    templates.filters["svg"] = _svg
    templates.globals.update(_=_, ngettext=ngettext, numbers=numbers, language=current_language)
    return templates


# The fragment for a notebook.


def fragment(blocks: Iterable[Block]) -> str:
    """Plain HTML that takes its looks from the page or notebook around it."""
    # The two other classes keep a notebook's MathJax from reading a pair of dollar signs as a formula.
    body = "\n".join(map(_block, simplified(blocks)))
    return f'<div class="trialbook tex2jax_ignore mathjax_ignore">\n{body}\n</div>'


def _escaped(text: str) -> str:
    return str(escape(printable(text)))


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
