"""The languages of a report, and how each one writes figures.

Wording stands in both languages where it is used, as in `say.pick("Tasks", "Aufgaben")`, so that a sentence
cannot be changed in one and forgotten in the other. The digits are always those of `numbers`.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

from trialbook.analysis.figures import Figure, Unit
from trialbook.records.errors import TrialbookError, suggest
from trialbook.reporting import numbers
from trialbook.reporting.document import MISSING
from trialbook.reporting.translation import using_language

_T = TypeVar("_T")

#: Keeps a number and its unit on one line.
_SPACE = "\u00a0"
_GERMAN_MARKS = str.maketrans({",": ".", ".": ",", "%": f"{_SPACE}%"})
_GERMAN_NOUNS = {
    "task": ("Aufgabe", "Aufgaben"),
    "trial": ("Versuch", "Versuche"),
    "system": ("System", "Systeme"),
    "step": ("Schritt", "Schritte"),
    "domain": ("Fachgebiet", "Fachgebiete"),
    "scheme": ("Zählweise", "Zählweisen"),
    "verdict": ("Urteil", "Urteile"),
    "model": ("Modell", "Modelle"),
    "pair": ("Paar", "Paare"),
    "fault": ("Störung", "Störungen"),
    "intervention": ("Eingriff", "Eingriffe"),
    "finding": ("Befund", "Befunde"),
}


@dataclass(frozen=True, slots=True)
class Language:
    #: `en` or `de`.
    code: str

    def pick(self, english: _T, german: _T) -> _T:
        return german if self.code == "de" else english

    def digits(self, english: str) -> str:
        """A number that was written the English way, `1,234.5%`, in this language: `1.234,5 %`."""
        return self.pick(english, english.translate(_GERMAN_MARKS))

    def count(self, count: int) -> str:
        return self.digits(f"{count:,}")

    def decimal(self, number: float, decimals: int = 1) -> str:
        return self.digits(f"{number:,.{decimals}f}").replace("-", "−")

    def counted(self, count: int, noun: str, dative: bool = False) -> str:
        """`2 trials`, `2 Versuche`, or with `dative`, as after "von" and "in", `2 Versuchen`."""
        one, many = self.pick((noun, f"{noun}s"), _GERMAN_NOUNS[noun])
        if dative and self.code == "de" and not many.endswith("n"):
            many += "n"
        return f"{self.count(count)} {one if count == 1 else many}"

    def percent(self, rate: float, digits: int = 1) -> str:
        with using_language(self.code):
            return numbers.percent(rate, digits)

    def points(self, gap: float, signed: bool = False) -> str:
        """A difference of rates with its unit: `3.0 points`, or `+3.0 points`."""
        size = self.change(gap) if signed else self.change(abs(gap)).lstrip("+")
        return f"{size} {self.pick('points', 'Punkte')}"

    def seconds(self, seconds: float) -> str:
        return self.amount(seconds, "seconds")

    def dollars(self, usd: float) -> str:
        return self.amount(usd, "usd")

    def amount(self, value: float, unit: Unit = "rate") -> str:
        with using_language(self.code):
            return numbers.amount(value, unit)

    def change(self, value: float, unit: Unit = "rate") -> str:
        """Signed. A change in a rate is in points, and has no unit."""
        with using_language(self.code):
            return numbers.change(value, unit)

    def value(self, figure: Figure | None) -> str:
        return self.amount(figure.value, figure.unit) if figure else MISSING

    def interval(self, figure: Figure | None) -> str:
        """`32.0–53.1`, for a cell beside the value."""
        with using_language(self.code):
            return numbers.interval(figure)

    def span(self, figure: Figure | None) -> str:
        """`32.0% to 53.1%`, for a sentence."""
        if figure is None or figure.low is None or figure.high is None:
            return MISSING
        return self._range(self.amount(figure.low, figure.unit), self.amount(figure.high, figure.unit))

    def change_interval(self, figure: Figure | None) -> str:
        if figure is None or figure.low is None or figure.high is None:
            return MISSING
        return self._range(self.change(figure.low, figure.unit), self.change(figure.high, figure.unit))

    def p_equals(self, p: float) -> str:
        with using_language(self.code):
            return numbers.p_equals(p)

    def quoted(self, name: str) -> str:
        return self.pick(f"“{name}”", f"„{name}“")

    def listed(self, names: Iterable[str], most: int | None = None) -> str:
        """`a, b and c`, or with `most`, `a, b and 5 more`."""
        items = list(names)
        if most is not None and len(items) > most + 1:
            rest = self.count(len(items) - most)
            items[most:] = [self.pick(f"{rest} more", f"{rest} weitere")]
        if len(items) < 2:
            return "".join(items)
        return f"{', '.join(items[:-1])} {self.pick('and', 'und')} {items[-1]}"

    def _range(self, low: str, high: str) -> str:
        return f"{low} {self.pick('to', 'bis')} {high}"


ENGLISH, GERMAN = Language("en"), Language("de")
LANGUAGES = {each.code: each for each in (ENGLISH, GERMAN)}


def language(code: str) -> Language:
    if (found := LANGUAGES.get(code.strip().lower())) is None:
        raise TrialbookError(f"A report cannot be written in '{code}'. {suggest(code, LANGUAGES)}")
    return found
