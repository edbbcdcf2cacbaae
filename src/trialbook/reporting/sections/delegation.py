"""The parts of `choose` that ask whether an agent is worth using, and how many people use one."""

from collections.abc import Iterator, Sequence

from trialbook.analysis.choice.delegation import Adoption, Gain, Terms
from trialbook.reporting import numbers
from trialbook.reporting.document import Block, Heading, Paragraph, table
from trialbook.reporting.language import ENGLISH

_NOT_COUNTED = {
    "time": "the agent's time, which is unknown",
    "cost": "the agent's cost, which counts where it is known and --hourly-rate is given",
}


def _seconds(seconds: float) -> str:
    """As a person would say it: `50 s`, `4.5 min`, `2 h`."""
    size, unit = (3600, "h") if seconds >= 7200 else (60, "min") if seconds >= 120 else (1, "s")
    return f"{numbers.significant(seconds / size, 1, digits=1).removesuffix('.0')} {unit}"


def _signed(seconds: float) -> str:
    return ("−" if seconds < 0 else "+" if seconds > 0 else "") + _seconds(abs(seconds))


def delegation_page(terms: Terms, gains: Sequence[Gain]) -> Iterator[Block]:
    yield Heading("Is it worth delegating?")
    if not gains:
        yield Paragraph("No system has a pass rate, so that cannot be said.")
        return
    # A gain that leaves something out flatters its system, so it leads only if all do.
    yield Paragraph(_verdict(max(gains, key=lambda each: (-len(each.leaves_out), each.seconds.value))))
    header = [
        "System",
        "Passes",
        "Breaks even at",
        "Gain for each task",
        "95% interval",
        "In dollars",
        "Worth it",
    ]
    yield table(header, map(_row, gains), text=(0, 6))
    direct, brief, check, redo = map(_seconds, (terms.direct, terms.brief, terms.check, terms.redo))
    waiting = "you do other work meanwhile" if terms.unattended else "you wait for the agent"
    hour = f" Your hour is worth {numbers.amount(terms.hourly_rate, 'usd')}." if terms.hourly_rate else ""
    yield Paragraph(
        f"Done directly, a task takes {direct}. Delegated, it takes {brief} to brief and {check} to check, "
        f"{waiting}, and a failure takes {redo} to redo by hand. The check is taken to catch every "
        f"failure.{hour}"
    )
    if lacking := [
        why for part, why in _NOT_COUNTED.items() if any(part in each.leaves_out for each in gains)
    ]:
        yield Paragraph(f"* At best. It leaves out {', or '.join(lacking)}.")


def _verdict(best: Gain) -> str:
    gain = best.seconds.value
    amount = f"{_seconds(abs(gain))} a task on average"
    if best.verdict == "loss":
        lead = f"No: delegating to {best.system} loses {amount}."
    else:
        opening = (
            "Too close to call" if best.verdict == "undecided" else "Perhaps" if best.leaves_out else "Yes"
        )
        before = f", before its {ENGLISH.listed(best.leaves_out)}" if best.leaves_out else ""
        lead = f"{opening}: delegating to {best.system} {'loses' if gain < 0 else 'saves'} {amount}{before}."
    if best.break_even > 1:
        return f"{lead} It would lose time even if it never failed."
    if best.break_even < 0:
        return f"{lead} It would gain at any pass rate."
    rates = numbers.percent(best.pass_rate.value), numbers.percent(best.break_even)
    return f"{lead} It passes {rates[0]} of the time, and breaks even at {rates[1]}."


def _row(gain: Gain) -> list[str]:
    seconds, even = gain.seconds, gain.break_even
    bounds = (
        ""
        if seconds.low is None or seconds.high is None
        else f"{_signed(seconds.low)} to {_signed(seconds.high)}"
    )
    worth = {"gain": "perhaps" if gain.leaves_out else "yes", "loss": "no", "undecided": "undecided"}
    return [
        gain.system,
        numbers.percent(gain.pass_rate.value),
        "never" if even > 1 else "any rate" if even < 0 else numbers.percent(even),
        ("*" if gain.leaves_out else "") + _signed(seconds.value),
        bounds,
        "" if gain.usd is None else numbers.change(gain.usd, "usd"),
        worth[gain.verdict],
    ]


def adoption_page(periods: Sequence[Adoption]) -> Iterator[Block]:
    def row(period: Adoption) -> list[str]:
        rate = period.per_million
        value, low, high = (
            numbers.significant(each or 0, 1, digits=2) for each in (rate.value, rate.low, rate.high)
        )
        return [period.period, f"{period.agent:,}", f"{period.total:,}", value, f"{low}–{high}"]

    yield Heading("How often is the agent used?")
    yield table(["Period", "By agent", "All uses", "Per million", "95% interval"], map(row, periods))
    yield Paragraph(
        "The interval is exact if uses are independent. A few people who use it often make it too narrow."
    )
