"""The signs in a system's trials, each with its rate in the failed ones and in the passed ones."""

from collections.abc import Iterator, Sequence

from trialbook.analysis.diagnosis.reading import SystemDiagnosis
from trialbook.analysis.diagnosis.sign_rates import SignExample, SignRates
from trialbook.analysis.figures import Figure
from trialbook.reporting import numbers
from trialbook.reporting.document import MISSING, Aside, Block, Cell, named, table
from trialbook.reporting.translation import _, translate


def signs_blocks(signs: Sequence[SignRates]) -> Iterator[Block]:
    """The signs that were seen, those that lean most to failed trials first, and then the others by name."""
    seen = sorted((sign for sign in signs if sign.examples), key=_leaning)
    if seen:
        difference = Cell(_("Difference"), numbers.interval_title())
        rows = [_row(sign) for sign in seen]
        yield table([_("Sign"), _("In failed"), _("In passed"), difference, _("Example")], rows, text=(0, 4))
    told = [sign for sign in signs if sign.in_failed or sign.in_passed]
    if absent := [translate(sign.label) for sign in told if not sign.examples]:
        yield Aside(_("Signs that were looked for and not found: {signs}.", signs=", ".join(absent)))
    if told and (unknown := [translate(sign.label) for sign in signs if sign not in told]):
        yield Aside(_("Signs that these trials cannot show: {signs}.", signs=", ".join(unknown)))


def signs_key(systems: Sequence[SystemDiagnosis]) -> Iterator[Block]:
    if any(sign.examples for system in systems for sign in system.signs):
        yield Aside(
            _(
                "Signs are found by rule, and are counted only in the trials that could show them. "
                "The difference is in points. Where its interval holds 0, the sign may not "
                "go with failing."
            )
        )


def _leaning(sign: SignRates) -> float:
    failed, passed = (figure.value if figure else 0 for figure in (sign.in_failed, sign.in_passed))
    return passed - failed


def _row(sign: SignRates) -> list[str | Cell]:
    gap = sign.difference
    difference = Cell(numbers.change(gap.value), numbers.change_interval(gap)) if gap else MISSING
    rates = _rate(sign.in_failed), _rate(sign.in_passed)
    return [translate(sign.label), *rates, difference, _example(sign.examples[0])]


def _rate(figure: Figure | None) -> Cell:
    if figure is None:
        return Cell(MISSING)
    count = f"{numbers.count(round(figure.value * figure.trials))}/{numbers.count(figure.trials)}"
    return Cell(numbers.percent(figure.value, 0), count)


def _example(example: SignExample) -> str:
    trial = f"{named(example.task)} #{example.trial}"
    return trial if example.at is None else _("{trial}, entry {number}", trial=trial, number=example.at)
