"""The unit that a column's name states, as in `Cost (€)` or `Time (min)`."""

import re

from trialbook.formats.table.cells import Sheet
from trialbook.records.errors import TrialbookError
from trialbook.tables.cells import other_currency

_SECONDS_IN = {
    r"ns|nanos(ec(ond)?s?)?": 1e-9,
    r"us|μs|micros(ec(ond)?s?)?": 1e-6,
    r"ms|msecs?|millis(ec(ond)?s?)?": 1e-3,
    r"m|mins?|minutes?|minuten": 60,
    r"h|hrs?|hours?|stunden": 3600,
    r"d|days?": 86400,
}
_NOT_DOLLARS = re.compile(
    r"eur|euros?|gbp|jpy|cny|rmb|chf|cad|aud|inr|krw|brl|sek|nok|dkk|pln|cents?|credits"
)
_MULTIPLE = re.compile(r"k|m|1k|1m|1000s?|000s?|thousands?|millions?")


def seconds_in_unit(column: str) -> float:
    """How many seconds a 1 in this column is."""
    last = column.rpartition("_")[2]
    return next((size for names, size in _SECONDS_IN.items() if re.fullmatch(names, last)), 1)


def check_unit(sheet: Sheet, role: str, column: str) -> None:
    """Refuses a column whose name says that it holds something other than the role's unit."""
    typed, words = sheet.typed.get(column, column), column.split("_")
    unit = next(filter(_MULTIPLE.fullmatch, words[1:]), None)
    if role == "cost_usd":
        unit, wanted = (
            other_currency(typed) or next(filter(_NOT_DOLLARS.fullmatch, words), unit),
            "US dollars",
        )
    elif role.endswith("_tokens"):
        wanted = "single tokens"
    else:
        return
    if unit or "%" in typed:
        raise TrialbookError(
            f"{sheet.name}, column '{typed.strip()}': its unit is '{unit or '%'}', and {role} is in "
            f"{wanted}. Convert the column and rename it, or leave it out with --column {role}="
        )
