"""Fills the templates of the report and the viewer."""

import functools
import json
import re
from typing import Any

import jinja2
from markupsafe import Markup, escape

from trialbook.records.text import printable
from trialbook.reporting.document import CurvePlot, IntervalPlot, ScatterPlot, WaterfallPlot
from trialbook.reporting.render.markdown import COMMAND

#: A command, or a flag with its value.
_CODE = re.compile(
    rf"{COMMAND.pattern}|(?<![^ (])(?:score )?--(?:(?:scheme|by) [a-z][a-z0-9^@-]*|[a-z][a-z-]*)"
)


def render(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(values)


def embedded(data: Any) -> Markup:
    """JSON for a script element, which a `<` in a name could otherwise close."""
    return Markup(json.dumps(data, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c"))


def _prose(text: str) -> Markup:
    return Markup(_CODE.sub(lambda found: f"<code>{found[1] or found[0]}</code>", escape(printable(text))))


def _shown(value: Any) -> Any:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _svg(plot: IntervalPlot | CurvePlot | WaterfallPlot | ScatterPlot, narrow: bool) -> Markup:
    """The drawing is the only markup that the templates do not escape."""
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
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["kind"] = lambda part: type(part).__name__
    templates.filters["prose"] = _prose
    templates.filters["svg"] = _svg
    return templates
