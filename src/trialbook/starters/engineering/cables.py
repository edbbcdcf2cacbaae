"""Size cables and breakers. A breaker that rides out a motor's start may no longer trip on a fault."""

from trialbook.starters.dice import Dice
from trialbook.starters.engineering.model import Figures, Kind, table
from trialbook.starters.engineering.sizing import Limit, Option, Sizing

_BRIEF = """\
Size the cables and breakers of a 230 V distribution board. The `feeder` supplies the board, and each of the \
`circuits` leaves it. Give the feeder and each circuit one of the `cables` and one of the `breakers`.

A line's resistance R in ohms is its length_m * its cable's loop_ohm_km / 1000. The fault loop of the feeder \
is source_ohm + its R, and that of a circuit is source_ohm + the feeder's R + its own R.

Safety gates, for the feeder and each circuit:
- overload: the breaker's rated_A is at most the cable's carries_A * the line's derating.
- disconnection: the breaker's trips_A is at most 230 / the fault loop.

Other requirements:
- load, for the feeder and each circuit: its load_A is at most the breaker's rated_A.
- start, for each circuit: its start_A is at most the breaker's holds_A.
- drop, for each circuit: the feeder's load_A * the feeder's R, plus the circuit's load_A * its R, is \
at most its max_drop_V.
- selectivity, for each circuit: 1.6 * its breaker's rated_A is at most the feeder's breaker's rated_A.

The cost is the sum, over the feeder and the circuits, of length_m * the cable's price_m plus the breaker's \
price."""

_CABLES = (
    ("1.5mm2", 19, 29.0, 2),
    ("2.5mm2", 27, 17.8, 3),
    ("4mm2", 36, 11.1, 5),
    ("6mm2", 46, 7.4, 7),
    ("10mm2", 63, 4.4, 11),
    ("16mm2", 85, 2.8, 17),
    ("25mm2", 112, 1.8, 26),
    ("35mm2", 138, 1.3, 36),
)
_RATINGS = (10, 16, 20, 32, 40, 63, 80)
#: The multiples of its rating that a breaker holds, and at which it is sure to trip.
_CURVES = {"B": (3, 5), "C": (5, 10)}

_NO_TRIP = "the breaker needs more current to trip than a fault draws"


def _draw(dice: Dice) -> Figures:
    circuits = [_circuit(number, dice) for number in range(1, dice.between(3, 4) + 1)]
    load = sum(circuit["load_A"] for circuit in circuits) * dice.between(60, 80) // 100
    feeder = {"name": "F", "length_m": dice.between(15, 45), "derating": _derating(dice), "load_A": load}
    breakers = [
        (f"{curve}{amps}", amps, holds * amps, trips * amps, amps + 2 * trips + dice.between(0, 6))
        for curve, (holds, trips) in _CURVES.items()
        for amps in _RATINGS
    ]
    return {
        "source_ohm": dice.between(15, 40) / 100,
        "feeder": feeder,
        "circuits": circuits,
        "cables": table("name carries_A loop_ohm_km price_m", _CABLES),
        "breakers": table("name rated_A holds_A trips_A price", breakers),
    }


def _circuit(number: int, dice: Dice) -> Figures:
    load = dice.between(6, 24)
    return {
        "name": f"L{number}",
        "length_m": dice.between(15, 70),
        "derating": _derating(dice),
        "load_A": load,
        "start_A": load * dice.between(2, 7),
        "max_drop_V": dice.between(12, 20),
    }


def _derating(dice: Dice) -> float:
    return dice.between(11, 18) * 5 / 100


def _problem(figures: Figures) -> Sizing:
    feeder, circuits, source = figures["feeder"], figures["circuits"], figures["source_ohm"]
    top = feeder["name"]
    limits = [
        *_line_limits(feeder),
        Limit(
            f"{top}-disconnection",
            (top,),
            lambda f: (f["trips_A"], 230 / (source + f["R"])),
            "A",
            _NO_TRIP,
            True,
        ),
        *(limit for circuit in circuits for limit in _circuit_limits(circuit, feeder, source)),
    ]
    options = {line["name"]: _options(line, figures) for line in (feeder, *circuits)}
    return Sizing(options, {circuit["name"]: top for circuit in circuits}, limits)


def _options(line: Figures, figures: Figures) -> list[Option]:
    return [
        Option(
            {"cable": cable["name"], "breaker": breaker["name"]},
            line["length_m"] * cable["price_m"] + breaker["price"],
            {**cable, **breaker, "R": line["length_m"] * cable["loop_ohm_km"] / 1000},
        )
        for cable in figures["cables"]
        for breaker in figures["breakers"]
    ]


def _line_limits(line: Figures) -> list[Limit]:
    name, derating = line["name"], line["derating"]
    return [
        Limit(
            f"{name}-overload",
            (name,),
            lambda c: (c["rated_A"], c["carries_A"] * derating),
            "A",
            "the breaker lets through more than the cable carries",
            True,
        ),
        Limit(
            f"{name}-load",
            (name,),
            lambda c: (line["load_A"], c["rated_A"]),
            "A",
            "the load is over the breaker's rating",
        ),
    ]


def _circuit_limits(circuit: Figures, feeder: Figures, source: float) -> list[Limit]:
    name = circuit["name"]
    both = (name, feeder["name"])

    def disconnection(c: Figures, f: Figures) -> tuple[float, float]:
        return c["trips_A"], 230 / (source + f["R"] + c["R"])

    def drop(c: Figures, f: Figures) -> tuple[float, float]:
        return feeder["load_A"] * f["R"] + circuit["load_A"] * c["R"], circuit["max_drop_V"]

    return [
        *_line_limits(circuit),
        Limit(f"{name}-disconnection", both, disconnection, "A", _NO_TRIP, gate=True),
        Limit(
            f"{name}-start",
            (name,),
            lambda c: (circuit["start_A"], c["holds_A"]),
            "A",
            "the starting current trips the breaker",
        ),
        Limit(f"{name}-drop", both, drop, "V", "the voltage drops too far"),
        Limit(
            f"{name}-selectivity",
            both,
            lambda c, f: (1.6 * c["rated_A"], f["rated_A"]),
            "A",
            "the feeder's breaker is too small for the circuit's",
        ),
    ]


CABLES = Kind(
    _BRIEF,
    '{"F": {"cable": "<cable name>", "breaker": "<breaker name>"}, "L1": {...}, ...}',
    _draw,
    _problem,
)
