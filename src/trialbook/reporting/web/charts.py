"""The report's charts. Blue and orange stay apart under colour blindness, and shapes repeat what they say."""

import math
from collections.abc import Sequence
from itertools import pairwise

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from trialbook.analysis.figures import Figure
from trialbook.reporting.language import Language
from trialbook.reporting.web.canvas import (
    BLUE,
    GREY,
    LETTER,
    NARROW,
    ORANGE,
    PAPER,
    WIDE,
    draw,
    label,
    ticks,
)
from trialbook.reporting.web.parts import Drawing
from trialbook.reporting.web.rendering import render

#: A system, its figure, and whether to draw the eye to it.
Entry = tuple[str, Figure, bool]


def intervals(say: Language, entries: Sequence[Entry]) -> Drawing:
    """A dot for each figure, on a bar as long as its interval."""
    return Drawing(_intervals(say, entries, narrow=False), _intervals(say, entries, narrow=True))


def _intervals(say: Language, entries: Sequence[Entry], narrow: bool) -> str:
    names = [label(name, 36 if narrow else 50) for name, _, _ in entries]
    # Dots have no length to distort, so the axis may close in on systems that lie close together.
    low = math.floor(10 * min(figure.low or 0 for _, figure, _ in entries)) / 10
    high = math.ceil(10 * max(figure.high or 0 for _, figure, _ in entries)) / 10
    span = (low, high) if len(entries) > 1 and 0 < high - low < 0.55 else (0, 1)

    def paint(axes: Axes) -> None:
        axes.set(xlim=span, ylim=(len(entries) - 0.5, -0.75 if narrow else -0.5), yticks=[])
        ticks(axes.xaxis, say, "rate", 5)
        across = axes.get_yaxis_transform()
        for row, (name, (_, figure, stressed)) in enumerate(zip(names, entries, strict=True)):
            colour = BLUE if stressed else GREY
            axes.plot([figure.low or 0, figure.high or 0], [row, row], color=colour, alpha=0.4, linewidth=8)
            axes.plot(figure.value, row, "o", color=colour, markersize=12, mec=PAPER, mew=1.5)
            # On a phone the words stand above the bar, and else to both sides of it.
            for text, x, weight in ((name, 0, "normal"), (say.value(figure), 1, "bold")):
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
        return draw((NARROW, 44 * len(entries) + 40), (2, 18, 24, 12), paint)
    row = 42 if len(entries) < 6 else 30
    return draw((WIDE, row * len(entries) + 30), (4, 84, 26, 22 + LETTER * max(map(len, names))), paint)


def repeats(
    say: Language, system: str, points: Sequence[tuple[int, Figure, Figure]], last: int, width: int
) -> Drawing:
    """pass@k and pass^k against k up to `last`, each in the band of its interval."""
    points = [points[0], *(point for point in points[1:] if point[0] <= last)]
    ks = [k for k, _, _ in points]

    def paint(axes: Axes) -> None:
        axes.set(xlim=(ks[0], last), ylim=(0, 1), xlabel="k")
        axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
        axes.xaxis.labelpad = 0
        axes.tick_params(pad=7)
        ticks(axes.yaxis, say, "rate", 2)
        lines = [each[1] for each in points], [each[2] for each in points]
        close = lines[0][-1].value - lines[1][-1].value < 0.12
        for figures, colour, marker, nudge in zip(lines, (BLUE, ORANGE), "os", (7, -7), strict=True):
            lows, highs = [each.low or 0 for each in figures], [each.high or 0 for each in figures]
            axes.fill_between(ks, lows, highs, color=colour, alpha=0.14, linewidth=0)
            axes.plot(ks, [each.value for each in figures], color=colour, marker=marker, ms=5, linewidth=2)
            end, offset = (ks[-1], figures[-1].value), (8, nudge if close else 0)
            style = {"va": "center", "color": colour, "size": 12, "weight": "bold"}
            axes.annotate(say.value(figures[-1]), end, offset, textcoords="offset points", **style)  # type: ignore[arg-type]

    return Drawing(draw((width, 0.45 * width + 70), (16, 58, 38, 46), paint), title=system)


def waterfall(say: Language, system: str, names: Sequence[str], values: Sequence[float]) -> Drawing:
    """From the first value to the last. `names` are those of the start, of each step, and of the end."""
    steps = [
        (before, after, say.change(after - before), "fail" if after < before else "pass")
        for before, after in pairwise(values)
    ]
    first, last = ((0.0, value, say.percent(value), "void") for value in (values[0], values[-1]))
    bars = [(label(name, 30), *bar) for name, bar in zip(names, (first, *steps, last), strict=True)]
    return Drawing(render("waterfall.html", bars=bars), title=system)
