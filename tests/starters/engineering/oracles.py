"""The prompts' rules, written a second time with numpy and scipy and no code of the suite's.

Each oracle has `price(design)`: the cost with rework, or infinity where a gate is missed.
"""

from itertools import pairwise

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra


def over(value, most):
    return np.asarray(value > most + 1e-9, dtype=int)


def column(rows, key):
    return np.array([row[key] for row in rows], dtype=float)


def priced(figures, cost, gates_missed, others_missed):
    return np.where(gates_missed > 0, np.inf, cost + figures["rework_price"] * others_missed)


class Beams:
    def __init__(self, figures):
        self.figures, self.names = figures, [section["name"] for section in figures["sections"]]
        depth = column(figures["sections"], "depth_mm")
        self.splice = figures["rework_price"] * over(abs(depth[:, None] - depth), figures["max_step_mm"])
        self.bays = [self._bay(bay) for bay in figures["bays"]]

    def _bay(self, bay):
        """Prices by joist and girder."""
        g = {key: column(self.figures["sections"], key) for key in list(self.figures["sections"][0])[1:]}
        j = {key: values[:, None] for key, values in g.items()}
        lj, lg = bay["joist_span_m"], bay["girder_span_m"]
        wj = bay["floor_kN_m2"] * bay["spacing_m"] + j["kg_m"] / 100
        wg = wj * lj * bay["joists"] / (2 * lg) + g["kg_m"] / 100
        # In newtons and millimetres, as a textbook has it.
        sj, sg = (
            5 * w * (1000 * span) ** 4 / (384 * 210_000 * section["I_cm4"] * 1e4)
            for w, span, section in ((wj, lj, j), (wg, lg, g))
        )
        gates = over(1.5 * wj * lj**2 / 8, j["moment_kNm"]) + over(1.5 * wg * lg**2 / 8, g["moment_kNm"])
        gates += over(0.75 * wg * lg, g["shear_kN"])
        others = over(sj, lj / 0.3) + over(sj + sg, bay["max_sag_mm"])
        others += over(j["depth_mm"] + g["depth_mm"], bay["max_depth_mm"])
        return priced(self.figures, bay["joists"] * lj * j["price_m"] + lg * g["price_m"], gates, others)

    def price(self, design):
        joists, girders = ([self.names.index(design[f"{part}{n}"]) for n in "123"] for part in "JG")
        bays = sum(bay[j, g] for bay, j, g in zip(self.bays, joists, girders, strict=True))
        return bays + sum(self.splice[pair] for pair in pairwise(girders))

    def is_least(self, bound):
        one, two, three = (bay.min(axis=0) for bay in self.bays)
        return bound == ((one[:, None] + self.splice + two)[:, :, None] + self.splice + three).min()

    def near(self, design, dice):
        return {**design, dice.one_of(list(design)): dice.one_of(self.names)}


class Cables:
    def __init__(self, figures):
        pairs = [(cable, breaker) for cable in figures["cables"] for breaker in figures["breakers"]]
        self.choices = [{"cable": cable["name"], "breaker": breaker["name"]} for cable, breaker in pairs]
        rows = [cable | breaker for cable, breaker in pairs]
        c = {key: column(rows, key) for key in rows[0] if key != "name"}

        def line(given, upstream_ohm, others=0):
            loop = figures["source_ohm"] + upstream_ohm + given["length_m"] * c["loop_ohm_km"] / 1000
            gates = over(c["rated_A"], c["carries_A"] * given["derating"]) + over(c["trips_A"], 230 / loop)
            cost = given["length_m"] * c["price_m"] + c["price"]
            return priced(figures, cost, gates, others + over(given["load_A"], c["rated_A"]))

        feeder = figures["feeder"]
        ohm = (feeder["length_m"] * c["loop_ohm_km"] / 1000)[:, None]
        self.feeder, self.circuits = line(feeder, 0), {}
        for circuit in figures["circuits"]:
            drop = feeder["load_A"] * ohm + circuit["load_A"] * circuit["length_m"] * c["loop_ohm_km"] / 1000
            others = over(drop, circuit["max_drop_V"]) + over(circuit["start_A"], c["holds_A"])
            others += over(1.6 * c["rated_A"], c["rated_A"][:, None])
            self.circuits[circuit["name"]] = line(circuit, ohm, others)

    def price(self, design):
        at = {name: self.choices.index(choice) for name, choice in design.items()}
        return self.feeder[at["F"]] + sum(table[at["F"], at[name]] for name, table in self.circuits.items())

    def is_least(self, bound):
        return bound == (self.feeder + sum(table.min(axis=1) for table in self.circuits.values())).min()

    def near(self, design, dice):
        name, key = dice.one_of(list(design)), dice.one_of(["cable", "breaker"])
        return {**design, name: {**design[name], key: dice.one_of(self.choices)[key]}}


