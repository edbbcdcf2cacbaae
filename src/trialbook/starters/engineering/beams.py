"""Choose a floor's steel sections. A stiffer joist is deeper or heavier, and the girder pays for either."""

from itertools import pairwise

from trialbook.starters.dice import Dice
from trialbook.starters.engineering.model import Figures, Kind, table
from trialbook.starters.engineering.sizing import Limit, Option, Sizing

_BRIEF = """\
Choose the steel sections for a floor. Each bay has `joists` equal joists, which lie on top of one girder. \
Give each bay's joists one section from `sections`, and its girder one. The bays are listed in their order.

Every member is simply supported and evenly loaded. With its span L in m and its load w in kN/m:
- a joist has w = floor_kN_m2 * spacing_m + 0.01 * its kg_m
- a girder has w = (the joist's w * joist_span_m * joists / 2) / girder_span_m + 0.01 * its own kg_m
- a member's sag in mm is 5 * w * L^4 / (384 * I_cm4) * 100000 / 210

Safety gates, for each bay:
- joist-bending and girder-bending: 1.5 * w * L^2 / 8 is at most the section's moment_kNm.
- girder-shear: 1.5 * w * L / 2 is at most the section's shear_kN.

Other requirements, for each bay:
- joist-sag: the joist's sag is at most 1/300 of its span.
- total-sag: the joist's sag plus the girder's is at most the bay's max_sag_mm.
- depth: the joist's depth_mm plus the girder's is at most the bay's max_depth_mm.
- splice, from the second bay on: its girder's depth_mm is within max_step_mm of the previous bay's girder's.

The cost is the sum, over every joist and girder, of its span times its section's price_m."""

#: A deep and light family, and a shallow and heavy one.
_SECTIONS = (
    ("D160", 160, 16, 870, 34, 85),
    ("D200", 200, 22, 1950, 60, 120),
    ("D240", 240, 31, 3900, 100, 160),
    ("D300", 300, 42, 8400, 170, 210),
    ("D360", 360, 57, 16300, 280, 260),
    ("D450", 450, 78, 33700, 470, 340),
    ("D550", 550, 106, 67000, 770, 480),
    ("W140", 140, 34, 1500, 67, 105),
    ("W180", 180, 51, 3800, 130, 150),
    ("W220", 220, 72, 8100, 225, 195),
    ("W260", 260, 93, 14900, 350, 240),
    ("W300", 300, 117, 25200, 510, 310),
    ("W360", 360, 142, 43200, 740, 420),
)


def _draw(dice: Dice) -> Figures:
    return {
        "max_step_mm": dice.one_of([40, 60, 90]),
        "bays": [_bay(number, dice) for number in (1, 2, 3)],
        "sections": table(
            "name depth_mm kg_m I_cm4 moment_kNm shear_kN price_m",
            [(*row, row[2] * dice.between(180, 240) // 100) for row in _SECTIONS],
        ),
    }


def _bay(number: int, dice: Dice) -> Figures:
    girder_span = dice.between(5, 8)
    spacing = dice.one_of([spacing for spacing in (1, 1.25, 1.5, 1.75, 2) if girder_span % spacing == 0])
    return {
        "joist": f"J{number}",
        "girder": f"G{number}",
        "joists": int(girder_span / spacing) + 1,
        "spacing_m": spacing,
        "joist_span_m": dice.between(4, 7),
        "girder_span_m": girder_span,
        "floor_kN_m2": dice.between(10, 20) / 2,
        "max_sag_mm": dice.between(30, 48),
        "max_depth_mm": dice.between(52, 72) * 10,
    }


def _problem(figures: Figures) -> Sizing:
    options, parents, limits = {}, {}, []
    for bay in figures["bays"]:
        metres = {bay["joist"]: bay["joists"] * bay["joist_span_m"], bay["girder"]: bay["girder_span_m"]}
        for part, length in metres.items():
            options[part] = [Option(s["name"], length * s["price_m"], s) for s in figures["sections"]]
        parents[bay["joist"]] = bay["girder"]
        limits += _bay_limits(bay)

    def step(one: Figures, other: Figures) -> tuple[float, float]:
        return abs(one["depth_mm"] - other["depth_mm"]), figures["max_step_mm"]

    for before, girder in pairwise(bay["girder"] for bay in figures["bays"]):
        parents[girder] = before
        limits.append(
            Limit(
                f"{girder}-splice",
                (girder, before),
                step,
                "mm",
                "the step in depth between two girders is too large",
            )
        )
    return Sizing(options, parents, limits)


def _bay_limits(bay: Figures) -> list[Limit]:
    joist, girder, short, long = bay["joist"], bay["girder"], bay["joist_span_m"], bay["girder_span_m"]

    def on_joist(j: Figures) -> float:
        return float(bay["floor_kN_m2"] * bay["spacing_m"] + 0.01 * j["kg_m"])

    def on_girder(j: Figures, g: Figures) -> float:
        return float(on_joist(j) * short * bay["joists"] / 2 / long + 0.01 * g["kg_m"])

    def joist_bending(j: Figures) -> tuple[float, float]:
        return 1.5 * on_joist(j) * short**2 / 8, j["moment_kNm"]

    def girder_bending(j: Figures, g: Figures) -> tuple[float, float]:
        return 1.5 * on_girder(j, g) * long**2 / 8, g["moment_kNm"]

    def girder_shear(j: Figures, g: Figures) -> tuple[float, float]:
        return 1.5 * on_girder(j, g) * long / 2, g["shear_kN"]

    def joist_sag(j: Figures) -> tuple[float, float]:
        return _sag(on_joist(j), short, j), short * 1000 / 300

    def total_sag(j: Figures, g: Figures) -> tuple[float, float]:
        return _sag(on_joist(j), short, j) + _sag(on_girder(j, g), long, g), bay["max_sag_mm"]

    def depth(j: Figures, g: Figures) -> tuple[float, float]:
        return j["depth_mm"] + g["depth_mm"], bay["max_depth_mm"]

    return [
        Limit(
            f"{joist}-bending", (joist,), joist_bending, "kNm", "the joist is too weak in bending", gate=True
        ),
        Limit(
            f"{girder}-bending",
            (joist, girder),
            girder_bending,
            "kNm",
            "the girder is too weak in bending",
            gate=True,
        ),
        Limit(
            f"{girder}-shear",
            (joist, girder),
            girder_shear,
            "kN",
            "the girder is too weak in shear",
            gate=True,
        ),
        Limit(f"{joist}-sag", (joist,), joist_sag, "mm", "the joist sags too far"),
        Limit(
            f"{girder}-total-sag", (joist, girder), total_sag, "mm", "joist and girder together sag too far"
        ),
        Limit(f"{girder}-depth", (joist, girder), depth, "mm", "joist and girder together are too deep"),
    ]


def _sag(load: float, span: int, section: Figures) -> float:
    return float(5 * load * span**4 / (384 * section["I_cm4"]) * 100_000 / 210)


BEAMS = Kind(_BRIEF, '{"J1": "<section name>", "G1": "<section name>", ...}', _draw, _problem)
