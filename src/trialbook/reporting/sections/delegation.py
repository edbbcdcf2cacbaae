"""The parts of `choose` that ask whether an agent is worth using, and how many people use one."""

from collections.abc import Iterator, Sequence

from trialbook.analysis.choice.delegation import Adoption, Gain, Terms
from trialbook.reporting import numbers
from trialbook.reporting.document import Block, Heading, Paragraph, table
from trialbook.reporting.numbers import percent
from trialbook.reporting.translation import _, pgettext, translate


def delegation_page(terms: Terms, gains: Sequence[Gain]) -> Iterator[Block]:
    yield Heading(_("Is it worth delegating?"))
    if not gains:
        yield Paragraph(_("No system has a pass rate, so that cannot be said."))
        return
    # A gain that leaves out the agent's time or cost looks better than it is, so complete gains come first.
    best = max(gains, key=lambda each: (-len(each.leaves_out), each.seconds.value))
    yield Paragraph(f"{_verdict(best)} {_break_even(best)}")
    header = [
        _("System"),
        pgettext("pass rate", "Passes"),
        _("Breaks even at"),
        _("Gain for each task"),
        numbers.interval_title(),
        _("In dollars"),
        _("Worth it"),
    ]
    yield table(header, map(_row, gains), text=(0, 6))
    yield Paragraph(" ".join(_terms(terms)))
    if left_out := {part for each in gains for part in each.leaves_out}:
        yield Paragraph(_footnote(left_out))


def adoption_page(periods: Sequence[Adoption]) -> Iterator[Block]:
    def row(period: Adoption) -> list[str]:
        rate = period.per_million
        value, low, high = (
            numbers.significant(each or 0, 1, digits=2) for each in (rate.value, rate.low, rate.high)
        )
        return [period.period, *map(numbers.count, (period.agent, period.total)), value, f"{low}–{high}"]

    yield Heading(_("How often is the agent used?"))
    header = [_("Period"), _("By agent"), _("All uses"), _("Per million"), numbers.interval_title()]
    yield table(header, map(row, periods))
    yield Paragraph(
        _("The interval is exact if uses are independent. A few people who use it often make it too narrow.")
    )


def _duration(seconds: float) -> str:
    """A duration as a person would say it: `50 s`, `4.5 min`, `2 h`."""
    length, unit = (3600, "h") if seconds >= 7200 else (60, "min") if seconds >= 120 else (1, "s")
    size = seconds / length
    is_whole = round(size, 1).is_integer() and not 0 < size < 0.1
    return f"{numbers.decimal(size, 0) if is_whole else numbers.significant(size, 1, digits=1)} {unit}"


def _signed_duration(seconds: float) -> str:
    return ("−" if seconds < 0 else "+" if seconds > 0 else "") + _duration(abs(seconds))


def _verdict(best: Gain) -> str:
    answers = {
        "gain": _("Perhaps") if best.leaves_out else _("Yes"),
        "loss": _("No"),
        "undecided": _("Too close to call"),
    }
    gain = best.seconds.value
    words = {"answer": answers[best.verdict], "system": best.system, "time": _duration(abs(gain))}
    # A loss only grows with what was left out, so it needs no reservation.
    if best.verdict == "loss" or not best.leaves_out:
        if gain < 0:
            return _("{answer}: delegating to {system} loses {time} a task on average.", **words)
        return _("{answer}: delegating to {system} saves {time} a task on average.", **words)
    parts = {("time",): _("its time"), ("cost",): _("its cost"), ("time", "cost"): _("its time and cost")}
    words["left_out"] = parts[best.leaves_out]
    if gain < 0:
        return _(
            "{answer}: delegating to {system} loses {time} a task on average, before {left_out}.", **words
        )
    return _("{answer}: delegating to {system} saves {time} a task on average, before {left_out}.", **words)


def _break_even(best: Gain) -> str:
    if best.break_even > 1:
        return _("It would lose time even if it never failed.")
    if best.break_even < 0:
        return _("It would gain at any pass rate.")
    return _(
        "It passes {rate} of the time, and breaks even at {break_even}.",
        rate=percent(best.pass_rate.value),
        break_even=percent(best.break_even),
    )


def _row(gain: Gain) -> list[str]:
    seconds, even = gain.seconds, gain.break_even
    interval = ""
    if seconds.low is not None and seconds.high is not None:
        interval = numbers.from_to(_signed_duration(seconds.low), _signed_duration(seconds.high))
    answers = {
        "gain": _("perhaps") if gain.leaves_out else _("yes"),
        "loss": _("no"),
        "undecided": _("undecided"),
    }
    return [
        translate(gain.system),
        percent(gain.pass_rate.value),
        _("never") if even > 1 else _("any rate") if even < 0 else percent(even),
        ("*" if gain.leaves_out else "") + _signed_duration(seconds.value),
        interval,
        "" if gain.usd is None else numbers.change(gain.usd, "usd"),
        answers[gain.verdict],
    ]


def _terms(terms: Terms) -> Iterator[str]:
    yield _("Done directly, a task takes {time}.", time=_duration(terms.direct))
    times = {"brief": _duration(terms.brief), "check": _duration(terms.check), "redo": _duration(terms.redo)}
    if terms.unattended:
        yield _(
            "Delegated, it takes {brief} to brief and {check} to check, you do other work meanwhile, "
            "and a failure takes {redo} to redo by hand.",
            **times,
        )
    else:
        yield _(
            "Delegated, it takes {brief} to brief and {check} to check, you wait for the agent, "
            "and a failure takes {redo} to redo by hand.",
            **times,
        )
    yield _("The check is taken to catch every failure.")
    if terms.hourly_rate:
        yield _("Your hour is worth {rate}.", rate=numbers.dollars(terms.hourly_rate))


def _footnote(left_out: set[str]) -> str:
    if left_out == {"time"}:
        return _("* At best. It leaves out the agent's time, which is unknown.")
    if left_out == {"cost"}:
        return _(
            "* At best. It leaves out the agent's cost, which counts where it is known and --hourly-rate is "
            "given."
        )
    return _(
        "* At best. It leaves out the agent's time, which is unknown, or the agent's cost, which counts "
        "where it is known and --hourly-rate is given."
    )
