"""`number`: the last number in the text, within a tolerance."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any

from pydantic import Field

from trialbook.grading.base import Decision
from trialbook.grading.checks.value import ValueCheck, quoted
from trialbook.records.plain import as_text

_NUMBER = re.compile(
    r"""(?P<sign>(?<![\w)])[-−][$€£]?)?    # Not the hyphen of 10-20 or A-7.
        (?<![A-Za-z\d^])(?<!\d\.)                     # Not the 2 of m2, m^2 or CO2.
        (?P<digits>
            [1-9]\d{0,2}(?:,\d{3})+(?!\d)(?:\.\d+)?         # 1,234.5
          | (?P<german>[1-9]\d{0,2}(?:\.\d{3})+,\d+ | (?<!\d,)\d+,\d+(?![\d.,]?\d))   # 1.234,5 and 19,90
          | \d+(?:\.\d+)?(?:[eE][-+]?\d{1,3}(?!\d))?
          | (?<![\w.])\.\d+
        )""",
    re.VERBOSE,
)


@dataclass(slots=True, kw_only=True)
class Number(ValueCheck):
    number: float
    """The last number in the text is this one, within the tolerance."""
    tolerance: Annotated[float, Field(ge=0)] = 0.0
    relative_tolerance: Annotated[float, Field(ge=0)] = 0.0
    """A share of `number`. The larger of the two tolerances applies."""

    def test(self, value: Any) -> Decision:
        # With decimals, 0.4 is within 0.1 of 0.3. With floats it would not be.
        wanted = Decimal(str(self.number))
        allowed = max(Decimal(str(self.tolerance)), Decimal(str(self.relative_tolerance)) * abs(wanted))
        found = None if isinstance(value, dict | list) else last_number(as_text(value))
        if found is not None and wanted - allowed <= found <= wanted + allowed:
            return Decision(True, f"read {found}")
        shown = f"{self.number:.15g}" + (f" ± {float(allowed):.15g}" if allowed else "")
        return Decision(False, f"must be {shown}; {'found no number' if found is None else f'read {found}'}")

    def predicate(self) -> str:
        limits = [f"{self.tolerance:g}"] if self.tolerance else []
        limits += [f"{100 * self.relative_tolerance:g}%"] if self.relative_tolerance else []
        within = f", within {' or '.join(limits)}" if limits else ""
        return f"gives the number {quoted(self.number)}{within}"


def last_number(text: str) -> Decimal | None:
    """An answer works its way to its result, so the last number is the one that it gives."""
    found = None
    for found in _NUMBER.finditer(text):  # noqa: B007
        pass
    if found is None:
        return None
    digits = found["digits"]
    digits = digits.replace(".", "").replace(",", ".") if found["german"] else digits.replace(",", "")
    return Decimal(f"-{digits}" if found["sign"] else digits)
