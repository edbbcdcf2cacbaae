"""Parses headers, numbers and yes-or-no cells in the forms that people type."""

import functools
import math
import re
import unicodedata
from typing import Literal

from trialbook.records.text import shorten

Mark = Literal[".", ","]

_YES = "true t yes y pass passed success succeeded ok correct resolved solved met ✓ ✔ ✅"
_NO = "false f no n fail failed failure incorrect wrong unresolved unsolved unmet not_met ✗ ✘ ❌"
# What spreadsheets and people write in German, French, Spanish, Portuguese, Italian, Dutch and so on.
_YES_ABROAD = "wahr ja vrai oui verdadero sí si verdadeiro sim vero waar sant sand prawda истина"
_NO_ABROAD = "falsch nein faux non falso não onwaar nee falskt falsk fałsz ложь"
_FLAGS = dict.fromkeys(f"{_YES} {_YES_ABROAD}".split(), True) | dict.fromkeys(
    f"{_NO} {_NO_ABROAD}".split(), False
)
_UNKNOWN = frozenset({"", "-", "–", "—", "?", "na", "n/a", "#n/a", "<na>", "nan", "none", "null", "unknown"})

_DOLLARS = re.compile(r"^([-+]?)(?:us\$|\$|usd) ?| ?(?:us\$|\$|usd)$")
_TWO_WAYS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+]?\d+)?",
        re.ASCII,
    )
    for mark, group in ((".", ","), (",", "."))
}


@functools.lru_cache(maxsize=1024)  # Each line of a JSONL file repeats its keys.
def normal_header(text: str) -> str:
    """`Task ID`, `taskId` and ` task-id ` all become `task_id`."""
    text = unicodedata.normalize("NFKC", text)
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", text)
    return re.sub(r"[\W_]+", "_", text).strip("_").lower()


def plain_cell(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().lower().replace("−", "-")


def is_unknown(text: str) -> bool:
    """Whether a cell that should hold a number or a flag says that there is none."""
    return plain_cell(text) in _UNKNOWN


def parse_flag(text: str) -> bool:
    """`TRUE`, `yes`, `pass`, `1`, `1.0`, `WAHR` and their opposites. Raises ValueError for anything else."""
    word = plain_cell(text).rstrip(".\ufe0f").replace(" ", "_")
    if word in _FLAGS:
        return _FLAGS[word]
    try:
        return {0.0: False, 1.0: True}[
            parse_number(text, decimal_mark(text) or ("," if "," in text else "."))
        ]
    except (KeyError, ValueError):
        raise ValueError(f"'{shorten(text, 40)}' is neither true nor false") from None


def is_flag(text: str) -> bool:
    try:
        parse_flag(text)
    except ValueError:
        return False
    return True


def number_in(text: str) -> float | None:
    """Some reading of the cell as a number, to tell what kind of cell it is."""
    try:
        return parse_number(text, ".")
    except ValueError:
        return None


def other_currency(text: str) -> str | None:
    """The first sign in the text of a currency that is not the dollar."""
    signs = unicodedata.normalize("NFKC", text).replace("$", "")
    return next((sign for sign in signs if unicodedata.category(sign) == "Sc"), None)


def _digits(text: str) -> tuple[str, bool]:
    """The cell without its dollar or percent sign, and whether it is a percentage."""
    plain = _DOLLARS.sub(lambda found: found[1] or "", plain_cell(text))
    return plain.removesuffix("%").rstrip(), plain.endswith("%")


def decimal_mark(text: str) -> Mark | None:
    """The decimal mark that this number proves its writer to use, if it proves one."""
    digits, _ = _digits(text)
    point, comma = (bool(_NUMBER[mark].fullmatch(digits)) for mark in ".,")
    return None if point == comma else "." if point else ","


def reads_two_ways(text: str) -> bool:
    """Whether the one mark in this number could be a decimal mark or stand between thousands."""
    return bool(_TWO_WAYS.fullmatch(_digits(text)[0]))


def parse_number(text: str, mark: Mark | None = None) -> float:
    """`0.5`, `0,5`, `1 234,5`, `85%` or `$1.20`. Raises ValueError, naming the cause, for anything else.

    `mark` is the decimal mark that the rest of the file uses. It settles `1,234`, which is otherwise refused.
    """
    digits, percent = _digits(text)
    if mark is None and "," in digits and reads_two_ways(text):
        whole, decimal = digits.replace(",", ""), digits.replace(",", ".")
        raise ValueError(f"'{text}' could mean {whole} or {decimal}")
    mark = decimal_mark(text) or mark or "."
    if not _NUMBER[mark].fullmatch(digits):
        raise ValueError(f"'{shorten(text, 40)}' is not a number")
    bare = re.sub(rf"[^-+\de{mark}]", "", digits).replace(",", ".")
    # Moving the exponent makes 7% exactly 0.07, which dividing by 100 may not.
    number = float(f"{bare}e-2") if percent and "e" not in bare else float(bare) / (100 if percent else 1)
    if not math.isfinite(number):
        raise ValueError(f"'{shorten(text, 40)}' is too large a number")
    return number
