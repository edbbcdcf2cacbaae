"""Route a cable tray through a ceiling void. The way round one obstacle leads into the next."""

import heapq
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any

from trialbook.starters.dice import Dice
from trialbook.starters.engineering.model import Figures, Kind, Review, Solution

_BRIEF = """\
Route a cable tray through a ceiling void, from the cell `start` to the cell `end`. The void is a grid of \
cells [x, y, z], each counted from 0 to one less than its `size`. z = 0 is the lowest level.

A route is a list of cells: the start, each bend, and the end. Two neighbours in the list differ in exactly \
one coordinate, and the tray takes up every cell between them. It stays in the void and uses no cell twice. \
A route that breaks this meets no requirement.

Each of the `obstacles` is a box of cells, from its corner `from` to its corner `to`, both included. Its \
name gives its type.

Safety gates:
- each duct: no tray cell is in it.
- each sprinkler-pipe: no tray cell is in it, one level above it or one level below it.
- each sprinkler-head: no tray cell is within 1 of it in both x and y, at its level or any lower one.
- fire-wall: every tray cell with the wall's x is one of its `sleeves`.

Other requirements:
- each heater: no tray cell is in it, or above it at any level.
- each hatch: no tray cell is in it, or one level above it.
- each data-rack: no tray cell is within 1 of it in all of x, y and z.
- straight-runs: every straight run is at least 2 steps long, the first and the last included.

Each step into a cell costs step_price[z], with that cell's z. Each change of direction costs bend_price."""

Cell = tuple[int, ...]

_SIZE = (16, 8, 4)
_WAYS = ((1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1))
_FIRE_WALL, _STRAIGHT_RUNS = "fire-wall", "straight-runs"
_SHORTEST_RUN = 2


@dataclass(frozen=True, slots=True)
class _Type:
    count: int
    gate: bool
    #: The cells to keep clear at its sides, below it and above it.
    margins: tuple[int, int, int]
    #: The least and the most cells that it spans in x, y and z.
    spans: tuple[tuple[int, int], ...]
    #: The range of its lowest level.
    levels: tuple[int, int]


_TYPES = {
    "duct": _Type(3, True, (0, 0, 0), ((1, 2), (3, 6), (1, 2)), (0, 2)),
    "sprinkler-pipe": _Type(3, True, (0, 1, 1), ((1, 1), (4, 7), (1, 1)), (1, 3)),
    "sprinkler-head": _Type(3, True, (1, _SIZE[2], 0), ((1, 1), (1, 1), (1, 1)), (1, 3)),
    "heater": _Type(3, False, (0, 0, _SIZE[2]), ((1, 2), (1, 2), (1, 1)), (0, 2)),
    "hatch": _Type(3, False, (0, 0, 1), ((2, 2), (2, 2), (1, 1)), (0, 0)),
    "data-rack": _Type(2, False, (1, 1, 1), ((1, 2), (1, 1), (1, 1)), (0, 3)),
}


def _draw(dice: Dice) -> Figures:
    def cell_at(x: int) -> list[int]:
        return [x, dice.between(0, _SIZE[1] - 1), dice.between(0, _SIZE[2] - 1)]

    wall = dice.between(6, 9)
    wall_cells = [[wall, y, z] for y in range(_SIZE[1]) for z in range(_SIZE[2])]
    return {
        "size": list(_SIZE),
        "start": cell_at(0),
        "end": cell_at(_SIZE[0] - 1),
        # A lower level costs more, because its hangers are longer.
        "step_price": sorted((dice.between(40, 90) for _ in range(_SIZE[2])), reverse=True),
        "bend_price": dice.between(6, 14) * 10,
        "fire_wall": {"x": wall, "sleeves": sorted(dice.some_of(wall_cells, 5))},
        "obstacles": [
            {"name": f"{name}-{number}", **_box(kind, dice)}
            for name, kind in _TYPES.items()
            for number in range(1, kind.count + 1)
        ],
    }


def _box(kind: _Type, dice: Dice) -> Figures:
    long, wide, high = (dice.between(*span) for span in kind.spans)
    x, y = dice.between(2, _SIZE[0] - 2 - long), dice.between(0, _SIZE[1] - wide)
    z = dice.between(*kind.levels)
    return {"from": [x, y, z], "to": [x + long - 1, y + wide - 1, z + high - 1]}


