"""Writes figures, counts and lists in the current language. The digits are the same in every language."""

import math
from collections.abc import Callable, Iterable
from datetime import datetime

from trialbook.analysis.figures import Figure, Unit
from trialbook.reporting.document import MISSING, Cell, named
from trialbook.reporting.translation import ENGLISH, _, current_language, format_number, ngettext

_NOUNS: dict[str, Callable[[int], str]] = {
    "domain": lambda n: ngettext("{count:,} domain", "{count:,} domains", count=n),
    "entry": lambda n: ngettext("{count:,} entry", "{count:,} entries", count=n),
    "fault": lambda n: ngettext("{count:,} fault", "{count:,} faults", count=n),
    "file": lambda n: ngettext("{count:,} file", "{count:,} files", count=n),
    "finding": lambda n: ngettext("{count:,} finding", "{count:,} findings", count=n),
    "intervention": lambda n: ngettext("{count:,} intervention", "{count:,} interventions", count=n),
    "model": lambda n: ngettext("{count:,} model", "{count:,} models", count=n),
    "pair": lambda n: ngettext("{count:,} pair", "{count:,} pairs", count=n),
    "scheme": lambda n: ngettext("{count:,} scheme", "{count:,} schemes", count=n),
    "step": lambda n: ngettext("{count:,} step", "{count:,} steps", count=n),
    "system": lambda n: ngettext("{count:,} system", "{count:,} systems", count=n),
    "task": lambda n: ngettext("{count:,} task", "{count:,} tasks", count=n),
    "trial": lambda n: ngettext("{count:,} trial", "{count:,} trials", count=n),
    "verdict": lambda n: ngettext("{count:,} verdict", "{count:,} verdicts", count=n),
}


# Plain numbers.


def count(number: int) -> str:
    return format_number(number, ",")


def counted(number: int, noun: str) -> str:
    """`2 trials`, for a heading or a cell.

    The noun is in its basic form. A sentence may need another case, so write its count with `ngettext`.
    """
    return _NOUNS[noun](number)


def out_of(part: int, whole: int) -> str:
    return _("{part:,} of {whole:,}", part=part, whole=whole)


def decimal(number: float, decimals: int = 1) -> str:
    return format_number(number, f",.{decimals}f").replace("-", "−")


def significant(number: float, decimals: int, digits: int = 3) -> str:
    """The number with that many decimals, or with as many more as it takes to show that many digits."""
    if number:
        decimals = min(max(decimals, digits - 1 - math.floor(math.log10(abs(number)))), 8)
    return format_number(number, f",.{decimals}f")


def percent(rate: float, digits: int = 1) -> str:
    """Adds digits where needed, so that only exactly 0 and exactly 1 are written as 0% and 100%."""
    while digits < 6 and 0 < rate < 1 and round(100 * rate, digits) in (0, 100):
        digits += 1
    return format_number(rate, f".{digits}%")


def dollars(usd: float) -> str:
    return _("${amount}", amount=significant(usd, 2))


def seconds(duration: float) -> str:
    return f"{significant(1000 * duration, 0)} ms" if 0 < duration < 1 else f"{significant(duration, 0)} s"


def amount(value: float, unit: Unit = "rate") -> str:
    if unit == "rate":
        return percent(value)
    if unit == "count":
        return significant(value, 0)
    return dollars(value) if unit == "usd" else seconds(value)


def change(value: float, unit: Unit = "rate") -> str:
    """The change with its sign. A change in a rate is in percentage points, and has no unit."""
    size = format_number(100 * abs(value), ".3f" if 0 < abs(value) < 0.0005 else ".1f")
    sign = "−" if value < 0 else "+" if value > 0 else ""
    return sign + (size if unit == "rate" else amount(abs(value), unit))


def points(gap: float, signed: bool = False) -> str:
    """A difference of rates with its unit: `3.0 points`, or `+3.0 points`."""
    return _("{size} points", size=change(gap) if signed else change(abs(gap)).lstrip("+"))


def p_value(p: float) -> str:
    """The p-value with enough digits to tell on which side of 0.05 it lies."""
    if p < 0.001:
        return f"<{decimal(0.001, 3)}"
    return decimal(p, 5 if round(p, 3) == 0.05 else 3)


def p_equals(p: float) -> str:
    return f"p < {decimal(0.001, 3)}" if p < 0.001 else f"p = {p_value(p)}"


# Figures and their intervals.


def value(figure: Figure | None) -> str:
    return amount(figure.value, figure.unit) if figure else MISSING


def interval(figure: Figure | None) -> str:
    """`32.0–53.1`, for a cell beside the value."""
    if figure is None or figure.low is None or figure.high is None:
        return MISSING
    ends = figure.low, figure.high
    if figure.unit == "rate":
        return "–".join(format_number(100 * end, ".1f") for end in ends)
    scale = 1000 if figure.unit == "seconds" and 0 < figure.value < 1 else 1
    return "–".join(significant(scale * end, 2 if figure.unit == "usd" else 0) for end in ends)


def interval_title() -> str:
    return _("95% interval")


def span(figure: Figure | None) -> str:
    """`32.0% to 53.1%`, for a sentence."""
    if figure is None or figure.low is None or figure.high is None:
        return MISSING
    return from_to(amount(figure.low, figure.unit), amount(figure.high, figure.unit))


def change_interval(figure: Figure | None) -> str:
    if figure is None or figure.low is None or figure.high is None:
        return MISSING
    return from_to(change(figure.low, figure.unit), change(figure.high, figure.unit))


def compact(figure: Figure | None) -> str:
    """The value and its interval as one text, with a rate's interval rounded to whole points."""
    if figure is None or figure.low is None or figure.high is None:
        return value(figure)
    if figure.unit != "rate":
        return f"{value(figure)} ({interval(figure)})"
    low, high = round(100 * figure.low), round(100 * figure.high)
    return f"{value(figure)} {f'({low}–{high})':>7}"


def figure_cell(figure: Figure | None, shaded: bool = False) -> Cell:
    """The value, with its interval as the cell's note."""
    if figure is None:
        return Cell(MISSING)
    shade = figure.value if shaded and figure.unit == "rate" else None
    return Cell(value(figure), "" if figure.low is None else interval(figure), shade=shade)


# Ranges, dates, names and lists.


def from_to(low: str, high: str) -> str:
    return _("{low} to {high}", low=low, high=high)


def day(moment: datetime) -> str:
    """English pages use the ISO form, which readers in Britain and America read alike."""
    if current_language() == ENGLISH:
        return moment.date().isoformat()
    from babel.dates import format_date

    return format_date(moment, locale=current_language())


def quoted(name: str) -> str:
    return _("“{name}”", name=name)


def quoted_name(name: str) -> str:
    """A user's name for something, in quotes and cut to a length that a page can hold."""
    return quoted(named(name))


def listed(names: Iterable[str], most: int | None = None) -> str:
    """`a, b and c`, or with `most`, `a, b and 5 more`."""
    items = list(names)
    if most is not None and len(items) > most + 1:
        items[most:] = [_("{count:,} more", count=len(items) - most)]
    if len(items) < 2:
        return "".join(items)
    from babel.lists import format_list

    # Our English is British, which has no comma before the "and".
    return format_list(items, locale="en_GB" if current_language() == ENGLISH else current_language())
