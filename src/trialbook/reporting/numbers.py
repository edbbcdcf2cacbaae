"""How figures are written."""

import math

from trialbook.analysis.figures import Figure, Unit
from trialbook.reporting.document import MISSING


def percent(rate: float, digits: int = 1) -> str:
    """Only none and all are written as 0 % and 100 %."""
    while digits < 6 and 0 < rate < 1 and round(100 * rate, digits) in (0, 100):
        digits += 1
    return f"{100 * rate:.{digits}f}%"


def significant(number: float, decimals: int, digits: int = 3) -> str:
    """With that many decimals, or as many more as it takes to show that many digits."""
    if number:
        decimals = min(max(decimals, digits - 1 - math.floor(math.log10(abs(number)))), 8)
    return f"{number:,.{decimals}f}"


def amount(value: float, unit: Unit = "rate") -> str:
    if unit == "rate":
        return percent(value)
    if unit == "usd":
        return f"${significant(value, 2)}"
    return f"{significant(1000 * value, 0)} ms" if 0 < value < 1 else f"{significant(value, 0)} s"


def change(value: float, unit: Unit = "rate") -> str:
    """Signed. A change in a rate is in points."""
    size = f"{100 * abs(value):.{1 if not 0 < abs(value) < 0.0005 else 3}f}"
    return ("−" if value < 0 else "+" if value > 0 else "") + (
        size if unit == "rate" else amount(abs(value), unit)
    )


def value(figure: Figure | None) -> str:
    return amount(figure.value, figure.unit) if figure else MISSING


def interval(figure: Figure | None) -> str:
    if figure is None or figure.low is None or figure.high is None:
        return MISSING
    if figure.unit == "rate":
        return f"{100 * figure.low:.1f}–{100 * figure.high:.1f}"
    scale = 1000 if figure.unit == "seconds" and 0 < figure.value < 1 else 1
    low, high = (
        significant(scale * end, 2 if figure.unit == "usd" else 0) for end in (figure.low, figure.high)
    )
    return f"{low}–{high}"


def change_interval(figure: Figure | None) -> str:
    if figure is None or figure.low is None or figure.high is None:
        return MISSING
    return f"{change(figure.low, figure.unit)} to {change(figure.high, figure.unit)}"


def compact(figure: Figure | None) -> str:
    """The value and its interval in one cell, with a rate's interval rounded to whole points."""
    if figure is None or figure.low is None or figure.high is None:
        return value(figure)
    if figure.unit != "rate":
        return f"{value(figure)} ({interval(figure)})"
    low, high = round(100 * figure.low), round(100 * figure.high)
    return f"{value(figure)} {f'({low}–{high})':>7}"


def p_value(p: float) -> str:
    """With enough digits to tell on which side of 0.05 it lies."""
    if p < 0.001:
        return "<0.001"
    return f"{p:.5f}" if round(p, 3) == 0.05 else f"{p:.3f}"


def p_equals(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p_value(p)}"
