"""The chart of cost against score."""

from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator
from matplotlib.transforms import Bbox

from trialbook.analysis.figures import Figure
from trialbook.reporting.language import Language
from trialbook.reporting.web.canvas import (
    BLUE,
    GREY,
    INK,
    LETTER,
    NARROW,
    PAPER,
    SOFT,
    WIDE,
    draw,
    label,
    ticks,
)
from trialbook.reporting.web.parts import Drawing

#: Where the dearest costs this many times the cheapest, a plain axis would heap the rest in a corner.
_LOG_FROM = 30
#: With more points than this, only the front has names.
_ALL_NAMED = 6


@dataclass(frozen=True, slots=True)
class Point:
    #: Its row in the table, which stands in for a name that finds no room.
    number: int
    system: str
    cost: float
    score: Figure
    on_front: bool


def cost_against_score(say: Language, points: Sequence[Point], scheme: str) -> Drawing:
    return Drawing(_scatter(say, points, scheme, WIDE), _scatter(say, points, scheme, NARROW))


def _scatter(say: Language, points: Sequence[Point], scheme: str, width: int) -> str:
    cheapest, dearest = (pick(point.cost for point in points) for pick in (min, max))
    lowest, highest = (
        min(each.score.low or 0 for each in points),
        max(each.score.high or 0 for each in points),
    )
    title = say.pick("Cost per task", "Kosten je Aufgabe")

    def paint(axes: Axes) -> None:
        logarithmic = dearest > _LOG_FROM * cheapest > 0
        if logarithmic:
            steps = say.pick("each line is ten times the last", "jede Linie verzehnfacht")
            axes.set(xscale="log", xlim=(cheapest / 2, dearest * 2), xlabel=f"{title} ({steps})")
            axes.minorticks_off()
        else:
            axes.set(xlim=(0, 1.15 * dearest or 1), xlabel=title)
        ticks(axes.xaxis, say, "usd", 7 if width == WIDE else 4)
        if logarithmic:
            axes.xaxis.set_major_locator(LogLocator(numticks=12))
        axes.set_ylim(max(lowest - 0.01, 0), min(highest + 0.01, 1))
        ticks(axes.yaxis, say, "rate", 6)
        axes.text(0, 1.035, label(scheme, 40), transform=axes.transAxes, color=SOFT, size=12)
        front = sorted((point.cost, point.score.value) for point in points if point.on_front)
        axes.plot(*zip(*front, strict=True), drawstyle="steps-post", color=BLUE, ls="--", linewidth=1.2)
        for point in points:
            colour, score = BLUE if point.on_front else GREY, point.score
            axes.plot([point.cost] * 2, [score.low or 0, score.high or 0], color=colour, alpha=0.25, lw=4)
            marker = "o" if point.on_front else "s"
            size = 12 if point.on_front else 9
            axes.plot(point.cost, score.value, marker, color=colour, ms=size, mec=PAPER, zorder=3)
        _name(axes, points, width == WIDE)

    return draw((width, 420 if width == WIDE else 340), (26, 16, 44, 52), paint)


def _name(axes: Axes, points: Sequence[Point], in_full: bool) -> None:
    """Each name goes on the first free side of its point. The front picks first."""
    places = {point: axes.transData.transform((point.cost, point.score.value)) for point in points}
    taken = [Bbox.from_bounds(x - 6, y - 6, 12, 12) for x, y in places.values()]
    for point in sorted(points, key=lambda point: not point.on_front):
        x, y = places[point]
        by_name = in_full and (point.on_front or len(points) <= _ALL_NAMED)
        texts = [*([label(point.system, 40)] if by_name else []), f"#{point.number}"]
        # Nothing lies to the left of the front, and its line leaves to the right.
        sides = [("right", -10, 1.0), ("left", 10, 0.0)][:: 1 if point.on_front else -1]
        spots = [
            (text, align, dx, dy, Bbox.from_bounds(x + dx - share * length, y + dy - 7, length, 14))
            for text in texts
            for length in [0.92 * LETTER * len(text)]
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
            axes.annotate(
                text, at, (dx, dy), "data", "offset points", ha=align, va="center", size=12, color=colour
            )
