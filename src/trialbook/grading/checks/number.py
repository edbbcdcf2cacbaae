"""The check for a number within a tolerance."""

import re
from decimal import Decimal
from typing import Any

from trialbook.grading.base import Decision
from trialbook.grading.checks.text import Test
from trialbook.records.plain import as_text
from trialbook.suite.criteria import CriterionSpec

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


def number_test(spec: CriterionSpec) -> Test:
    # Decimals, so that 0.4 is within 0.1 of 0.3.
    wanted = Decimal(str(spec.number))
    allowed = max(Decimal(str(spec.tolerance)), Decimal(str(spec.relative_tolerance)) * abs(wanted))
    wording = f"{spec.number:.15g}" + (f" ± {float(allowed):.15g}" if allowed else "")

    def test(value: Any) -> Decision:
        number = None if isinstance(value, dict | list) else last_number(as_text(value))
        if number is None:
            return Decision(False, f"must be {wording}; found no number")
        met = wanted - allowed <= number <= wanted + allowed
        return Decision(met, f"read {number}" if met else f"must be {wording}; read {number}")

    return test
