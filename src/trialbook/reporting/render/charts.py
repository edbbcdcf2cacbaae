"""Draws a document's plots with matplotlib, as SVG that takes its colours and its font from the page.

Blue and orange stay apart under colour blindness, and the shapes repeat what the colours say.
"""

import io
import math
import re
import warnings
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any
from xml.etree import ElementTree

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator
from matplotlib.transforms import Bbox

from trialbook.analysis.figures import Unit
from trialbook.records.text import printable
from trialbook.reporting import numbers
from trialbook.reporting.document import CurvePlot, IntervalPlot, Point, ScatterPlot, WaterfallPlot
from trialbook.reporting.translation import _, format_number

# These colours are placeholders that become the style sheet's variables, so that one drawing serves light
# mode, dark mode and print.
INK, SOFT, RULE, BLUE, ORANGE, GREY, PAPER = (f"#00000{at}" for at in range(1, 8))
_VARIABLES = ("ink", "soft", "rule", "blue", "orange", "grey", "paper")
_PLACEHOLDER = re.compile("#00000([1-7])")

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

#: Where the highest cost is this many times the lowest, a linear axis would heap the rest in a corner.
_LOG_FROM = 30
#: With more points than this, only those on the Pareto front are named.
_ALL_NAMED = 6


def intervals(plot: IntervalPlot, narrow: bool) -> str:
    entries = plot.entries
    names = [_label(name, 36 if narrow else 50) for name, _, _ in entries]
    # The axis may zoom in on systems that lie close together, because that does not distort dots.
    low = math.floor(10 * min(figure.low or 0 for _, figure, _ in entries)) / 10
    high = math.ceil(10 * max(figure.high or 0 for _, figure, _ in entries)) / 10
    span = (low, high) if len(entries) > 1 and 0 < high - low < 0.55 else (0, 1)

    def paint(axes: Axes) -> None:
        axes.set(xlim=span, ylim=(len(entries) - 0.5, -0.75 if narrow else -0.5), yticks=[])
        _ticks(axes.xaxis, "rate", 5)
        across = axes.get_yaxis_transform()
        for row, (name, (_system, figure, highlighted)) in enumerate(zip(names, entries, strict=True)):
            colour = BLUE if highlighted else GREY
            axes.plot([figure.low or 0, figure.high or 0], [row, row], color=colour, alpha=0.4, linewidth=8)
            axes.plot(figure.value, row, "o", color=colour, markersize=12, mec=PAPER, mew=1.5)
            # On a phone the words stand above the bar. On a wide screen they stand to both sides of it.
            for text, x, weight in ((name, 0, "normal"), (numbers.value(figure), 1, "bold")):
                outward = 1 if x else -1
                axes.annotate(
                    text,
                    (x, row),
                    (10 * outward, 17) if narrow else (14 * outward, 0),
                    across,
                    "offset points",
                    ha="right" if narrow == bool(x) else "left",
                    va="center",
                    weight=weight,
                    bbox={"facecolor": PAPER, "edgecolor": "none", "pad": 1} if narrow else None,
                )

    if narrow:
        return _draw((NARROW, 44 * len(entries) + 40), (2, 18, 24, 12), paint)
    row = 42 if len(entries) < 6 else 30
    return _draw((WIDE, row * len(entries) + 30), (4, 84, 26, 22 + LETTER * max(map(len, names))), paint)


def curves(plot: CurvePlot, width: int) -> str:
    points, last = plot.points, plot.last_k
    points = [points[0], *(point for point in points[1:] if point[0] <= last)]
    ks = [k for k, _, _ in points]

    def paint(axes: Axes) -> None:
        axes.set(xlim=(ks[0], last), ylim=(0, 1), xlabel="k")
        axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
        axes.xaxis.labelpad = 0
        axes.tick_params(pad=7)
        _ticks(axes.yaxis, "rate", 2)
        lines = [each[1] for each in points], [each[2] for each in points]
        close = lines[0][-1].value - lines[1][-1].value < 0.12
        for figures, colour, marker, nudge in zip(lines, (BLUE, ORANGE), "os", (7, -7), strict=True):
            lows, highs = [each.low or 0 for each in figures], [each.high or 0 for each in figures]
            axes.fill_between(ks, lows, highs, color=colour, alpha=0.14, linewidth=0)
            axes.plot(ks, [each.value for each in figures], color=colour, marker=marker, ms=5, linewidth=2)
            end, offset = (ks[-1], figures[-1].value), (8, nudge if close else 0)
            style = {"va": "center", "color": colour, "size": 12, "weight": "bold"}
            axes.annotate(numbers.value(figures[-1]), end, offset, textcoords="offset points", **style)  # type: ignore[arg-type]

    return _draw((width, 0.45 * width + 70), (16, 58, 38, 46), paint)


def waterfall_bars(plot: WaterfallPlot) -> list[tuple[str, float, float, str, str]]:
    """For each bar of the template `waterfall.html`: its name, start, end, figure and mark."""
    steps = [
        (before, after, numbers.change(after - before), "fail" if after < before else "pass")
        for before, after in pairwise(plot.values)
    ]
    first, last = (
        (0.0, value, numbers.percent(value), "void") for value in (plot.values[0], plot.values[-1])
    )
    return [(_label(name, 30), *bar) for name, bar in zip(plot.names, (first, *steps, last), strict=True)]


