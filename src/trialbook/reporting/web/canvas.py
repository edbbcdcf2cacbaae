"""Turns a matplotlib drawing into SVG that takes its colours and font from the page."""

import io
import re
import warnings
from collections.abc import Callable
from typing import Any
from xml.etree import ElementTree

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from trialbook.analysis.figures import Unit
from trialbook.records.text import printable
from trialbook.reporting.language import Language

# Stand-ins, which become the style sheet's variables. So one drawing serves light, dark and print.
INK, SOFT, RULE, BLUE, ORANGE, GREY, PAPER = (f"#00000{at}" for at in range(1, 8))
_VARIABLES = ("ink", "soft", "rule", "blue", "orange", "grey", "paper")
_STAND_IN = re.compile("#00000([1-7])")

#: The width of a chart in pixels, on a desktop and on a phone.
WIDE, NARROW = 880, 350
#: A generous guess at a letter's width, since the reader's browser picks the font.
LETTER = 7.2

_STYLE: dict[str, Any] = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 13,
    "text.color": INK,
    "axes.edgecolor": RULE,
    "axes.labelcolor": SOFT,
    "axes.labelsize": 12,
    "axes.axisbelow": True,
    "grid.color": RULE,
    "grid.linewidth": 1,
    "lines.solid_capstyle": "butt",
    **{f"axes.spines.{side}": False for side in ("left", "right", "top", "bottom")},
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
    **{f"{axis}tick.minor.size": 0 for axis in "xy"},
    **{f"{axis}tick.labelsize": 12 for axis in "xy"},
    **{f"{axis}tick.color": SOFT for axis in "xy"},
}


def draw(
    size: tuple[float, float], margins: tuple[float, float, float, float], paint: Callable[[Axes], None]
) -> str:
    """`margins` are the pixels above, right of, below and left of the axes."""
    (width, height), (top, right, bottom, left) = size, margins
    # From the defaults, whatever the user's own matplotlibrc says.
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # The browser draws the text, and has the glyphs that matplotlib's font lacks.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure = Figure((width / 72, height / 72), dpi=72)
        inside = (width - left - right) / width, (height - top - bottom) / height
        axes = figure.add_axes((left / width, bottom / height, *inside))
        paint(axes)
        for artist in axes.get_children():
            artist.set_clip_on(False)
        out = io.StringIO()
        figure.savefig(out, format="svg", transparent=True)
    return _inline(out.getvalue())


def label(text: str, most: int) -> str:
    """A name on one line. It is cut in the middle, since systems often differ only at the end."""
    text = re.sub("[\ufffe\uffff]", "\ufffd", " ".join(printable(text).split()))
    return text if len(text) <= most else f"{text[: (most - 1) // 2]}…{text[-(most // 2) :]}"


def ticks(axis: Any, say: Language, unit: Unit, most: int) -> None:
    def written(value: float, _: int) -> str:
        if unit == "rate":
            return say.digits(f"{round(100 * value, 6):g}%")
        number = say.digits(f"{value:,.8f}".rstrip("0").rstrip("."))
        number += "0" * (len(f"{value:.8f}".rstrip("0").partition(".")[2]) == 1)
        return say.pick(f"${number}", f"{number} $")

    axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(FuncFormatter(written))
    axis.grid(True)


def _inline(document: str) -> str:
    """Without ids, links and styles of its own, which would clash between the charts of one page."""
    root = ElementTree.fromstring(document)
    shapes = {f"#{each.get('id')}": each for each in root.iter() if each.get("id")}
    for element in root.iter():
        element[:] = [child for child in element if not child.tag.endswith(("}metadata", "}defs"))]
        element.tag = element.tag.rpartition("}")[2]
        element.text, element.tail = element.text if element.tag == "text" else None, None
        given = element.attrib
        if element.tag == "use":
            shape = shapes[given.pop("{http://www.w3.org/1999/xlink}href")]
            element.tag, given["d"] = "path", shape.attrib["d"]
            given["transform"] = f"translate({given.pop('x', 0)} {given.pop('y', 0)})"
        given.pop("id", None)
        if "d" in given:
            given["d"] = re.sub(r"(\.\d\d)\d+", r"\1", " ".join(given["d"].split()))
        if "style" in given:
            style = re.sub(r"font-family:[^;]*;? ?", "", given["style"])
            given["style"] = _STAND_IN.sub(lambda found: f"var(--{_VARIABLES[int(found[1]) - 1]})", style)
    root.attrib = {"viewBox": root.attrib["viewBox"], "aria-hidden": "true"}
    return ElementTree.tostring(root, encoding="unicode")