class Tray:
    WAYS = np.vstack([np.eye(3, dtype=int), -np.eye(3, dtype=int)])

    def __init__(self, figures):
        self.figures = figures
        grid = np.indices(figures["size"])
        wall = grid[0] == figures["fire_wall"]["x"]
        wall[tuple(np.transpose(figures["fire_wall"]["sleeves"]))] = False
        self.gates, self.others = [wall], []
        for box in figures["obstacles"]:
            # How far each cell lies beyond the box, with its sign.
            x, y, z = (
                at - at.clip(low, high) for at, low, high in zip(grid, box["from"], box["to"], strict=True)
            )
            side = np.maximum(abs(x), abs(y))
            found, barred = {
                "duct": (self.gates, (side == 0) & (z == 0)),
                "sprinkler-pipe": (self.gates, (side == 0) & (abs(z) <= 1)),
                "sprinkler-head": (self.gates, (side <= 1) & (z <= 0)),
                "heater": (self.others, (side == 0) & (z >= 0)),
                "hatch": (self.others, (side == 0) & ((z == 0) | (z == 1))),
                "data-rack": (self.others, (side <= 1) & (abs(z) <= 1)),
            }[box["name"][:-2]]
            found.append(barred)

    def price(self, design):
        cells = [design[0]]
        for a, b in pairwise(np.array(design)):
            if np.count_nonzero(b - a) != 1:
                return np.inf
            cells += np.linspace(a, b, abs(b - a).sum() + 1).round().astype(int)[1:].tolist()
        cells = np.array(cells)
        if (
            len(np.unique(cells, axis=0)) < len(cells)
            or (cells < 0).any()
            or (cells >= self.figures["size"]).any()
        ):
            return np.inf
        bends = np.flatnonzero(np.diff(cells, 2, axis=0).any(axis=1)) + 1
        short = np.diff([0, *bends, len(cells) - 1]).min() < 2
        cost = np.take(self.figures["step_price"], cells[1:, 2]).sum() + self.figures["bend_price"] * len(
            bends
        )
        gates, others = (
            sum(zone[tuple(cells.T)].any() for zone in zones) for zones in (self.gates, self.others)
        )
        return priced(self.figures, cost, gates, others + short)

    def is_least(self, bound):
        with_rework = self._shortest(self.gates, 1) + self.figures["rework_price"]
        return self._shortest(self.gates + self.others, 2) == bound < with_rework

    def _shortest(self, zones, least_run):
        """Each edge is a whole straight run with one bend, so a path has one bend too many."""
        free, size = ~np.any(zones, axis=0), self.figures["size"]
        edges = []
        for way in self.WAYS:
            start = at = np.argwhere(free)
            cost = np.full(len(at), self.figures["bend_price"])
            for steps in range(1, max(size)):
                at = at + way
                on = ((at >= 0) & (at < size)).all(axis=1) & free[tuple((at % size).T)]
                start, at = start[on], at[on]
                cost = cost[on] + np.take(self.figures["step_price"], at[:, 2])
                if steps >= least_run:
                    edges.append(
                        (
                            cost,
                            np.ravel_multi_index(start.T, size),
                            np.ravel_multi_index(at.T, size),
                            abs(way).argmax() + 0 * cost,
                        )
                    )
        cost, tail, head, axis = map(np.concatenate, zip(*edges, strict=True))
        # A node is a cell and the axis by which it was reached. The next run must take another.
        tails = np.concatenate([3 * tail + (axis + turn) % 3 for turn in (1, 2)])
        graph = coo_array(
            (np.tile(cost, 2), (tails, np.tile(3 * head + axis, 2))), shape=(3 * free.size,) * 2
        )
        first, last = (
            3 * np.ravel_multi_index(self.figures[key], size) + np.arange(3) for key in ("start", "end")
        )
        return dijkstra(graph.tocsr(), indices=first, min_only=True)[last].min() - self.figures["bend_price"]

    def near(self, design, dice):
        """Moves one run sideways."""
        at, way = dice.between(0, len(design) - 2), dice.one_of(self.WAYS) * dice.between(1, 2)
        moved = (np.array(design[at : at + 2]) + way).tolist()
        return design[: max(at, 1)] + moved + design[min(at + 2, len(design) - 1) :]


ORACLES = {"tray": Tray, "cables": Cables, "beams": Beams}