class Routing:
    def __init__(self, figures: Figures) -> None:
        self._figures = figures
        self._start, self._end = tuple(figures["start"]), tuple(figures["end"])
        self._void = set(product(*map(range, figures["size"])))
        wall = figures["fire_wall"]
        solid = {cell for cell in self._void if cell[0] == wall["x"]} - set(map(tuple, wall["sleeves"]))
        #: The cells that each requirement keeps the tray out of.
        self._barred: dict[str, set[Cell]] = {_FIRE_WALL: solid}
        self.requirements = {_FIRE_WALL: True, _STRAIGHT_RUNS: False}
        for obstacle in figures["obstacles"]:
            kind = _TYPES[obstacle["name"].rpartition("-")[0]]
            side, below, above = kind.margins
            ends = zip(
                obstacle["from"], obstacle["to"], (side, side, below), (side, side, above), strict=True
            )
            ranges = (range(low - before, high + after + 1) for low, high, before, after in ends)
            self._barred[obstacle["name"]] = set(product(*ranges))
            self.requirements[obstacle["name"]] = kind.gate

    def review(self, design: Any) -> Review:
        try:
            cells = self._cells(design)
        except ValueError as error:
            return Review(dict.fromkeys(self.requirements, str(error)), None, str(error))
        missed = {
            name: f"the tray takes up a cell that must stay clear\n{list(min(hit))}"
            for name, barred in self._barred.items()
            if (hit := barred.intersection(cells))
        }
        for one, other in pairwise(_corners(cells)):
            if _distance(one, other) < _SHORTEST_RUN:
                missed[_STRAIGHT_RUNS] = f"a run is too short\nfrom {list(one)} to {list(other)}"
        return Review(missed, self._cost(cells))

    def _cells(self, design: Any) -> list[Cell]:
        if not isinstance(design, list) or not 2 <= len(design) <= len(self._void):
            raise ValueError("the design is not a list of cells from the start to the end")
        points = [self._cell(point) for point in design]
        if (points[0], points[-1]) != (self._start, self._end):
            raise ValueError(f"the route must lead from {list(self._start)} to {list(self._end)}")
        cells = points[:1]
        for one, other in pairwise(points):
            if (way := _way(one, other)) not in _WAYS:
                raise ValueError(f"{list(one)} and {list(other)} must differ in exactly one coordinate")
            cells += _run(one, way, _distance(one, other))
        if len(set(cells)) < len(cells):
            raise ValueError("the route uses a cell twice")
        return cells

    def _cell(self, point: Any) -> Cell:
        numbers = isinstance(point, list) and all(type(value) in (int, float) for value in point)
        if not numbers or tuple(point) not in self._void:
            raise ValueError("a point of the route is not a cell [x, y, z] of the void")
        return tuple(map(int, point))

    def _cost(self, cells: list[Cell]) -> int:
        steps = sum(self._figures["step_price"][cell[2]] for cell in cells[1:])
        return int(steps + self._figures["bend_price"] * (len(_corners(cells)) - 2))

    def solve(self, minded: Collection[str], frugal: bool = True) -> Solution | None:
        """A* over cells and headings. A designer who is not frugal counts steps and ignores prices.

        The search may cross its own path, which a route may not. That can only lower the bound.
        """
        free = self._void.difference(*(cells for name, cells in self._barred.items() if name in minded))
        prices = self._figures["step_price"] if frugal else [1] * len(self._figures["step_price"])
        bend, least = self._figures["bend_price"] if frugal else 0, min(prices)
        shortest = _SHORTEST_RUN if _STRAIGHT_RUNS in minded else 1
        queue: list[tuple[int, int, Cell, list[Cell]]] = [(0, 0, (), [self._start])]
        settled = set()
        while queue and self._start in free:
            _, cost, heading, cells = heapq.heappop(queue)
            if cells[-1] == self._end:
                return Solution([list(cell) for cell in _corners(cells)], self._cost(cells))
            if (cells[-1], heading) in settled:
                continue
            settled.add((cells[-1], heading))
            for way, run in _moves(cells[-1], heading, shortest):
                if free.issuperset(run) and (run[-1], way) not in settled:
                    turn = bend if heading and way != heading else 0
                    spent = cost + turn + sum([prices[cell[2]] for cell in run])
                    heapq.heappush(
                        queue, (spent + least * _distance(run[-1], self._end), spent, way, cells + run)
                    )
        return None


def _moves(cell: Cell, heading: Cell, shortest: int) -> Iterator[tuple[Cell, list[Cell]]]:
    """A move is one step ahead, or the shortest allowed run in a new direction."""
    for way in _WAYS:
        if way == heading:
            yield way, _run(cell, way, 1)
        elif (-way[0], -way[1], -way[2]) != heading:
            yield way, _run(cell, way, shortest)


def _run(cell: Cell, way: Cell, steps: int) -> list[Cell]:
    (x, y, z), (dx, dy, dz) = cell, way
    return [(x + dx * step, y + dy * step, z + dz * step) for step in range(1, steps + 1)]


def _way(one: Cell, other: Cell) -> Cell:
    return tuple((b > a) - (b < a) for a, b in zip(one, other, strict=True))


def _distance(one: Cell, other: Cell) -> int:
    return abs(one[0] - other[0]) + abs(one[1] - other[1]) + abs(one[2] - other[2])


def _corners(cells: list[Cell]) -> list[Cell]:
    """The start, the bends and the end."""
    threes = zip(cells, cells[1:], cells[2:], strict=False)
    return [cells[0], *(b for a, b, c in threes if _way(a, b) != _way(b, c)), cells[-1]]


TRAY = Kind(_BRIEF, "[[x, y, z], [x, y, z], ...]", _draw, Routing)