def scatter(plot: ScatterPlot, narrow: bool) -> str:
    points, scheme, width = plot.points, plot.scheme, NARROW if narrow else WIDE
    cheapest, costliest = (pick(point.cost for point in points) for pick in (min, max))
    lowest, highest = (
        min(each.score.low or 0 for each in points),
        max(each.score.high or 0 for each in points),
    )
    title = _("Cost per task")

    def paint(axes: Axes) -> None:
        logarithmic = costliest > _LOG_FROM * cheapest > 0
        if logarithmic:
            steps = _("each line is ten times the last")
            axes.set(xscale="log", xlim=(cheapest / 2, costliest * 2), xlabel=f"{title} ({steps})")
            axes.minorticks_off()
        else:
            axes.set(xlim=(0, 1.15 * costliest or 1), xlabel=title)
        _ticks(axes.xaxis, "usd", 7 if width == WIDE else 4)
        if logarithmic:
            axes.xaxis.set_major_locator(LogLocator(numticks=12))
        axes.set_ylim(max(lowest - 0.01, 0), min(highest + 0.01, 1))
        _ticks(axes.yaxis, "rate", 6)
        axes.text(0, 1.035, _label(scheme, 40), transform=axes.transAxes, color=SOFT, size=12)
        front = sorted((point.cost, point.score.value) for point in points if point.on_front)
        axes.plot(*zip(*front, strict=True), drawstyle="steps-post", color=BLUE, ls="--", linewidth=1.2)
        for point in points:
            colour, score = BLUE if point.on_front else GREY, point.score
            axes.plot([point.cost] * 2, [score.low or 0, score.high or 0], color=colour, alpha=0.25, lw=4)
            marker = "o" if point.on_front else "s"
            size = 12 if point.on_front else 9
            axes.plot(point.cost, score.value, marker, color=colour, ms=size, mec=PAPER, zorder=3)
            if point.recommended:
                axes.plot(point.cost, score.value, "o", ms=22, mfc="none", mec=ORANGE, mew=2.5, zorder=4)
        _name_points(axes, points, width == WIDE)

    return _draw((width, 420 if width == WIDE else 340), (26, 16, 44, 52), paint)


def _name_points(axes: Axes, points: Sequence[Point], in_full: bool) -> None:
    """Puts each name on the first free side of its point, starting with the points that matter most."""
    places = {point: axes.transData.transform((point.cost, point.score.value)) for point in points}
    radii = {point: 12 if point.recommended else 6 for point in points}
    taken = [Bbox.from_bounds(x, y, 0, 0).padded(radii[point]) for point, (x, y) in places.items()]
    for point in sorted(points, key=lambda point: (not point.recommended, not point.on_front)):
        x, y = places[point]
        by_name = in_full and (point.on_front or point.recommended or len(points) <= _ALL_NAMED)
        texts = [*([_label(point.system, 40)] if by_name else []), f"#{point.number}"]
        # Nothing lies to the left of the front, and its line leaves to the right.
        sides = [("right", -4 - radii[point], 1.0), ("left", 4 + radii[point], 0.0)][
            :: 1 if point.on_front else -1
        ]
        spots = [
            (text, align, dx, dy, Bbox.from_bounds(x + dx - share * length, y + dy - 7, length, 14))
            for text in texts
            for length in [0.92 * LETTER * len(text) + 6]
            for dy in (0, 14, -14)
            for align, dx, share in (*sides, ("center", 0, 0.5))
        ]
        inside = axes.bbox.padded(10)
        free = (
            spot
            for spot in spots
            if not spot[4].count_overlaps(taken) and inside.x0 + 10 < spot[4].x0 and spot[4].x1 < inside.x1
        )
        if found := next(free, None):
            text, align, dx, dy, box = found
            taken.append(box)
            at, colour = (point.cost, point.score.value), INK if point.on_front else SOFT
            name = axes.annotate(text, at, (dx, dy), "data", "offset points", ha=align, va="center", size=12)
            name.set(color=ORANGE if point.recommended else colour, zorder=5)


def _draw(
    size: tuple[float, float], margins: tuple[float, float, float, float], paint: Callable[[Axes], None]
) -> str:
    """`margins` are the pixels above, right of, below and left of the axes."""
    (width, height), (top, right, bottom, left) = size, margins
    # The style starts from the defaults, whatever the user's own matplotlibrc says.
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


def _label(text: str, most: int) -> str:
    """A name on one line. It is cut in the middle, since systems often differ only at the end."""
    text = re.sub("[\ufffe\uffff]", "\ufffd", " ".join(printable(text).split()))
    return text if len(text) <= most else f"{text[: (most - 1) // 2]}…{text[-(most // 2) :]}"


def _ticks(axis: Any, unit: Unit, most: int) -> None:
    def written(value: float, _position: int) -> str:
        decimals = len(f"{value * (100 if unit == 'rate' else 1):.8f}".rstrip("0").partition(".")[2])
        if unit == "rate":
            return format_number(value, f".{decimals}%")
        return _("${amount}", amount=format_number(value, f",.{2 if decimals == 1 else decimals}f"))

    axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(FuncFormatter(written))
    axis.grid(True)


def _inline(document: str) -> str:
    """The SVG without its own ids, links and styles, which would clash between the charts of one page."""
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
            given["style"] = _PLACEHOLDER.sub(lambda found: f"var(--{_VARIABLES[int(found[1]) - 1]})", style)
    root.attrib = {"viewBox": root.attrib["viewBox"], "aria-hidden": "true"}
    return ElementTree.tostring(root, encoding="unicode")
